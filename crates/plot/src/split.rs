//! From one `[[figure]]` to its charts. If more parameters vary than one chart can show, each
//! combination of the extra ones gets its own chart.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::PointSummary;
use hotcold_chart::Chart;
use hotcold_experiment::figure::{Across, Figure, Published, Scale};
use hotcold_measurement::metric::Metric;
use hotcold_model::{Problem, text};

use crate::picture::Picture;
use crate::roles::{MAX_BARS, MAX_SERIES, Roles};
use crate::view::{Points, View, groups};
use crate::x_axis::XScale;

/// The most pictures that one figure may split into.
const MAX_FILES: usize = 24;
/// Stands in for the latency distribution, which has the same unit and verdict. A point that has
/// this metric also has a distribution.
const MEDIAN_LATENCY: Metric = Metric::LatencyP50Us;

/// A chart, and what it shows.
pub struct Shown<'a> {
    /// The chart.
    pub chart: Chart,
    /// Its points.
    pub points: Vec<&'a PointSummary>,
    /// The metric of its first panel.
    pub metric: Metric,
}

pub fn charts<'a>(
    runs: &'a Collection,
    figure: &Figure,
    notes: &mut Vec<String>,
) -> Result<Vec<Shown<'a>>, Problem> {
    let (view, name) = (View { runs, figure }, name(figure));
    let mut note = |note: String| notes.push(format!("figure `{name}`: {note}"));
    let pictures = split(runs, figure, &name, &mut note)?;
    if pictures.is_empty() {
        return Ok(pictures);
    }
    let charts = || pictures.iter().map(|shown| &shown.chart);
    for Published { label, .. } in &view.figure.published {
        if !charts().flat_map(|chart| &chart.series).any(|series| series.label == *label) {
            note(format!("no panel suits the published points of `{label}`"));
        }
    }
    for (one, other) in hotcold_model::group::distinct(charts().filter_map(alike_in_colour)) {
        note(format!("`{one}` and `{other}` have the same colour; `colours` can set them apart"));
    }
    if view.figure.x_limits.is_some() && charts().any(|chart| chart.x.scale == Scale::Category) {
        note("`x_limits` is ignored, since the x axis has categories; use `where`".into());
    }
    let mut y_axes = charts().flat_map(|chart| &chart.rows).filter(|row| row.scale == Scale::Log);
    if y_axes.any(|row| row.limits.iter().flatten().any(|limit| *limit <= 0.0)) {
        note("a log axis cannot end at zero or below, so that one of `y_limits` is ignored".into());
    }
    Ok(pictures)
}

/// The labels of two series that share a colour. A published one does so on purpose.
fn alike_in_colour(chart: &Chart) -> Option<(&str, &str)> {
    let ours = chart.series.iter().filter(|it| !it.style.is_published() && !it.label.is_empty());
    let by_colour = hotcold_model::group::in_order(ours, |series| series.style.colour);
    by_colour.into_iter().find_map(|alike| Some((&*alike[0].label, &*alike.get(1)?.label)))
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

fn split<'a>(
    runs: &'a Collection,
    figure: &Figure,
    name: &str,
    note: &mut impl FnMut(String),
) -> Result<Vec<Shown<'a>>, Problem> {
    let (view, mut points) = (View { runs, figure }, runs.matching(&figure.filter));
    if points.is_empty() {
        let runs = if view.runs.is_several() { "these runs" } else { "this run" };
        note(format!("its `where` matches no point of {runs}"));
        return Ok(Vec::new());
    }
    let mut drawable = Vec::new();
    for (index, metric) in metrics(view.figure).into_iter().enumerate() {
        if has(&points, metric) {
            drawable.push((index, metric));
        } else {
            note(format!("no point has `{metric}`"));
        }
    }
    let roles = Roles::new(view, &points);
    if let Some(x) = XScale::new(view, &roles, &points).filter(|_| !roles.has_categories) {
        let all = points.len();
        points.retain(|point| x.position(point).is_some());
        if points.len() < all {
            let lacking = text::counted((all - points.len()) as u64, "point");
            note(format!("left out {lacking} with no `{}` to stand at", roles.x[0]));
        }
    }
    unmatched(view, &roles, &points).for_each(&mut *note);
    let files = view.ordered(&points, &roles.files);
    if files.len() > MAX_FILES {
        let (count, keys) = (
            files.len(),
            roles.files.iter().map(|key| key.key()).collect::<Vec<_>>().join("` and `"),
        );
        note(format!("drew {MAX_FILES} of {count} pictures; fix `{keys}` with `where` for others"));
    }
    let mut charts = Vec::new();
    for points in files.into_iter().take(MAX_FILES) {
        let metrics: Vec<_> = drawable.iter().copied().filter(|m| has(&points, m.1)).collect();
        if let Some(excess) = excess(&roles, &points) {
            note(format!("{excess} are too many to read; pick some with `where`"));
        } else if !metrics.is_empty() {
            let chart = Picture { view, roles: &roles, points: &points }.chart(name, &metrics)?;
            if chart.marks().next().is_none() {
                note("no point has a latency histogram".into());
            } else {
                charts.push(Shown { chart, points, metric: metrics[0].1 });
            }
        }
    }
    Ok(charts)
}

/// A note for each value in `order`, `names` and `colours` that the figure does not show.
fn unmatched(view: View<'_>, roles: &Roles, points: &Points<'_>) -> impl Iterator<Item = String> {
    let Figure { order, names, colours, .. } = view.figure;
    let (listed, coloured) = (roles.listed(), roles.styled());
    let typed = (order.iter().map(|typed| ("order", typed, &listed)))
        .chain(names.keys().map(|typed| ("names", typed, &listed)))
        .chain(colours.keys().map(|typed| ("colours", typed, &coloured)));
    let notes = typed.filter_map(|(key, typed, columns)| {
        let is_known = points.iter().any(|point| view.is_called(point, columns, typed));
        let of_column = |key| groups(points, &[key]).into_iter().map(move |it| (key, it[0]));
        let known = columns.iter().copied().flat_map(of_column);
        let known = Vec::from_iter(known.map(|(key, point)| format!("`{}`", point.get(key))));
        let known = text::listed_at_most(&known, 12);
        (!is_known).then(|| format!("`{typed}` in `{key}` is ignored; the figure has {known}"))
    });
    Vec::from_iter(notes).into_iter()
}

fn has(points: &Points<'_>, metric: Metric) -> bool {
    points.iter().any(|point| point.estimate(metric).is_some())
}

fn excess(roles: &Roles, points: &Points<'_>) -> Option<String> {
    let series = groups(points, &roles.series).len();
    let bars = groups(points, &roles.facet).iter().map(Vec::len).max().unwrap_or(0);
    let has_bars = roles.has_categories && !roles.as_points;
    (series > MAX_SERIES)
        .then(|| format!("{series} series"))
        .or_else(|| (has_bars && bars > MAX_BARS).then(|| format!("{bars} bars")))
}
