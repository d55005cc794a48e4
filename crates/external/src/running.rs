//! Finds and charges a server that is running already. It is never stopped, signalled or pinned.

use std::net::ToSocketAddrs;
use std::path::PathBuf;

use hotcold_model::wire::message::Answer;
use hotcold_model::wire::server::{Address, Charge, Listening, Running};
use hotcold_model::{Context, Problem};
use hotcold_sys::channel::Control;
use hotcold_sys::host::{cgroup_cpu_ns, cgroup_pids};
use hotcold_sys::listeners;
use hotcold_sys::process_tree::{Discarded, Family, has_held_more, names_of};

use crate::charging::{Charged, accepts, follow_orders, usage};

/// The ancestor of all processes.
const INIT: u32 = 1;

enum Books {
    Processes(Box<Family>),
    Cgroup(PathBuf),
    None,
}

/// The socket addresses that a server's address stands for.
pub fn resolve(address: &str) -> Result<Vec<Address>, Problem> {
    if let Some(path) = address.strip_prefix("unix:") {
        return Ok(vec![Address::Unix(path.into())]);
    }
    let found = address
        .to_socket_addrs()
        .cannot_with_remedy(format!("look up {address}"), "check the name")?;
    Ok(found.map(Address::Tcp).collect())
}

/// Fails if what the user named to be charged is not there.
pub fn check(running: &Running) -> Result<(), Problem> {
    Books::of(&running.charge, None).sample().map(drop)
}

/// Answers orders about the server until the runner is done.
pub fn attach(running: &Running, control: &mut Control) -> Result<(), Problem> {
    let addresses = resolve(&running.address)?;
    // If none accepts, the client will say why.
    let open = addresses.iter().find(|it| addresses.len() == 1 || accepts(it));
    let none = || Problem::new(format!("{} has no address", running.address), "check the name");
    let address = open.or(addresses.first()).ok_or_else(none)?;
    let mut books = Books::of(&running.charge, Some(address));
    let pids = books.pids();
    control.answer(&Answer::Listening(Listening {
        addresses: vec![address.clone()],
        target: "/".into(),
        processes: names_of(&pids),
        is_used: has_held_more(&pids),
        charged: pids,
        ..Listening::default()
    }))?;
    follow_orders(control, &mut books)
}

impl Books {
    fn of(charge: &Charge, address: Option<&Address>) -> Self {
        let pids = match charge {
            Charge::Cgroup(directory) => return Self::Cgroup(directory.clone()),
            Charge::Processes(pids) => pids.clone(),
            Charge::Nothing => Vec::new(),
            Charge::Owners => {
                let mut owners = address.map(listeners::owners).unwrap_or_default();
                // Under socket activation, init keeps a copy of the socket.
                if owners.len() > 1 {
                    owners.retain(|pid| *pid != INIT);
                }
                owners
            }
        };
        if pids.is_empty() { Self::None } else { Self::Processes(Family::of(&pids).into()) }
    }
}

impl Charged for Books {
    fn pids(&mut self) -> Vec<u32> {
        match self {
            Self::Processes(family) => family.pids(),
            Self::Cgroup(directory) => cgroup_pids(directory),
            Self::None => Vec::new(),
        }
    }

    fn sample(&mut self) -> Result<Answer, Problem> {
        Ok(Answer::Usage(match self {
            Self::Processes(family) => {
                let cpu_ns = family.cpu_ns().map_err(|pid| {
                    let cause = format!("no process with the id {pid} is running");
                    Problem::new(
                        cause,
                        "check that the server is up on this machine, and any `pid`",
                    )
                })?;
                usage(cpu_ns, family.discarded())
            }
            Self::Cgroup(directory) => {
                let cpu_ns =
                    cgroup_cpu_ns(directory).filter(|_| !cgroup_pids(directory).is_empty());
                let cpu_ns = cpu_ns.ok_or_else(|| {
                    Problem::new(
                        format!("{} is not a cgroup that has processes and counts their CPU time", directory.display()),
                        "give `cgroup` the path in the server's /proc/PID/cgroup; with version 1, that under cpuacct",
                    )
                })?;
                usage(cpu_ns, Discarded::default())
            }
            Self::None => usage(0, Discarded::default()),
        }))
    }
}
