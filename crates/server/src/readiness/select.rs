//! select, on bit sets as long as the highest descriptor needs.
#![allow(unsafe_code, reason = "the safe wrappers of select stop at descriptor 1,023")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::server::Behaviour;
use rustix::event::{
    FdSetElement, FdSetIter, Timespec, fd_set_bound, fd_set_insert, fd_set_num_elements,
    fd_set_remove, select,
};

use super::poller::{Event, Interest, Poller, Trigger};

#[derive(Default)]
pub struct Select {
    /// Both are indexed by [`Interest`]. The call overwrites its sets, so it is given copies.
    wanted: [Vec<FdSetElement>; 2],
    ready: [Vec<FdSetElement>; 2],
    /// How many descriptors are waiting to write. If none is, the write set is not passed to the
    /// kernel.
    stalled: usize,
}

impl Poller for Select {
    const TRIGGER: Trigger = Trigger::Level;

    fn open(_: &Behaviour) -> Result<Self, Problem> {
        Ok(Self::default())
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        let words = fd_set_num_elements(1, fd.as_raw_fd() + 1);
        for set in self.wanted.iter_mut().chain(&mut self.ready) {
            set.resize(words.max(set.len()), FdSetElement::default());
        }
        fd_set_insert(&mut self.wanted[interest as usize], fd.as_raw_fd());
        self.stalled += usize::from(interest == Interest::Write);
        Ok(())
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        self.remove(fd, interest.other())?;
        self.add(fd, interest)
    }

    fn remove(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        fd_set_remove(&mut self.wanted[interest as usize], fd.as_raw_fd());
        self.stalled -= usize::from(interest == Interest::Write);
        Ok(())
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
        let sets = if self.stalled > 0 { 2 } else { 1 };
        let bound = self.wanted[..sets].iter().map(|set| fd_set_bound(set)).fold(0, i32::max);
        let words = fd_set_num_elements(1, bound);
        for (ready, wanted) in self.ready.iter_mut().zip(&self.wanted).take(sets) {
            ready[..words].copy_from_slice(&wanted[..words]);
        }
        let [read, write] = &mut self.ready;
        let write = (self.stalled > 0).then_some(&mut write[..words]);
        // SAFETY: every descriptor in the sets is open, as the driver removes one before closing
        // it.
        unsafe { select(bound, Some(&mut read[..words]), write, None, timeout.as_ref()) }?;
        for ready in &self.ready[..sets] {
            events.extend(FdSetIter::new(&ready[..words]).map(Event::on));
        }
        Ok(())
    }
}
