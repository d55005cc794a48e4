//! The runs that form one side of a comparison.

use std::collections::BTreeMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::cell::Cell;
use hotcold_model::group;

use crate::record::ExperimentRecord;
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;
use hotcold_measurement::verdict::{DISTURBED, Verdict};

/// The runs that share a label.
#[derive(Clone, Debug)]
pub struct Side<'a> {
    /// The label, or the directory of a run without one.
    pub name: String,
    /// Its runs. There is at least one, and each has at least one point.
    pub runs: Vec<&'a Run>,
}

/// Matches the points of different runs. Parameters that only say how the load is made or checked
/// are ignored, unless a run sweeps them.
#[derive(Clone, Debug)]
pub struct Matching {
    ignored: Vec<Param>,
}

impl Matching {
    /// The matching for the points of these experiments.
    pub fn among<'a>(experiments: impl IntoIterator<Item = &'a ExperimentRecord>) -> Self {
        let swept: Vec<&Param> = experiments.into_iter().flat_map(|it| &it.swept).collect();
        Self {
            ignored: Param::all()
                .filter(|key| key.is_of_method() && !swept.contains(&key))
                .collect(),
        }
    }

    /// A key that is equal for points that match.
    pub fn key(&self, at: &Coordinates) -> Vec<Cell> {
        at.without(&self.ignored).workload()
    }
}

/// One point in every run of a side that has it.
pub(super) struct Pooled<'a> {
    pub at: &'a Coordinates,
    pub in_runs: Vec<&'a PointSummary>,
}

impl<'a> Side<'a> {
    /// Groups runs by label, in order of first appearance. A run without a label forms its own
    /// side, under the name that comes with it.
    pub fn group(runs: impl IntoIterator<Item = (String, &'a Run)>) -> Vec<Self> {
        let mut sides: Vec<Self> = Vec::new();
        for (name, run) in runs {
            let label = &run.manifest.label;
            match sides
                .iter_mut()
                .find(|side| label.is_some() && side.runs[0].manifest.label == *label)
            {
                Some(side) => side.runs.push(run),
                None => sides.push(Self { name: label.clone().unwrap_or(name), runs: vec![run] }),
            }
        }
        sides
    }

    /// A side for each run, whatever its label.
    pub fn each(runs: &'a [(String, Run)]) -> Vec<Self> {
        runs.iter().map(|(name, run)| Self { name: name.clone(), runs: vec![run] }).collect()
    }

    pub(super) fn points(&self, matching: &Matching) -> Vec<Pooled<'a>> {
        let points = group::in_order(self.runs.iter().flat_map(|run| &run.summary), |point| {
            matching.key(&point.at)
        });
        points.into_iter().map(|in_runs| Pooled { at: &in_runs[0].at, in_runs }).collect()
    }
}

impl Pooled<'_> {
    pub fn trials(&self) -> impl Iterator<Item = &Trial> + Clone {
        self.in_runs.iter().flat_map(|point| &point.trials)
    }
    /// One value for each run if `by_run`, and otherwise one for each trial.
    pub fn values(&self, metric: Metric, by_run: bool) -> Vec<f64> {
        let points = self.in_runs.iter();
        match by_run {
            true => points.filter_map(|point| Some(point.estimate(metric)?.value)).collect(),
            false => points
                .flat_map(|point| &point.trials)
                .filter_map(|trial| trial.value(metric))
                .collect(),
        }
    }

    /// Like [`Self::values`], with zero for a search that found no rate.
    pub fn amounts(&self, metric: Metric, by_run: bool) -> Vec<f64> {
        let mut values = self.values(metric, by_run);
        if metric == Metric::MaxRatePerS {
            values.resize(if by_run { self.in_runs.len() } else { self.trials().count() }, 0.0);
        }
        values
    }

    pub fn is_search(&self) -> bool {
        self.in_runs[0].is_search()
    }

    pub fn has_failed_search(&self) -> bool {
        self.is_search() && self.trials().any(|it| it.value(Metric::MaxRatePerS).is_none())
    }

    /// The value of `other` divided by this one's, in each repetition that has both.
    pub fn ratios_of(&self, other: &Self, metric: Metric) -> Vec<f64> {
        let theirs = other.in_runs[0].trials.iter();
        let theirs: BTreeMap<u32, f64> =
            theirs.filter_map(|trial| Some((trial.repetition, trial.value(metric)?))).collect();
        let ratio = |trial: &Trial| Some(theirs.get(&trial.repetition)? / trial.value(metric)?);
        self.in_runs[0].trials.iter().filter_map(ratio).collect()
    }

    /// The worst verdict that marks the point in any run.
    pub fn verdict(&self, metric: Metric) -> Verdict {
        self.in_runs.iter().map(|point| point.mark(metric)).min().unwrap_or(Verdict::Invalid)
    }

    /// Whether any run has enough unsteady trials for its estimate to be marked.
    pub fn is_unsteady(&self, metric: Metric) -> bool {
        self.in_runs.iter().any(|point| point.share_with(metric, Verdict::Unsteady) > DISTURBED)
    }

    pub fn kernel(&self) -> Cell {
        self.in_runs[0].kernel.clone()
    }

    pub fn is_baseline(&self) -> bool {
        self.in_runs.iter().all(|point| point.is_baseline())
    }

    pub fn is_idle(&self) -> bool {
        self.in_runs[0].is_idle()
    }

    pub fn is_control(&self) -> bool {
        self.in_runs[0].is_control()
    }
}
