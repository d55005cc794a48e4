//! What `load` prints: a summary for people, or one JSON object for programs.

use std::time::Duration;

use hotcold_model::measurement::{Measurement, Tally};
use hotcold_model::metric::METRICS;
use hotcold_model::metric::Topic;
use hotcold_model::parameter::Point;
use hotcold_model::verdict::Verdict;
use hotcold_model::{Problem, text};
use serde_json::{Map, Value, json};
use url::Url;

use crate::terminal::{self, BOLD, say};

const BAR_WIDTH: u64 = 40;

pub struct Outcome<'a> {
    pub url: &'a Url,
    pub point: &'a Point,
    pub measurement: &'a Measurement,
    /// Every good reply, those to proofs and warm-up included: what the server's log should show.
    pub replies: u64,
}

impl Outcome<'_> {
    pub fn print_json(&self) {
        let (point, (verdict, reason)) = (self.point, Verdict::of(self.measurement));
        let mut object = Map::new();
        let mut put = |name: &str, value: Value| _ = object.insert(name.to_owned(), value);
        put("url", json!(self.url.as_str()));
        put("connections", json!(point.connections()));
        put("hot_count", json!(point.hot_count()));
        put("hot_ratio", json!(f64::from(point.hot_count()) / f64::from(point.connections())));
        put("rate_per_s", json!(point.rate));
        for metric in METRICS.iter().filter(|metric| metric.topic != Topic::Rig) {
            let whole =
                |value: f64| if value.fract() == 0.0 { json!(value as u64) } else { json!(value) };
            put(metric.name, metric.of(self.measurement).map_or(Value::Null, whole));
        }
        put("completed_with_unmeasured", json!(self.replies));
        put("verdict", json!(verdict));
        put("reason", json!(reason));
        say(&Value::Object(object).to_string());
    }

    pub fn print_summary(&self) {
        section("Summary", self.summary());
        section("Requests", self.requests());
        if let Some(tally) = self.measurement.tally.as_ref().filter(|tally| tally.completed > 0) {
            section(
                if self.point.rate.is_some() {
                    "Latency, from the scheduled moment"
                } else {
                    "Latency"
                },
                self.latencies(),
            );
            section("Latency distribution", distribution(tally));
        }
        match Verdict::of(self.measurement) {
            (Verdict::Ok, _) => say(&format!("{BOLD}Verdict{BOLD:#}: ok")),
            (verdict, reason) => {
                say(&format!("{BOLD}Verdict{BOLD:#}: {verdict}"));
                say(&terminal::warning(&Problem::new(reason, verdict.remedy())));
            }
        }
    }

    fn row(
        &self,
        label: &str,
        metric: &str,
        show: impl Fn(f64) -> String,
    ) -> Option<(String, String)> {
        self.measurement.metric(metric).map(|value| (label.to_owned(), show(value)))
    }

    fn summary(&self) -> Vec<(String, String)> {
        let rate = |value: f64| format!("{} requests/s", text::rounded(value));
        let (pool, point) = (self.measurement.pool, self.point);
        let [all, hot] =
            [point.connections(), point.hot_count()].map(|count| text::grouped(count.into()));
        let verified = pool
            .verified
            .map(|count| format!("; {} verified at the end", text::grouped(count.into())));
        let lost = pool
            .first_lost_after
            .map(|idle| format!(", the first after {} idle", text::duration(idle)))
            .unwrap_or_default();
        let rows = [
            self.row("Throughput", "requests_per_s", rate),
            self.row("Offered", "offered_per_s", rate),
            self.row("Bandwidth", "bytes_per_s", |bytes| {
                format!("{} MB/s", text::rounded(bytes / 1e6))
            }),
            self.row("Measured", "measured_s", |seconds| micros(seconds * 1e6)),
            Some((
                "Connections".into(),
                format!("{all}, of which {hot} hot{}", verified.unwrap_or_default()),
            )),
            (pool.cold_lost > 0)
                .then(|| ("Cold lost".into(), format!("{}{lost}", text::grouped(pool.cold_lost)))),
            self.row("In flight", "concurrency", |mean| {
                format!("{} on average", text::rounded(mean))
            }),
            self.row("Client CPU", "client_cpu", |share| {
                format!("{} of a core", text::percent(share))
            }),
            self.row("Send lag, p50", "send_lag_p50_us", micros),
            self.row("Send lag, p99", "send_lag_p99_us", micros),
            self.row("Send lag, max", "send_lag_max_us", micros),
        ];
        rows.into_iter().flatten().collect()
    }

    fn requests(&self) -> Vec<(String, String)> {
        let counts = [
            ("Scheduled", "scheduled", true),
            ("Never sent", "unsent", false),
            ("Sent", "sent", true),
            ("Completed", "completed", true),
            ("Failed", "failed", true),
            ("  no connection", "failed_connect", false),
            ("  cut off", "failed_closed", false),
            ("  not HTTP", "failed_malformed", false),
            ("  4xx or 5xx", "failed_status", false),
            ("Timed out", "timed_out", true),
            ("Unfinished", "unfinished", false),
            ("Reconnects", "reconnects", false),
            ("Hot, unanswered", "hot_starved", false),
        ];
        let is_shown = |(_, metric, always): &(&str, &str, bool)| {
            *always || self.measurement.metric(metric) != Some(0.0)
        };
        counts
            .into_iter()
            .filter(is_shown)
            .filter_map(|(label, metric, _)| self.row(label, metric, text::rounded))
            .collect()
    }

    fn latencies(&self) -> Vec<(String, String)> {
        let names = [
            ("mean", "mean"),
            ("p50", "p50"),
            ("p90", "p90"),
            ("p99", "p99"),
            ("p99.9", "p999"),
            ("max", "max"),
        ];
        names
            .into_iter()
            .filter_map(|(label, name)| self.row(label, &format!("latency_{name}_us"), micros))
            .collect()
    }
}

fn micros(microseconds: f64) -> String {
    text::duration(Duration::from_secs_f64(microseconds / 1e6))
}

fn section(title: &str, rows: Vec<(String, String)>) {
    say(&format!("{BOLD}{title}{BOLD:#}"));
    rows.iter().for_each(|(label, value)| say(&format!("  {label:<17}{value}")));
    say("");
}

/// Bins that end at 1, 2, 5, 10 and so on, since latencies spread over decades.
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
