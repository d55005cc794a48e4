//! io_uring as a source of readiness: one-shot polls, re-armed by the call that waits.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::manifest::Program;

use super::{Event, Interest, Poller, Trigger};
use crate::uring::{Operation, Ring};

pub struct UringPoll(Ring);

impl Poller for UringPoll {
    const TRIGGER: Trigger = Trigger::OneShot;

    fn open() -> Result<Self, Problem> {
        Ring::open().map(Self)
    }

    fn program(&self) -> Program {
        self.0.program(&["one-shot poll"])
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        let flags = if interest == Interest::Read { libc::POLLIN } else { libc::POLLOUT };
        self.0.push(Operation::Poll(fd, flags), fd.as_raw_fd() as u64)
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        self.add(fd, interest)
    }

    fn remove(&mut self, _: BorrowedFd<'_>, _: Interest) -> io::Result<()> {
        Ok(())
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        for completion in self.0.wait(timeout)? {
            if completion.result() < 0 {
                return Err(io::Error::from_raw_os_error(-completion.result()));
            }
            events.push(Event::on(completion.user_data() as RawFd));
        }
        Ok(())
    }
}
