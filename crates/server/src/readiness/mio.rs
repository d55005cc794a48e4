//! mio, the layer under most Rust servers: edge-triggered epoll or kqueue.
//!
//! mio promises a new event only after `WouldBlock`. On these two mechanisms a short read or write
//! gives the same guarantee, and tokio relies on that too.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use hotcold_model::wire::server::Behaviour;
use hotcold_model::{Context, Problem};
use mio::unix::SourceFd;
use mio::{Events, Token};

use super::poller::{Event, Interest, Poller, Trigger};

pub struct Mio {
    poll: mio::Poll,
    ready: Events,
}

fn wanted(interest: Interest) -> mio::Interest {
    match interest {
        Interest::Read => mio::Interest::READABLE,
        Interest::Write => mio::Interest::WRITABLE,
    }
}

impl Poller for Mio {
    const TRIGGER: Trigger = Trigger::Edge;

    fn open(behaviour: &Behaviour) -> Result<Self, Problem> {
        let poll = mio::Poll::new().cannot("open mio's poller")?;
        #[cfg(target_os = "linux")]
        super::busy_poll::enable(&poll, behaviour.busy_poll)?;
        Ok(Self { poll, ready: Events::with_capacity(behaviour.max_events as usize) })
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        let fd = fd.as_raw_fd();
        self.poll.registry().register(&mut SourceFd(&fd), Token(fd as usize), wanted(interest))
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        let fd = fd.as_raw_fd();
        self.poll.registry().reregister(&mut SourceFd(&fd), Token(fd as usize), wanted(interest))
    }

    fn remove(&mut self, fd: BorrowedFd<'_>, _: Interest) -> io::Result<()> {
        self.poll.registry().deregister(&mut SourceFd(&fd.as_raw_fd()))
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        self.poll.poll(&mut self.ready, timeout)?;
        events.extend(self.ready.iter().map(|event| Event {
            fd: event.token().0 as RawFd,
            hung_up: event.is_read_closed() || event.is_error(),
        }));
        Ok(())
    }
}
