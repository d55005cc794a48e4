//! Finds what keeps a comparison from being clean, however good the intervals of its points are.

use std::collections::BTreeSet;

use hotcold_measurement::metric::Metric;

use super::result::{Comparison, Decision, Flaw, Obstacle};
use super::side::{Matching, Side};
use crate::summary::Run;
use crate::{completeness, paired};

/// How far `control` may be from its baseline before that is a warning.
pub const CONTROL_DRIFT: f64 = 0.05;

/// The flaws of each side by itself, and the differences between the sides' machines.
pub(super) fn of_sides(
    sides: &[Side<'_>],
    judged: &[Metric],
    threshold: f64,
    has_yardsticks: bool,
) -> Vec<Obstacle> {
    let always = [Metric::RequestsPerS, Metric::RelativeThroughput, Metric::YardstickCodeNs];
    let metrics = hotcold_model::group::distinct(always.iter().chain(judged).copied());
    // What one trial has, all need: leaving a covariate out would change the adjustment. Only the
    // bounce can fail by itself, on a busy machine.
    let points = || sides.iter().flat_map(|side| &side.runs).flat_map(|run| &run.summary);
    let is_used =
        |metric: &Metric| has_yardsticks && points().any(|it| it.estimate(*metric).is_some());
    let required = Vec::from_iter([Metric::StealCpu, Metric::OtherCpu].into_iter().filter(is_used));
    let mut obstacles = Vec::new();
    for (index, side) in sides.iter().enumerate() {
        let gaps =
            |run: &&Run| completeness::gaps(&run.manifest, &run.summary, &metrics, &required);
        let mut flaws: Vec<Flaw> = side.runs.iter().flat_map(gaps).map(Flaw::Gap).collect();
        flaws.extend(moved_controls(side, judged, threshold));
        // A backend that only the reference lacks cannot have got worse.
        if index > 0 {
            let skipped: BTreeSet<_> =
                side.runs.iter().flat_map(|it| &it.manifest.skipped).collect();
            let flaw = |(name, why): (&String, &String)| Flaw::Skipped {
                name: name.clone(),
                why: why.clone(),
            };
            flaws.extend(skipped.into_iter().map(flaw));
            flaws.extend((processors(side) != processors(&sides[0])).then_some(Flaw::Machine));
        }
        obstacles.extend(flaws.into_iter().map(|flaw| Obstacle { side: index, flaw }));
    }
    obstacles
}

/// The processors that served a side. A guest runs on its hypervisor's.
pub(super) fn processors<'a>(side: &Side<'a>) -> BTreeSet<(&'a str, Option<&'a str>)> {
    // A count is the same on every host.
    let manifests = side.runs.iter().map(|run| &run.manifest).filter(|it| !it.is_counted());
    let hosts = manifests.filter_map(|it| it.hypervisor.as_ref().or(it.hosts.first()));
    hosts.map(|host| (host.architecture.as_str(), host.cpu.as_deref())).collect()
}

/// A control has moved if it is surely off, and by more than the threshold or by a lot.
fn moved_controls(side: &Side<'_>, judged: &[Metric], threshold: f64) -> Vec<Flaw> {
    let is_cpu_time =
        judged.iter().all(|it| paired::absolute(*it) == Metric::ServerCpuUsPerRequest);
    let metric = if is_cpu_time { Metric::RelativeEfficiency } else { Metric::RelativeThroughput };
    let matching = Matching::among(side.runs.iter().map(|run| &run.manifest.experiment));
    let controls = side.points(&matching).into_iter().filter(|point| point.is_control());
    let moved = controls.filter_map(|point| {
        let ratio = paired::ratio(point.trials(), [], metric)?;
        let offset = (ratio.value - 1.0).abs();
        (ratio.excludes(1.0) && offset > threshold.min(CONTROL_DRIFT))
            .then(|| Flaw::ControlMoved { at: point.at.clone(), ratio })
    });
    moved.collect()
}

/// Ratios cannot see a loss in the baseline. If its own throughput fell beyond the threshold, that
/// is either drift or a real loss, and nothing here tells which.
pub(super) fn fallen_baselines(comparison: &Comparison) -> Vec<Obstacle> {
    let baselines = comparison.changes.iter().filter(|it| it.outcome == Decision::Baseline);
    let fallen = baselines.filter_map(|change| {
        let fall = change.adjusted.map(|it| it.contrast).or(change.beside)?;
        // An adjustment beyond the range that the runs saw explains no fall.
        let unsupported =
            change.adjusted.map_or(0.0, |it| it.unsupported.min(0.0) + change.by_load.min(0.0));
        if fall.ratio() * unsupported.exp() >= 1.0 - comparison.threshold {
            return None;
        }
        let flaw = Flaw::BaselineFell { at: change.at.clone(), fall };
        Some(Obstacle { side: change.side, flaw })
    });
    fallen.collect()
}
