//! The figures that are drawn when the user names none.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::figure::{Across, Figure, Scale};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;

use crate::roles::{MAX_FACETS, OF_RUNS, Roles};
use crate::view::{BACKEND, View, groups, values};

/// Up to this many runs are a curve each. More stand along the x axis.
const MAX_CURVES: usize = 6;
/// An experiment's own figures are made for one run, and have room for this many side by side.
const MAX_SIDE_BY_SIDE: usize = 4;

/// The figures of the runs' experiment. Unless those give the runs a role, several runs first get
/// the default figures, which compare them.
pub fn usual(runs: &Collection) -> Vec<Figure> {
    let own = &runs.groups[0].manifest().experiment.figures;
    let has_runs = |figure: &Figure| figure.columns().iter().any(|key| OF_RUNS.contains(key));
    let shows_count = |it: &Figure| it.y.contains(&Metric::GuestInstructionsPerRequest);
    let is_for_times = runs.manifests().all(|it| it.is_counted()) && !own.iter().any(shows_count);
    if own.is_empty() || is_for_times || runs.manifests().any(|it| it.experiment.figures != *own) {
        figures(runs)
    } else if !runs.is_several() || own.iter().any(has_runs) {
        own.clone()
    } else {
        let have_room = runs.groups.len() <= MAX_SIDE_BY_SIDE;
        figures(runs).into_iter().chain(own.iter().filter(|_| have_room).cloned()).collect()
    }
}

/// Any capacity and idle cost, and then throughput, CPU use and latency.
pub fn figures(runs: &Collection) -> Vec<Figure> {
    let summary = &runs.summary;
    use Metric::*;
    let figure =
        |name, metrics: &[Metric], key, is_wanted| of_some(summary, name, metrics, key, is_wanted);
    let is_loaded: fn(&PointSummary) -> bool = |point| !point.is_idle();
    let cpu = [ServerCpu, ClientCpu, ServerCpuUsPerRequest, EventsPerWait];
    let is_counted = runs.manifests().all(|it| it.is_counted());
    let figures = [
        figure("capacity", &[MaxRatePerS], Param::Rate, PointSummary::is_search as fn(&_) -> _),
        figure("storm", &[RecoveryS, StormLatencyP99Us], Param::Storm, |it| {
            it.estimate(RecoveryS).is_some()
        }),
        figure("idle", &[ServerMemoryBytes, ServerCpu], Param::HotCount, PointSummary::is_idle),
        figure("throughput", &[RequestsPerS, RelativeThroughput], Param::HotCount, is_loaded),
        figure("cpu", if is_counted { &[] } else { &cpu }, Param::HotCount, is_loaded),
        figure(
            "instructions",
            if is_counted { &[GuestInstructionsPerRequest, InstructionsPerRequest] } else { &[] },
            Param::HotCount,
            is_loaded,
        ),
        figure("latency", &[LatencyP50Us, LatencyP99Us], Param::HotCount, is_loaded),
    ];
    let figures = figures.into_iter().filter(|figure| !figure.y.is_empty());
    figures.map(|it| if runs.is_several() { of_several(runs, it) } else { it }).collect()
}

/// Arranges a figure so that the runs are what stands closest together.
fn of_several(runs: &Collection, mut figure: Figure) -> Figure {
    let (view, mut points) = (View { runs, figure: &figure }, runs.matching(&figure.filter));
    points.retain(|point| !point.is_control());
    if points.is_empty() {
        return figure;
    }
    let backends = Vec::from_iter(values(&points, BACKEND).into_iter().cloned());
    let (run, usual) = (runs.run_column(), Roles::new(view, &points));
    let sweep = usual.x.first().copied().filter(|_| !usual.has_categories);
    // What differs only from run to run makes no curve.
    let sweep =
        sweep.filter(|key| groups(&points, &OF_RUNS).iter().any(|it| values(it, *key).len() > 1));
    figure.name = figure.name.map(|name| format!("{name}-by-run"));
    if sweep.is_some() && runs.groups.len() <= MAX_CURVES {
        (figure.x, figure.series) = (sweep.map(Across::Column), Some(run));
        figure.facet = (backends.len() > 1).then_some(BACKEND);
    } else {
        (figure.x, figure.series) = (Some(Across::Column(run)), Some(BACKEND));
        figure.facet = sweep.filter(|key| values(&points, *key).len() <= MAX_FACETS);
    }
    figure.filter.insert(BACKEND, backends);
    figure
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
