//! What clients and servers count. Metrics and verdicts are formulas over these counts.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::latency::Histogram;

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
    /// The part of the CPU time in which a spinning client found nothing to do.
    pub spin_ns: u64,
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
            spin_ns: operation(self.spin_ns, other.spin_ns),
        }
    }

    /// What several workers used side by side, over the mean of their times.
    pub fn together(parts: &[Self]) -> Self {
        let sum = parts.iter().copied().fold(Self::default(), Add::add);
        Self { wall_ns: sum.wall_ns / parts.len().max(1) as u64, ..sum }
    }

    /// The least and the most that the workers of one core can have kept it busy. One that waits
    /// its turn is awake, so of several only CPU time is certain.
    pub fn busy_together(parts: &[Self]) -> Option<(f64, f64)> {
        let most: f64 = parts.iter().map(Self::busy).sum::<Option<f64>>()?;
        let least = if parts.len() == 1 { most } else { Self::together(parts).cpu()?.min(1.0) };
        Some((least, most.min(1.0).max(least)))
    }

    /// CPU time as a share of one core. Spinning stands in for sleep, and does not count.
    pub fn cpu(&self) -> Option<f64> {
        per(self.cpu_ns.saturating_sub(self.spin_ns), self.wall_ns)
    }

    /// The share of the time in which the worker had something to do.
    ///
    /// CPU time alone is too low where a hypervisor steals, or the kernel books interrupts apart.
    /// Time outside the wait call alone is too low for select, which works inside it.
    pub fn busy(&self) -> Option<f64> {
        let awake_ns = if self.waits > 0 { self.wall_ns.saturating_sub(self.wait_ns) } else { 0 };
        Some(self.cpu()?.max(per(awake_ns, self.wall_ns)?))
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

/// Gaps in a closed loop's replies that were much longer than a request takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pauses {
    /// Their lengths together.
    pub total_ns: u64,
    /// The longest of them.
    pub longest: Option<Duration>,
}

impl Add for Pauses {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { total_ns: self.total_ns + other.total_ns, longest: self.longest.max(other.longest) }
    }
}

impl Pauses {
    /// A single pause.
    pub fn of(length_ns: u64) -> Self {
        Self { total_ns: length_ns, longest: Some(Duration::from_nanos(length_ns)) }
    }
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

impl Tally {
    /// The counts of clients whose windows were open together. Each window ends on a reply of its
    /// own, so their common length is the one that makes the clients' rates add up.
    pub fn together(parts: &[Self]) -> Self {
        let sum = |field: &dyn Fn(&Self) -> u64| parts.iter().map(field).sum();
        let most = |field: fn(&Self) -> u64| parts.iter().map(field).max().unwrap_or(0);
        let merged = |field: fn(&Self) -> &Histogram| {
            let mut whole = Histogram::default();
            parts.iter().for_each(|part| whole.merge(field(part)));
            whole
        };
        let rate = |field: fn(&Self) -> u64| -> f64 {
            parts.iter().filter_map(|part| per(field(part), part.window_ns)).sum()
        };
        let window_ns = match sum(&|part| part.replies) {
            0 => most(|part| part.window_ns),
            replies => (replies as f64 / rate(|part| part.replies)).round() as u64,
        };
        let over_window = |field| (rate(field) * window_ns as f64).round() as u64;
        Self {
            window_ns,
            settling_ns: most(|part| part.settling_ns),
            slices: most(|part| part.slices),
            usage: Usage::together(&parts.iter().map(|part| part.usage).collect::<Vec<_>>()),
            replies: sum(&|part| part.replies),
            reply_bytes: over_window(|part| part.reply_bytes),
            in_flight_ns: over_window(|part| part.in_flight_ns),
            sent: sum(&|part| part.sent),
            completed: sum(&|part| part.completed),
            failed: std::array::from_fn(|cause| sum(&|part| part.failed[cause])),
            timed_out: sum(&|part| part.timed_out),
            unfinished: sum(&|part| part.unfinished),
            unsent: sum(&|part| part.unsent),
            reconnects: sum(&|part| part.reconnects),
            starved: sum(&|part| part.starved),
            latency: merged(|part| &part.latency),
            latency_sum_ns: parts.iter().map(|part| part.latency_sum_ns).sum(),
            latency_max_ns: most(|part| part.latency_max_ns),
            send_lag: merged(|part| &part.send_lag),
        }
    }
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

impl PoolReport {
    /// What became of a pool that several clients held.
    pub fn together(parts: &[Self]) -> Self {
        Self {
            verified: parts.iter().map(|part| part.verified).sum(),
            cold_lost: parts.iter().map(|part| part.cold_lost).sum(),
            first_lost_after: parts.iter().filter_map(|part| part.first_lost_after).min(),
        }
    }
}
