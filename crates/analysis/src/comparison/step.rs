//! Where a change came in a series of runs, such as nightly ones.
//!
//! Each place between two sides is tried, with the runs before it and after it as the two samples of a
//! t-test. Bonferroni's rule allows for the places and for the series that were tried.

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Comparison, Matching, Side};
use crate::statistics::{CONFIDENCE, Estimate, average, critical_t};
use crate::summary::PointSummary;

/// What moved.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// The mean of all points.
    All,
    /// The mean of the points of the backend with this name.
    Backend(String),
    /// One point.
    Point(Coordinates),
}

/// The clearest change in a series of sides.
#[derive(Clone, Debug)]
pub struct Step {
    /// The index of the first side after it.
    pub side: usize,
    /// What changed.
    pub scope: Scope,
    /// In which metric.
    pub metric: Metric,
    /// The runs after it over those before it. The interval allows for the search.
    pub ratio: Estimate,
}

/// The logarithm of a metric in each run.
struct Series {
    scope: Scope,
    metric: Metric,
    logs: Vec<f64>,
    /// How many series of its kind there are.
    peers: usize,
}

/// The series of a metric, for each kind of scope. A point counts if every run has a sound value of it.
fn series(points: &[Vec<&PointSummary>], metric: Metric) -> [Vec<Series>; 3] {
    let log = |point: &&PointSummary| {
        let is_telling = point.is_usable(metric) && !(metric.is_relative() && point.is_baseline());
        Some(point.estimate(metric)?.value.ln()).filter(|it| is_telling && it.is_finite())
    };
    let known = points
        .iter()
        .filter_map(|runs| Some((&runs[0].at, runs.iter().map(log).collect::<Option<Vec<_>>>()?)));
    let scopes: [fn(&Coordinates) -> Scope; 3] = [
        |_| Scope::All,
        |at| Scope::Backend(at.get(Param::Backend).to_string()),
        |at| Scope::Point(at.clone()),
    ];
    scopes.map(|scope| {
        let groups = group::in_order(known.clone(), |(at, _)| format!("{:?}", scope(at)));
        let mean = |group: &Vec<(&Coordinates, Vec<f64>)>| {
            let of_run =
                |run: usize| group.iter().map(|it| it.1[run]).sum::<f64>() / group.len() as f64;
            let logs = (0..group[0].1.len()).map(of_run).collect();
            Series { scope: scope(group[0].0), metric, logs, peers: groups.len() }
        };
        groups.iter().map(mean).collect()
    })
}

/// The change of at least the threshold that stands out most, if any does.
pub(super) fn find(sides: &[Side<'_>], comparison: &Comparison) -> Option<Step> {
    let runs = Vec::from_iter(sides.iter().flat_map(|side| &side.runs));
    let matching = Matching::among(runs.iter().map(|run| &run.manifest.experiment));
    let all = runs.iter().flat_map(|run| &run.summary).filter(|point| !point.is_control());
    let mut points = group::in_order(all, |point| matching.key(&point.at));
    points.retain(|in_runs| in_runs.len() == runs.len());
    // A ratio is free of the drift from one run to the next, so it shows a smaller change in one backend.
    let baselines = group::distinct(runs.iter().map(|it| &it.manifest.experiment.baseline_phrase));
    let ratio =
        (comparison.chosen.is_none() && baselines.len() == 1).then_some(Metric::RelativeThroughput);
    let metrics = group::distinct(comparison.metrics().into_iter().chain(ratio));
    let mut kinds = Vec::from_iter(metrics.into_iter().flat_map(|metric| series(&points, metric)));
    kinds.retain(|kind| !kind.is_empty());
    // With one point or one backend, the scopes are the same.
    kinds.dedup_by(|a, b| a.iter().map(|it| &it.logs).eq(b.iter().map(|it| &it.logs)));

    let freedom = runs.len() as f64 - 2.0;
    let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
    let test = |series: &Series, side: usize| {
        let (before, after) =
            series.logs.split_at(sides[..side].iter().map(|it| it.runs.len()).sum());
        let squares =
            |logs: &[f64]| logs.iter().map(|it| (it - average(logs)).powi(2)).sum::<f64>();
        let variance = ((squares(before) + squares(after)) / freedom).max(1e-30);
        let error = (variance * (1.0 / before.len() as f64 + 1.0 / after.len() as f64)).sqrt();
        let (change, tries) = (
            average(after) - average(before),
            ((sides.len() - 1) * series.peers * kinds.len()) as f64,
        );
        let p = 2.0 * student.sf(change.abs() / error) * tries;
        (p <= 1.0 - CONFIDENCE && change.exp_m1().abs() >= comparison.threshold).then(|| {
            let half = critical_t(freedom, (1.0 - CONFIDENCE) / tries) * error;
            let ratio = Estimate {
                n: runs.len(),
                value: change,
                interval: Some((change - half, change + half)),
            };
            (
                p,
                Step {
                    side,
                    scope: series.scope.clone(),
                    metric: series.metric,
                    ratio: ratio.map(f64::exp),
                },
            )
        })
    };
    let found =
        kinds.iter().flatten().flat_map(|it| (1..sides.len()).filter_map(|side| test(it, side)));
    found.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, step)| step)
}
