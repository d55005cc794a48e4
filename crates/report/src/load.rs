//! What `load` prints: a summary for people, or one JSON object for programs.

use hotcold_experiment::parameter::Point;
use hotcold_measurement::metric::{Metric, Topic};
use hotcold_measurement::verdict::Verdict;
use hotcold_measurement::{Measurement, timeline};
use hotcold_model::text;
use hotcold_model::wire::counts::Tally;
use hotcold_model::wire::protocol::Negotiated;
use serde_json::{Map, Value, json};

use crate::timeline::growth;
use crate::verdict;

const BAR_WIDTH: u64 = 40;

/// What is known of the server, most of it only under `--pid`.
const OF_SERVER: [Metric; 6] = [
    Metric::ListenOverflows,
    Metric::ServerMemoryGrowthBytesPerS,
    Metric::ServerCpu,
    Metric::ServerCpuUsPerRequest,
    Metric::ServerMemoryBytes,
    Metric::ServerMemoryBytesPerConnection,
];

/// The result of `hotcold load`.
pub struct LoadResult<'a> {
    /// The URL, in its normal form.
    pub url: &'a str,
    /// The names of the server's processes, under `--pid`.
    pub processes: Option<&'a [String]>,
    /// The pool and its load.
    pub point: &'a Point,
    /// What was measured.
    pub measurement: &'a Measurement,
    /// What TLS agreed on.
    pub negotiated: Option<Negotiated>,
}

impl LoadResult<'_> {
    /// One flat JSON object.
    pub fn json(&self) -> String {
        let (point, (verdict, reasons)) = (self.point, Verdict::of(self.measurement));
        let mut object = Map::new();
        let mut put = |name: &str, value: Value| _ = object.insert(name.to_owned(), value);
        put("url", json!(self.url));
        put("connections", json!(point.connections()));
        put("hot_count", json!(point.hot_count()));
        put("hot_ratio", json!(point.hot_ratio()));
        put("rate_per_s", json!(self.measurement.offered_per_s));
        let is_known = |metric: &Metric| {
            matches!(metric.topic(), Topic::Load | Topic::Pool) || OF_SERVER.contains(metric)
        };
        for metric in Metric::ALL.iter().copied().filter(is_known) {
            let whole =
                |value: f64| if value.fract() == 0.0 { json!(value as u64) } else { json!(value) };
            put(metric.name(), self.measurement.metric(metric).map_or(Value::Null, whole));
        }
        put("server_processes", json!(self.processes.map(|names| names.join(" "))));
        put("client_engine", json!(point.client_engine));
        put("completed_with_unmeasured", json!(self.measurement.all_replies));
        put("tls_version", json!(self.negotiated.as_ref().map(|it| &it.version)));
        put("tls_cipher", json!(self.negotiated.as_ref().map(|it| &it.cipher)));
        put("verdict", json!(verdict));
        put("reason", json!(verdict::explain(&reasons)));
        Value::Object(object).to_string()
    }

    /// The summary for people: each section's title, with its labelled values.
    pub fn sections(&self, with_percentiles: bool) -> Vec<(&'static str, Vec<(String, String)>)> {
        let mut sections = vec![
            ("Summary", self.summary()),
            ("Recovery", self.recovery()),
            ("Server", self.server()),
        ];
        sections.extend((!self.measurement.is_idle).then(|| ("Requests", self.requests())));
        if let Some(tally) = self.measurement.tally.as_ref().filter(|tally| tally.completed > 0) {
            let is_open = self.point.rate.is_some();
            let title = if is_open { "Latency, from the scheduled moment" } else { "Latency" };
            sections
                .extend([(title, self.latencies()), ("Latency distribution", distribution(tally))]);
            sections.extend(with_percentiles.then(|| ("Latency percentiles", percentiles(tally))));
        }
        sections.retain(|(_, rows)| !rows.is_empty());
        sections
    }

    fn recovery(&self) -> Vec<(String, String)> {
        let was_away = self.measurement.metric(Metric::FailedConnect) > Some(0.0);
        let rows = [
            self.row("Longest outage", Metric::OutageS, text::seconds)
                .filter(|_| was_away || self.point.reconnect),
            self.row("All back after", Metric::RecoveryS, text::seconds),
            self.row("p50 in the storm", Metric::StormLatencyP50Us, micros),
            self.row("p99 in the storm", Metric::StormLatencyP99Us, micros),
            self.row("Queue overflows", Metric::ListenOverflows, |it| {
                format!("{} on this machine", text::rounded(it))
            }),
        ];
        rows.into_iter()
            .flatten()
            .filter(|_| was_away || self.point.reopening().is_some())
            .collect()
    }

    fn server(&self) -> Vec<(String, String)> {
        let rows = [
            self.processes.filter(|it| !it.is_empty()).map(|names| {
                ("Processes".into(), text::listed_at_most(names, 5).replace(char::is_control, " "))
            }),
            self.row("CPU", Metric::ServerCpu, of_core),
            self.row("CPU per request", Metric::ServerCpuUsPerRequest, micros),
            self.row("Memory", Metric::ServerMemoryBytes, |it| {
                format!("{} MB", text::rounded(it / 1e6))
            }),
            self.row("Grew by", Metric::ServerMemoryBytesPerConnection, |bytes| {
                format!("{} kB for each connection", text::rounded(bytes / 1e3))
            }),
            self.row("Keeps growing", Metric::ServerMemoryGrowthBytesPerS, |it| {
                format!("by {}", growth(it))
            })
            .filter(|_| timeline::keeps_growing(&self.measurement.timeline)),
        ];
        rows.into_iter().flatten().collect()
    }

    fn capacity(&self) -> Option<(String, String)> {
        let (found, limit) =
            (self.measurement.capacity?, text::duration(self.point.latency_limit?));
        let rate = if found.is_met {
            format!("{} requests/s", text::rounded(found.rate_per_s))
        } else {
            "none".into()
        };
        Some((
            "Highest rate".into(),
            format!("{rate} with p{} within {limit}", self.point.latency_percentile?),
        ))
    }

    fn row(
        &self,
        label: &str,
        metric: Metric,
        show: impl Fn(f64) -> String,
    ) -> Option<(String, String)> {
        self.measurement.metric(metric).map(|value| (label.to_owned(), show(value)))
    }

    fn summary(&self) -> Vec<(String, String)> {
        let rate = |value: f64| format!("{} requests/s", text::rounded(value));
        let (pool, point) = (&self.measurement.pool, self.point);
        let [all, hot] =
            [point.connections(), point.hot_count()].map(|count| text::grouped(count.into()));
        let verified = pool.verified.map(|count| {
            let how = if pool.has_messages && !pool.pings {
                ", by a message, since no ping was answered"
            } else {
                ""
            };
            format!("; {} verified at the end{how}", text::grouped(count.into()))
        });
        let lost = (pool.first_lost_after.zip(pool.first_lost_at_age))
            .map(|(idle, age)| {
                format!(
                    ", the first when {} old and {} idle",
                    text::duration(age),
                    text::duration(idle)
                )
            })
            .unwrap_or_default();
        let if_hot = |row: Option<(String, String)>| row.filter(|_| !self.measurement.is_idle);
        let lost_beats = self.measurement.metric(Metric::HeartbeatsLost).unwrap_or_default();
        let rows = [
            self.capacity(),
            if_hot(self.row("Throughput", Metric::RequestsPerS, rate)),
            self.row("Deliveries", Metric::DeliveriesPerS, |it| {
                format!("{} copies/s", text::rounded(it))
            }),
            self.row("Offered", Metric::OfferedPerS, rate),
            if_hot(self.row("Bandwidth", Metric::BytesPerS, |bytes| {
                format!("{} MB/s", text::rounded(bytes / 1e6))
            })),
            self.row("Heartbeats", Metric::HeartbeatsPerS, |it| {
                format!("{}/s, {} lost", text::rounded(it), text::rounded(lost_beats))
            }),
            self.row("  mean latency", Metric::HeartbeatLatencyUs, micros),
            self.row("Pushed messages", Metric::PushedMessages, text::rounded)
                .filter(|it| it.1 != "0"),
            self.negotiated.as_ref().map(|it| ("TLS".into(), it.to_string())),
            self.row("Measured", Metric::MeasuredS, |seconds| micros(seconds * 1e6)),
            Some((
                "Connections".into(),
                format!("{all}, of which {hot} hot{}", verified.unwrap_or_default()),
            )),
            (pool.cold_lost > 0)
                .then(|| ("Cold lost".into(), format!("{}{lost}", text::grouped(pool.cold_lost)))),
            if_hot(self.row("In flight", Metric::Concurrency, |mean| {
                format!("{} on average", text::rounded(mean))
            })),
            self.row("Client CPU", Metric::ClientCpu, of_core),
            point.client_engine.map(|engine| ("Client engine".into(), engine.to_string())),
            self.row("Send lag, p50", Metric::SendLagP50Us, micros),
            self.row("Send lag, p99", Metric::SendLagP99Us, micros),
            self.row("Send lag, max", Metric::SendLagMaxUs, micros),
        ];
        rows.into_iter().flatten().collect()
    }

    fn requests(&self) -> Vec<(String, String)> {
        let counts = [
            ("Scheduled", Metric::Scheduled, true),
            ("Never sent", Metric::Unsent, false),
            ("Sent", Metric::Sent, true),
            ("Completed", Metric::Completed, true),
            ("Failed", Metric::Failed, true),
            ("  no connection", Metric::FailedConnect, false),
            ("  cut off", Metric::FailedClosed, false),
            ("  malformed", Metric::FailedMalformed, false),
            ("  wrong status", Metric::FailedStatus, false),
            ("Timed out", Metric::TimedOut, true),
            ("Unfinished", Metric::Unfinished, false),
            ("Reconnects", Metric::Reconnects, false),
            ("Hot, unanswered", Metric::HotStarved, false),
        ];
        let is_shown = |(_, metric, always): &(&str, Metric, bool)| {
            *always || self.measurement.metric(*metric) != Some(0.0)
        };
        counts
            .into_iter()
            .filter(is_shown)
            .filter_map(|(label, metric, _)| self.row(label, metric, text::rounded))
            .collect()
    }

    fn latencies(&self) -> Vec<(String, String)> {
        let rows = [
            ("mean", Metric::LatencyMeanUs),
            ("p50", Metric::LatencyP50Us),
            ("p90", Metric::LatencyP90Us),
            ("p99", Metric::LatencyP99Us),
            ("p99.9", Metric::LatencyP999Us),
            ("max", Metric::LatencyMaxUs),
        ];
        rows.into_iter().filter_map(|(label, metric)| self.row(label, metric, micros)).collect()
    }
}

fn micros(microseconds: f64) -> String {
    text::seconds(microseconds / 1e6)
}

fn of_core(share: f64) -> String {
    format!("{} of a core", text::percent(share))
}

/// The percentiles that wrk and wrk2 print for `--latency`.
fn percentiles(tally: &Tally) -> Vec<(String, String)> {
    let row = |percent: f64| {
        let latency_us = tally.latency.quantile_us(percent / 100.0)?;
        Some((format!("{percent}%"), micros(latency_us.min(tally.latency_max_ns as f64 / 1e3))))
    };
    [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 99.999, 100.0].into_iter().filter_map(row).collect()
}

/// A histogram whose bins end at 1, 2, 5, 10 µs and so on, because latencies span orders of
/// magnitude.
fn distribution(tally: &Tally) -> Vec<(String, String)> {
    let mut ends = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    let mut bins: Vec<(f64, u64)> = Vec::new();
    for (middle_us, count) in tally.latency.buckets() {
        while bins.last().is_none_or(|(end, _)| *end < middle_us) {
            bins.extend(ends.next().map(|end| (end, 0)));
        }
        bins.last_mut().into_iter().for_each(|(_, sum)| *sum += count);
    }
    let tallest = bins.iter().map(|(_, count)| *count).max().unwrap_or(1);
    let row = |(end, count): &(f64, u64)| {
        let bar = "■".repeat((count * BAR_WIDTH / tallest) as usize);
        (
            format!("up to {}", micros(*end)),
            format!("{:>11} {bar}", text::grouped(*count)).trim_end().to_owned(),
        )
    };
    bins.iter().skip_while(|(_, count)| *count == 0).map(row).collect()
}
