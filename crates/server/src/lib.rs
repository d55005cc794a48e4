//! The server under test: a loop around the responder for each way of waiting for input.
//!
//! It must not know experiments or statistics.

mod accept;
mod board;
mod job;
mod mailbox;
mod member;
mod meter;
mod readiness;
mod registry;
mod table;
mod team;
mod threads;
mod totals;
#[cfg(target_os = "linux")]
mod uring;

use std::fs::File;
use std::sync::Arc;

use hotcold_model::catalogue::{SQPOLL_BACKEND, ServerKind};
use hotcold_model::choice::{Sharing, Transport};
use hotcold_model::wire::server::{Address, Behaviour, ProgramInfo};
use hotcold_model::{Context, Problem, text};
use hotcold_protocol::responder::Responder;
use hotcold_sys::channel::Control;
use hotcold_sys::net::Listener;

use crate::job::{Job, Orders};

/// The backend that is this system's own mechanism.
pub const NATIVE: &str = if cfg!(target_os = "linux") { "epoll" } else { "kqueue" };

#[cfg(target_os = "linux")]
const NO_BUSY_POLL: &str = "it needs Linux 6.9 or later, built with CONFIG_NET_RX_BUSY_POLL";

/// Every built-in backend, whether or not this machine can run it.
pub fn kinds() -> Vec<ServerKind> {
    let kind = |backend: &registry::Backend| ServerKind {
        name: backend.name.to_owned(),
        built_in: true,
        takes_work: true,
        sizes_replies: true,
        takes_host: true,
        websocket: true,
        transports: backend.transports.to_vec(),
        abilities: backend.abilities,
        needs: backend.needs,
        timers: Some(Default::default()),
        ..ServerKind::default()
    };
    registry::BACKENDS.iter().map(kind).collect()
}

/// Tries to set up a backend's mechanism. Returns a description of it, or why it cannot run here.
pub fn check(backend: &str) -> Result<ProgramInfo, Problem> {
    (registry::find(backend)?.driver()?.check)()
}

/// The listeners that a server needs for one address: one, or under `reuseport` one for each thread.
pub fn listen(address: &Address, behaviour: &Behaviour) -> Result<Vec<Listener>, Problem> {
    match behaviour.sharing {
        Some(Sharing::Reuseport) => Listener::bind_group(address, behaviour.threads),
        _ => Ok(vec![Listener::bind(address)?]),
    }
}

/// Serves until the control's input ends, or for ever without one.
///
/// The behaviour must suit the backend's abilities, and the listeners come from [`listen`].
/// `ready` is called once nothing is left to set up. The caller has raised the descriptor limit.
/// The replies and io_uring's buffers are never freed, so a process should serve only once.
pub fn serve(
    backend: &str,
    behaviour: &Behaviour,
    listeners: Vec<Listener>,
    control: Option<&mut Control>,
    ready: impl FnOnce(Option<&mut Control>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let backend = registry::find(backend)?;
    let driver = backend.driver()?;
    if listeners.iter().any(|listener| matches!(listener.address(), Address::Pipe(_)))
        && !backend.transports.contains(&Transport::Pipe)
    {
        return Err(Problem::new(
            format!("the backend `{}` cannot serve over pipes", backend.name),
            "use another transport, or another backend",
        ));
    }
    let _files = open_files(behaviour.open_files)?;
    let has_sqpoll = behaviour.spins && backend.name == SQPOLL_BACKEND;
    if behaviour.threads > 1 {
        let run = match driver.on_one_queue.filter(|_| behaviour.sharing == Some(Sharing::Queue)) {
            Some(on_one_queue) => on_one_queue(behaviour)?,
            None => Arc::new(driver.serve),
        };
        return team::serve(&run, behaviour, has_sqpoll, listeners, control, Box::new(ready));
    }
    let orders = control.map_or(Orders::Nobody, |control| Orders::Runner { control, has_sqpoll });
    let listeners = listeners.into_iter().map(Arc::new).collect();
    let job = Job::new(
        behaviour,
        0,
        Responder::new(behaviour, hotcold_sys::clock::spin),
        listeners,
        orders,
    )?;
    (driver.serve)(job, Box::new(ready))
}

/// Takes the lowest free descriptors, so that the connections get higher ones.
fn open_files(count: u32) -> Result<Vec<File>, Problem> {
    (0..count).map(|_| File::open("/dev/null")).collect::<Result<_, _>>().cannot_with_remedy(
        format!("hold {} open", text::counted(count.into(), "file")),
        "lower `open_files`, or raise the descriptor limit",
    )
}
