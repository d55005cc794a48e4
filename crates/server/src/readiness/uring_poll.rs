//! io_uring as a source of readiness: one-shot polls, re-armed by the call that waits.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::server::{Behaviour, ProgramInfo};
use io_uring::cqueue;
use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT};

use super::poller::{Event, Interest, Poller, Trigger};
use crate::uring::{Operation, Ring};

/// The tag of a cancellation. A poll's tag is its descriptor.
const CANCEL: u64 = u64::MAX;

pub struct UringPoll {
    ring: Ring,
    /// Follow-up operations, held here while the completion queue borrows the ring.
    sequels: Vec<(Operation<'static>, u64)>,
}

impl Poller for UringPoll {
    const TRIGGER: Trigger = Trigger::OneShot;

    fn open(behaviour: &Behaviour) -> Result<Self, Problem> {
        Ok(Self { ring: Ring::open(behaviour.busy_poll, None)?, sequels: Vec::new() })
    }

    fn program(&self) -> ProgramInfo {
        self.ring.program(&["one-shot poll"])
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        let flags = if interest == Interest::Read { POLLIN } else { POLLOUT };
        self.ring.push(Operation::Poll(fd, flags), fd.as_raw_fd() as u64)
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        self.add(fd, interest)
    }

    fn remove(&mut self, _: BorrowedFd<'_>, _: Interest) -> io::Result<()> {
        Ok(())
    }

    /// The kernel adds POLLRDHUP to every poll. A poll that waits to write to a half-closed peer
    /// therefore completes at once, and re-arming it would spin. Such a poll is replaced by a
    /// multishot poll, which fires again only after a wake-up. Once the socket is writable, the
    /// multishot poll is cancelled, and its last completion is reported as the event.
    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        for completion in self.ring.wait(timeout)?.filter(|it| it.user_data() != CANCEL) {
            let (tag, result) = (completion.user_data(), completion.result());
            if result < 0 && result != -libc::ECANCELED {
                return Err(io::Error::from_raw_os_error(-result));
            }
            let ready = result < 0 || result as i16 & (POLLIN | POLLOUT | POLLERR | POLLHUP) != 0;
            match (ready, cqueue::more(completion.flags())) {
                (true, false) => events.push(Event::on(tag as RawFd)),
                (true, true) => self.sequels.push((Operation::Cancel(tag), CANCEL)),
                (false, false) => {
                    self.sequels.push((Operation::PollMany(tag as RawFd, POLLOUT), tag))
                }
                (false, true) => {}
            }
        }
        self.sequels.drain(..).try_for_each(|(operation, tag)| self.ring.push(operation, tag))
    }
}
