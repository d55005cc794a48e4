//! From a run and its `[[figure]]` tables to charts.

pub mod caption;
mod defaults;
mod picture;
mod roles;
pub mod run;
mod traces;
mod x_axis;
mod y_axis;

use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::figure::{Across, Figure, Published};
use hotcold_measurement::metric::Metric;
use hotcold_model::{Problem, text};

use self::picture::Picture;
use self::roles::{MAX_SERIES, Roles};
use self::run::{Points, RunView, groups};
use self::x_axis::XScale;
use crate::chart::Chart;

/// The most pictures that one figure may split into.
const MAX_FILES: usize = 24;
const MAX_BARS: usize = 120;
/// Stands in for the latency distribution, which has the same unit and verdict. A point that has
/// this metric also has a distribution.
const MEDIAN_LATENCY: Metric = Metric::LatencyP50Us;

pub fn charts(
    manifest: &Manifest,
    summary: &[PointSummary],
    figures: &[Figure],
    notes: &mut Vec<String>,
) -> Result<Vec<Chart>, Problem> {
    if summary.is_empty() {
        notes.push("the run has no trials, so there is nothing to draw".into());
        return Ok(Vec::new());
    }
    let run = RunView { manifest, summary };
    let defaults = defaults::figures(summary);
    let mut charts = Vec::new();
    for figure in if figures.is_empty() { &defaults } else { figures } {
        let name = name(figure);
        let mut note = |note: String| notes.push(format!("figure `{name}`: {note}"));
        let pictures = split(run, figure, &name, &mut note)?;
        for Published { label, .. } in &figure.published {
            let mut series = pictures.iter().flat_map(|chart| &chart.series);
            if !pictures.is_empty() && !series.any(|series| series.label == *label) {
                note(format!("no panel suits the published points of `{label}`"));
            }
        }
        charts.extend(pictures);
    }
    Ok(charts)
}

fn metrics(figure: &Figure) -> Vec<Metric> {
    match (figure.x, &figure.y[..]) {
        (Some(Across::Percentile), _) => vec![MEDIAN_LATENCY],
        (_, []) => vec![Metric::RequestsPerS],
        (_, named) => named.to_vec(),
    }
}

fn name(figure: &Figure) -> String {
    figure.name.clone().unwrap_or_else(|| match figure.x {
        Some(Across::Percentile) => "latency-by-percentile".into(),
        Some(Across::Column(x)) => format!("{}-by-{x}", metrics(figure)[0]),
        None => metrics(figure)[0].to_string(),
    })
}

/// The charts of one figure. If more parameters vary than one chart can show, each combination of
/// the extra ones gets its own chart.
fn split(
    run: RunView<'_>,
    figure: &Figure,
    name: &str,
    note: &mut impl FnMut(String),
) -> Result<Vec<Chart>, Problem> {
    let mut points: Vec<&PointSummary> =
        run.summary.iter().filter(|point| run.passes(point, &figure.filter)).collect();
    if points.is_empty() {
        note("its `where` matches no point of this run".into());
        return Ok(Vec::new());
    }
    let mut drawable = Vec::new();
    for (index, metric) in metrics(figure).into_iter().enumerate() {
        if has(&points, metric) {
            drawable.push((index, metric));
        } else {
            note(format!("no point has `{metric}`"));
        }
    }
    let roles = Roles::new(run, figure, &points);
    if let Some(x) = XScale::new(run, &roles, &points).filter(|_| !roles.bars) {
        let all = points.len();
        points.retain(|point| x.position(point).is_some());
        if points.len() < all {
            let lacking = text::counted((all - points.len()) as u64, "point");
            note(format!("left out {lacking} with no `{}` to stand at", roles.x[0]));
        }
    }
    let files = groups(&points, &roles.files);
    if files.len() > MAX_FILES {
        let (count, keys) = (
            files.len(),
            roles.files.iter().map(|key| key.key()).collect::<Vec<_>>().join("` and `"),
        );
        note(format!("drew {MAX_FILES} of {count} pictures; fix `{keys}` with `where` for others"));
    }
    let mut charts = Vec::new();
    for points in files.iter().take(MAX_FILES) {
        let metrics: Vec<_> = drawable.iter().copied().filter(|m| has(points, m.1)).collect();
        if let Some(excess) = excess(&roles, points) {
            note(format!("{excess} are too many to read; pick some with `where`"));
        } else if !metrics.is_empty() {
            let chart = Picture { run, figure, roles: &roles, points }.chart(name, &metrics)?;
            if chart.marks().next().is_none() {
                note("no point has a latency histogram".into());
            } else {
                charts.push(chart);
            }
        }
    }
    Ok(charts)
}

fn has(points: &Points<'_>, metric: Metric) -> bool {
    points.iter().any(|point| point.estimate(metric).is_some())
}

fn excess(roles: &Roles, points: &Points<'_>) -> Option<String> {
    let series = groups(points, &roles.series).len();
    let bars = groups(points, &roles.facet).iter().map(Vec::len).max().unwrap_or(0);
    (series > MAX_SERIES)
        .then(|| format!("{series} series"))
        .or_else(|| (roles.bars && bars > MAX_BARS).then(|| format!("{bars} bars")))
}
