//! A y axis: its title, and the unit that keeps its numbers short.

use hotcold_experiment::figure::{Limits, Scale};
use hotcold_measurement::metric::Metric;
use hotcold_model::text;

use hotcold_chart::{Row, Trace};

const NEARLY_IDLE_PERCENT: f64 = 40.0;

/// A row from panels whose marks and limits are still in the metric's own unit.
///
/// A label that ends in brackets states its own unit. Any other label gets the unit that is chosen
/// here.
pub fn row(
    metric: Metric,
    label: &str,
    scale: Scale,
    limits: Limits,
    panels: Vec<Vec<Trace>>,
) -> Row {
    let mut row = Row {
        title: String::new(),
        scale,
        limits,
        reference: None,
        is_ratio: metric.is_relative(),
        panels,
    };
    let positive = row.marks().map(|mark| mark.y).filter(|y| *y > 0.0);
    // A log axis chooses its unit by its low end, so that no tick label is a long fraction.
    let size = match scale {
        Scale::Log => positive.reduce(f64::min).map(|least| least * 10.0),
        _ => positive.reduce(f64::max),
    };
    let has_unit = label.trim_end().ends_with([')', ']']);
    if size.is_none() {
        // A log axis needs at least one positive value.
        row.scale = Scale::Linear;
    }
    let (divisor, unit) = unit(metric, size.filter(|_| !has_unit).unwrap_or(0.0));
    let divisor = stated_divisor(metric, label).unwrap_or(divisor);
    row.panels.iter_mut().flatten().for_each(|trace| divide(trace, divisor));
    row.limits = limits.map(|end| Some(end? / divisor));
    // No-break spaces keep the unit on one line.
    let unit = unit.replace(' ', "\u{a0}");
    row.title =
        if has_unit || unit.is_empty() { label.into() } else { format!("{label} ({unit})") };
    // A line at a whole core would flatten the figures of a server that is nearly idle.
    let is_busy = row.marks().any(|mark| mark.y > NEARLY_IDLE_PERCENT);
    let is_cpu = matches!(metric, Metric::ServerCpu | Metric::ClientCpu);
    row.reference = (metric.is_relative() || (is_cpu && is_busy)).then_some(100.0);
    row
}

/// What converts a metric to the unit of time or size in a label's closing brackets.
fn stated_divisor(metric: Metric, label: &str) -> Option<f64> {
    let (_, stated) = label.trim_end().strip_suffix([')', ']'])?.rsplit_once(['(', '['])?;
    let stated = stated.trim();
    let size = |name: &str| match &*name.to_lowercase() {
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "gb" => Some(1e9),
        "kib" => Some(1024.0),
        "mib" => Some(1024f64.powi(2)),
        "gib" => Some(1024f64.powi(3)),
        _ => None,
    };
    // A small b stands for bits.
    let bits_or_bytes =
        |name: &str| Some(size(name)? / if name.ends_with('b') { 8.0 } else { 1.0 });
    match (metric.unit(), stated) {
        ("µs", "ns") => Some(1e-3),
        ("µs", "ms") => Some(1e3),
        ("µs", "s") => Some(1e6),
        ("bytes", name) => size(name),
        ("bytes/s", rate) => bits_or_bytes(rate.strip_suffix("/s")?.trim_end_matches("it")),
        _ => None,
    }
}

/// The divisor and the name of the unit that suits values of this size.
pub fn unit(metric: Metric, size: f64) -> (f64, String) {
    let (divisor, name) = match (metric.unit(), size) {
        ("share", _) if metric.name().ends_with("_cpu") => (0.01, "% of a core"),
        ("share", _) => (0.01, "%"),
        ("bytes/s", 1e10..) => (1e9, "GB/s"),
        ("bytes/s", 1e7..) => (1e6, "MB/s"),
        ("bytes/s", 1e4..) => (1e3, "kB/s"),
        ("bytes", 1e7..) => (1e6, "MB"),
        ("bytes", 1e4..) => (1e3, "kB"),
        ("µs", 1e7..) => (1e6, "s"),
        ("µs", 1e4..) => (1e3, "ms"),
        ("", 1e7..) => (1e6, "millions"),
        ("", 1e4..) => (1e3, "thousands"),
        (unit, 1e4..) => return (1e3, format!("1,000 {unit}")),
        (unit, _) => (1.0, unit),
    };
    (divisor, name.into())
}

fn divide(trace: &mut Trace, divisor: f64) {
    trace.lines.iter_mut().flatten().for_each(|(_, y)| *y /= divisor);
    for mark in &mut trace.marks {
        let ends = mark.interval.iter_mut().flat_map(|(low, high)| [low, high]);
        ends.chain(&mut mark.trials).chain([&mut mark.y]).for_each(|y| *y /= divisor);
    }
}

/// A value with the metric's own unit, for a tooltip.
pub fn quantity(metric: Metric, value: f64) -> String {
    match metric.unit() {
        "share" => text::percent(value),
        unit => format!("{} {unit}", text::rounded(value)).trim_end().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_that_states_a_unit_gets_its_values_in_that_unit() {
        assert_eq!(stated_divisor(Metric::LatencyP99Us, "Tail (p99) [ms]"), Some(1e3));
        assert_eq!(stated_divisor(Metric::LatencyP99Us, "Tail (p99)"), None);
        assert_eq!(stated_divisor(Metric::ServerMemoryBytes, "Memory (MiB)"), Some(1_048_576.0));
        assert_eq!(stated_divisor(Metric::BytesPerS, "Bandwidth (MB/s)"), Some(1e6));
        assert_eq!(stated_divisor(Metric::BytesPerS, "Bandwidth (Gbit/s)"), Some(1.25e8));
    }
}
