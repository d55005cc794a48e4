//! The far end of a link: it starts workers there, and ends them when the runner is gone.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use hotcold_model::wire::relay::{BEAT, FromRelay, ToRelay, WorkerEvent};
use hotcold_model::{Context, Problem, text};
use hotcold_sys::channel::{Inbox, post, readable};

use super::process::Process;
use super::{GRACE, Launcher, WorkerChannel};

/// The silence timeout until the runner's first message. It is long, because the runner first has
/// to log in to the earlier hosts and copy the executable to them.
const FIRST_SILENCE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

struct Relay<'a> {
    launcher: &'a Launcher,
    inbox: Inbox,
    output: File,
    workers: BTreeMap<u32, Process>,
}

/// Acts on the runner's messages until the input ends, or until the runner has been silent for
/// `silence_timeout`.
pub fn relay(
    launcher: &Launcher,
    input: OwnedFd,
    output: OwnedFd,
    silence_timeout: Duration,
) -> Result<(), Problem> {
    let mut relay = Relay {
        launcher,
        inbox: Inbox::new(input),
        output: output.into(),
        workers: BTreeMap::new(),
    };
    let done = relay.run(silence_timeout);
    relay.workers.values_mut().for_each(WorkerChannel::dismiss);
    let start = Instant::now();
    relay
        .workers
        .values_mut()
        .for_each(|worker| worker.finish(GRACE.saturating_sub(start.elapsed())));
    done
}

impl Relay<'_> {
    fn run(&mut self, silence_timeout: Duration) -> Result<(), Problem> {
        self.report(&FromRelay::Hello(self.launcher.stamp.clone()))?;
        let (mut last_beat, mut silence) = (Instant::now(), Duration::ZERO);
        let mut limit = silence_timeout.max(FIRST_SILENCE_TIMEOUT);
        while silence <= limit {
            if last_beat.elapsed() >= BEAT {
                self.report(&FromRelay::Beat)?;
                (last_beat, silence) = (Instant::now(), silence + BEAT);
            }
            let (has_messages, active) = self.wait(BEAT.saturating_sub(last_beat.elapsed()));
            active.into_iter().try_for_each(|number| self.pass_on(number))?;
            if has_messages {
                if !self.inbox.fill().cannot("read from the runner")? {
                    return Ok(());
                }
                (silence, limit) = (Duration::ZERO, silence_timeout);
            }
            while let Some(message) = self.inbox.take()? {
                self.follow(message)?;
            }
        }
        let cause = format!("the runner sent nothing for {}", text::duration(limit));
        Err(Problem::new(cause, "a run over several hosts cannot be suspended"))
    }

    /// Waits for input. Returns whether the runner has sent any, and the numbers of the workers
    /// that have sent some or are about to exit.
    fn wait(&self, timeout: Duration) -> (bool, Vec<u32>) {
        let outputs = || self.workers.values().map(Process::output);
        // Add a millisecond, because poll's timeout is rounded down to whole milliseconds.
        let step = Duration::from_millis(1);
        let timeout = if outputs().any(|output| output.is_none()) { step } else { timeout + step };
        let mut ready =
            readable([self.inbox.as_fd()].into_iter().chain(outputs().flatten()), timeout)
                .into_iter();
        let has_messages = ready.next() == Some(true);
        let active = self
            .workers
            .iter()
            .filter(|(_, worker)| worker.output().is_none() || ready.next() == Some(true));
        (has_messages, active.map(|(number, _)| *number).collect())
    }

    fn pass_on(&mut self, number: u32) -> Result<(), Problem> {
        while let Some(worker) = self.workers.get_mut(&number)
            && let Some(event) = worker.receive(Duration::ZERO)?
        {
            if matches!(event, WorkerEvent::Ended { .. }) {
                self.workers.remove(&number);
            }
            self.report(&FromRelay::From(number, event))?;
        }
        Ok(())
    }

    fn follow(&mut self, message: ToRelay) -> Result<(), Problem> {
        let mut with = |number: u32, action: &dyn Fn(&mut Process)| {
            self.workers.get_mut(&number).into_iter().for_each(action)
        };
        match message {
            ToRelay::Start(number, role, core) => {
                match Process::start(&self.launcher.executable, role, core) {
                    Ok(worker) => drop(self.workers.insert(number, worker)),
                    Err(error) => {
                        let ended =
                            WorkerEvent::Ended { status: error.to_string(), stderr: String::new() };
                        self.report(&FromRelay::From(number, ended))?;
                    }
                }
            }
            ToRelay::Tell(number, order) => with(number, &|worker| worker.send(&order)),
            ToRelay::Dismiss(number) => with(number, &WorkerChannel::dismiss),
            ToRelay::Kill(number) => with(number, &WorkerChannel::kill),
            ToRelay::Beat => {}
        }
        Ok(())
    }

    fn report(&mut self, report: &FromRelay) -> Result<(), Problem> {
        post(&mut self.output, report).cannot("answer the runner")
    }
}
