//! Yardsticks: fixed work that never enters the kernel, timed between slices.

use serde::{Deserialize, Serialize};

/// Where the yardsticks run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct YardstickCores {
    /// The core of a rig's first server, if it is pinned.
    pub server: Option<usize>,
    /// The core of its first client, if that is another core of the same machine.
    pub client: Option<usize>,
}

/// How long the yardsticks took.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// One step of code with many branches, on the server's core.
    pub code_ns: f64,
    /// One round trip of a cache line between the two cores.
    pub bounce_ns: Option<f64>,
    /// The CPU time that the reading took on each of its cores.
    pub cpu_ns: u64,
}
