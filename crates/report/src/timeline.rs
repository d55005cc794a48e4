//! What happened over time, in words: the lines of `load --interval`, storms, leaks, and how long
//! hotcold looked.

use hotcold_analysis::summary::{PointSummary, Run};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::timeline::{Step, keeps_growing};
use hotcold_model::group;
use hotcold_model::text::{self, rounded, seconds};

use crate::estimate;
use crate::verdict::doubt;

/// The most servers that one sentence names.
const NAMED: usize = 4;

/// The lines that `load --interval` prints.
#[derive(Default)]
pub struct Lines {
    /// Whether they have the server's columns, once the header has been given.
    has_server: Option<bool>,
}

impl Lines {
    /// The line of a step. The first comes with the header.
    pub fn next(&mut self, step: &Step) -> String {
        let or_dash = |value: Option<f64>, show: fn(f64) -> String| value.map_or("-".into(), show);
        let columns = [
            ("time", 9, format!("{:.2} s", step.time_s)),
            ("requests/s", 11, rounded(step.requests_per_s)),
            ("failed", 7, rounded(step.failed)),
            ("p50", 9, or_dash(step.latency_p50_us, |us| seconds(us / 1e6))),
            ("p99", 9, or_dash(step.latency_p99_us, |us| seconds(us / 1e6))),
            ("max", 9, or_dash(step.latency_max_us, |us| seconds(us / 1e6))),
            ("open", 8, text::grouped(step.connections_open as u64)),
            ("CPU", 6, or_dash(step.server_cpu, text::percent)),
            (
                "memory",
                9,
                or_dash(step.server_memory_bytes, |it| format!("{} MB", rounded(it / 1e6))),
            ),
        ];
        let is_first =
            self.has_server != Some(true) && self.has_server != Some(step.server_cpu.is_some());
        self.has_server = self.has_server.max(Some(step.server_cpu.is_some()));
        let shown = &columns[..if self.has_server == Some(true) { 9 } else { 7 }];
        let header =
            String::from_iter(shown.iter().map(|(name, width, _)| format!("{name:>width$} ")));
        let line =
            String::from_iter(shown.iter().map(|(_, width, cell)| format!("{cell:>width$} ")));
        if is_first {
            format!("{}\n{}", header.trim_end(), line.trim_end())
        } else {
            line.trim_end().into()
        }
    }
}

/// A slope of memory, with its unit.
pub fn growth(bytes_per_s: f64) -> String {
    match bytes_per_s {
        1e6.. => format!("{} MB/s", rounded(bytes_per_s / 1e6)),
        _ => format!("{} kB/s", rounded(bytes_per_s / 1e3)),
    }
}

fn opening(run: &Run, point: &PointSummary) -> String {
    let place = point.at.phrase(&run.manifest.experiment.swept_beside_backend());
    if place.is_empty() { place } else { format!("With {place}, ") }
}

/// States the slowest recovery and the quickest.
pub fn storms(run: &Run) -> Option<String> {
    let metric = Metric::RecoveryS;
    let valid = run.summary.iter().filter(|it| it.is_usable(metric) && !it.is_control());
    let mut ranked =
        Vec::from_iter(valid.filter_map(|point| Some((point, point.estimate(metric)?))));
    ranked.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
    let ends = [ranked.first()?].into_iter().chain(ranked.iter().skip(1).next_back());
    let sentences = ends.map(|(point, recovery)| {
        let latency = point.estimate(Metric::StormLatencyP99Us).map(|it| {
            format!(", and meanwhile the p99 of its hot requests is {}", seconds(it.value / 1e6))
        });
        let overflows = point.estimate(Metric::ListenOverflows).filter(|it| it.value >= 1.0);
        let overflows =
            overflows.map(|it| format!(" Its accept queue overflows {} times.", rounded(it.value)));
        let outage = point.estimate(Metric::OutageS).filter(|it| it.value > 0.0);
        let outage = outage.map(|it| format!(" It answers nothing for {}.", seconds(it.value)));
        format!(
            "{}{} has all its connections back after {}{}.{}{}{}",
            opening(run, point),
            point.at.get(Param::Backend),
            estimate::with_unit(*recovery, "s"),
            latency.unwrap_or_default(),
            outage.unwrap_or_default(),
            overflows.unwrap_or_default(),
            doubt(point, metric)
        )
    });
    Some(Vec::from_iter(sentences).join(" "))
}

/// For each server whose memory kept growing, where it did so fastest.
pub fn leaks(run: &Run) -> Vec<String> {
    let (manifest, metric) = (&run.manifest, Metric::ServerMemoryGrowthBytesPerS);
    let grows = |point: &&PointSummary| {
        let index = manifest.experiment.points.iter().position(|at| *at == point.at);
        let watch = manifest.watches.get(&manifest.experiment.server_of(&point.at));
        let was_seen = watch
            .zip(index)
            .and_then(|(it, index)| it.points.get(&index))
            .is_some_and(|it| it.grows);
        // In a storm, the connections themselves come and go.
        point.estimate(Metric::RecoveryS).is_none()
            && (was_seen || point.trials.iter().all(|it| keeps_growing(&it.timeline)))
    };
    let growing = run.summary.iter().filter(|it| !it.is_control()).filter(grows);
    let slopes =
        growing.filter_map(|it| Some((it, it.estimate(metric)?.value))).filter(|it| it.1 > 0.0);
    let by_server = group::in_order(slopes, |(point, _)| point.at.get(Param::Backend));
    let fastest =
        by_server.into_iter().filter_map(|it| it.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)));
    let sentence = |(point, slope): (&PointSummary, f64)| {
        let rate = point.estimate(Metric::RequestsPerS).filter(|it| it.value > 0.0);
        let each =
            rate.map(|it| format!(", or {} bytes for each request", rounded(slope / it.value)));
        format!(
            "{}{}'s memory kept growing, by {}{}.",
            opening(run, point),
            point.at.get(Param::Backend),
            growth(slope),
            each.unwrap_or_default()
        )
    };
    fastest.take(NAMED).map(sentence).collect()
}

/// Says for how long the user's own servers were seen without a break, since nothing rarer can show.
pub fn looks(run: &Run) -> Vec<String> {
    let (manifest, experiment) = (&run.manifest, &run.manifest.experiment);
    let look = |server: &String| {
        let points =
            run.summary.iter().filter(|it| it.at.get(Param::Backend).to_string() == *server);
        let trials = points.flat_map(|point| &point.trials);
        let windows =
            trials.filter_map(|it| Some(it.value(Metric::MeasuredS)? / it.value(Metric::Slices)?));
        let watched = manifest.watches.get(server).map(|it| it.idle.max(it.loaded).as_secs_f64());
        let longest_s =
            windows.chain(watched).reduce(f64::max).filter(|_| !manifest.is_counted())?;
        let unit_s = 10f64.powf(longest_s.log10().floor()).min(1.0);
        Some((server.clone(), seconds((longest_s / unit_s).round() * unit_s)))
    };
    let own = experiment.servers.keys().chain(experiment.running.keys()).filter_map(look);
    let sentence = |alike: Vec<(String, String)>| {
        let servers =
            text::listed_at_most(&Vec::from_iter(alike.iter().map(|it| it.0.clone())), NAMED);
        format!(
            "hotcold looked at {servers} for up to {} at a time, and can miss anything rarer.",
            alike[0].1
        )
    };
    group::in_order(own, |it| it.1.clone()).into_iter().map(sentence).collect()
}
