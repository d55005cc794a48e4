//! The metrics, each declared once. CSV columns, summaries, figures and the reference page are
//! generated from the declarations.
//!
//! A declaration gives the help text, the name, the topic, the label, the unit, which way is better,
//! how trials are combined, and the formula.

use std::fmt::{self, Display};

use hotcold_model::wire::counts::{Failure, Tally, Usage, per};
use hotcold_model::wire::recovery::{Recovery, Storm};
use hotcold_model::wire::yardstick::Reading;
use hotcold_model::{Problem, value};
use serde::{Deserialize, Serialize};

use crate::{Measurement, timeline};

/// What a metric describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The load alone. The generator can report these metrics by itself.
    Load,
    /// hotcold's pool of connections.
    Pool,
    /// The server and the machines. These are known only when hotcold starts the server.
    Rig,
    /// The cost of being idle. These follow from all pools of a repetition, and are stored in idle.csv.
    Idle,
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
    /// The mean and its interval on a log scale, for paired ratios.
    Geometric,
    /// This quantile of the merged latency histograms.
    Quantile(f64),
    /// The largest, with no interval.
    Maximum,
}

/// What a declaration says about a metric.
struct Description {
    topic: Topic,
    label: &'static str,
    unit: &'static str,
    direction: Direction,
    pooling: Pooling,
    help: &'static str,
    formula: fn(&Measurement) -> Option<f64>,
}

macro_rules! metrics {
    ($(#[doc = $help:literal] $variant:ident = $name:literal: $topic:ident, $label:literal, $unit:literal, $direction:ident, $pooling:expr, $formula:expr;)+) => {
        /// One measured quantity. The variants are in the order of the CSV columns.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Metric { $(#[doc = $help] #[serde(rename = $name)] $variant,)+ }

        impl Metric {
            /// Every metric.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in CSV files, JSON and figures.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }

        static DESCRIPTIONS: &[Description] = {
            use Pooling::*;
            &[$(Description {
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
    /// Successful replies that arrived in the windows, per second.
    RequestsPerS = "requests_per_s": Load, "Throughput", "requests/s", Higher, Mean, |m| each_second(m, |t| t.replies);
    /// The bytes of those replies, heads included, per second.
    BytesPerS = "bytes_per_s": Load, "Bandwidth", "bytes/s", Higher, Mean, |m| each_second(m, |t| t.reply_bytes);
    /// Throughput divided by the baseline's in the same repetition: 1.0 is the baseline.
    RelativeThroughput = "relative_throughput": Rig, "Relative throughput", "share", Higher, Geometric,
        |m| Some(m.sustained_per_s()? / m.baseline_per_s?).filter(|ratio| *ratio > 0.0);
    /// Mean time from a request's start to its complete reply. In an open loop, the start is the scheduled time.
    LatencyMeanUs = "latency_mean_us": Load, "Mean latency", "µs", Lower, Mean,
        |m| answered(m).map(|t| t.latency_sum_ns as f64 / t.latency.count() as f64 / 1e3);
    /// Median latency.
    LatencyP50Us = "latency_p50_us": Load, "Median latency", "µs", Lower, Quantile(0.5), |m| quantile(m, 0.5);
    /// 90th percentile of latency.
    LatencyP90Us = "latency_p90_us": Load, "p90 latency", "µs", Lower, Quantile(0.9), |m| quantile(m, 0.9);
    /// 99th percentile of latency.
    LatencyP99Us = "latency_p99_us": Load, "p99 latency", "µs", Lower, Quantile(0.99), |m| quantile(m, 0.99);
    /// 99.9th percentile of latency.
    LatencyP999Us = "latency_p999_us": Load, "p99.9 latency", "µs", Lower, Quantile(0.999), |m| quantile(m, 0.999);
    /// The longest latency.
    LatencyMaxUs = "latency_max_us": Load, "Longest latency", "µs", Lower, Maximum, |m| answered(m).map(|t| t.latency_max_ns as f64 / 1e3);
    /// The user and system time of all server workers and their threads: 1.0 is one core. Spinning counts.
    ServerCpu = "server_cpu": Rig, "Server CPU", "share", Neither, Mean, |m| m.server?.whole_cpu();
    /// The user and system time of all client workers, or of the load tool: 1.0 is one core. Spinning does not count.
    ClientCpu = "client_cpu": Load, "Client CPU", "share", Neither, Mean, |m| m.tally.as_ref()?.usage.cpu();
    /// The server's CPU time for each request.
    ServerCpuUsPerRequest = "server_cpu_us_per_request": Rig, "Server CPU per request", "µs", Lower, Mean, |m| cpu_us_per_request(m, m.server?);
    /// Events that one wait call returned. Built-in event loops only.
    EventsPerWait = "events_per_wait": Rig, "Events per wait", "", Neither, Mean, |m| per(m.server?.events, m.server?.waits);
    /// Time inside one wait call, asleep or scanning. Built-in event loops only.
    WaitUs = "wait_us": Rig, "Time per wait", "µs", Neither, Mean, |m| per(m.server?.wait_ns, m.server?.waits).map(|ns| ns / 1e3);
    /// Wait calls per second. Built-in event loops only.
    WaitsPerS = "waits_per_s": Rig, "Wait calls", "waits/s", Neither, Mean,
        |m| per(m.server?.waits, m.server?.wall_ns).filter(|rate| *rate > 0.0).map(|rate| rate * 1e9);
    /// The mean number of requests really in flight.
    Concurrency = "concurrency": Load, "Requests in flight", "", Neither, Mean, |m| each_second(m, |t| t.in_flight_ns).map(|ns| ns / 1e9);
    /// In an open loop, the scheduled arrivals per second.
    OfferedPerS = "offered_per_s": Load, "Offered rate", "requests/s", Neither, Mean,
        |m| m.offered_per_s.and(each_second(m, |t| t.sent + t.unsent));
    /// In an open loop, the median delay that the client itself added before sending.
    SendLagP50Us = "send_lag_p50_us": Load, "Median send lag", "µs", Lower, Mean, |m| m.tally.as_ref()?.send_lag.quantile_us(0.5);
    /// In an open loop, the 99th percentile of the delay that the client itself added before sending.
    SendLagP99Us = "send_lag_p99_us": Load, "p99 send lag", "µs", Lower, Maximum, |m| m.tally.as_ref()?.send_lag.quantile_us(0.99);
    /// In an open loop, the longest delay that the client itself added before sending.
    SendLagMaxUs = "send_lag_max_us": Load, "Longest send lag", "µs", Lower, Maximum, |m| m.tally.as_ref()?.send_lag.quantile_us(1.0);
    /// In an open loop, arrivals in the window: `sent` + `unsent`.
    Scheduled = "scheduled": Load, "Scheduled requests", "", Neither, Mean, |m| m.offered_per_s.and(count(m, |t| t.sent + t.unsent));
    /// In an open loop, arrivals that never got a hot slot.
    Unsent = "unsent": Load, "Unsent requests", "", Lower, Mean, |m| m.offered_per_s.and(count(m, |t| t.unsent));
    /// Requests begun in the windows: `completed` + `failed` + `timed_out` + `unfinished`.
    Sent = "sent": Load, "Requests sent", "", Neither, Mean, |m| count(m, |t| t.sent);
    /// Sent requests that got a complete reply, with a `status` that counts as success.
    Completed = "completed": Load, "Completed requests", "", Neither, Mean, |m| count(m, |t| t.completed);
    /// Sent requests that failed: the sum of the four `failed_` counts.
    Failed = "failed": Load, "Failed requests", "", Lower, Mean, |m| count(m, |t| t.failed.iter().sum());
    /// Sent requests that got no complete reply within `timeout`.
    TimedOut = "timed_out": Load, "Timed-out requests", "", Lower, Mean, |m| count(m, |t| t.timed_out);
    /// Sent requests that were still in flight, and had not timed out, when the client stopped.
    Unfinished = "unfinished": Load, "Unfinished requests", "", Lower, Mean, |m| count(m, |t| t.unfinished);
    /// Requests whose connection could not be opened.
    FailedConnect = "failed_connect": Load, "Failed connects", "", Lower, Mean, |m| failures(m, Failure::Connect);
    /// Requests whose connection the server closed or reset before the reply was complete.
    FailedClosed = "failed_closed": Load, "Cut-off replies", "", Lower, Mean, |m| failures(m, Failure::Closed);
    /// Requests whose reply broke the protocol, or had a head over 32 KiB or a message over 16 MiB.
    FailedMalformed = "failed_malformed": Load, "Malformed replies", "", Lower, Mean, |m| failures(m, Failure::Malformed);
    /// Requests whose reply had another status.
    FailedStatus = "failed_status": Load, "Error replies", "", Lower, Mean, |m| failures(m, Failure::Status);
    /// Connections that were reopened in the windows.
    Reconnects = "reconnects": Load, "Reconnects", "", Neither, Mean, |m| count(m, |t| t.reconnects);
    /// In a closed loop, hot slots that got no reply at all.
    HotStarved = "hot_starved": Load, "Starved hot slots", "", Lower, Mean,
        |m| count(m, |t| t.starved).filter(|_| m.offered_per_s.is_none());
    /// Connections of hotcold's pool that gave a successful reply after measuring.
    ConnectionsVerified = "connections_verified": Pool, "Verified connections", "", Neither, Mean, |m| m.pool.verified.map(f64::from);
    /// Connections that the server closed while they were cold, or that did not answer at the end.
    ColdLost = "cold_lost": Pool, "Lost cold connections", "", Lower, Mean, |m| Some(m.pool.cold_lost as f64);
    /// How long the first lost connection had been idle.
    ColdLostAfterS = "cold_lost_after_s": Pool, "Idle time before a loss", "s", Neither, Mean,
        |m| m.pool.first_lost_after.map(|idle| idle.as_secs_f64());
    /// Connections that the host dropped from full accept queues while the trial's rigs were up. Linux only.
    ListenOverflows = "listen_overflows": Rig, "Accept queue overflows", "", Lower, Mean, |m| m.listen_overflows.map(|count| count as f64);
    /// The share of a measuring core that a hypervisor took, on the worst affected core.
    StealCpu = "steal_cpu": Rig, "Steal", "share", Neither, Mean, |m| m.noise.map(|noise| noise.steal);
    /// The share of a measuring core that other processes took, on the worst affected core.
    OtherCpu = "other_cpu": Rig, "Other processes", "share", Neither, Mean, |m| m.noise.filter(|_| !m.are_others_unknown).map(|noise| noise.others);
    /// The total length of the windows.
    MeasuredS = "measured_s": Load, "Measured time", "s", Neither, Mean, |m| count(m, |t| t.window_ns).map(|ns| ns / 1e9);
    /// The time under load before the windows: warm-up and settling.
    SettlingS = "settling_s": Load, "Settling time", "s", Neither, Mean, |m| count(m, |t| t.settling_ns).map(|ns| ns / 1e9);
    /// How many slices make up the trial.
    Slices = "slices": Load, "Slices", "", Neither, Mean, |m| count(m, |t| t.slices);
    /// With several client workers, a bound on how far apart their windows opened, as a mean over the slices.
    WindowSkewUs = "window_skew_us": Rig, "Skew between windows", "µs", Neither, Mean, |m| m.window_skew.map(|skew| skew.as_secs_f64() * 1e6);
    /// The time to open the pool and verify each connection.
    SetupS = "setup_s": Rig, "Set-up time", "s", Lower, Mean, |m| Some(m.opening?.time.as_secs_f64());
    /// The memory that a connection added on all machines, both ends and their kernels together. Linux only, from 10,000 connections.
    MemoryBytesPerConnection = "memory_bytes_per_connection": Rig, "Memory per connection", "bytes", Lower, Mean,
        |m| m.opening?.memory.map(|(kernel, processes)| kernel + processes);
    /// The part of `memory_bytes_per_connection` that the kernels used.
    KernelBytesPerConnection = "kernel_bytes_per_connection": Rig, "Kernel memory per connection", "bytes", Lower, Mean, |m| Some(m.opening?.memory?.0);
    /// The fewest connections that one server worker counted. Built-in backends only.
    ServerConnectionsMin = "server_connections_min": Rig, "Fewest connections of a server", "", Neither, Mean, |m| Some(m.opening?.spread?.0 as f64);
    /// The most connections that one server worker counted. Built-in backends only.
    ServerConnectionsMax = "server_connections_max": Rig, "Most connections of a server", "", Neither, Mean, |m| Some(m.opening?.spread?.1 as f64);
    /// The cores that the server workers are pinned to.
    ServerCores = "server_cores": Rig, "Server cores", "", Neither, Mean, |m| m.server_cores.count.map(|count| count as f64);
    /// The cores that the client workers are pinned to.
    ClientCores = "client_cores": Rig, "Client cores", "", Neither, Mean, |m| m.client_cores.count.map(|count| count as f64);
    /// The baseline's server CPU time per request divided by this point's, in the same repetition: 1.0 is the baseline.
    RelativeEfficiency = "relative_efficiency": Rig, "Relative efficiency", "share", Higher, Geometric,
        |m| m.sustained_per_s().and(Some(m.baseline_cpu_us? / m.metric(Metric::ServerCpuUsPerRequest)?)).filter(|ratio| *ratio > 0.0);
    /// Under a cgroup's CPU quota, the share of its periods in which the quota ran out.
    ThrottledShare = "throttled_share": Rig, "Throttled periods", "share", Neither, Mean,
        |m| per(m.throttling?.throttled_periods, m.throttling?.periods);
    /// The time of a fixed step of branchy code on the server's core, as a geometric mean over the slices.
    YardstickCodeNs = "yardstick_code_ns": Rig, "Code yardstick", "ns", Neither, Mean, |m| yardstick(&m.yardsticks, code);
    /// The round trip of a cache line between the server's core and the client's, as a geometric mean over the slices.
    YardstickBounceNs = "yardstick_bounce_ns": Rig, "Bounce yardstick", "ns", Neither, Mean, |m| yardstick(&m.yardsticks, bounce);
    /// `yardstick_code_ns` divided by the baseline's in the same repetition.
    YardstickCodeRatio = "yardstick_code_ratio": Rig, "Code yardstick against the baseline's", "", Neither, Mean,
        |m| Some(yardstick(&m.yardsticks, code)? / yardstick(&m.baseline_yardsticks, code)?);
    /// `yardstick_bounce_ns` divided by the baseline's in the same repetition.
    YardstickBounceRatio = "yardstick_bounce_ratio": Rig, "Bounce yardstick against the baseline's", "", Neither, Mean,
        |m| Some(yardstick(&m.yardsticks, bounce)? / yardstick(&m.baseline_yardsticks, bounce)?);
    /// The server's context switches for each request, voluntary or not.
    ServerSwitchesPerRequest = "server_switches_per_request": Rig, "Context switches per request", "", Lower, Mean, |m| m.counters.switches;
    /// TCP segments for each request, in both directions. Linux only.
    SegmentsPerRequest = "segments_per_request": Rig, "TCP segments per request", "", Lower, Mean, |m| m.counters.segments;
    /// The server's processor cycles for each request, where the processor's counters can be read.
    CyclesPerRequest = "cycles_per_request": Rig, "Cycles per request", "", Lower, Mean, |m| m.counters.processor[0];
    /// The server's instructions for each request, where the processor's counters can be read. In a counted guest, all that are not the client's.
    InstructionsPerRequest = "instructions_per_request": Rig, "Server instructions per request", "", Lower, Mean,
        |m| m.counters.processor[1].or_else(|| counted(m, |used| used.wall_ns.saturating_sub(used.cpu_ns)).filter(|_| m.count.is_some_and(|it| it.charges_interrupts)));
    /// The server's cache misses for each request, where the processor's counters can be read.
    CacheMissesPerRequest = "cache_misses_per_request": Rig, "Cache misses per request", "", Lower, Mean, |m| m.counters.processor[2];
    /// The requests of the server's least busy thread divided by those of its busiest. Built-in event loops only.
    ThreadBalance = "thread_balance": Rig, "Thread balance", "share", Neither, Mean, |m| per(m.thread_requests?.0, m.thread_requests?.1);
    /// How often the server's threads were woken in their wait calls, for each request. Built-in event loops, in experiments with several threads.
    WakeupsPerRequest = "wakeups_per_request": Rig, "Wake-ups per request", "", Lower, Mean, |m| Some(m.counters.wakeups?.0);
    /// The part of `wakeups_per_request` that found nothing to do.
    EmptyWakeupsPerRequest = "empty_wakeups_per_request": Rig, "Empty wake-ups per request", "", Lower, Mean, |m| Some(m.counters.wakeups?.1);
    /// The memory of the server's own processes, under the load. It leaves out files and the kernel's sockets. Linux only.
    ServerMemoryBytes = "server_memory_bytes": Rig, "Server memory", "bytes", Lower, Mean, |m| Some(m.server_bytes? as f64);
    /// How much those processes grew for each connection while the pool was opened, in a fresh server and a pool of 1,000 or more.
    ServerMemoryBytesPerConnection = "server_memory_bytes_per_connection": Rig, "Server memory per connection", "bytes", Lower, Mean,
        |m| m.server_growth?.per_connection();
    /// Heartbeats that were answered in the windows, per second. No count of requests includes them.
    HeartbeatsPerS = "heartbeats_per_s": Load, "Heartbeats", "heartbeats/s", Neither, Mean,
        |m| m.tally.as_ref()?.heartbeats.and_then(|beats| each_second(m, |_| beats.replies));
    /// Heartbeats that were due in the windows, and got no good answer.
    HeartbeatsLost = "heartbeats_lost": Load, "Lost heartbeats", "", Lower, Mean,
        |m| m.tally.as_ref()?.heartbeats.map(|beats| (beats.due - beats.answered) as f64);
    /// Mean time from when a heartbeat was due to its answer.
    HeartbeatLatencyUs = "heartbeat_latency_us": Load, "Heartbeat latency", "µs", Lower, Mean,
        |m| m.tally.as_ref()?.heartbeats.filter(|beats| beats.latency_sum_ns > 0).and_then(|beats| per(beats.latency_sum_ns, beats.answered * 1000));
    /// WebSocket messages that answered no request, and the events on `cold_path`, for as long as the pool was open.
    PushedMessages = "pushed_messages": Pool, "Pushed messages", "", Neither, Mean, |m| m.pool.pushed.map(|count| count as f64);
    /// Under broadcast, the copies that arrived in the windows, per second.
    DeliveriesPerS = "deliveries_per_s": Load, "Deliveries", "copies/s", Higher, Mean,
        |m| m.tally.as_ref()?.deliveries.and_then(|copies| each_second(m, |_| copies));
    /// The result of `rate = "max"`. The trial's other metrics are those at this rate.
    MaxRatePerS = "max_rate_per_s": Load, "Highest rate", "requests/s", Higher, Mean,
        |m| m.capacity.filter(|it| it.is_met).map(|it| it.rate_per_s);
    /// The length of the windows that were left out and measured again, because the machine stalled in them.
    DiscardedS = "discarded_s": Rig, "Discarded time", "s", Neither, Mean,
        |m| count(m, |t| t.discarded_ns).map(|ns| ns / 1e9);
    /// In a counted guest, the instructions of the server, the client and the kernel together, for each request.
    GuestInstructionsPerRequest = "guest_instructions_per_request": Rig, "Instructions per request", "", Lower, Mean,
        |m| counted(m, |used| used.wall_ns.saturating_sub(used.spin_ns));
    /// From a storm, or from losing the server, until the last connection has answered again. Of several such times, the longest.
    RecoveryS = "recovery_s": Load, "Recovery time", "s", Lower, Mean,
        |m| m.recovery().filter(|it| it.missing == 0)?.longest_ns.map(|ns| ns as f64 / 1e9);
    /// The longest time in which requests were due and none succeeded.
    OutageS = "outage_s": Load, "Longest outage", "s", Lower, Mean,
        |m| count(m, |t| t.longest_outage_ns).filter(|ns| *ns > 0.0).map(|ns| ns / 1e9);
    /// The median latency of the hot requests during a storm.
    StormLatencyP50Us = "storm_latency_p50_us": Load, "Median latency in the storm", "µs", Lower, Mean, |m| m.storm()?.latency.quantile_us(0.5);
    /// Their 99th percentile.
    StormLatencyP99Us = "storm_latency_p99_us": Load, "p99 latency in the storm", "µs", Lower, Mean, |m| m.storm()?.latency.quantile_us(0.99);
    /// The slope of the server's memory over a timeline, or 0 if that shrank. Linux only.
    ServerMemoryGrowthBytesPerS = "server_memory_growth_bytes_per_s": Rig, "Growth of server memory", "bytes/s", Lower, Mean,
        |m| timeline::growth_bytes_per_s(&m.timeline);
    /// With nothing hot, the server's memory for each connection. Stored in idle.csv.
    BytesPerConnection = "bytes_per_connection": Idle, "Memory of an idle connection", "bytes", Lower, Mean, |_| None;
    /// How much of that is due to TLS, if `tls` is swept. Stored in idle.csv.
    TlsBytesPerConnection = "tls_bytes_per_connection": Idle, "Memory for TLS", "bytes", Lower, Mean, |_| None;
    /// With nothing hot and several pools, the server's CPU time for each 1,000 connections: 1.0 is one core. Stored in idle.csv.
    CpuPerThousandConnections = "cpu_per_1000_connections": Idle, "CPU for 1,000 idle connections", "share", Lower, Mean, |_| None;
    /// The server's CPU time apart from that. Stored in idle.csv.
    BackgroundCpu = "background_cpu": Idle, "Background CPU", "share", Lower, Mean, |_| None;
}

fn count(measurement: &Measurement, field: impl Fn(&Tally) -> u64) -> Option<f64> {
    measurement.tally.as_ref().map(|tally| field(tally) as f64)
}

/// The client reads its totals between rounds, so they hold whole rounds, which its window may not.
fn counted(measurement: &Measurement, instructions: fn(&Usage) -> u64) -> Option<f64> {
    let used = &measurement.tally.as_ref()?.usage;
    measurement
        .count
        .filter(|_| !measurement.is_mostly_idle())
        .and(per(instructions(used), used.requests))
}

fn failures(measurement: &Measurement, cause: Failure) -> Option<f64> {
    count(measurement, |tally| tally.failed[cause as usize])
}

fn each_second(measurement: &Measurement, field: impl Fn(&Tally) -> u64) -> Option<f64> {
    let tally = measurement.tally.as_ref()?;
    per(field(tally), tally.window_ns).map(|each_ns| each_ns * 1e9)
}

/// The tally, if any request completed. Timeouts alone do not give a meaningful latency.
fn answered(measurement: &Measurement) -> Option<&Tally> {
    measurement.tally.as_ref().filter(|tally| tally.completed > 0)
}

fn quantile(measurement: &Measurement, quantile: f64) -> Option<f64> {
    let tally = answered(measurement)?;
    // The middle of the last bucket can lie above the exact maximum.
    Some(tally.latency.quantile_us(quantile)?.min(tally.latency_max_ns as f64 / 1e3))
}

fn code(reading: &Reading) -> Option<f64> {
    Some(reading.code_ns)
}

fn bounce(reading: &Reading) -> Option<f64> {
    reading.bounce_ns
}

fn yardstick(readings: &[Reading], time: fn(&Reading) -> Option<f64>) -> Option<f64> {
    let logs = || readings.iter().filter_map(time).map(f64::ln);
    Some((logs().sum::<f64>() / logs().count() as f64).exp())
}

fn cpu_us_per_request(measurement: &Measurement, server: Usage) -> Option<f64> {
    // A server's own count includes the requests on cold connections.
    let has_cold = measurement
        .tally
        .as_ref()
        .is_some_and(|it| it.heartbeats.is_some() || it.recovery.is_some());
    match per(server.cpu_ns, server.requests).filter(|_| !has_cold) {
        Some(nanoseconds) => Some(nanoseconds / 1e3),
        None => Some(server.whole_cpu()? * 1e6 / measurement.metric(Metric::RequestsPerS)?),
    }
}

impl Metric {
    fn description(self) -> &'static Description {
        &DESCRIPTIONS[self as usize]
    }

    /// Finds a metric by the name that a user typed.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        let (all, key) = (Self::ALL.iter().copied(), value::key(typed));
        let found = all.clone().find(|metric| metric.name() == key);
        // The manual's word for `requests_per_s` is spelt more like another metric.
        found.ok_or_else(|| match &*key {
            "throughput" => Problem::new(
                "unknown metric `throughput`",
                "use `requests_per_s`, or `relative_throughput` for the ratio to the baseline",
            ),
            _ => Problem::unknown("metric", typed, all.map(Self::name)),
        })
    }

    /// Like [`Self::parse`], for a metric by which points are to be judged.
    pub fn parse_judged(typed: &str) -> Result<Self, Problem> {
        let metric = Self::parse(typed)?;
        match metric.direction() {
            Direction::Neither => Err(metric.cannot_judge()),
            _ => Ok(metric),
        }
    }

    /// The refusal to judge by a metric that has no direction.
    pub fn cannot_judge(self) -> Problem {
        let remedy = "choose a metric such as requests_per_s or latency_p99_us";
        Problem::new(format!("more {self} is neither better nor worse"), remedy)
    }

    /// The metrics that have a column in trials.csv.
    pub fn stored() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|metric| metric.is_stored())
    }

    /// Whether it is one of those.
    pub fn is_stored(self) -> bool {
        self.topic() != Topic::Idle
    }

    /// What it describes.
    pub fn topic(self) -> Topic {
        self.description().topic
    }

    /// The title of an axis, without the unit.
    pub fn label(self) -> &'static str {
        self.description().label
    }

    /// Its unit. `share` is a fraction that figures show in percent, and a count has none.
    pub fn unit(self) -> &'static str {
        self.description().unit
    }

    /// Which way is better.
    pub fn direction(self) -> Direction {
        self.description().direction
    }

    /// How the trials of a point are combined.
    pub fn pooling(self) -> Pooling {
        self.description().pooling
    }

    /// What it means.
    pub fn help(self) -> &'static str {
        self.description().help
    }

    /// Whether a counted guest has it. It has no times, and nothing that follows from them.
    pub fn is_countable(self) -> bool {
        use Metric::*;
        let of_load = [
            Sent,
            Completed,
            Failed,
            TimedOut,
            Unfinished,
            FailedConnect,
            FailedClosed,
            FailedMalformed,
            FailedStatus,
            Reconnects,
            HotStarved,
        ];
        let of_pool = [ConnectionsVerified, ColdLost, PushedMessages];
        let others = [
            EventsPerWait,
            SegmentsPerRequest,
            InstructionsPerRequest,
            GuestInstructionsPerRequest,
        ];
        [&of_load[..], &of_pool, &others].concat().contains(&self)
    }

    /// The refusal to judge a counted run by it.
    pub fn not_counted(self) -> Problem {
        Problem::new(
            format!("a counted guest has no {self}"),
            "judge by guest_instructions_per_request, which is the default there",
        )
    }

    /// Whether it is an amount of memory, which does not drift with the machine's speed.
    pub fn is_memory(self) -> bool {
        self.unit() == "bytes"
    }

    /// Whether it is an amount of the server's CPU time.
    pub fn is_cpu_time(self) -> bool {
        matches!(
            self,
            Self::ServerCpu
                | Self::ServerCpuUsPerRequest
                | Self::CpuPerThousandConnections
                | Self::BackgroundCpu
        )
    }

    /// Its label, for the middle of a sentence.
    pub fn noun(self) -> String {
        let label = self.label();
        let is_acronym = label[1..].starts_with(char::is_uppercase);
        if is_acronym { label.into() } else { label[..1].to_lowercase() + &label[1..] }
    }

    /// Whether it is a ratio to the baseline.
    pub fn is_relative(self) -> bool {
        self.pooling() == Pooling::Geometric
    }
}

impl Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Measurement {
    /// Whether a counted guest was idle for most of its window. Timer ticks would then swell the count.
    pub(crate) fn is_mostly_idle(&self) -> bool {
        let used = self.count.and(self.tally.as_ref()).map(|tally| tally.usage);
        used.is_some_and(|it| it.spin_ns > it.wall_ns / 2)
    }
    /// Present if the client reopens lost connections.
    pub fn recovery(&self) -> Option<&Recovery> {
        self.tally.as_ref()?.recovery.as_ref()
    }

    /// Present if there was a storm.
    pub fn storm(&self) -> Option<&Storm> {
        self.recovery()?.storm.as_ref()
    }

    /// The throughput that ratios compare. A search that found no rate has none.
    pub fn sustained_per_s(&self) -> Option<f64> {
        self.metric(Metric::RequestsPerS).filter(|_| self.capacity.is_none_or(|it| it.is_met))
    }

    /// The value of a metric in this trial. A value that is not known is missing, never zero.
    pub fn metric(&self, metric: Metric) -> Option<f64> {
        let reported = self.reported.get(metric.name()).copied();
        reported.or_else(|| (metric.description().formula)(self)).filter(|value| value.is_finite())
    }
}
