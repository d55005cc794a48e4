//! The figures of a run that asks for none.

use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::figure::{Figure, Scale};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;

/// Any capacity and idle cost, and then throughput, CPU use and latency.
pub fn figures(summary: &[PointSummary]) -> Vec<Figure> {
    use Metric::*;
    let figure =
        |name, metrics: &[Metric], key, is_wanted| of_some(summary, name, metrics, key, is_wanted);
    let is_loaded: fn(&PointSummary) -> bool = |point| !point.is_idle();
    let cpu = [ServerCpu, ClientCpu, ServerCpuUsPerRequest, EventsPerWait];
    let figures = [
        figure("capacity", &[MaxRatePerS], Param::Rate, PointSummary::is_search as fn(&_) -> _),
        figure("idle", &[ServerMemoryBytes, ServerCpu], Param::HotCount, PointSummary::is_idle),
        figure("throughput", &[RequestsPerS, RelativeThroughput], Param::HotCount, is_loaded),
        figure("cpu", &cpu, Param::HotCount, is_loaded),
        figure("latency", &[super::MEDIAN_LATENCY, LatencyP99Us], Param::HotCount, is_loaded),
    ];
    figures.into_iter().filter(|figure| !figure.y.is_empty()).collect()
}

/// A figure of the wanted points, which `key` tells from the others. A metric is left out if they
/// have no values for it, or if it is a throughput ratio that is always 1.
fn of_some(
    summary: &[PointSummary],
    name: &str,
    metrics: &[Metric],
    key: Param,
    is_wanted: fn(&PointSummary) -> bool,
) -> Figure {
    let points = Vec::from_iter(summary.iter().filter(|point| is_wanted(point)));
    let says_something = |metric: &Metric| {
        let mut estimates = points.iter().filter_map(|point| point.estimate(*metric));
        estimates.any(|estimate| *metric != Metric::RelativeThroughput || estimate.value != 1.0)
    };
    let y: Vec<Metric> = metrics.iter().copied().filter(says_something).collect();
    // These metrics grow with the hot count, over orders of magnitude.
    let scale = |metric: &Metric| match metric {
        Metric::LatencyP50Us | Metric::LatencyP99Us | Metric::EventsPerWait => Scale::Log,
        _ => Scale::Linear,
    };
    let cells = group::in_order(points.iter().map(|point| point.at.get(key)), |cell| *cell);
    let filter = (key.into(), cells.iter().map(|same| same[0].clone()).collect());
    Figure {
        name: Some(name.into()),
        y_scale: y.iter().map(scale).collect(),
        y,
        filter: (points.len() < summary.len()).then_some(filter).into_iter().collect(),
        ..Figure::default()
    }
}
