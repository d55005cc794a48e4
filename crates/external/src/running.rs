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
use crate::succession::Succession;

/// The ancestor of all processes.
const INIT: u32 = 1;

enum Books {
    Processes(Box<Succession>),
    Cgroup { directory: PathBuf, latest_ns: u64, carried_ns: u64 },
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
    match &running.charge {
        Charge::Processes(pids) => Family::of(pids).cpu_ns().map(drop).map_err(|pid| {
            let cause = format!("no process with the id {pid} is running");
            Problem::new(cause, "check that the server is up on this machine, and any `pid`")
        }),
        Charge::Cgroup(path) if cgroup_cpu_ns(path).is_none() || cgroup_pids(path).is_empty() => {
            Err(Problem::new(
                format!(
                    "{} is not a cgroup that has processes and counts their CPU time",
                    path.display()
                ),
                "give `cgroup` the path in the server's /proc/PID/cgroup; with version 1, that under cpuacct",
            ))
        }
        _ => Ok(()),
    }
}

/// Answers orders about the server until the runner is done.
pub fn attach(running: &Running, control: &mut Control) -> Result<(), Problem> {
    let addresses = resolve(&running.address)?;
    // If none accepts, the client will say why.
    let open = addresses.iter().find(|it| addresses.len() == 1 || accepts(it));
    let none = || Problem::new(format!("{} has no address", running.address), "check the name");
    let address = open.or(addresses.first()).ok_or_else(none)?;
    let mut books = check(running).map(|()| Books::of(&running.charge, address))?;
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
    fn of(charge: &Charge, address: &Address) -> Self {
        let owners = match charge {
            Charge::Cgroup(directory) => {
                return Self::Cgroup { directory: directory.clone(), latest_ns: 0, carried_ns: 0 };
            }
            Charge::Nothing => return Self::None,
            Charge::Processes(_) | Charge::Owners => listeners::owners(address),
        };
        // Under socket activation, init keeps a copy of the socket.
        let serving = owners.iter().copied().filter(|pid| *pid != INIT || owners.len() == 1);
        let pids =
            if let Charge::Processes(pids) = charge { pids.clone() } else { serving.collect() };
        if pids.is_empty() {
            Self::None
        } else {
            Self::Processes(Succession::new(&pids, address, owners).into())
        }
    }

    fn read(&mut self, at_leisure: bool) -> u64 {
        match self {
            Self::Processes(succession) => succession.cpu_ns(at_leisure),
            Self::Cgroup { directory, latest_ns, carried_ns } => {
                // A service that restarts gets a new cgroup under the same name.
                let now_ns = cgroup_cpu_ns(directory).unwrap_or(*latest_ns);
                *carried_ns += if now_ns < *latest_ns { *latest_ns } else { 0 };
                *latest_ns = now_ns;
                *carried_ns + now_ns
            }
            Self::None => 0,
        }
    }
}

impl Charged for Books {
    fn pids(&mut self) -> Vec<u32> {
        match self {
            Self::Processes(succession) => succession.pids(),
            Self::Cgroup { directory, .. } => cgroup_pids(directory),
            Self::None => Vec::new(),
        }
    }

    fn cpu_ns(&mut self) -> u64 {
        self.read(false)
    }

    fn sample(&mut self) -> Result<Answer, Problem> {
        let cpu_ns = self.read(true);
        Ok(Answer::Usage(match self {
            Self::Processes(succession) => usage(cpu_ns, succession.discarded()),
            _ => usage(cpu_ns, Discarded::default()),
        }))
    }

    /// The clocks of a process end with it.
    fn tidy(&mut self) {
        self.read(false);
    }
}
