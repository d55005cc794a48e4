//! A point against its baseline, repetition by repetition.

use std::collections::HashMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_measurement::metric::Metric;

use crate::manifest::Manifest;
use crate::statistics::Estimate;
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;

/// The baseline of each point that is not its own.
pub type Baselines = HashMap<Coordinates, Coordinates>;

/// The metric that a ratio is made of. Any other metric stays as it is.
pub fn absolute(metric: Metric) -> Metric {
    match metric {
        Metric::RelativeThroughput => Metric::RequestsPerS,
        Metric::RelativeEfficiency => Metric::ServerCpuUsPerRequest,
        other => other,
    }
}

/// A point's metric divided by its baseline's. A ratio that the trials store is preferred, because a
/// baseline with very many points is measured in several batches, and stored only once.
pub fn ratio<'a>(
    trials: impl IntoIterator<Item = &'a Trial>,
    baseline: impl IntoIterator<Item = &'a Trial>,
    metric: Metric,
) -> Option<Estimate> {
    let theirs = HashMap::<_, _>::from_iter(baseline.into_iter().map(|it| (it.repetition, it)));
    let of = |trial: &Trial| match metric {
        Metric::RequestsPerS => trial.value(Metric::RelativeThroughput),
        Metric::ServerCpuUsPerRequest => trial.value(Metric::RelativeEfficiency).map(f64::recip),
        _ if metric.is_relative() => trial.value(metric),
        _ => Some(trial.value(metric)? / theirs.get(&trial.repetition)?.value(metric)?),
    };
    Estimate::geometric_mean(&Vec::from_iter(trials.into_iter().filter_map(of)))
        .filter(|it| it.value.is_normal())
}

impl Run {
    /// Each point that is compared with a baseline, with that baseline.
    pub fn pairs(&self) -> Vec<[&PointSummary; 2]> {
        let (baselines, points) =
            (self.manifest.experiment.baselines_by_point(), self.summary.iter());
        let by_place = HashMap::<_, _>::from_iter(points.clone().map(|it| (&it.at, it)));
        points
            .filter_map(|point| Some([point, *by_place.get(baselines.get(&point.at)?)?]))
            .collect()
    }

    /// Two runs with the same points, to be compared: the baselines, each in the place of its point,
    /// and the points themselves.
    pub fn by_baseline(&self) -> [Self; 2] {
        let (pairs, mut manifest) = (self.pairs(), Manifest::clone(&self.manifest));
        let baselines = manifest.experiment.baselines_by_point();
        manifest.experiment.points.retain(|at| baselines.contains_key(at));
        manifest.experiment.baselines.clear();
        let baselines = pairs.iter().map(|[point, baseline]| baseline.in_place_of(point)).collect();
        let points = pairs.iter().map(|[point, _]| PointSummary::clone(point)).collect();
        [baselines, points].map(|summary| Self { manifest: manifest.clone(), summary })
    }
}
