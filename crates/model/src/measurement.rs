//! Raw counts, as workers take them. Metrics and verdicts are formulas over these.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::latency::Histogram;

/// What a worker has used, by its own clocks: totals in a message, differences in a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Elapsed time.
    pub wall_ns: u64,
    /// User and system time, of the whole process tree.
    pub cpu_ns: u64,
    /// Requests answered. Zero for a server that does not count them.
    pub requests: u64,
    /// Calls that waited for events. Zero for a server that makes or counts none.
    pub waits: u64,
    /// Events that those calls returned.
    pub events: u64,
    /// Time inside those calls, asleep or scanning.
    pub wait_ns: u64,
}

impl Usage {
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            wall_ns: operation(self.wall_ns, other.wall_ns),
            cpu_ns: operation(self.cpu_ns, other.cpu_ns),
            requests: operation(self.requests, other.requests),
            waits: operation(self.waits, other.waits),
            events: operation(self.events, other.events),
            wait_ns: operation(self.wait_ns, other.wait_ns),
        }
    }

    /// CPU time as a share of one core.
    pub fn cpu(&self) -> Option<f64> {
        per(self.cpu_ns, self.wall_ns)
    }

    /// The share of the time in which the worker had something to do.
    ///
    /// CPU time alone is too low where a hypervisor steals, or the kernel books interrupts apart.
    /// Time outside the wait call alone is too low for select, which works inside it.
    pub fn busy(&self) -> Option<f64> {
        let awake_ns = if self.waits > 0 { self.wall_ns.saturating_sub(self.wait_ns) } else { 0 };
        per(self.cpu_ns.max(awake_ns), self.wall_ns)
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

/// A quotient that is missing, not infinite, when there is nothing to divide by.
pub fn per(amount: u64, of: u64) -> Option<f64> {
    (of > 0).then(|| amount as f64 / of as f64)
}

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The connection could not be made.
    Connect,
    /// The server closed or reset the connection before the reply was whole.
    Closed,
    /// The reply was not HTTP, or its head had no end.
    Malformed,
    /// The reply was whole, but not 2xx or 3xx.
    Status,
}

/// What a client counted in the windows of one load.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// The windows' length.
    pub window_ns: u64,
    /// The time under load before them: warm-up and settling.
    pub settling_ns: u64,
    /// How many windows there were.
    pub slices: u64,
    /// The client's own use of the windows.
    pub usage: Usage,
    /// Good replies that became whole in a window, whenever they were asked for.
    pub replies: u64,
    /// Their bytes, heads included.
    pub reply_bytes: u64,
    /// The time that requests spent in flight within the windows, summed.
    pub in_flight_ns: u64,
    /// Requests that began in a window. The counts below follow these to their end.
    pub sent: u64,
    /// Those that got a whole 2xx or 3xx reply.
    pub completed: u64,
    /// Those that failed, indexed by [`Failure`].
    pub failed: [u64; 4],
    /// Those that got no whole reply within the timeout.
    pub timed_out: u64,
    /// Those still in flight when the client gave up draining.
    pub unfinished: u64,
    /// In an open loop, arrivals in a window that never got a hot slot.
    pub unsent: u64,
    /// Connections opened for a request that began in a window.
    pub reconnects: u64,
    /// Hot slots that got no reply, in or for any window.
    pub starved: u64,
    /// The latencies of completed requests, and the ages of timed-out and unfinished ones.
    pub latency: Histogram,
    /// Their exact sum.
    pub latency_sum_ns: u128,
    /// Their exact maximum.
    pub latency_max_ns: u64,
    /// In an open loop, how late the client sent each request that had a free slot.
    pub send_lag: Histogram,
}

/// What became of a pool.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PoolReport {
    /// Connections that answered at the end, unless an interruption came first.
    pub verified: Option<u32>,
    /// Connections that the server closed while they were cold, or that did not answer at the end.
    pub cold_lost: u64,
    /// How long the first of them had been idle when the server closed it.
    pub first_lost_after: Option<Duration>,
}

/// How one core has spent its time since boot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CoreTimes {
    /// Neither running a task nor stolen: idle, or interrupts that the kernel books apart.
    pub unclaimed_ns: u64,
    /// Taken by the hypervisor.
    pub steal_ns: u64,
    /// The step in which the system counts these.
    pub tick_ns: u64,
}

/// A host's running totals at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    /// The moment, by the host's own clock.
    pub wall_ns: u64,
    /// Each core's time, in the order of their numbers. Empty where the system does not tell.
    pub cores: Vec<(usize, CoreTimes)>,
    /// Connections dropped from full accept queues.
    pub listen_overflows: Option<u64>,
}

/// What disturbed the measuring cores. Each share is that of the worse core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    /// The share that the hypervisor took.
    pub steal: f64,
    /// The share that other processes took.
    pub others: f64,
    /// The error in either share that comes from counting in ticks.
    pub resolution: f64,
}

impl Noise {
    /// The noise between two moments, given each worker's core and its CPU time in between.
    pub fn between(before: &Activity, after: &Activity, ours: &[(usize, u64)]) -> Option<Self> {
        let share = |ns: u64| per(ns, after.wall_ns.saturating_sub(before.wall_ns));
        let mut worst = Self::default();
        for (core, _) in ours {
            let times = |activity: &Activity| {
                activity.cores.iter().find(|(number, _)| number == core).map(|(_, times)| *times)
            };
            let (start, end) = (times(before)?, times(after)?);
            let own_ns: u64 =
                ours.iter().filter(|(other, _)| other == core).map(|(_, cpu_ns)| cpu_ns).sum();
            let steal = share(end.steal_ns.saturating_sub(start.steal_ns))?;
            let others =
                1.0 - steal - share(own_ns + end.unclaimed_ns.saturating_sub(start.unclaimed_ns))?;
            worst = Self {
                steal: worst.steal.max(steal),
                others: worst.others.max(others),
                resolution: share(2 * end.tick_ns)?,
            };
        }
        Some(worst)
    }
}

/// Everything known about one trial.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// The client's counts. Missing under an outside load tool.
    pub tally: Option<Tally>,
    /// Metrics that an outside load tool reported, which take the place of the formulas.
    pub reported: BTreeMap<String, f64>,
    /// The server's use of the windows. Missing for a server that hotcold did not start.
    pub server: Option<Usage>,
    /// What became of the pool.
    pub pool: PoolReport,
    /// The cold connections that the point asks for.
    pub cold: u32,
    /// The rate offered in an open loop.
    pub offered_per_s: Option<f64>,
    /// Missing where the system does not tell.
    pub noise: Option<Noise>,
    /// Connections that the host dropped from full accept queues while the rigs were up.
    pub listen_overflows: Option<u64>,
    /// Whether the server and the client had to share one core.
    pub shared_core: bool,
    /// The throughput of the baseline in the same slices.
    pub baseline_per_s: Option<f64>,
}
