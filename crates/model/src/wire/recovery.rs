//! How a pool came back after a storm, or after it had lost its server.

use serde::{Deserialize, Serialize};

use super::latency::Histogram;

/// What a client that reopens lost connections saw in a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recovery {
    /// The longest time from a loss until every connection had answered again. Missing if none was lost.
    pub longest_ns: Option<u64>,
    /// The connections that had not come back when the client gave up.
    pub missing: u64,
    /// Present if there was a storm.
    pub storm: Option<Storm>,
}

/// What happened between the start of a storm and its last connection's answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Storm {
    /// The latencies of the hot requests that were due or in flight.
    pub latency: Histogram,
    /// How busy the client was.
    pub client_busy: f64,
    /// Whether the connections came back as fast as `connect_rate` allows.
    pub is_on_pace: bool,
}

impl Recovery {
    /// What two clients saw together.
    pub fn and(self, other: Self) -> Self {
        let storm = self.storm.into_iter().chain(other.storm).reduce(|mut whole, part| {
            whole.latency.merge(&part.latency);
            whole.client_busy = whole.client_busy.max(part.client_busy);
            whole.is_on_pace &= part.is_on_pace;
            whole
        });
        Self {
            longest_ns: self.longest_ns.max(other.longest_ns),
            missing: self.missing + other.missing,
            storm,
        }
    }
}
