//! Where a change came in a series of runs, such as nightly ones.
//!
//! Each place between two sides is tried, with the runs before it and after it as the two samples of a
//! t-test, after the machine's drift is taken out. Bonferroni's rule allows for the places and for
//! the series that were tried.

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::adjust::{ALLOWANCE_FREEDOM, between_like_runs, load_in, undoing_load};
use super::{Comparison, Matching, Side};
use crate::covariance::{Fit, Sample};
use crate::drift::{self, ADJUSTED, Covariates, is_paced};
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
    /// Whether the machine's drift was taken out of it.
    pub is_adjusted: bool,
}

/// The logarithm of a metric in each run.
struct Levels {
    logs: Vec<f64>,
    /// The variance that like runs should have. It is known if the drift has cancelled or is taken out.
    expected: Option<f64>,
}

impl Levels {
    /// `None` unless every run has a sound value at the point.
    fn of(point: &[&PointSummary], metric: Metric, adjusts: bool) -> Option<Self> {
        let log = |run: &&PointSummary| {
            let is_telling = run.is_usable(metric) && !(metric.is_relative() && run.is_baseline());
            Some(run.estimate(metric)?.value.ln()).filter(|it| is_telling && it.is_finite())
        };
        let logs = point.iter().map(log).collect::<Option<_>>()?;
        let steadied =
            (adjusts || metric.is_relative()).then(|| Self::without_drift(point, metric));
        Some(steadied.flatten().unwrap_or(Self { logs, expected: None }))
    }

    fn without_drift(point: &[&PointSummary], metric: Metric) -> Option<Self> {
        let trials = point.iter().flat_map(|run| &run.trials);
        let covariates = match metric {
            _ if metric.is_relative() => Covariates::NONE,
            _ if !ADJUSTED.contains(&metric) || is_paced(trials.clone(), metric) => return None,
            _ => Covariates::absolute(trials)?,
        };
        let runs = point.iter().map(|run| covariates.samples(&run.trials, metric));
        let runs = runs.collect::<Option<Vec<_>>>()?;
        let fit = Fit::within(runs.iter().map(Vec::as_slice), drift::prior(metric))?;

        Some(Self {
            logs: runs.iter().map(|run| fit.adjust(&Sample::mean(run))).collect(),
            expected: Some(between_like_runs(&fit, runs.iter())),
        })
    }

    /// The points of a run share most of their error, so their mean is expected to vary as each does.
    fn mean(points: &[&Self]) -> Self {
        let of_run = |run| average(&Vec::from_iter(points.iter().map(|it| it.logs[run])));
        let expected: Option<Vec<f64>> = points.iter().map(|it| it.expected).collect();
        Self {
            logs: (0..points[0].logs.len()).map(of_run).collect(),
            expected: expected.map(|it| average(&it)),
        }
    }

    /// The change after this many runs, its standard error, and that error's degrees of freedom.
    fn change_after(&self, runs: usize) -> (f64, f64, f64) {
        let (before, after) = self.logs.split_at(runs);
        let squares =
            |logs: &[f64]| logs.iter().map(|it| (it - average(logs)).powi(2)).sum::<f64>();
        let (expected, weight) = self.expected.map_or((0.0, 0.0), |it| (it, ALLOWANCE_FREEDOM));
        let freedom = self.logs.len() as f64 - 2.0 + weight;
        let variance =
            ((squares(before) + squares(after) + weight * expected) / freedom).max(1e-30);
        let error = (variance * (1.0 / before.len() as f64 + 1.0 / after.len() as f64)).sqrt();
        (average(after) - average(before), error, freedom)
    }
}

struct Series {
    scope: Scope,
    metric: Metric,
    levels: Levels,
    /// How many series of its kind there are.
    peers: usize,
}

/// The series of a metric, for each kind of scope.
fn series(points: &[Vec<&PointSummary>], metric: Metric, adjusts: bool) -> [Vec<Series>; 3] {
    let known =
        points.iter().filter_map(|runs| Some((&runs[0].at, Levels::of(runs, metric, adjusts)?)));
    let known = Vec::from_iter(known);
    let scopes: [fn(&Coordinates) -> Scope; 3] = [
        |_| Scope::All,
        |at| Scope::Backend(at.get(Param::Backend).to_string()),
        |at| Scope::Point(at.clone()),
    ];
    scopes.map(|scope| {
        let groups = group::in_order(&known, |(at, _)| format!("{:?}", scope(at)));
        let mean = |group: &Vec<&(&Coordinates, Levels)>| {
            let levels = Levels::mean(&Vec::from_iter(group.iter().map(|it| &it.1)));
            Series { scope: scope(group[0].0), metric, levels, peers: groups.len() }
        };
        groups.iter().map(mean).collect()
    })
}

/// The change of at least the threshold that stands out most, if any does, and how many points were left out.
pub(super) fn find(sides: &[Side<'_>], comparison: &Comparison) -> (Option<Step>, usize) {
    let runs = Vec::from_iter(sides.iter().flat_map(|side| &side.runs));
    let matching = Matching::among(runs.iter().map(|run| &run.manifest.experiment));
    let all = runs.iter().flat_map(|run| &run.summary).filter(|point| !point.is_control());
    let mut points = group::in_order(all, |point| matching.key(&point.at));
    let asked = points.len();
    points.retain(|point| {
        point.len() == runs.len() && point.iter().all(|it| it.is_usable(comparison.metric))
    });
    let loads = Vec::from_iter(
        runs.iter().map(|run| load_in(run.summary.iter().flat_map(|it| &it.trials))),
    );
    // A ratio is free of the drift from one run to the next, so it shows a smaller change in one backend.
    let baselines = group::distinct(runs.iter().map(|it| &it.manifest.experiment.baseline_phrase));
    let ratio =
        (comparison.chosen.is_none() && baselines.len() == 1).then_some(Metric::RelativeThroughput);
    let metrics = group::distinct(comparison.metrics().into_iter().chain(ratio));
    let mut kinds = Vec::from_iter(
        metrics.into_iter().flat_map(|metric| series(&points, metric, comparison.drifts.is_ok())),
    );
    kinds.retain(|kind| !kind.is_empty());
    // With one point or one backend, the scopes are the same.
    kinds
        .dedup_by(|a, b| a.iter().map(|it| &it.levels.logs).eq(b.iter().map(|it| &it.levels.logs)));

    let test = |series: &Series, side: usize| {
        let before = sides[..side].iter().map(|it| it.runs.len()).sum();
        let (change, error, freedom) = series.levels.change_after(before);
        let tries = ((sides.len() - 1) * series.peers * kinds.len()) as f64;
        let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
        // The part that other processes may have caused does not count.
        let by_load =
            undoing_load([&loads[..before], &loads[before..]].map(average), series.metric);
        let is_absolute = !series.metric.is_relative();
        let doubt = if is_absolute && by_load * change < 0.0 && !comparison.is_counted {
            by_load.abs()
        } else {
            0.0
        };
        let p = 2.0 * student.sf((change.abs() - doubt) / error) * tries;
        if p > 1.0 - CONFIDENCE || change.exp_m1().abs() < comparison.threshold {
            return None;
        }
        let half = critical_t(freedom, (1.0 - CONFIDENCE) / tries) * error + doubt;
        let interval = Some((change - half, change + half));
        let ratio = Estimate { n: runs.len(), value: change, interval }.map(f64::exp);
        let is_adjusted = is_absolute && series.levels.expected.is_some();
        Some((
            p,
            Step { side, scope: series.scope.clone(), metric: series.metric, ratio, is_adjusted },
        ))
    };
    let found =
        kinds.iter().flatten().flat_map(|it| (1..sides.len()).filter_map(|side| test(it, side)));
    // A ratio cannot tell a backend's gain from its baseline's loss, so it comes second.
    let is_ratio = |(_, step): &(f64, Step)| step.metric.is_relative();
    let clearest = found.min_by(|a, b| is_ratio(a).cmp(&is_ratio(b)).then(a.0.total_cmp(&b.0)));
    (clearest.map(|(_, step)| step), asked - points.len())
}
