//! The marks and lines of one series in one panel.

use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::figure::{Published, Scale};
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::{Problem, text};

use crate::labels;
use crate::view::Points;
use crate::x_axis::XScale;
use crate::y_axis::quantity;
use hotcold_chart::{Mark, Trace, XAxis};

/// A percentile is drawn only if at least this many requests lie beyond it.
const TAIL_REQUESTS: f64 = 10.0;
const STEPS_PER_DECADE: u32 = 24;
const PERCENTILES: [&str; 7] = ["50", "90", "99", "99.9", "99.99", "99.999", "99.9999"];

/// The points that have a place on the x axis, from left to right.
pub fn placed<'a>(points: &Points<'a>, x: &XScale<'_>) -> Vec<(f64, &'a PointSummary)> {
    let mut placed: Vec<(f64, &PointSummary)> =
        points.iter().filter_map(|point| Some((x.position(point)?, *point))).collect();
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed
}

/// A metric along the x axis. The line breaks at a value that is missing or invalid.
pub fn curve(
    points: &Points<'_>,
    x: &XScale<'_>,
    metric: Metric,
    name: impl Fn(&PointSummary) -> String,
) -> Trace {
    let marks: Vec<Option<Mark>> =
        placed(points, x).iter().map(|(x, point)| mark(*x, point, metric, &name(point))).collect();
    let lines = marks
        .split(|mark| {
            mark.as_ref().is_none_or(|mark| mark.doubt == labels::doubt(Verdict::Invalid))
        })
        .map(|stretch| stretch.iter().flatten().map(|mark| (mark.x, mark.y)).collect())
        .collect();
    Trace { lines, marks: marks.into_iter().flatten().collect(), ..Trace::default() }
}

fn mark(x: f64, point: &PointSummary, metric: Metric, name: &str) -> Option<Mark> {
    let estimate = point.estimate(metric).filter(|estimate| estimate.value.is_finite())?;
    let verdict = point.mark(metric);
    let shown = |value: f64| quantity(metric, value);
    let interval = estimate.interval.map_or("No interval".into(), |(low, high)| {
        let high = if high < 1e15 { shown(high) } else { "no useful bound".into() };
        format!("95% interval: {} to {high}", shown(low))
    });
    let tooltip = format!(
        "{name}\n{}: {}\n{interval} ({})\nVerdict: {}",
        metric.label(),
        shown(estimate.value),
        text::counted(estimate.n as u64, if point.runs > 1 { "run" } else { "repetition" }),
        labels::verdict_with_count(point, metric),
    );
    let trials = point.trials.iter().filter_map(|trial| trial.value(metric));
    let trials = if estimate.n > 1 { trials.collect() } else { Vec::new() };
    Some(Mark {
        x,
        y: estimate.value,
        interval: estimate.interval,
        trials,
        doubt: labels::doubt(verdict),
        tooltip,
    })
}

/// Published values. No line joins them, because the values in between are unknown.
pub fn published(
    source: &Published,
    x: &mut XScale<'_>,
    metric: Metric,
    beside: &Points<'_>,
) -> Trace {
    let marks = source.points.iter().filter_map(|(cell, y)| {
        let value = quantity(metric, *y);
        let tooltip =
            format!("{}, at {cell}\n{}: {value}\nPublished", source.label, metric.label());
        Some(Mark::bare(x.admit(cell, beside)?, *y, tooltip))
    });
    Trace { marks: marks.collect(), ..Trace::default() }
}

/// Each percentile with its x position, which is 1 / (the share of requests beyond it). The 99th is
/// at 100.
fn percentiles() -> impl Iterator<Item = (f64, &'static str)> {
    (0..).map(|nines| 10f64.powi(nines).max(2.0)).zip(PERCENTILES)
}

/// Latency against percentile, from all repetitions together.
pub fn distribution(point: &PointSummary, metric: Metric, name: &str) -> Result<Trace, Problem> {
    let histogram = point.latency()?;
    let last = (histogram.count() as f64 / TAIL_REQUESTS).clamp(2.0, 1e6);
    let latency = |x: f64| histogram.quantile_us(1.0 - 1.0 / x).filter(|_| x <= last);
    let steps = (0..).map(|step| 10f64.powf(f64::from(step) / f64::from(STEPS_PER_DECADE)));
    let steps = [2.0].into_iter().chain(steps.filter(|x| *x > 2.0));
    let line = steps.map_while(|x| Some((x, latency(x)?))).collect();
    let (verdict, counted) = (point.mark(metric), labels::verdict_with_count(point, metric));
    let marks = percentiles().map_while(|(x, percentile)| {
        let y = latency(x)?;
        let value = quantity(metric, y);
        let tooltip = format!("{name}\np{percentile} latency: {value}\nVerdict: {counted}");
        Some(Mark { doubt: labels::doubt(verdict), ..Mark::bare(x, y, tooltip) })
    });
    Ok(Trace { marks: marks.collect(), lines: vec![line], ..Trace::default() })
}

pub fn percentile_axis(title: Option<&str>, last: f64) -> XAxis {
    let ticks = percentiles().filter(|(x, _)| *x <= last).map(|(x, label)| (x, label.into()));
    let title = title.unwrap_or("Percentile of requests").into();
    XAxis::new(title, Scale::Log, ticks.collect())
}
