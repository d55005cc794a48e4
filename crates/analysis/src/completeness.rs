//! Whether a finished run still holds all that its run.json promises.

use std::collections::HashMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_measurement::metric::{Direction, Metric, Pooling, Topic};

use crate::drift::YARDSTICKS;
use crate::manifest::{Manifest, State};
use crate::precision;
use crate::summary::PointSummary;
use crate::trial::Trial;
use hotcold_measurement::verdict::Verdict;

/// Something that is missing from a finished run's trials.csv.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// Some of a point's trials.
    Rows {
        /// The point.
        at: Coordinates,
        /// The trials that it has.
        found: usize,
        /// The trials that it should have.
        promised: usize,
    },
    /// The histogram of one trial.
    Histogram {
        /// The point.
        at: Coordinates,
        /// The trial's repetition.
        repetition: u32,
    },
    /// One value of one trial.
    Cell {
        /// The point.
        at: Coordinates,
        /// The trial's repetition.
        repetition: u32,
        /// The trial's line in the file.
        line: Option<u64>,
        /// The column.
        metric: Metric,
    },
}

/// The missing rows, and the blank cells in the columns of these metrics. A point may lack one of
/// `metrics` altogether, as a closed loop lacks the send lag, but none of `required`.
pub fn gaps(
    manifest: &Manifest,
    summary: &[PointSummary],
    metrics: &[Metric],
    required: &[Metric],
) -> Vec<Gap> {
    if manifest.state != State::Complete {
        return Vec::new();
    }
    let planned =
        manifest.repetitions.unwrap_or_else(|| precision::pilot(&manifest.experiment.settings));
    let trials = summary.iter().flat_map(|point| &point.trials);
    let promised = trials.map(|trial| trial.repetition).fold(planned, u32::max) as usize;
    let counts: HashMap<&Coordinates, usize> =
        summary.iter().map(|point| (&point.at, point.trials.len())).collect();
    let rows = manifest.experiment.points.iter().filter_map(|at| {
        let found = counts.get(at).copied().unwrap_or(0);
        (found < promised).then(|| Gap::Rows { at: at.clone(), found, promised })
    });
    let essential = if manifest.is_counted() {
        Metric::GuestInstructionsPerRequest
    } else {
        Metric::RequestsPerS
    };
    let needs_histograms = metrics.iter().any(|it| matches!(it.pooling(), Pooling::Quantile(_)));
    let lacking = summary
        .iter()
        .flat_map(|it| &it.trials)
        .filter(|it| needs_histograms && it.lacks_histogram());
    let histograms =
        lacking.map(|it| Gap::Histogram { at: it.at.clone(), repetition: it.repetition });
    rows.chain(summary.iter().flat_map(|point| blank_cells(point, essential, metrics, required)))
        .chain(histograms)
        .collect()
}

/// The metrics by which a run can be judged.
pub fn judged_metrics() -> Vec<Metric> {
    Metric::ALL.iter().copied().filter(|it| it.direction() != Direction::Neither).collect()
}

/// Whether a sound trial can be without this metric, though others of its point have it. A server may
/// shrink, its switches may not be countable, the machine's memory may not come to rest, and a search
/// may find no rate.
fn may_lack(point: &PointSummary, metric: Metric) -> bool {
    matches!(
        metric,
        Metric::ServerMemoryBytesPerConnection
            | Metric::ServerSwitchesPerRequest
            | Metric::MemoryBytesPerConnection
            | Metric::KernelBytesPerConnection
    ) || metric.topic() == Topic::Idle
        || (point.is_search()
            && point.not_ok(metric) > 0
            && (metric == Metric::MaxRatePerS || metric.is_relative()))
}

fn blank_cells(
    point: &PointSummary,
    essential: Metric,
    metrics: &[Metric],
    required: &[Metric],
) -> Vec<Gap> {
    let has = |metric: Metric| point.trials.iter().any(|trial| trial.value(metric).is_some());
    let expected: Vec<Metric> = metrics
        .iter()
        .copied()
        .filter(|it| *it == essential || has(*it))
        .filter(|it| !may_lack(point, *it))
        .chain(required.iter().copied())
        .collect();
    // A trial that failed has a verdict that explains its missing values.
    let has_failed = |trial: &Trial| {
        trial.relative_verdict == Verdict::Invalid || trial.value(Metric::RequestsPerS) == Some(0.0)
    };
    let mut gaps = Vec::new();
    for trial in point.trials.iter().filter(|trial| !has_failed(trial)) {
        let blank = expected.iter().copied().filter(|metric| {
            trial.value(*metric).is_none_or(|value| value == 0.0 && YARDSTICKS.contains(metric))
        });
        gaps.extend(blank.map(|metric| Gap::Cell {
            at: point.at.clone(),
            repetition: trial.repetition,
            line: trial.line,
            metric,
        }));
    }
    gaps
}
