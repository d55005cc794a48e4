//! kqueue, with changes batched into the wait call. It is level-triggered, unless threads share it.
//!
//! This file is the same on every system. Only the source of the two calls differs.
#![allow(unsafe_code, reason = "kevent is called through a pointer, which may be libkqueue's")]

#[cfg_attr(target_os = "linux", path = "emulated.rs")]
#[cfg_attr(not(target_os = "linux"), path = "native.rs")]
mod system;

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, ptr};

use hotcold_model::wire::server::{Behaviour, ProgramInfo};
use hotcold_model::{Context, Problem};
use libc::{c_int, timespec};

use self::system::{EV_ADD, EV_DELETE, EV_ERROR, EV_ONESHOT, EVFILT_READ, EVFILT_WRITE, Kevent};
use super::poller::{Event, Interest, Poller, SharedPoller, Trigger};

/// `kqueue` and `kevent`, with the signatures from their manual page.
#[derive(Clone, Copy)]
struct Calls {
    kqueue: unsafe extern "C" fn() -> c_int,
    kevent: unsafe extern "C" fn(
        c_int,
        *const Kevent,
        c_int,
        *mut Kevent,
        c_int,
        *const timespec,
    ) -> c_int,
}

pub struct Queue {
    calls: Calls,
    fd: OwnedFd,
}

impl Queue {
    fn open(calls: Calls) -> io::Result<Self> {
        // SAFETY: the call takes nothing.
        match unsafe { (calls.kqueue)() } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and its caller's to close.
            fd => Ok(Self { calls, fd: unsafe { OwnedFd::from_raw_fd(fd) } }),
        }
    }

    /// Applies the changes, then waits if there is room for events.
    fn kevent(
        &self,
        changes: &[Kevent],
        ready: &mut [Kevent],
        timeout: Option<Duration>,
    ) -> io::Result<usize> {
        let timeout = timeout.map(|span| timespec {
            tv_sec: span.as_secs() as _,
            tv_nsec: span.subsec_nanos().into(),
        });
        // SAFETY: each pointer is valid for the count beside it, and none is kept.
        let count = unsafe {
            (self.calls.kevent)(
                self.fd.as_raw_fd(),
                changes.as_ptr(),
                changes.len() as c_int,
                ready.as_mut_ptr(),
                ready.len() as c_int,
                timeout.as_ref().map_or(ptr::null(), ptr::from_ref),
            )
        };
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }
}

fn blank() -> Kevent {
    // SAFETY: its fields, which differ between systems, are integers and a raw pointer.
    unsafe { mem::zeroed() }
}

fn change(fd: BorrowedFd<'_>, interest: Interest, flags: u16) -> Kevent {
    let mut change = blank();
    change.ident = fd.as_raw_fd() as usize;
    change.filter = if interest == Interest::Read { EVFILT_READ } else { EVFILT_WRITE };
    change.flags = flags;
    change
}

pub type Level = Kqueue<false>;
pub type OneShot = Kqueue<true>;

pub struct Kqueue<const IS_ONE_SHOT: bool> {
    queue: Arc<Queue>,
    changes: Vec<Kevent>,
    ready: Vec<Kevent>,
}

impl<const IS_ONE_SHOT: bool> SharedPoller for Kqueue<IS_ONE_SHOT> {
    type Queue = Arc<Queue>;

    fn open_queue(_: &Behaviour) -> Result<Self::Queue, Problem> {
        Ok(Queue::open(system::calls()?).cannot("open a kqueue")?.into())
    }

    fn on(queue: Self::Queue, behaviour: &Behaviour) -> Self {
        Self { queue, changes: Vec::new(), ready: vec![blank(); behaviour.max_events as usize] }
    }
}

impl<const IS_ONE_SHOT: bool> Poller for Kqueue<IS_ONE_SHOT> {
    const TRIGGER: Trigger = if IS_ONE_SHOT { Trigger::OneShot } else { Trigger::Level };
    const CLOSE_REMOVES: bool = system::CLOSE_REMOVES;

    fn open(behaviour: &Behaviour) -> Result<Self, Problem> {
        Ok(Self::on(Self::open_queue(behaviour)?, behaviour))
    }

    fn program(&self) -> ProgramInfo {
        system::program(&self.queue)
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        let change = change(fd, interest, if IS_ONE_SHOT { EV_ADD | EV_ONESHOT } else { EV_ADD });
        if IS_ONE_SHOT && interest == Interest::Read {
            return self.queue.kevent(&[change], &mut [], None).map(drop);
        }
        self.changes.push(change);
        Ok(())
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        // A one-shot event deletes itself.
        if !IS_ONE_SHOT {
            self.changes.push(change(fd, interest.other(), EV_DELETE));
        }
        self.add(fd, interest)
    }

    /// Not batched, because the descriptor may be closed and its number reused before the wait.
    fn remove(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        match self.queue.kevent(&[change(fd, interest, EV_DELETE)], &mut [], None) {
            // The event was one-shot, or adding it failed with EPIPE.
            Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(()),
            removed => removed.map(drop),
        }
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        let count = self.queue.kevent(&self.changes, &mut self.ready, timeout);
        // Even an interrupted call has applied the changes.
        self.changes.clear();
        for event in &self.ready[..count?] {
            // EPIPE means that a pipe's reader has gone. The next write will find that out.
            if event.flags & EV_ERROR != 0 && event.data as c_int != libc::EPIPE {
                return Err(io::Error::from_raw_os_error(event.data as c_int));
            }
            events.push(Event::on(event.ident as RawFd));
        }
        Ok(())
    }
}
