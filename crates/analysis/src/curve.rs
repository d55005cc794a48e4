//! Groups a run's points into curves over the hot set or the pool.

use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;

use crate::record::ExperimentRecord;
use crate::summary::{PointSummary, Run};

/// What varies along one curve.
#[derive(Clone, Copy, Debug)]
pub enum Along {
    /// The hot set alone.
    Hot,
    /// The pool's size as well as the hot set.
    Pool,
}

/// Groups the usable points that differ only in what `along` names, in the order of the run.
/// Controls are left out.
pub(crate) fn curves(run: &Run, along: Along) -> Vec<Vec<&PointSummary>> {
    let keys = keys_beside(&run.manifest.experiment, along);
    let points = run
        .summary
        .iter()
        .filter(|point| !point.is_control() && point.is_usable(Metric::RelativeThroughput));
    group::in_order(points, |point| point.at.select(&keys))
}

/// The parameters that tell the curves of a run apart.
pub fn keys_beside(experiment: &ExperimentRecord, along: Along) -> Vec<Param> {
    let varies = |key: Param| match along {
        Along::Hot => key == Param::Hot,
        Along::Pool => key.describes_pool(),
    };
    experiment.keys().into_iter().filter(|key| !varies(*key)).collect()
}
