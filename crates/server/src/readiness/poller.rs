//! The interface between a readiness mechanism and the loop that drives it.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::server::{Behaviour, ProgramInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Read,
    Write,
}

impl Interest {
    pub fn other(self) -> Self {
        match self {
            Self::Read => Self::Write,
            Self::Write => Self::Read,
        }
    }
}

/// When a descriptor that has been reported is reported again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Whenever it is ready.
    Level,
    /// When a new event occurs on it, or when it is ready after a [`Poller::modify`].
    Edge,
    /// Only when it is ready after a [`Poller::modify`].
    OneShot,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub fd: RawFd,
    /// The input has ended or failed, perhaps after some unread data. Only a [`Trigger::Edge`]
    /// poller has to set this.
    pub hung_up: bool,
}

impl Event {
    pub fn on(fd: RawFd) -> Self {
        Self { fd, hung_up: false }
    }
}

/// A readiness mechanism.
///
/// The driver promises:
/// - A descriptor has one interest at a time.
/// - It modifies, removes or closes a descriptor only in answer to an event for it from the last
///   wait. So a one-shot poller has nothing to cancel, and no queued change outlives its
///   descriptor.
/// - It removes a descriptor before closing it, unless [`Self::CLOSE_REMOVES`].
///
/// The poller promises:
/// - A wait reports a descriptor at most once, and an error or a hang-up counts as ready.
/// - It may report a connection that turns out not to be ready, but nothing else: reading the
///   runner's orders blocks.
/// - A change may be put off until the next wait, and no longer.
pub trait Poller: Sized {
    const TRIGGER: Trigger;

    /// Whether closing a descriptor's last copy is enough to end its watch.
    const CLOSE_REMOVES: bool = false;

    /// Sets the mechanism up, or says why this machine cannot.
    fn open(behaviour: &Behaviour) -> Result<Self, Problem>;

    /// What run.json records about it.
    fn program(&self) -> ProgramInfo {
        ProgramInfo::default()
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()>;

    /// Watches a listener, which other threads may be watching too.
    fn add_listener(&mut self, fd: BorrowedFd<'_>) -> io::Result<()> {
        self.add(fd, Interest::Read)
    }

    /// Switches to the other interest. Unless the poller is level-triggered, this is also called
    /// with the same interest, to re-arm.
    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()>;

    /// Ends the watch, which was for this interest.
    fn remove(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()>;

    /// Waits once, and appends what is ready. It may fail with `Interrupted`.
    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()>;
}

/// A mechanism whose queue several threads can wait on. It must not be level-triggered, or every
/// thread would be given each event. Re-arming for reading must take effect at once.
pub trait SharedPoller: Poller + 'static {
    type Queue: Clone + Send + Sync;

    fn open_queue(behaviour: &Behaviour) -> Result<Self::Queue, Problem>;

    /// One thread's poller on that queue.
    fn on(queue: Self::Queue, behaviour: &Behaviour) -> Self;
}
