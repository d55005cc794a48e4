//! What the workers report while a window with a timeline is open.

use serde::{Deserialize, Serialize};

/// What a client counted in one step of a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepCounts {
    /// When the step ended, counted from the window's opening.
    pub end_ns: u64,
    /// How long it lasted.
    pub length_ns: u64,
    /// Successful replies.
    pub replies: u64,
    /// Requests that failed or timed out.
    pub failed: u64,
    /// The length of the server's pauses that ended in it.
    pub paused_ns: u64,
    /// The connections that were open at its end.
    pub open: u32,
    /// The latencies of the requests that ended in it: a value in each bucket, and its count.
    pub latencies: Vec<(u64, u64)>,
}

/// A reading of a server that is quick enough to take within a window.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Gauge {
    /// The time of the reading.
    pub wall_ns: u64,
    /// The server's CPU time so far.
    pub cpu_ns: u64,
    /// Its memory that no file backs. A page counts once for each process that has it.
    pub resident_bytes: Option<u64>,
    /// The CPU time that the reading took.
    pub cost_ns: u64,
}
