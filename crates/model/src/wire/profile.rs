//! A profile to take, and what it found.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call_tree::CallTree;
use crate::words;

words! {
    /// What a machine lets hotcold sample.
    Reach "reach" {
        /// Whole cores, in the kernel and in user space.
        Cores = "cores",
        /// Single threads, in the kernel and in user space.
        Threads = "threads",
        /// Single threads, in user space only.
        UserSpace = "user space",
    }
}

/// How to let a user sample whole cores, and see the kernel's symbols.
pub const ALLOW_PROFILES: &str = "sudo sysctl kernel.perf_event_paranoid=0 kernel.kptr_restrict=0";

/// The processes of a rig on the server's machine. Their descendants count with them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subjects {
    /// The server workers.
    pub servers: Vec<u32>,
    /// Whether those workers only supervise the server, so that they do not count themselves.
    pub is_supervised: bool,
    /// The processes of a server that was running already.
    pub running: Vec<u32>,
    /// The client workers, and the supervisor of a load tool.
    pub clients: Vec<u32>,
    /// Whether a load tool runs.
    pub has_tool: bool,
}

/// A profile to take.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileSpec {
    /// Whom to sample.
    pub subjects: Subjects,
    /// How long to wait before the first sample, while the load warms up.
    pub delay: Duration,
    /// How long to sample.
    pub length: Duration,
    /// The time between two samples of one core. With many cores it is lengthened.
    pub period: Duration,
}

/// The call chains of one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The CPU time that one sample stands for.
    pub period_ns: u64,
    /// How long the sampling lasted.
    pub sampled_ns: u64,
    /// Samples that the kernel dropped because hotcold read them too late.
    pub lost: u64,
    /// Whether the kernel's functions could be seen.
    pub sees_kernel: bool,
    /// The server's CPU time while it was sampled, by its own clock: 1.0 is one core.
    pub server_cpu: Option<f64>,
    /// The throughput while it was sampled.
    pub requests_per_s: Option<f64>,
    /// All of the server's samples.
    pub server: CallTree,
    /// The samples in the sends of clients on the same machine.
    pub client: CallTree,
}

impl Profile {
    /// The share of the server's CPU time that its samples stand for.
    pub fn coverage(&self) -> Option<f64> {
        let cpu_ns = self.server_cpu? * self.sampled_ns as f64;
        Some(self.server.samples() as f64 * self.period_ns as f64 / cpu_ns)
            .filter(|share| share.is_finite())
    }
}
