//! The metrics, one row each: name, topic, label, unit, direction, how to summarise, help and formula.

use crate::measurement::{Failure, Measurement, Tally, Usage, per};
use crate::{Problem, value};

/// The metric that is the server's CPU time for a request.
pub const SERVER_CPU_US: &str = "server_cpu_us_per_request";

/// The metric that is the baseline's CPU time for a request over a point's own.
pub const RELATIVE_EFFICIENCY: &str = "relative_efficiency";

/// The metric that is throughput over the baseline's.
pub const RELATIVE_THROUGHPUT: &str = "relative_throughput";

/// The metric that is absolute throughput.
pub const REQUESTS_PER_S: &str = "requests_per_s";

/// What a metric describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The load alone, so that it is the generator's to report.
    Load,
    /// hotcold's pool of connections.
    Pool,
    /// The server and the machines, which only a run knows.
    Rig,
}

/// Which way is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// More is better.
    Higher,
    /// Less is better.
    Lower,
    /// Neither: the metric describes the trial.
    Neither,
}

/// How the trials of a point become one estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    /// The mean, with a Student-t interval.
    Mean,
    /// The same on a log scale, for paired ratios.
    Geometric,
    /// This quantile of the merged latency histograms.
    Quantile(f64),
    /// The largest, with no interval.
    Maximum,
}

/// One measured quantity, under the one name that CSV, JSON and figures use.
#[derive(Debug)]
pub struct Metric {
    /// Its name.
    pub name: &'static str,
    /// What it describes.
    pub topic: Topic,
    /// The title of an axis, without the unit.
    pub label: &'static str,
    /// Its unit. `share` is a fraction that figures show in percent, and a count has none.
    pub unit: &'static str,
    /// Which way is better.
    pub direction: Direction,
    /// How trials combine.
    pub pooling: Pooling,
    /// What it means.
    pub help: &'static str,
    formula: fn(&Measurement) -> Option<f64>,
}

macro_rules! metrics {
    ($(#[doc = $help:literal] $name:ident: $topic:ident, $label:literal, $unit:literal, $direction:ident, $pooling:expr, $formula:expr;)+) => {
        /// Every metric, in the order of the CSV columns.
        pub static METRICS: &[Metric] = {
            use Pooling::*;
            &[$(Metric {
                name: stringify!($name),
                topic: Topic::$topic,
                label: $label,
                unit: $unit,
                direction: Direction::$direction,
                pooling: $pooling,
                help: $help.trim_ascii(),
                formula: $formula,
            },)+]
        };
    };
}

metrics! {
    /// Whole 2xx or 3xx replies that arrived in the windows, each second.
    requests_per_s: Load, "Throughput", "requests/s", Higher, Mean, |m| each_second(m, |t| t.replies);
    /// The bytes of those replies, heads included, each second.
    bytes_per_s: Load, "Bandwidth", "bytes/s", Higher, Mean, |m| each_second(m, |t| t.reply_bytes);
    /// Throughput over that of the baseline in the same repetition: 1.0 is the baseline.
    relative_throughput: Rig, "Relative throughput", "share", Higher, Geometric,
        |m| Some(m.metric(REQUESTS_PER_S)? / m.baseline_per_s?).filter(|ratio| *ratio > 0.0);
    /// Mean time from a request's start, or in an open loop its scheduled moment, to its whole reply.
    latency_mean_us: Load, "Mean latency", "µs", Lower, Mean,
        |m| answered(m).map(|t| t.latency_sum_ns as f64 / t.latency.count() as f64 / 1e3);
    /// Median latency.
    latency_p50_us: Load, "Median latency", "µs", Lower, Quantile(0.5), |m| quantile(m, 0.5);
    /// 90th percentile of latency.
    latency_p90_us: Load, "p90 latency", "µs", Lower, Quantile(0.9), |m| quantile(m, 0.9);
    /// 99th percentile of latency.
    latency_p99_us: Load, "p99 latency", "µs", Lower, Quantile(0.99), |m| quantile(m, 0.99);
    /// 99.9th percentile of latency.
    latency_p999_us: Load, "p99.9 latency", "µs", Lower, Quantile(0.999), |m| quantile(m, 0.999);
    /// The longest latency.
    latency_max_us: Load, "Longest latency", "µs", Lower, Maximum, |m| answered(m).map(|t| t.latency_max_ns as f64 / 1e3);
    /// The user and system time of all server workers: 1.0 is one core.
    server_cpu: Rig, "Server CPU", "share", Neither, Mean, |m| m.server?.cpu();
    /// The user and system time of all client workers, or of the load tool: 1.0 is one core. Spinning does not count.
    client_cpu: Load, "Client CPU", "share", Neither, Mean, |m| m.tally.as_ref()?.usage.cpu();
    /// The server's CPU time for each request.
    server_cpu_us_per_request: Rig, "Server CPU per request", "µs", Lower, Mean, |m| cpu_us_per_request(m, m.server?);
    /// Events that one wait call returned. Built-in event loops only.
    events_per_wait: Rig, "Events per wait", "", Neither, Mean, |m| per(m.server?.events, m.server?.waits);
    /// Time inside one wait call, asleep or scanning. Built-in event loops only.
    wait_us: Rig, "Time per wait", "µs", Neither, Mean, |m| per(m.server?.wait_ns, m.server?.waits).map(|ns| ns / 1e3);
    /// Wait calls each second. Built-in event loops only.
    waits_per_s: Rig, "Wait calls", "waits/s", Neither, Mean,
        |m| per(m.server?.waits, m.server?.wall_ns).filter(|rate| *rate > 0.0).map(|rate| rate * 1e9);
    /// The mean number of requests really in flight.
    concurrency: Load, "Requests in flight", "", Neither, Mean, |m| each_second(m, |t| t.in_flight_ns).map(|ns| ns / 1e9);
    /// In an open loop, the arrivals that the schedule held, each second.
    offered_per_s: Load, "Offered rate", "requests/s", Neither, Mean,
        |m| m.offered_per_s.and(each_second(m, |t| t.sent + t.unsent));
    /// In an open loop, the median of how late the client itself sent.
    send_lag_p50_us: Load, "Median send lag", "µs", Lower, Mean, |m| m.tally.as_ref()?.send_lag.quantile_us(0.5);
    /// In an open loop, the 99th percentile of how late the client itself sent.
    send_lag_p99_us: Load, "p99 send lag", "µs", Lower, Maximum, |m| m.tally.as_ref()?.send_lag.quantile_us(0.99);
    /// In an open loop, the longest that the client itself kept a request waiting.
    send_lag_max_us: Load, "Longest send lag", "µs", Lower, Maximum, |m| m.tally.as_ref()?.send_lag.quantile_us(1.0);
    /// In an open loop, arrivals in the window: `sent` + `unsent`.
    scheduled: Load, "Scheduled requests", "", Neither, Mean, |m| m.offered_per_s.and(count(m, |t| t.sent + t.unsent));
    /// In an open loop, arrivals that never got a hot slot.
    unsent: Load, "Unsent requests", "", Lower, Mean, |m| m.offered_per_s.and(count(m, |t| t.unsent));
    /// Requests begun in the windows: `completed` + `failed` + `timed_out` + `unfinished`.
    sent: Load, "Requests sent", "", Neither, Mean, |m| count(m, |t| t.sent);
    /// Those that got a whole 2xx or 3xx reply.
    completed: Load, "Completed requests", "", Neither, Mean, |m| count(m, |t| t.completed);
    /// Those that failed: the sum of the four `failed_` counts.
    failed: Load, "Failed requests", "", Lower, Mean, |m| count(m, |t| t.failed.iter().sum());
    /// Those that got no whole reply within `timeout`.
    timed_out: Load, "Timed-out requests", "", Lower, Mean, |m| count(m, |t| t.timed_out);
    /// Those still in flight, though not yet timed out, when the client stopped.
    unfinished: Load, "Unfinished requests", "", Lower, Mean, |m| count(m, |t| t.unfinished);
    /// Requests whose connection the server did not take.
    failed_connect: Load, "Failed connects", "", Lower, Mean, |m| failures(m, Failure::Connect);
    /// Requests whose connection the server closed or reset before the reply was whole.
    failed_closed: Load, "Cut-off replies", "", Lower, Mean, |m| failures(m, Failure::Closed);
    /// Requests whose reply was not HTTP, or had a head over 32 KiB.
    failed_malformed: Load, "Malformed replies", "", Lower, Mean, |m| failures(m, Failure::Malformed);
    /// Requests whose reply was neither 2xx nor 3xx.
    failed_status: Load, "Error replies", "", Lower, Mean, |m| failures(m, Failure::Status);
    /// Hot connections that were opened anew in the windows.
    reconnects: Load, "Reconnects", "", Neither, Mean, |m| count(m, |t| t.reconnects);
    /// In a closed loop, hot slots that got no reply at all.
    hot_starved: Load, "Starved hot slots", "", Lower, Mean,
        |m| count(m, |t| t.starved).filter(|_| m.offered_per_s.is_none());
    /// Connections of hotcold's pool that answered a request after measuring.
    connections_verified: Pool, "Verified connections", "", Neither, Mean, |m| m.pool.verified.map(f64::from);
    /// Connections that the server closed while they were cold, or that did not answer at the end.
    cold_lost: Pool, "Lost cold connections", "", Lower, Mean, |m| Some(m.pool.cold_lost as f64);
    /// How long the first lost connection had been idle.
    cold_lost_after_s: Pool, "Idle time before a loss", "s", Neither, Mean,
        |m| m.pool.first_lost_after.map(|idle| idle.as_secs_f64());
    /// Connections that the host dropped from full accept queues while the trial's rigs were up. Linux only.
    listen_overflows: Rig, "Accept queue overflows", "", Lower, Mean, |m| m.listen_overflows.map(|count| count as f64);
    /// The share of the worse measuring core that a hypervisor took.
    steal_cpu: Rig, "Steal", "share", Neither, Mean, |m| m.noise.map(|noise| noise.steal);
    /// The share of the worse measuring core that other processes took.
    other_cpu: Rig, "Other processes", "share", Neither, Mean, |m| m.noise.map(|noise| noise.others);
    /// The length of the windows together.
    measured_s: Load, "Measured time", "s", Neither, Mean, |m| count(m, |t| t.window_ns).map(|ns| ns / 1e9);
    /// The time under load before the windows: warm-up and settling.
    settling_s: Load, "Settling time", "s", Neither, Mean, |m| count(m, |t| t.settling_ns).map(|ns| ns / 1e9);
    /// How many slices make up the trial.
    slices: Load, "Slices", "", Neither, Mean, |m| count(m, |t| t.slices);
    /// With several client workers, a bound on how far apart their windows opened, as a mean over the slices.
    window_skew_us: Rig, "Skew between windows", "µs", Neither, Mean, |m| m.window_skew.map(|skew| skew.as_secs_f64() * 1e6);
    /// The time to open the pool and prove each connection.
    setup_s: Rig, "Set-up time", "s", Lower, Mean, |m| Some(m.opening?.time.as_secs_f64());
    /// The memory that a connection added on all machines, both ends and their kernels together. Linux only, from 10,000 connections.
    memory_bytes_per_connection: Rig, "Memory per connection", "bytes", Lower, Mean,
        |m| m.opening?.memory.map(|(kernel, processes)| kernel + processes);
    /// The kernels' part of that.
    kernel_bytes_per_connection: Rig, "Kernel memory per connection", "bytes", Lower, Mean, |m| Some(m.opening?.memory?.0);
    /// The fewest connections that one server worker counted. Built-in backends only.
    server_connections_min: Rig, "Fewest connections of a server", "", Neither, Mean, |m| Some(m.opening?.spread?.0 as f64);
    /// The most connections that one server worker counted. Built-in backends only.
    server_connections_max: Rig, "Most connections of a server", "", Neither, Mean, |m| Some(m.opening?.spread?.1 as f64);
    /// The cores that the server workers are pinned to.
    server_cores: Rig, "Server cores", "", Neither, Mean, |m| m.server_cores.count.map(|count| count as f64);
    /// The cores that the client workers are pinned to.
    client_cores: Rig, "Client cores", "", Neither, Mean, |m| m.client_cores.count.map(|count| count as f64);
    /// The baseline's server CPU time for a request over this point's, in the same repetition: 1.0 is the baseline.
    relative_efficiency: Rig, "Relative efficiency", "share", Higher, Geometric,
        |m| Some(m.baseline_cpu_us? / m.metric(SERVER_CPU_US)?).filter(|ratio| *ratio > 0.0);
    /// Under a cgroup's CPU quota, the share of its periods in which the quota ran out.
    throttled_share: Rig, "Throttled periods", "share", Neither, Mean,
        |m| per(m.throttling?.throttled_periods, m.throttling?.periods);
}

fn count(measurement: &Measurement, field: impl Fn(&Tally) -> u64) -> Option<f64> {
    measurement.tally.as_ref().map(|tally| field(tally) as f64)
}

fn failures(measurement: &Measurement, cause: Failure) -> Option<f64> {
    count(measurement, |tally| tally.failed[cause as usize])
}

fn each_second(measurement: &Measurement, field: impl Fn(&Tally) -> u64) -> Option<f64> {
    let tally = measurement.tally.as_ref()?;
    per(field(tally), tally.window_ns).map(|each_ns| each_ns * 1e9)
}

/// Timeouts alone are no latency.
fn answered(measurement: &Measurement) -> Option<&Tally> {
    measurement.tally.as_ref().filter(|tally| tally.completed > 0)
}

fn quantile(measurement: &Measurement, quantile: f64) -> Option<f64> {
    let tally = answered(measurement)?;
    // The middle of the last bucket can lie above the exact maximum.
    Some(tally.latency.quantile_us(quantile)?.min(tally.latency_max_ns as f64 / 1e3))
}

fn cpu_us_per_request(measurement: &Measurement, server: Usage) -> Option<f64> {
    match per(server.cpu_ns, server.requests) {
        Some(nanoseconds) => Some(nanoseconds / 1e3),
        None => Some(server.cpu()? * 1e6 / measurement.metric(REQUESTS_PER_S)?),
    }
}

impl Metric {
    /// The place in [`METRICS`] of the metric with this exact name.
    pub fn index(name: &str) -> Option<usize> {
        METRICS.iter().position(|metric| metric.name == name)
    }

    /// The metric that a user means.
    pub fn parse(typed: &str) -> Result<&'static Self, Problem> {
        let found = Self::index(&value::key(typed)).map(|index| &METRICS[index]);
        found.ok_or_else(|| {
            Problem::unknown("metric", typed, METRICS.iter().map(|metric| metric.name))
        })
    }

    /// Whether it is a ratio to the baseline.
    pub fn is_relative(&self) -> bool {
        self.pooling == Pooling::Geometric
    }

    /// Its value in a trial. Missing is never zero.
    pub fn of(&self, measurement: &Measurement) -> Option<f64> {
        let value =
            measurement.reported.get(self.name).copied().or_else(|| (self.formula)(measurement));
        value.filter(|value| value.is_finite())
    }
}

impl Measurement {
    /// The value of the metric with this name.
    pub fn metric(&self, name: &str) -> Option<f64> {
        METRICS[Metric::index(name)?].of(self)
    }
}
