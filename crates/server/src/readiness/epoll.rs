//! epoll, in each of its three modes.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use hotcold_model::choice::Sharing;
use hotcold_model::wire::server::Behaviour;
use hotcold_model::{Context, Problem};
use nix::sys::epoll::{self, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::busy_poll;
use super::poller::{Event, Interest, Poller, SharedPoller, Trigger};

pub type Level = Epoll<0>;
pub type Edge = Epoll<{ libc::EPOLLET }>;
pub type OneShot = Epoll<{ libc::EPOLLONESHOT }>;

const HUNG_UP: EpollFlags =
    EpollFlags::EPOLLRDHUP.union(EpollFlags::EPOLLHUP).union(EpollFlags::EPOLLERR);

pub struct Epoll<const MODE: i32> {
    epoll: Arc<epoll::Epoll>,
    ready: Vec<EpollEvent>,
    is_exclusive: bool,
}

impl<const MODE: i32> Epoll<MODE> {
    fn watch(fd: BorrowedFd<'_>, interest: Interest) -> EpollEvent {
        let flags = match interest {
            Interest::Read => EpollFlags::EPOLLIN | EpollFlags::EPOLLRDHUP,
            Interest::Write => EpollFlags::EPOLLOUT,
        };
        EpollEvent::new(flags | EpollFlags::from_bits_retain(MODE), fd.as_raw_fd() as u64)
    }
}

impl<const MODE: i32> SharedPoller for Epoll<MODE> {
    type Queue = Arc<epoll::Epoll>;

    fn open_queue(behaviour: &Behaviour) -> Result<Self::Queue, Problem> {
        let epoll = epoll::Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).cannot("open an epoll")?;
        busy_poll::enable(&epoll.0, behaviour.busy_poll).map(|()| epoll.into())
    }

    fn on(epoll: Self::Queue, behaviour: &Behaviour) -> Self {
        let ready = vec![EpollEvent::empty(); behaviour.max_events as usize];
        Self { epoll, ready, is_exclusive: behaviour.sharing == Some(Sharing::Exclusive) }
    }
}

impl<const MODE: i32> Poller for Epoll<MODE> {
    const TRIGGER: Trigger = match MODE {
        libc::EPOLLET => Trigger::Edge,
        libc::EPOLLONESHOT => Trigger::OneShot,
        _ => Trigger::Level,
    };
    const CLOSE_REMOVES: bool = true;

    fn open(behaviour: &Behaviour) -> Result<Self, Problem> {
        Ok(Self::on(Self::open_queue(behaviour)?, behaviour))
    }

    fn add(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        Ok(self.epoll.add(fd, Self::watch(fd, interest))?)
    }

    fn add_listener(&mut self, fd: BorrowedFd<'_>) -> io::Result<()> {
        if !self.is_exclusive {
            return self.add(fd, Interest::Read);
        }
        // EPOLLEXCLUSIVE does not go with EPOLLRDHUP.
        let flags = EpollFlags::from_bits_retain(libc::EPOLLIN | libc::EPOLLEXCLUSIVE | MODE);
        Ok(self.epoll.add(fd, EpollEvent::new(flags, fd.as_raw_fd() as u64))?)
    }

    fn modify(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<()> {
        Ok(self.epoll.modify(fd, &mut Self::watch(fd, interest))?)
    }

    fn remove(&mut self, fd: BorrowedFd<'_>, _: Interest) -> io::Result<()> {
        Ok(self.epoll.delete(fd)?)
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.map(EpollTimeout::try_from).transpose().map_err(io::Error::other)?;
        let count = self.epoll.wait(&mut self.ready, timeout.unwrap_or(EpollTimeout::NONE))?;
        events.extend(self.ready[..count].iter().map(|event| Event {
            fd: event.data() as RawFd,
            hung_up: Self::TRIGGER == Trigger::Edge && event.events().intersects(HUNG_UP),
        }));
        Ok(())
    }
}
