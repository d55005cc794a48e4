//! Everything that is known about one trial: its counts, its metrics and its verdict.
//!
//! It must not know plans, other trials or processes.
#![forbid(unsafe_code)]

pub mod metric;
pub mod noise;
pub mod timeline;
pub mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hotcold_model::wire::activity::Throttling;
use hotcold_model::wire::counts::{PoolReport, Tally, Usage};
use hotcold_model::wire::profile::Profile;
use hotcold_model::wire::yardstick::Reading;

use crate::noise::Noise;
use crate::timeline::Step;

/// What it took to open a pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct Opening {
    /// The time to open the pool and verify each connection.
    pub time: Duration,
    /// The fewest and the most connections that one server worker counted. Built-in backends only.
    pub spread: Option<(u64, u64)>,
    /// The bytes that each connection added on all machines: in the kernel, and in processes.
    pub memory: Option<(f64, f64)>,
}

/// The smallest pool for which the growth of a server is divided among its connections.
pub const LEAST_WEIGHED: u32 = 1000;

/// The memory of a fresh server's own processes around the opening of its pool, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// Before the pool was opened.
    pub before: u64,
    /// With the pool.
    pub after: u64,
    /// The pool's size.
    pub connections: u32,
}

impl Growth {
    /// Missing for a small pool, and for a server that shrank.
    pub fn per_connection(self) -> Option<f64> {
        let growth = self.after.checked_sub(self.before)?;
        (self.connections >= LEAST_WEIGHED).then(|| growth as f64 / f64::from(self.connections))
    }
}

/// What kept a search from finding a higher rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ceiling {
    /// The server, which is what a search is for.
    Server,
    /// The client was too busy, or sent late.
    Client,
    /// Neither side was busy, but no more requests could be in flight.
    HotSlots,
}

/// How a search for the highest rate ended.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// The rate of the probe that the trial's other metrics are from.
    pub rate_per_s: f64,
    /// Whether that probe kept within the limit. If not, it was the slowest that was tried.
    pub is_met: bool,
    /// Why no higher rate did.
    pub ceiling: Ceiling,
}

/// How a server was seen to have no steady state, or to break the assumption under which it took turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unrest {
    /// It used this share of a core between its turns.
    Busy(f64),
    /// It paused for this share of its turns.
    Pauses(f64),
    /// Its speed kept changing, by this factor in this time.
    Trend(f64, Duration),
}

/// How far a counted guest's clocks can be taken for counts.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// Whether a process's CPU clock includes the interrupts that it runs.
    pub charges_interrupts: bool,
}

/// The cores of one side of a rig.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cores {
    /// How many cores the workers are pinned to. Missing if they are not pinned.
    pub count: Option<usize>,
    /// Lower and upper bounds on how busy the busiest core was, if the workers report their usage.
    pub busiest: Option<(f64, f64)>,
}

impl Cores {
    /// How busy the busiest core was, including steal and interrupt time that was not charged to
    /// its workers.
    pub fn busy(&self, noise: Option<Noise>) -> Option<f64> {
        let (least, most) = self.busiest?;
        Some((least / (1.0 - noise.map_or(0.0, |noise| noise.uncharged))).min(most))
    }
}

/// What the kernel and the processor counted, for each request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// The server's context switches.
    pub switches: Option<f64>,
    /// TCP segments in both directions.
    pub segments: Option<f64>,
    /// The wake-ups of the server's wait calls: all of them, and those that found nothing to do.
    pub wakeups: Option<(f64, f64)>,
    /// The server's cycles, instructions and cache misses.
    pub processor: [Option<f64>; 3],
}

/// Everything known about one trial.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// The client's counts. Missing under an external load tool.
    pub tally: Option<Tally>,
    /// Metrics that an external load tool reported. They override the formulas.
    pub reported: BTreeMap<String, f64>,
    /// How long that tool was told to run.
    pub tool_duration: Duration,
    /// The server's usage during the windows. Missing if hotcold does not know its process.
    pub server: Option<Usage>,
    /// Whether hotcold did not place that server, so that its CPU time does not say how busy it was.
    pub is_server_placement_unknown: bool,
    /// Present in a counted guest, where each nanosecond stands for an instruction.
    pub count: Option<Count>,
    /// The counters.
    pub counters: Counters,
    /// The call chains, in a run under `--profile`.
    pub profile: Option<Arc<Profile>>,
    /// How many of the pool's connections survived.
    pub pool: PoolReport,
    /// What it took to open the pool.
    pub opening: Option<Opening>,
    /// The server's cores.
    pub server_cores: Cores,
    /// The server's threads and the cores that they have, if there are fewer cores.
    pub oversubscribed: Option<(usize, usize)>,
    /// The fewest and the most requests of a serving thread. Built-in event loops only.
    pub thread_requests: Option<(u64, u64)>,
    /// The client's cores.
    pub client_cores: Cores,
    /// With several clients, a bound on how far apart their windows opened.
    pub window_skew: Option<Duration>,
    /// The cold connections that the point asks for.
    pub cold: u32,
    /// Whether the user ended it early, so that the requests in flight had no time to finish.
    pub is_cut: bool,
    /// Whether the point has no hot connection.
    pub is_idle: bool,
    /// The memory of the server's processes under the load. Linux only.
    pub server_bytes: Option<u64>,
    /// How they grew with the pool.
    pub server_growth: Option<Growth>,
    /// Present if the trial was a search.
    pub capacity: Option<Capacity>,
    /// The rate offered in an open loop.
    pub offered_per_s: Option<f64>,
    /// Interference on the measuring cores. Missing if the system does not report core times.
    pub noise: Option<Noise>,
    /// How long the machine kept the rig from its cores, in the windows that were kept.
    pub stalled: Duration,
    /// Whether the time of other processes cannot be told from the run's own.
    pub are_others_unknown: bool,
    /// Connections that the host dropped from full accept queues while the rigs were up.
    pub listen_overflows: Option<u64>,
    /// Packets that the server's host dropped from its IP input queue while the batch was measured.
    pub packet_drops: Option<u64>,
    /// Whether a server and a client had to share a core.
    pub shared_core: bool,
    /// The yardsticks' readings after each slice.
    pub yardsticks: Vec<Reading>,
    /// Missing where no CPU quota applies.
    pub throttling: Option<Throttling>,
    /// The length of the server's pauses, if the window could not be aligned with them.
    pub stray_pause: Option<Duration>,
    /// Its steps, if it was measured alone.
    pub timeline: Vec<Step>,
    /// Present if the watch saw a trend, or if this server or one that took turns with it should have
    /// been measured alone.
    pub unrest: Option<Unrest>,
    /// All successful replies on the rig so far, measured or not.
    pub all_replies: u64,
    /// The throughput of the baseline in the same slices.
    pub baseline_per_s: Option<f64>,
    /// The baseline's server CPU time for a request in the same slices, in microseconds.
    pub baseline_cpu_us: Option<f64>,
    /// The yardsticks' readings after each of the baseline's slices.
    pub baseline_yardsticks: Vec<Reading>,
}
