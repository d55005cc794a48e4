//! The built-in backends, one line each.

use hotcold_model::Problem;
use hotcold_model::catalogue::{Abilities, Needs, Threads};
use hotcold_model::choice::Sharing::{Exclusive, Handoff, Listener, Queue, Reuseport};
use hotcold_model::choice::Transport;
use hotcold_model::choice::Transport::{Pipe, Tcp, Tcp6, Unix};
use hotcold_model::wire::server::{Behaviour, ProgramInfo};

use crate::job::{Job, Ready};
use crate::readiness::{self, Poller, SharedPoller, kqueue};
#[cfg(target_os = "linux")]
use crate::readiness::{epoll, uring_poll};
use crate::team::Loop;
use crate::threads;

/// A Linux-only driver. Other systems get `None`, so they still know the backend's name.
macro_rules! linux {
    ($driver:expr) => {{
        #[cfg(target_os = "linux")]
        let driver = $driver;
        #[cfg(not(target_os = "linux"))]
        let driver = None;
        driver
    }};
}

const ANY: &[Transport] = &[Tcp, Tcp6, Unix, Pipe];
const SOCKETS: &[Transport] = &[Tcp, Tcp6, Unix];

/// What the shared loop gives to every poller.
const LOOP: Abilities = Abilities {
    threads: true,
    sharing: &[Reuseport, Listener, Handoff],
    max_events: false,
    spins: true,
    busy_poll: false,
};
const RING: Abilities = Abilities { busy_poll: true, ..LOOP };
const MIO: Abilities = Abilities { max_events: true, ..RING };
const EPOLL: Abilities =
    Abilities { sharing: &[Reuseport, Listener, Exclusive, Handoff, Queue], ..MIO };
/// EPOLLEXCLUSIVE does not go with EPOLLONESHOT.
const ONE_SHOT: Abilities = Abilities { sharing: &[Reuseport, Listener, Handoff, Queue], ..MIO };
/// libkqueue fails when a second thread adds the listener to a shared queue.
const KQUEUE: Abilities = Abilities {
    busy_poll: false,
    sharing: if cfg!(target_os = "linux") { LOOP.sharing } else { ONE_SHOT.sharing },
    ..ONE_SHOT
};
const NO_LOOP: Abilities = Abilities { threads: false, sharing: &[], spins: false, ..LOOP };

const SCAN: Needs = Needs { scans: true, ..Needs::LEAN };
const POLL: Needs = Needs { most_on_macos: 10_240, ..SCAN };
const STACKS: Needs = Needs { bytes: 48 << 10, threads: Threads::ForEach, ..Needs::LEAN };

pub const BACKENDS: &[Backend] = &[
    backend("select", ANY, LOOP, over::<readiness::select::Select>()).with(SCAN),
    backend("poll", ANY, LOOP, over::<readiness::poll::Poll>()).with(POLL),
    backend("epoll", ANY, EPOLL, linux!(shareable::<epoll::Level, epoll::OneShot>())),
    backend("epoll-et", ANY, EPOLL, linux!(shareable::<epoll::Edge, epoll::Edge>())),
    backend("epoll-oneshot", ANY, ONE_SHOT, linux!(shareable::<epoll::OneShot, epoll::OneShot>())),
    backend("mio", ANY, MIO, over::<readiness::mio::Mio>()),
    backend("kqueue", ANY, KQUEUE, shareable::<kqueue::Level, kqueue::OneShot>()),
    backend("uring", SOCKETS, RING, linux!(own(crate::uring::check, crate::uring::serve))),
    backend("uring-poll", ANY, RING, linux!(over::<uring_poll::UringPoll>())),
    backend("threads", ANY, NO_LOOP, own(threads::check, threads::serve)).with(STACKS),
];

type Check = fn() -> Result<ProgramInfo, Problem>;
type Serve = fn(Job<'_>, Ready<'_>) -> Result<(), Problem>;
type OnOneQueue = fn(&Behaviour) -> Result<Loop, Problem>;

pub struct Backend {
    pub name: &'static str,
    pub transports: &'static [Transport],
    pub abilities: Abilities,
    pub needs: Needs,
    driver: Option<EntryPoints>,
}

/// A backend's entry points. This is the only dynamic dispatch: each loop is compiled for its own
/// mechanism.
pub struct EntryPoints {
    pub check: Check,
    pub serve: Serve,
    pub on_one_queue: Option<OnOneQueue>,
}

impl Backend {
    const fn with(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    pub fn driver(&self) -> Result<&EntryPoints, Problem> {
        self.driver.as_ref().ok_or_else(|| {
            Problem::new(
                format!("the backend `{}` exists only on Linux", self.name),
                "run it there, or use `native` for this system's own mechanism",
            )
        })
    }
}

pub fn find(name: &str) -> Result<&'static Backend, Problem> {
    let names = BACKENDS.iter().map(|backend| backend.name);
    let found = BACKENDS.iter().find(|backend| backend.name == name);
    found.ok_or_else(|| Problem::unknown("backend", name, names))
}

const fn backend(
    name: &'static str,
    transports: &'static [Transport],
    abilities: Abilities,
    driver: Option<EntryPoints>,
) -> Backend {
    Backend { name, transports, abilities, needs: Needs::LEAN, driver }
}

/// The readiness loop over a poller.
const fn over<P: Poller>() -> Option<EntryPoints> {
    own(check::<P>, readiness::serve::<P>)
}

/// The same, with the poller `Q` for threads that share one queue.
const fn shareable<P: Poller, Q: SharedPoller>() -> Option<EntryPoints> {
    let on_one_queue: Option<OnOneQueue> = Some(readiness::on_one_queue::<Q>);
    Some(EntryPoints { check: check::<P>, serve: readiness::serve::<P>, on_one_queue })
}

fn check<P: Poller>() -> Result<ProgramInfo, Problem> {
    P::open(&Behaviour::default()).map(|poller| poller.program())
}

/// A backend with a loop of its own.
const fn own(check: Check, serve: Serve) -> Option<EntryPoints> {
    Some(EntryPoints { check, serve, on_one_queue: None })
}
