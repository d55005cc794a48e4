//! The runner's end of the link to a relay. A thread routes each incoming message to its worker's
//! channel, and notices when the relay falls silent.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::process::ChildStdin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hotcold_model::wire::message::{Order, Role};
use hotcold_model::wire::relay::{BEAT, FromRelay, ToRelay, WorkerEvent};
use hotcold_model::{Context, Problem, text};
use hotcold_sys::channel::{Inbox, is_readable, post};

use super::channel::{STEP, WorkerChannel};
use super::child_guard::ChildGuard;
use super::log::Log;

/// The running program that carries a link, with its standard streams.
pub struct Pipes {
    /// What is at the far end: `host alpha`, `guest 2 (new/bzImage)`.
    pub name: String,
    pub input: ChildStdin,
    pub inbox: Inbox,
    pub log: Arc<Log>,
    pub guard: ChildGuard,
    /// Whether the far end needs the runner's heartbeats.
    pub takes_beats: bool,
}

/// The state that the reading thread shares with the workers' channels. It is cleared when the link
/// ends.
#[derive(Default)]
struct Exchange {
    outgoing: Option<Sender<ToRelay>>,
    workers: HashMap<u32, Sender<WorkerEvent>>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Exchange>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Exchange> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ignores errors: if the link is broken, the reading thread sees its input end.
    fn send(&self, message: ToRelay) {
        if let Some(outgoing) = &self.lock().outgoing {
            let _ = outgoing.send(message);
        }
    }
}

pub struct Link {
    pub name: String,
    pub log: Arc<Log>,
    /// How long the far end may be silent.
    pub silence_timeout: Duration,
    shared: Shared,
    started: AtomicU32,
    guard: ChildGuard,
}

impl Link {
    /// Takes over the pipes once the relay has sent its greeting. If the link is lost later, the
    /// reason is stored in `lost`.
    pub fn open(
        pipes: Pipes,
        silence_timeout: Duration,
        lost: Arc<OnceLock<Problem>>,
    ) -> Result<Self, Problem> {
        let Pipes { name, mut input, mut inbox, log, guard, takes_beats } = pipes;
        // Write from a thread, so that a relay that has stopped reading cannot block a caller.
        let (outgoing, queue) = mpsc::channel::<ToRelay>();
        let write = move || queue.iter().try_for_each(|message| post(&mut input, &message));
        std::thread::Builder::new().spawn(write).cannot("start a thread")?;
        let shared = Shared(Arc::new(Mutex::new(Exchange {
            outgoing: Some(outgoing),
            ..Exchange::default()
        })));
        let link = Self {
            name: name.clone(),
            log: Arc::clone(&log),
            silence_timeout,
            shared: shared.clone(),
            started: AtomicU32::new(0),
            guard,
        };
        let watch = move || {
            let what = listen(&mut inbox, &shared, silence_timeout, takes_beats);
            if shared.lock().outgoing.is_some() {
                // ssh, srun or QEMU may still print an error after closing its output.
                std::thread::sleep(STEP);
                let cause = format!("{name} was lost: {what}{}", log.last_words());
                let _ =
                    lost.set(Problem::new(cause, "check whether it was stopped or disconnected"));
            }
            *shared.lock() = Exchange::default();
        };
        std::thread::Builder::new().spawn(watch).cannot("start a thread").map(|_| link)
    }

    pub fn sever(&self) {
        *self.shared.lock() = Exchange::default();
    }

    pub fn start(&self, role: Role, core: Option<usize>) -> Relayed {
        let (number, (sender, event)) =
            (self.started.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        let mut exchange = self.shared.lock();
        if exchange.outgoing.is_some() {
            exchange.workers.insert(number, sender);
        }
        drop(exchange);
        self.shared.send(ToRelay::Start(number, role, core));
        Relayed { number, shared: self.shared.clone(), event, end: None }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.shared.lock().outgoing.take().is_none() {
            self.guard.grace = Duration::ZERO;
        }
    }
}

/// Routes messages until the link ends, and returns why it ended. Silence is counted in heartbeats
/// and not by the clock, so time in which the runner was suspended hardly counts.
fn listen(
    inbox: &mut Inbox,
    shared: &Shared,
    silence_timeout: Duration,
    takes_beats: bool,
) -> String {
    let (mut last_beat, mut silence) = (Instant::now(), Duration::ZERO);
    while silence <= silence_timeout {
        while let Some(line) = inbox.take_line() {
            match serde_json::from_slice(&line) {
                Ok(FromRelay::From(number, event)) => deliver(&mut shared.lock(), number, event),
                Err(error) if line.contains(&b'{') => {
                    return format!("a message was garbled: {error}");
                }
                // A login script may have left something running that prints.
                _ => {}
            }
        }
        if last_beat.elapsed() >= BEAT {
            if takes_beats {
                shared.send(ToRelay::Beat);
            }
            (last_beat, silence) = (Instant::now(), silence + BEAT);
        }
        // Add a millisecond, because poll's timeout is rounded down to whole milliseconds.
        let timeout = BEAT.saturating_sub(last_beat.elapsed()) + Duration::from_millis(1);
        if is_readable(inbox.as_fd(), timeout) {
            if !inbox.fill().unwrap_or(false) {
                return "its connection ended".into();
            }
            silence = Duration::ZERO;
        }
    }
    format!("it sent nothing for {}", text::duration(silence_timeout))
}

fn deliver(exchange: &mut Exchange, number: u32, event: WorkerEvent) {
    let is_last = matches!(event, WorkerEvent::Ended { .. });
    let is_delivered =
        exchange.workers.get(&number).is_some_and(|worker| worker.send(event).is_ok());
    if is_last || !is_delivered {
        exchange.workers.remove(&number);
    }
}

/// A worker behind a relay.
pub struct Relayed {
    number: u32,
    shared: Shared,
    event: Receiver<WorkerEvent>,
    end: Option<WorkerEvent>,
}

impl WorkerChannel for Relayed {
    fn send(&mut self, order: &Order) {
        self.shared.send(ToRelay::Tell(self.number, order.clone().into()));
    }

    fn receive(&mut self, timeout: Duration) -> Result<Option<WorkerEvent>, Problem> {
        match self.event.recv_timeout(timeout) {
            Ok(end @ WorkerEvent::Ended { .. }) => Ok(Some(self.end.insert(end).clone())),
            Ok(event) => Ok(Some(event)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => self
                .end
                .clone()
                .map(Some)
                .ok_or_else(|| Problem::new("the link to its machine is gone", "")),
        }
    }

    fn dismiss(&mut self) {
        self.shared.send(ToRelay::Dismiss(self.number));
    }

    fn kill(&mut self) {
        self.shared.send(ToRelay::Kill(self.number));
    }
}
