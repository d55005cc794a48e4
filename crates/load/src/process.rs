//! A server that is running already, with all its descendants.

use hotcold_model::Problem;
use hotcold_model::wire::counts::Usage;
use hotcold_sys::clock::now_ns;
use hotcold_sys::process_tree::{descendants_of, family_cpu_ns, memory_bytes};

/// Not even a deep pipeline is answered faster.
const LEAST_REPLY_NS: u64 = 10;

/// The process that `--pid` names.
pub struct ServerProcess {
    pid: u32,
    cpu_ns_at_start: u64,
    /// Its memory before the pool was opened. Missing if that cannot be read.
    pub bytes_at_start: Option<u64>,
}

impl ServerProcess {
    /// Fails if there is no such process.
    pub fn find(pid: u32) -> Result<Self, Problem> {
        let mut process = Self { pid, cpu_ns_at_start: 0, bytes_at_start: None };
        process.cpu_ns_at_start = process.usage()?.cpu_ns;
        if descendants_of(&[pid]).contains(&std::process::id()) {
            let cause =
                format!("the process {pid} has started hotcold too, which would count with it");
            return Err(Problem::new(cause, "give --pid the id of the server itself"));
        }
        Ok(Self { bytes_at_start: process.memory_bytes(), ..process })
    }

    /// A warning, if it has used too little CPU time to have given this many replies.
    pub fn doubt(&self, replies: u64) -> Option<Problem> {
        let used_ns = self.usage().ok()?.cpu_ns.saturating_sub(self.cpu_ns_at_start);
        let cause = format!("the process {} used next to no CPU time", self.pid);
        let remedy = "Check that --pid names the server behind this URL.";
        (used_ns < replies * LEAST_REPLY_NS).then(|| Problem::new(cause, remedy))
    }

    pub(crate) fn usage(&self) -> Result<Usage, Problem> {
        let cpu_ns = family_cpu_ns(self.pid).ok_or_else(|| {
            let cause = format!("no process with the id {} is running", self.pid);
            Problem::new(cause, "give --pid the id of the server's main process, on this machine")
        })?;
        Ok(Usage { cpu_ns, wall_ns: now_ns(), ..Usage::default() })
    }

    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        memory_bytes(&[vec![self.pid], descendants_of(&[self.pid])].concat(), || ())
    }
}
