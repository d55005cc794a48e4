//! poll, on one dense array that lasts from call to call.
#![allow(unsafe_code, reason = "the array outlives any borrow of the descriptors in it")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::server::Behaviour;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::poller::{Event, Interest, Poller, Trigger};
use crate::table;

#[derive(Default)]
pub struct Poll {
    entries: Vec<PollFd<'static>>,
    /// Where each descriptor's entry is.
    indices: Vec<u32>,
}

fn flags(interest: Interest) -> PollFlags {
    match interest {
        Interest::Read => PollFlags::POLLIN,
        Interest::Write => PollFlags::POLLOUT,
    }
}

impl Poller for Poll {
    const TRIGGER: Trigger = Trigger::Level;

    fn open(_: &Behaviour) -> Result<Self, Problem> {
        Ok(Self::default())
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        *table::entry(&mut self.indices, fd.as_raw_fd() as usize) = self.entries.len() as u32;
        // SAFETY: the driver removes a descriptor, which ends this borrow, before closing it.
        let fd = unsafe { BorrowedFd::borrow_raw(fd.as_raw_fd()) };
        self.entries.push(PollFd::new(fd, flags(interest)));
        Ok(())
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        self.entries[self.indices[fd.as_raw_fd() as usize] as usize].set_events(flags(interest));
        Ok(())
    }

    fn remove(&mut self, fd: BorrowedFd<'_>, _: Interest) -> io::Result<()> {
        let index = self.indices[fd.as_raw_fd() as usize];
        self.entries.swap_remove(index as usize);
        if let Some(moved) = self.entries.get(index as usize) {
            self.indices[moved.as_fd().as_raw_fd() as usize] = index;
        }
        Ok(())
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.map(PollTimeout::try_from).transpose().map_err(io::Error::other)?;
        let count = poll(&mut self.entries, timeout.unwrap_or(PollTimeout::NONE))?;
        let ready = self.entries.iter().filter(|entry| entry.any() != Some(false));
        events.extend(ready.take(count as usize).map(|entry| Event::on(entry.as_fd().as_raw_fd())));
        Ok(())
    }
}
