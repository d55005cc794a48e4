//! Several threads that each run a backend's loop.
//!
//! The main thread coordinates them. It sleeps between the runner's orders, and reads the threads'
//! totals from their boards. To change how they wait, it calls a meeting: it makes a pipe readable
//! that all of them watch, and each of them stops until it is told the new mode.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hotcold_model::choice::Sharing;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::server::{Behaviour, LoopMode};
use hotcold_model::{Context, Problem};
use hotcold_protocol::responder::Responder;
use hotcold_sys::channel::{Control, readable, unexpected};
use hotcold_sys::clock::{self, ThreadClock};
use hotcold_sys::net::Listener;

use crate::board::Board;
use crate::job::{Handoff, Job, Orders, Ready};
use crate::mailbox::Mailbox;
use crate::member::Member;
use crate::totals;

/// A backend's loop, which every thread calls.
pub type Loop = Arc<dyn Fn(Job<'_>, Ready<'_>) -> Result<(), Problem> + Send + Sync>;

struct Team {
    bell: (Arc<PipeReader>, PipeWriter),
    /// Readable once a thread has failed. Its problem is among the arrivals.
    alarm: (PipeReader, Arc<PipeWriter>),
    arrivals: Receiver<Result<(), Problem>>,
    modes: Vec<Sender<LoopMode>>,
    boards: Vec<Arc<Board>>,
}

/// Serves until the control's input ends, or until a thread fails.
pub fn serve(
    run: &Loop,
    behaviour: &Behaviour,
    has_sqpoll: bool,
    listeners: Vec<Listener>,
    mut control: Option<&mut Control>,
    ready: Ready<'_>,
) -> Result<(), Problem> {
    let (team, threads) = Team::start(run, behaviour, listeners)?;
    team.await_all()?;
    team.dismiss(LoopMode { spins: behaviour.spins && control.is_none(), ..LoopMode::default() });
    ready(control.as_deref_mut())?;
    let Some(control) = control else { return team.await_all() };
    loop {
        match readable([control.as_fd(), team.alarm.0.as_fd()], Duration::MAX)[..] {
            [_, true] => return team.await_all(),
            [false, _] => continue,
            _ => {}
        }
        match control.order()? {
            None => break,
            Some(Order::Count) => {
                control.answer(&totals::counted())?;
                continue;
            }
            Some(Order::Mode(mode)) => team.meet(mode)?,
            Some(Order::Sample) => {}
            Some(order) => return Err(unexpected(&order)),
        }
        control.answer(&totals::sampled(team.usage()?, has_sqpoll))?;
    }
    drop(team);
    threads.into_iter().for_each(|thread| drop(thread.join()));
    Ok(())
}

impl Team {
    fn start(
        run: &Loop,
        behaviour: &Behaviour,
        listeners: Vec<Listener>,
    ) -> Result<(Self, Vec<JoinHandle<()>>), Problem> {
        let (bell, alarm) = (io::pipe().cannot("make a pipe")?, io::pipe().cannot("make a pipe")?);
        let (arrive, arrivals) = channel();
        let mut team = Self {
            bell: (bell.0.into(), bell.1),
            alarm: (alarm.0, alarm.1.into()),
            arrivals,
            modes: Vec::new(),
            boards: Vec::new(),
        };
        let (responder, mut threads) =
            (Responder::new(behaviour, hotcold_sys::clock::spin), Vec::new());
        for (index, (listeners, handoff)) in intakes(behaviour, listeners)?.into_iter().enumerate()
        {
            let ((tell, modes), board) = (channel(), Arc::<Board>::default());
            let member = Member { bell: team.bell.0.clone(), arrivals: arrive.clone(), modes };
            let (run, behaviour, responder) = (run.clone(), behaviour.clone(), responder.clone());
            team.modes.push(tell);
            team.boards.push(board.clone());
            let work = move || {
                ThreadClock::own().into_iter().for_each(|clock| _ = board.clock.set(clock));
                let mut job =
                    Job::new(&behaviour, index, responder, listeners, Orders::Team(member))?;
                (job.handoff, job.meter.board) = (handoff, Some(board));
                run(job, Box::new(|_| Ok(())))
            };
            threads.push(team.spawn(index + 1, arrive.clone(), work)?);
        }
        Ok((team, threads))
    }

    fn spawn(
        &self,
        number: usize,
        arrive: Sender<Result<(), Problem>>,
        work: impl FnOnce() -> Result<(), Problem> + Send + 'static,
    ) -> Result<JoinHandle<()>, Problem> {
        let alarm = self.alarm.1.clone();
        let watched = move || {
            let crashed =
                |_| Err(Problem::new("it crashed", "this is a bug in hotcold; please report it"));
            if let Err(problem) = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed) {
                // Ignore errors: the coordinator may have gone after another thread's failure.
                let _ = arrive.send(Err(problem.within(format!("thread {number} of the server"))));
                let _ = (&*alarm).write(&[0]);
            }
        };
        thread::Builder::new().name(format!("server-{number}")).spawn(watched).cannot_with_remedy(
            "start a thread",
            "use fewer, or raise the limit on threads: `ulimit -u`, or a container's pids.max",
        )
    }

    /// Returns once every thread has arrived, or one has failed.
    fn await_all(&self) -> Result<(), Problem> {
        self.modes.iter().try_for_each(|_| self.arrivals.recv().cannot("hear from the threads")?)
    }

    fn dismiss(&self, mode: LoopMode) {
        self.modes.iter().for_each(|thread| _ = thread.send(mode));
    }

    fn meet(&self, mode: LoopMode) -> Result<(), Problem> {
        // A thread that has vanished would never arrive.
        self.usage()?;
        (&self.bell.1).write_all(&[0]).cannot("wake the threads")?;
        self.await_all()?;
        (&*self.bell.0).read_exact(&mut [0]).cannot("wake the threads")?;
        self.dismiss(mode);
        Ok(())
    }

    fn usage(&self) -> Result<Vec<Usage>, Problem> {
        let read = |(board, number): (&Arc<Board>, usize)| {
            let ended = |_| {
                let cause = format!("thread {number} of the server has ended");
                Problem::new(cause, "look for what ended it, such as a seccomp filter (`dmesg`)")
            };
            let cpu_ns = board.clock.get().map_or(Ok(0), |clock| clock.cpu_ns()).map_err(ended)?;
            Ok(Usage { cpu_ns, ..board.read(clock::now_ns()) })
        };
        self.boards.iter().zip(1..).map(read).collect()
    }
}

/// The listeners that a thread watches, and its part in handing connections over.
type Intake = (Vec<Arc<Listener>>, Handoff);

fn intakes(behaviour: &Behaviour, listeners: Vec<Listener>) -> Result<Vec<Intake>, Problem> {
    let (all, count) =
        (Vec::from_iter(listeners.into_iter().map(Arc::new)), behaviour.threads as usize);
    Ok(match behaviour.sharing {
        Some(Sharing::Reuseport) => {
            let own = |index: usize| all.iter().skip(index).step_by(count).cloned().collect();
            (0..count).map(|index| (own(index), Handoff::None)).collect()
        }
        Some(Sharing::Handoff) => {
            let mailboxes: io::Result<Vec<_>> =
                (1..count).map(|_| Mailbox::new().map(Arc::new)).collect();
            let mailboxes = mailboxes.cannot("make a pipe")?;
            let takers = mailboxes.clone().into_iter().map(|it| (Vec::new(), Handoff::Takes(it)));
            [(all, Handoff::Deals { mailboxes, next: 0 })].into_iter().chain(takers).collect()
        }
        _ => (0..count).map(|_| (all.clone(), Handoff::None)).collect(),
    })
}
