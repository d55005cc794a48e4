//! From a run's trials to all its estimates.

use hotcold_model::Problem;

use crate::manifest::Manifest;
use crate::summary::{self, PointSummary};
use crate::trial::Trial;

/// Summarises trials point by point, in the experiment's order. Points with no trial are left out.
pub fn summarise(manifest: &Manifest, trials: Vec<Trial>) -> Result<Vec<PointSummary>, Problem> {
    let mut points = summary::by_point(manifest, trials)?;
    for (index, metric, values) in crate::idle::by_repetition(&manifest.experiment, &points) {
        points[index].set(metric, values);
    }
    Ok(points)
}
