//! A run's results as tables.

use hotcold_analysis::summary::{PointSummary, Run};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::{Metric, Pooling};
use hotcold_measurement::verdict::Verdict;
use hotcold_model::text;
use hotcold_plot::labels;

use crate::estimate;
use crate::table::Table;

/// The most backends, and the most settings, that a side-by-side table may have.
const MAX_SIDE: usize = 60;

const MEGABYTES: &str = "server MB";

fn value(point: &PointSummary, (metric, heading): (Metric, &str)) -> String {
    let Some(estimate) = point.estimate(metric) else {
        return "-".into();
    };
    match (metric.pooling(), metric.unit()) {
        (Pooling::Geometric, _) if point.is_baseline() => "100%".into(),
        (Pooling::Geometric, _) => estimate::ratio_with_interval(estimate),
        _ if heading == MEGABYTES => estimate::with_interval(estimate.map(|bytes| bytes / 1e6)),
        (_, "share") if point.is_idle() => text::percent(estimate.value),
        (_, "share") => format!("{:.0}%", estimate.value * 100.0),
        _ => estimate::with_interval(estimate),
    }
}

fn verdict(point: &PointSummary) -> String {
    match (point.verdict(Metric::RequestsPerS), point.verdict(Metric::RelativeThroughput)) {
        (own, paired) if own == paired || point.is_idle() => {
            labels::verdict_with_count(point, Metric::RequestsPerS)
        }
        (_, paired) => {
            format!(
                "{}, baseline {paired}",
                labels::verdict_with_count(point, Metric::RequestsPerS)
            )
        }
    }
}

/// A row for each of these points, with its throughput, its ratio to the baseline, the metrics in `more` and
/// its verdict. Idle pools, searches and broadcasts add columns of their own.
pub fn row_by_row(run: &Run, points: &[&PointSummary], more: &[(Metric, &str)]) -> Table {
    let experiment = &run.manifest.experiment;
    let keys = experiment.keys();
    let relative = format!("of {}", experiment.baseline_phrase);
    let any = |test: fn(&PointSummary) -> bool| points.iter().copied().any(test);
    let has = |metric: Metric| points.iter().any(|point| point.estimate(metric).is_some());
    let (is_counted, is_loaded) =
        (run.manifest.is_counted(), !run.manifest.is_counted() && any(|it| !it.is_idle()));
    let columns = [
        (Metric::GuestInstructionsPerRequest, "instructions per request", is_counted),
        (
            Metric::InstructionsPerRequest,
            "the server's part",
            is_counted && has(Metric::InstructionsPerRequest),
        ),
        (Metric::RequestsPerS, "req/s", is_loaded && any(|it| !it.is_idle() && !it.is_search())),
        (Metric::MaxRatePerS, "highest req/s", any(PointSummary::is_search)),
        (Metric::DeliveriesPerS, "copies/s", has(Metric::DeliveriesPerS)),
        (Metric::RelativeThroughput, &relative, is_loaded),
        (Metric::HeartbeatsPerS, "heartbeats/s", has(Metric::HeartbeatsPerS)),
        (Metric::ServerMemoryBytes, MEGABYTES, any(PointSummary::is_idle)),
        (Metric::ServerCpu, "server CPU", any(PointSummary::is_idle)),
    ];
    let mut metrics = Vec::from_iter(columns.iter().filter(|it| it.2).map(|it| (it.0, it.1)));
    for column in more.iter().filter(|it| is_loaded || has(it.0)) {
        metrics.extend(Some(*column).filter(|it| !metrics.contains(it)));
    }
    let headings =
        metrics.iter().map(|(_, heading)| *heading).chain(["verdict"]).map(str::to_owned);
    let header: Vec<String> = Table::headings(&keys).into_iter().chain(headings).collect();
    let row = |point: &PointSummary| {
        let values = metrics.iter().map(|column| value(point, *column));
        Table::cells(&point.at, &keys).into_iter().chain(values).chain([verdict(point)]).collect()
    };
    let rows = points.iter().copied().map(row).collect();
    Table { words: vec![0, header.len() - 1], header, rows }
        .with_kernels(&run.manifest, points.iter().map(|point| &point.at))
}

/// Whether any throughput ratio was limited by the client or the offered rate rather than by the
/// server.
pub fn needs_efficiency(summary: &[PointSummary]) -> bool {
    summary.iter().filter(|point| !point.is_baseline() && !point.is_search()).any(|point| {
        let is_capped = match point.mark(Metric::RelativeThroughput) {
            Verdict::ClientBound => true,
            Verdict::Overloaded | Verdict::Invalid => false,
            _ => point.at.get(Param::Rate).number().is_some(),
        };
        is_capped && point.estimate(Metric::RelativeEfficiency).is_some()
    })
}

/// The metrics of a side-by-side table: an absolute one for the baseline, with its unit, and a
/// relative one for the other backends.
pub struct Measure {
    absolute: Metric,
    unit: &'static str,
    relative: Metric,
}

/// Requests per second.
pub const THROUGHPUT: Measure =
    Measure { absolute: Metric::RequestsPerS, unit: "req/s", relative: Metric::RelativeThroughput };
/// The server's CPU time per request.
pub const EFFICIENCY: Measure = Measure {
    absolute: Metric::ServerCpuUsPerRequest,
    unit: "µs CPU/req",
    relative: Metric::RelativeEfficiency,
};

/// A table with the backends side by side, if one can be `fitted`. The baseline shows its absolute value,
/// and the others a percentage of the baseline. A star marks a value whose trials are not `ok`.
pub fn side_by_side(
    run: &Run,
    measure: &Measure,
    fitted: fn(Table) -> Option<Table>,
) -> Option<Table> {
    let (experiment, summary) = (&run.manifest.experiment, &run.summary);
    let has_own_columns = |point: &PointSummary| {
        point.is_idle() || point.is_search() || point.estimate(Metric::DeliveriesPerS).is_some()
    };
    let is_plain = experiment.baseline.len() == 1 && !summary.iter().any(has_own_columns);
    let baseline = experiment.baseline.get(&Param::Backend).filter(|_| is_plain)?;
    let keys = experiment.swept_beside_backend();
    let (mut backends, mut settings) = (vec![baseline.clone()], Vec::new());
    for point in summary {
        backends.extend(
            Some(point.at.get(Param::Backend).to_string())
                .filter(|backend| !backends.contains(backend)),
        );
        settings.extend(
            Some(Table::cells(&point.at, &keys)).filter(|setting| !settings.contains(setting)),
        );
        if settings.len().max(backends.len()) > MAX_SIDE {
            return None;
        }
    }
    let cell = |setting: &Vec<String>, backend: &String| {
        let metric = if backend == baseline { measure.absolute } else { measure.relative };
        let is_wanted = |point: &&PointSummary| {
            point.at.get(Param::Backend).to_string() == *backend
                && Table::cells(&point.at, &keys) == *setting
        };
        let mark = |point: &PointSummary| match point.mark(metric) {
            Verdict::Ok => ' ',
            Verdict::ClientBound if measure.relative == Metric::RelativeEfficiency => ' ',
            _ => '*',
        };
        summary.iter().find(is_wanted).map_or_else(
            || "- ".into(),
            |point| format!("{}{}", value(point, (metric, "")), mark(point)),
        )
    };
    let named = |backend: &String| {
        if backend == baseline {
            format!("{backend} {} ", measure.unit)
        } else {
            format!("{backend} ")
        }
    };

    let row = |setting: &Vec<String>| {
        setting
            .iter()
            .cloned()
            .chain(backends.iter().map(|backend| cell(setting, backend)))
            .collect()
    };
    let header = Table::headings(&keys).into_iter().chain(backends.iter().map(named)).collect();
    let across = Table { header, rows: settings.iter().map(row).collect(), words: Vec::new() };
    let down = || {
        let header = [Table::headings(&keys).concat()]
            .into_iter()
            .chain(settings.iter().map(|setting| setting.concat() + " "))
            .collect();
        let row = |backend: &String| {
            [named(backend)]
                .into_iter()
                .chain(settings.iter().map(|setting| cell(setting, backend)))
                .collect()
        };
        Some(Table { header, rows: backends.iter().map(row).collect(), words: vec![0] })
            .filter(|_| keys.len() == 1)
            .and_then(fitted)
    };
    fitted(across).or_else(down)
}
