//! The hot ratio at which a backend comes close to its baseline.

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;

use crate::curve::{Along, curves};
use crate::summary::{PointSummary, Run};

/// The share of the baseline that counts as having caught up with it.
pub const CAUGHT_UP: f64 = 0.9;

/// Where a backend's throughput comes within 10 % of the baseline's, and stays there.
#[derive(Clone, Debug)]
pub struct CatchUp {
    /// One point of the backend's curve.
    pub at: Coordinates,
    /// The hot ratio, interpolated on a log scale. Missing if the backend is still behind at the
    /// end of the sweep.
    pub hot_ratio: Option<f64>,
    /// Whether the backend has already caught up at the lowest hot ratio measured.
    pub from_the_start: bool,
}

pub(crate) fn catch_up(curve: &[&PointSummary]) -> Option<CatchUp> {
    let step = |point: &&PointSummary| {
        Some((
            point.at.get(Param::HotRatio).number()?,
            point.estimate(Metric::RelativeThroughput)?.value,
        ))
    };
    let mut steps: Vec<(f64, f64)> =
        curve.iter().filter(|point| !point.is_baseline()).filter_map(step).collect();
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let last_behind = steps.iter().rposition(|(_, ratio)| *ratio < CAUGHT_UP);
    let between = |index: usize| {
        let ((x0, y0), (x1, y1)) = (steps[index], *steps.get(index + 1)?);
        Some(x0 * (x1 / x0).powf((CAUGHT_UP - y0) / (y1 - y0)))
    };
    let hot_ratio = last_behind.map_or(Some(steps.first()?.0), between);
    (steps.len() > 1).then(|| CatchUp {
        at: curve[0].at.clone(),
        hot_ratio,
        from_the_start: last_behind.is_none(),
    })
}

/// Where each backend catches up, in a run that sweeps `hot` against a baseline backend.
pub fn catch_ups(run: &Run) -> Vec<CatchUp> {
    if run.manifest.experiment.baseline.keys().any(|key| *key != Param::Backend) {
        return Vec::new();
    }
    curves(run, Along::Hot).iter().filter_map(|curve| catch_up(curve)).collect()
}
