//! kqueue, level-triggered, with changes batched into the wait call.
//!
//! This file is the same on every system. Only the source of the two calls differs.
#![allow(unsafe_code, reason = "kevent is called through a pointer, which may be libkqueue's")]

#[cfg_attr(target_os = "linux", path = "emulated.rs")]
#[cfg_attr(not(target_os = "linux"), path = "native.rs")]
mod system;

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;
use std::{io, mem, ptr};

use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::{Context, Problem};
use libc::{c_int, timespec};

use self::system::{EV_ADD, EV_DELETE, EV_ERROR, EVFILT_READ, EVFILT_WRITE, Kevent};
use super::poller::{EVENTS_PER_WAIT, Event, Interest, Poller, Trigger};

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

struct Queue {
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

pub struct Kqueue {
    queue: Queue,
    changes: Vec<Kevent>,
    ready: Vec<Kevent>,
}

impl Poller for Kqueue {
    const TRIGGER: Trigger = Trigger::Level;
    const CLOSE_REMOVES: bool = system::CLOSE_REMOVES;

    fn open() -> Result<Self, Problem> {
        let queue = Queue::open(system::calls()?).cannot("open a kqueue")?;
        Ok(Self { queue, changes: Vec::new(), ready: vec![blank(); EVENTS_PER_WAIT] })
    }

    fn program(&self) -> ProgramInfo {
        system::program(&self.queue)
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        self.changes.push(change(fd, interest, EV_ADD));
        Ok(())
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        self.changes.push(change(fd, interest.other(), EV_DELETE));
        self.add(fd, interest)
    }

    /// Not batched, because the descriptor may be closed and its number reused before the wait.
    fn remove(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        match self.queue.kevent(&[change(fd, interest, EV_DELETE)], &mut [], None) {
            // The descriptor was never registered, because adding it failed with EPIPE.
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
