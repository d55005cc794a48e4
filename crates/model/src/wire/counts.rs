//! What clients and servers count. Metrics and verdicts are formulas over these counts.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counters::Traffic;
use super::latency::Histogram;
use super::recovery::Recovery;

/// What a worker has used, by its own clocks. A message carries running totals, and a trial holds
/// the difference between two readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Elapsed time.
    pub wall_ns: u64,
    /// User and system time, of the whole process tree.
    pub cpu_ns: u64,
    /// Requests answered. Zero for a server that does not count them.
    pub requests: u64,
    /// WebSockets that a built-in server has opened.
    pub upgrades: u64,
    /// Calls that waited for events. Zero for a server that makes none, or does not count them.
    pub waits: u64,
    /// Events that those calls returned.
    pub events: u64,
    /// Time inside those calls, asleep or scanning.
    pub wait_ns: u64,
    /// The part of the CPU time in which a spinning loop found nothing to do.
    pub spin_ns: u64,
    /// How often a wait call was woken, while wake-ups were being counted.
    pub wakeups: u64,
    /// Those of them that found nothing to do.
    pub empty_wakeups: u64,
    /// Children that were seen to exit while their parent ignored SIGCHLD. The kernel discards the
    /// CPU time of such children.
    pub uncounted_exits: u64,
    /// An upper bound on how many such children were started, seen or not.
    pub uncounted_forks: u64,
    /// At least this long, other programs kept a server from its core.
    pub preempted_ns: u64,
    /// The CPU time of an external server's supervisor. It is large if the server has many processes.
    pub supervisor_cpu_ns: u64,
}

impl Usage {
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            wall_ns: operation(self.wall_ns, other.wall_ns),
            cpu_ns: operation(self.cpu_ns, other.cpu_ns),
            requests: operation(self.requests, other.requests),
            upgrades: operation(self.upgrades, other.upgrades),
            waits: operation(self.waits, other.waits),
            events: operation(self.events, other.events),
            wait_ns: operation(self.wait_ns, other.wait_ns),
            spin_ns: operation(self.spin_ns, other.spin_ns),
            wakeups: operation(self.wakeups, other.wakeups),
            empty_wakeups: operation(self.empty_wakeups, other.empty_wakeups),
            uncounted_exits: operation(self.uncounted_exits, other.uncounted_exits),
            uncounted_forks: operation(self.uncounted_forks, other.uncounted_forks),
            preempted_ns: operation(self.preempted_ns, other.preempted_ns),
            supervisor_cpu_ns: operation(self.supervisor_cpu_ns, other.supervisor_cpu_ns),
        }
    }

    /// The usage of workers that ran at the same time. Counts add up, and elapsed time is averaged.
    pub fn together(parts: &[Self]) -> Self {
        let sum = parts.iter().copied().fold(Self::default(), Add::add);
        Self { wall_ns: sum.wall_ns / parts.len().max(1) as u64, ..sum }
    }

    /// Lower and upper bounds on how busy these workers kept the core that they share. A worker
    /// that is waiting for the core also counts as awake, so with several workers only their CPU
    /// time is a safe lower bound.
    pub fn busy_together(parts: &[Self]) -> Option<(f64, f64)> {
        let most: f64 = parts.iter().map(Self::busy).sum::<Option<f64>>()?;
        let least = if parts.len() == 1 { most } else { Self::together(parts).cpu()?.min(1.0) };
        Some((least, most.min(1.0).max(least)))
    }

    /// Whether CPU time is missing. A few new processes a second may be another program's.
    pub fn is_incomplete(&self) -> bool {
        self.uncounted_exits > 0
            || per(self.uncounted_forks, self.wall_ns).is_some_and(|each_ns| each_ns * 1e9 > 20.0)
    }

    /// CPU time as a share of one core. Spinning replaces sleeping, so it does not count.
    pub fn cpu(&self) -> Option<f64> {
        per(self.cpu_ns.saturating_sub(self.spin_ns), self.wall_ns)
    }

    /// CPU time as a share of one core, with any spinning.
    pub fn whole_cpu(&self) -> Option<f64> {
        per(self.cpu_ns, self.wall_ns)
    }

    /// The share of the time in which the worker had something to do.
    ///
    /// This is the larger of two measures, because each can be too low. CPU time misses steal time,
    /// and interrupts that the kernel accounts for separately. Time outside the wait call misses
    /// the scanning that select does inside the call.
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

/// A quotient, or `None` if the divisor is zero.
pub fn per(amount: u64, of: u64) -> Option<f64> {
    (of > 0).then(|| amount as f64 / of as f64)
}

/// Gaps in a closed loop's replies that were much longer than a request takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pauses {
    /// Their total length.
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
    /// The server closed or reset the connection before the reply was complete.
    Closed,
    /// The reply broke the protocol, or exceeded a size limit.
    Malformed,
    /// The reply was complete, but its status was no success.
    Status,
}

/// The heartbeats of one load.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Heartbeats {
    /// Those that were due in a window.
    pub due: u64,
    /// Those of them that got a good answer, whenever it came.
    pub answered: u64,
    /// The sum of the times from when each was due to its answer.
    pub latency_sum_ns: u64,
    /// The good answers that arrived in a window, whenever they were due.
    pub replies: u64,
}

/// What a client counted in the windows of one load.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// The total length of the windows.
    pub window_ns: u64,
    /// The time under load before the windows: warm-up and settling.
    pub settling_ns: u64,
    /// The length of the windows that were left out. No other count includes them.
    pub discarded_ns: u64,
    /// How many windows there were.
    pub slices: u64,
    /// The client's own usage during the windows.
    pub usage: Usage,
    /// Successful replies that completed in a window, whenever their requests were sent.
    pub replies: u64,
    /// Their bytes, heads included.
    pub reply_bytes: u64,
    /// The time that requests spent in flight within the windows, summed.
    pub in_flight_ns: u64,
    /// Requests that began in a window. The counts below follow these to their end.
    pub sent: u64,
    /// Requests that got a complete and successful reply.
    pub completed: u64,
    /// Requests that failed, indexed by [`Failure`].
    pub failed: [u64; 4],
    /// The replies among those whose status an overload cannot explain.
    pub rejected: u64,
    /// Requests that got no complete reply within the timeout.
    pub timed_out: u64,
    /// Requests still in flight when the client gave up draining.
    pub unfinished: u64,
    /// In an open loop, arrivals in a window that never got a hot slot.
    pub unsent: u64,
    /// Connections opened for a request that began in a window, and cold ones that came back in one.
    pub reconnects: u64,
    /// Hot slots that got no reply, either during a window or to a request sent in one.
    pub starved: u64,
    /// The latencies of completed requests, and the ages of timed-out and unfinished ones.
    pub latency: Histogram,
    /// The exact sum of those latencies.
    pub latency_sum_ns: u128,
    /// The exact maximum of those latencies.
    pub latency_max_ns: u64,
    /// In an open loop, how late the client sent each request that had a free slot.
    pub send_lag: Histogram,
    /// The longest time in a window for which the client itself did not run.
    pub longest_stall_ns: u64,
    /// The longest time without any answer that began in a window, if it outlasted the timeout.
    pub longest_silence_ns: u64,
    /// The longest time in a window in which requests were due and none succeeded.
    pub longest_outage_ns: u64,
    /// Present in a storm, and if the client reopens lost connections.
    pub recovery: Option<Recovery>,
    /// Whether the server answered nothing at all for two timeouts.
    pub fell_silent: bool,
    /// The measured time up to the server's last answer, or its last before it fell silent.
    pub answered_until_ns: u64,
    /// The TCP segments around the windows. Only the tally of a single client on Linux has them.
    pub traffic: Option<Traffic>,
    /// Present if the cold connections send heartbeats. No other count includes them.
    pub heartbeats: Option<Heartbeats>,
    /// Under broadcast, the copies that arrived in a window.
    pub deliveries: Option<u64>,
    /// What is known of the first request that failed.
    pub first_failure: Option<String>,
}

impl Tally {
    /// Combines the counts of clients that measured at the same time. Their windows differ in
    /// length, because each ends on a reply to its own client. The combined length is chosen so
    /// that the combined throughput is the sum of the clients' throughputs.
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
        fn beats(part: &Tally) -> Heartbeats {
            part.heartbeats.unwrap_or_default()
        }
        let heartbeats = parts.iter().any(|part| part.heartbeats.is_some()).then(|| Heartbeats {
            due: sum(&|part| beats(part).due),
            answered: sum(&|part| beats(part).answered),
            latency_sum_ns: sum(&|part| beats(part).latency_sum_ns),
            replies: over_window(|part| beats(part).replies),
        });
        Self {
            heartbeats,
            first_failure: parts.iter().find_map(|part| part.first_failure.clone()),
            deliveries: parts.iter().map(|part| part.deliveries).sum(),
            window_ns,
            settling_ns: most(|part| part.settling_ns),
            discarded_ns: most(|part| part.discarded_ns),
            slices: most(|part| part.slices),
            usage: Usage::together(&parts.iter().map(|part| part.usage).collect::<Vec<_>>()),
            replies: sum(&|part| part.replies),
            reply_bytes: over_window(|part| part.reply_bytes),
            in_flight_ns: over_window(|part| part.in_flight_ns),
            sent: sum(&|part| part.sent),
            completed: sum(&|part| part.completed),
            failed: std::array::from_fn(|cause| sum(&|part| part.failed[cause])),
            rejected: sum(&|part| part.rejected),
            timed_out: sum(&|part| part.timed_out),
            unfinished: sum(&|part| part.unfinished),
            unsent: sum(&|part| part.unsent),
            reconnects: sum(&|part| part.reconnects),
            starved: sum(&|part| part.starved),
            latency: merged(|part| &part.latency),
            latency_sum_ns: parts.iter().map(|part| part.latency_sum_ns).sum(),
            latency_max_ns: most(|part| part.latency_max_ns),
            send_lag: merged(|part| &part.send_lag),
            longest_stall_ns: most(|part| part.longest_stall_ns),
            longest_silence_ns: most(|part| part.longest_silence_ns),
            longest_outage_ns: most(|part| part.longest_outage_ns),
            recovery: parts.iter().filter_map(|part| part.recovery.clone()).reduce(Recovery::and),
            fell_silent: parts.iter().any(|part| part.fell_silent),
            answered_until_ns: parts.iter().map(|part| part.answered_until_ns).min().unwrap_or(0),
            traffic: None,
        }
    }
}

/// How many of a pool's connections survived.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PoolReport {
    /// Connections that gave a successful reply at the end. Missing if the run was interrupted before that.
    pub verified: Option<u32>,
    /// Connections that the server closed while they were cold, or that did not answer at the end.
    pub cold_lost: u64,
    /// How long the first lost connection had been idle when the server closed it.
    pub first_lost_after: Option<Duration>,
    /// How long it had been open by then.
    pub first_lost_at_age: Option<Duration>,
    /// The lost connections whose heartbeat timed out.
    pub cold_timed_out: u64,
    /// The most connections in one verification whose reply was no success.
    pub refused: u64,
    /// What the first such reply was.
    pub refusal: Option<String>,
    /// The lost connections that the server wrote to, unasked, and did not close.
    pub cold_written_to: u64,
    /// The lost connections on which the server broke the WebSocket protocol.
    pub cold_malformed: u64,
    /// On WebSockets and streams, the messages that answered no request.
    pub pushed: Option<u64>,
    /// Those of them that a waiting request would have taken for its reply.
    pub stray_replies: u64,
    /// Whether the connections are verified by WebSocket pings.
    pub pings: bool,
    /// Whether its requests are plain WebSocket messages.
    pub has_messages: bool,
    /// Whether the server had stopped answering by the end.
    pub is_silent: bool,
    /// Whether it answered on some connections at the end, but let a request on another time out.
    pub is_partly_silent: bool,
}

impl PoolReport {
    /// Combines the reports of clients that shared a pool.
    pub fn together(parts: &[Self]) -> Self {
        Self {
            verified: parts.iter().map(|part| part.verified).sum(),
            cold_lost: parts.iter().map(|part| part.cold_lost).sum(),
            first_lost_after: parts.iter().filter_map(|part| part.first_lost_after).min(),
            first_lost_at_age: parts.iter().filter_map(|part| part.first_lost_at_age).min(),
            cold_timed_out: parts.iter().map(|part| part.cold_timed_out).sum(),
            refused: parts.iter().map(|part| part.refused).sum(),
            refusal: parts.iter().find_map(|part| part.refusal.clone()),
            stray_replies: parts.iter().map(|part| part.stray_replies).sum(),
            pings: parts.iter().any(|part| part.pings),
            has_messages: parts.iter().any(|part| part.has_messages),
            cold_written_to: parts.iter().map(|part| part.cold_written_to).sum(),
            cold_malformed: parts.iter().map(|part| part.cold_malformed).sum(),
            pushed: parts.iter().map(|part| part.pushed).sum(),
            is_silent: parts.iter().all(|part| part.is_silent),
            is_partly_silent: parts.iter().any(|part| part.is_partly_silent)
                || parts.iter().any(|part| part.is_silent != parts[0].is_silent),
        }
    }
}
