//! The kernel's and the processor's counters.

use serde::{Deserialize, Serialize};

/// The TCP segments of one network stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segments {
    /// Those that it sent, without retransmissions.
    pub sent: u64,
    /// Those that it received.
    pub received: u64,
}

impl Segments {
    /// The segments since an earlier reading.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            sent: self.sent.saturating_sub(earlier.sent),
            received: self.received.saturating_sub(earlier.received),
        }
    }

    /// The segments in both directions. On loopback, every received segment was also sent.
    pub fn both_ways(self, is_loopback: bool) -> u64 {
        self.sent + if is_loopback { 0 } else { self.received }
    }
}

/// What a client's network stack carried while the client's load was steady.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// All segments of the stack, including those of other clients.
    pub segments: Segments,
    /// The replies that this client got meanwhile.
    pub replies: u64,
    /// How long that was.
    pub wall_ns: u64,
}

/// A server's context switches so far, voluntary or not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Switches {
    /// Those that could be counted.
    pub count: u64,
    /// Threads that ended after an earlier reading, and took their later switches with them.
    pub ended_threads: u64,
    /// An upper bound on the threads that began and ended between two readings.
    pub unseen_threads: u64,
}

impl Switches {
    /// The switches since an earlier reading, unless too many are missing for so many requests.
    pub fn since(self, earlier: Self, requests: f64) -> Option<u64> {
        let unseen = (self.unseen_threads - earlier.unseen_threads) as f64;
        let is_whole = self.ended_threads == earlier.ended_threads && unseen <= requests / 100.0;
        self.count.checked_sub(earlier.count).filter(|_| is_whole)
    }
}

/// A server worker's running totals.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ServerCounts {
    /// Missing where the system does not report them.
    pub switches: Option<Switches>,
    /// Those of its whole network stack. Linux only.
    pub segments: Option<Segments>,
    /// The connections that its network stack has dropped from full accept queues.
    pub listen_overflows: Option<u64>,
}

/// Cycles, instructions and cache misses. Each is missing if the processor did not count it.
pub type ProcessorCounts = [Option<u64>; 3];
