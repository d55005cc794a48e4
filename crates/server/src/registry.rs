//! The built-in backends, one line each.

use hotcold_model::Problem;
use hotcold_model::choice::Transport;
use hotcold_model::choice::Transport::{Pipe, Tcp, Tcp6, Unix};
use hotcold_model::wire::server::ProgramInfo;

use crate::job::{Job, Ready};
use crate::readiness::{self, Poller};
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

pub const BACKENDS: &[Backend] = &[
    backend("select", ANY, over::<readiness::select::Select>()),
    backend("poll", ANY, over::<readiness::poll::Poll>()),
    backend("epoll", ANY, linux!(over::<readiness::epoll::Level>())),
    backend("epoll-et", ANY, linux!(over::<readiness::epoll::Edge>())),
    backend("epoll-oneshot", ANY, linux!(over::<readiness::epoll::OneShot>())),
    backend("mio", ANY, over::<readiness::mio::Mio>()),
    backend("kqueue", ANY, over::<readiness::kqueue::Kqueue>()),
    backend("uring", SOCKETS, linux!(own(crate::uring::check, crate::uring::serve))),
    backend("uring-poll", ANY, linux!(over::<readiness::uring_poll::UringPoll>())),
    backend("threads", ANY, own(threads::check, threads::serve)),
];

type Check = fn() -> Result<ProgramInfo, Problem>;
type Serve = fn(Job<'_>, Ready<'_>) -> Result<(), Problem>;

pub struct Backend {
    pub name: &'static str,
    pub transports: &'static [Transport],
    driver: Option<Driver>,
}

/// A backend's entry points. This is the only dynamic dispatch: each loop is compiled for its own
/// mechanism.
pub struct Driver {
    pub check: Check,
    pub serve: Serve,
}

impl Backend {
    pub fn driver(&self) -> Result<&Driver, Problem> {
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
    driver: Option<Driver>,
) -> Backend {
    Backend { name, transports, driver }
}

/// The readiness loop over a poller.
const fn over<P: Poller>() -> Option<Driver> {
    own(|| P::open().map(|poller| poller.program()), readiness::serve::<P>)
}

/// A backend with a loop of its own.
const fn own(check: Check, serve: Serve) -> Option<Driver> {
    Some(Driver { check, serve })
}
