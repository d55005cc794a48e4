//! A server that is running already, with all its descendants.

use std::sync::{Mutex, MutexGuard, PoisonError};

use hotcold_measurement::{LEAST_WEIGHED, Measurement};
use hotcold_model::Problem;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::server::Address;
use hotcold_sys::clock::now_ns;
use hotcold_sys::listeners::{self, Owner};
use hotcold_sys::process_tree::{Family, has_held_more, memory_bytes, names_of};

use crate::target::Target;

/// The process that `--pid` names.
pub struct ServerProcess {
    pid: u32,
    family: Mutex<Family>,
    names: Vec<String>,
    /// Its memory before the pool was opened. Missing if that cannot be read.
    bytes_at_start: Option<u64>,
    /// Whether it has held many connections before, whose memory it may use again.
    is_warm: bool,
}

impl ServerProcess {
    /// Fails if there is no such process, or if it is not the server behind the target.
    pub fn find(pid: u32, target: &Target) -> Result<Self, Problem> {
        let mut family = Family::of(pid);
        family.cpu_ns().ok_or_else(|| gone(pid))?;
        let pids = family.pids();
        if pids.contains(&std::process::id()) {
            let cause =
                format!("the process {pid} has started hotcold too, which would count with it");
            return Err(Problem::new(cause, "give --pid the id of the server itself"));
        }
        let names = names_of(&pids);
        if let Some(owner) = other_owner(target, &pids) {
            let name = names.first().map_or(String::new(), |name| format!(" ({name})"));
            return Err(Problem::new(
                format!("the process {pid}{name} is not the server behind this URL: {owner}"),
                "give --pid the id of the server's main process, on this machine",
            ));
        }
        let (bytes_at_start, is_warm) = (memory_bytes(&pids, || ()), has_held_more(&pids));
        Ok(Self { pid, family: family.into(), names, bytes_at_start, is_warm })
    }

    /// The names of its processes, each once.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Why some of its figures are missing, after a pool of this size.
    pub fn doubts(&self, measurement: &Measurement, connections: u32) -> Vec<Problem> {
        let doubts = [
            (
                self.bytes_at_start.is_none(),
                "the server's memory cannot be read",
                "That takes Linux, and the rights of the server's user or of root.",
            ),
            (
                self.is_warm && connections >= LEAST_WEIGHED,
                "the server has held many connections before and may reuse their memory, so its growth is left out",
                "Start it anew to see what a connection takes.",
            ),
            (
                measurement.server.is_none(),
                "the server's CPU time is left out, because it does not wait for its children and the kernel discards theirs",
                "Have it wait for them, without ignoring SIGCHLD or setting SA_NOCLDWAIT.",
            ),
        ];
        doubts.into_iter().filter(|it| it.0).map(|it| Problem::new(it.1, it.2)).collect()
    }

    pub(crate) fn bytes_when_fresh(&self) -> Option<u64> {
        self.bytes_at_start.filter(|_| !self.is_warm)
    }

    pub(crate) fn usage(&self) -> Result<Usage, Problem> {
        let mut family = self.family();
        let (cpu_ns, discarded) =
            (family.cpu_ns().ok_or_else(|| gone(self.pid))?, family.discarded());
        Ok(Usage {
            cpu_ns,
            wall_ns: now_ns(),
            uncounted_exits: discarded.ended,
            uncounted_forks: discarded.started_at_most,
            ..Usage::default()
        })
    }

    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        memory_bytes(&self.family().pids(), || ())
    }

    fn family(&self) -> MutexGuard<'_, Family> {
        self.family.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn gone(pid: u32) -> Problem {
    let cause = format!("no process with the id {pid} is running");
    Problem::new(cause, "give --pid the id of the server's main process, on this machine")
}

/// Who listens at the target, unless these processes do. If nobody does, connecting will say so.
fn other_owner(target: &Target, pids: &[u32]) -> Option<String> {
    let addresses = target.addresses().unwrap_or_default();
    let is_remote = |it: &Address| matches!(it, Address::Tcp(it) if !it.ip().is_loopback());
    let owner =
        addresses.iter().map(|it| listeners::owner(it, pids)).find(|it| *it != Owner::Nobody);
    let other = match owner {
        Some(Owner::Others(names)) => format!("that is {names}"),
        None if addresses.iter().any(is_remote) => "nothing on this machine listens there".into(),
        _ => return None,
    };
    (!listeners::listens_elsewhere(pids)).then_some(other)
}
