//! A run's results as tables.

use hotcold_model::manifest::Resolved;
use hotcold_model::metric::{Metric, Pooling, RELATIVE_THROUGHPUT, REQUESTS_PER_S};
use hotcold_model::summary::{PointSummary, Run};
use hotcold_model::table::Table;
use hotcold_model::text;
use hotcold_model::verdict::Verdict;

use crate::terminal::{self, MAX_ROWS};

const MAX_WIDTH: usize = 100;

fn value(point: &PointSummary, metric: &str) -> String {
    let Some((estimate, metric)) = point.estimate(metric).zip(Metric::parse(metric).ok()) else {
        return "-".into();
    };
    match (metric.pooling, metric.unit) {
        (Pooling::Geometric, _) if point.is_baseline() => "100%".into(),
        (Pooling::Geometric, _) => text::ratio_with_interval(estimate),
        (_, "share") => format!("{:.0}%", estimate.value * 100.0),
        _ => text::with_interval(estimate),
    }
}

fn verdict(point: &PointSummary) -> String {
    match (point.verdict(REQUESTS_PER_S), point.verdict(RELATIVE_THROUGHPUT)) {
        (own, paired) if own == paired => own.to_string(),
        (own, paired) => format!("{own}, baseline {paired}"),
    }
}

/// A row for each point: its throughput, its ratio, further metrics under their headings, and its verdict.
pub fn row_by_row(run: &Run, more: &[(&str, &str)]) -> Table {
    let experiment = &run.manifest.experiment;
    let keys = experiment.keys();
    let relative = format!("of {}", experiment.baseline_phrase);
    let metrics = [&[(REQUESTS_PER_S, "req/s"), (RELATIVE_THROUGHPUT, &relative)], more].concat();
    let headings =
        metrics.iter().map(|(_, heading)| *heading).chain(["verdict"]).map(str::to_owned);
    let header: Vec<String> = Table::headings(&keys).into_iter().chain(headings).collect();
    let row = |point: &PointSummary| {
        let values = metrics.iter().map(|(metric, _)| value(point, metric));
        Table::cells(&point.at, &keys).into_iter().chain(values).chain([verdict(point)]).collect()
    };
    Table { words: vec![0, header.len() - 1], header, rows: run.summary.iter().map(row).collect() }
}

/// The backends beside each other, if that fits a terminal: the baseline's throughput, and the
/// others as shares of it. A star marks a figure whose verdict is not `ok`.
pub fn side_by_side(experiment: &Resolved, summary: &[PointSummary]) -> Option<Table> {
    let baseline = experiment.baseline.get("backend").filter(|_| experiment.baseline.len() == 1)?;
    let mut keys = experiment.swept_beside_backend();
    // The lines above the table give each guest's release.
    keys.retain(|key| *key != "kernel");
    let (mut backends, mut settings) = (vec![baseline.clone()], Vec::new());
    for point in summary {
        backends.extend(
            Some(point.at.get("backend").to_string()).filter(|backend| !backends.contains(backend)),
        );
        settings.extend(
            Some(Table::cells(&point.at, &keys)).filter(|setting| !settings.contains(setting)),
        );
        if settings.len().max(backends.len()) > MAX_ROWS {
            return None;
        }
    }
    let cell = |setting: &Vec<String>, backend: &String| {
        let metric = if backend == baseline { REQUESTS_PER_S } else { RELATIVE_THROUGHPUT };
        let is_wanted = |point: &&PointSummary| {
            point.at.get("backend").to_string() == *backend
                && Table::cells(&point.at, &keys) == *setting
        };
        let mark =
            |point: &PointSummary| if point.verdict(metric) == Verdict::Ok { ' ' } else { '*' };
        summary
            .iter()
            .find(is_wanted)
            .map_or_else(|| "- ".into(), |point| format!("{}{}", value(point, metric), mark(point)))
    };
    let named = |backend: &String| {
        if backend == baseline { format!("{backend} req/s ") } else { format!("{backend} ") }
    };
    let fits =
        |table: &Table| terminal::lines(table).iter().all(|line| line.chars().count() <= MAX_WIDTH);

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
            .filter(|table| keys.len() == 1 && fits(table))
    };
    Some(across).filter(fits).or_else(down)
}
