//! Did anything get worse between two sides, by how much, and how sure is that?

mod decide;
mod result;
mod side;

use std::collections::HashMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::metric::{Direction, Metric};
use hotcold_model::cell::Cell;
pub use result::{Change, Comparison, Decision, Doubt};
pub use side::{Matching, Side};

use crate::statistics::Contrast;

/// The change that counts as a regression unless the user says otherwise.
pub const DEFAULT_THRESHOLD: f64 = 0.05;

/// Why sides cannot be compared.
#[derive(Clone, Debug)]
pub enum Incomparable {
    /// The side with this name has one run, while two or more other sides have several.
    SingleRun(String),
    /// More of this metric is neither better nor worse.
    NoDirection(Metric),
    /// The comparison would use ratios, but the runs have these two different baselines.
    Baselines([String; 2]),
    /// Two sides have no point in common. Each is given by its name and its first point.
    NoCommonPoint([(String, Coordinates); 2]),
}

impl Comparison {
    /// Compares two or more sides. Without a `metric`, this compares ratios to the baseline, or
    /// absolute throughput if every side has several runs.
    pub fn new(
        sides: &[Side<'_>],
        metric: Option<Metric>,
        threshold: f64,
    ) -> Result<Self, Incomparable> {
        Self::of(sides, metric, threshold, false)
    }

    /// Compares the guests of one run. They saw the same drift, so the default metric is absolute
    /// throughput.
    pub fn interleaved(
        sides: &[Side<'_>],
        metric: Option<Metric>,
        threshold: f64,
    ) -> Result<Self, Incomparable> {
        Self::of(sides, metric, threshold, true)
    }

    fn of(
        sides: &[Side<'_>],
        metric: Option<Metric>,
        threshold: f64,
        is_interleaved: bool,
    ) -> Result<Self, Incomparable> {
        let by_run = sides.iter().all(|side| side.runs.len() > 1);
        if let Some(short) = sides.iter().find(|side| side.runs.len() == 1)
            && sides.iter().filter(|side| side.runs.len() > 1).count() > 1
        {
            return Err(Incomparable::SingleRun(short.name.clone()));
        }
        let is_absolute = by_run || is_interleaved;
        let metric = metric.unwrap_or(if is_absolute {
            Metric::RequestsPerS
        } else {
            Metric::RelativeThroughput
        });
        if metric.direction() == Direction::Neither {
            return Err(Incomparable::NoDirection(metric));
        }
        let reference = &sides[0].runs[0].manifest.experiment;
        let mut comparison = Self {
            sides: sides.iter().map(|side| side.name.clone()).collect(),
            metric,
            beside: match metric {
                Metric::RequestsPerS => Metric::RelativeThroughput,
                _ => Metric::RequestsPerS,
            },
            threshold,
            by_run,
            is_interleaved,
            is_emulated: sides
                .iter()
                .flat_map(|side| &side.runs)
                .any(|run| run.manifest.is_emulated()),
            methods: sides.iter().flat_map(|it| &it.runs).map(|run| run.manifest.method).collect(),
            baseline: reference.baseline_phrase.clone(),
            keys: reference.keys(),
            changes: Vec::new(),
            unmatched: Vec::new(),
            suspect_baselines: Vec::new(),
            all_lost: 0,
        };
        let runs = sides.iter().flat_map(|side| &side.runs);
        let other = runs
            .map(|run| &run.manifest.experiment.baseline_phrase)
            .find(|other| **other != comparison.baseline);
        if let Some(other) = other.filter(|_| comparison.is_relative()) {
            return Err(Incomparable::Baselines([comparison.baseline, other.clone()]));
        }
        (1..sides.len())
            .try_for_each(|side| comparison.add(&sides[0], &sides[side], side, other.is_none()))?;
        decide::judge(&mut comparison);
        if comparison.is_relative() {
            decide::watch_baseline(&mut comparison, &reference.baseline);
        }
        Ok(comparison)
    }

    fn add(
        &mut self,
        reference: &Side<'_>,
        other: &Side<'_>,
        side: usize,
        same_baseline: bool,
    ) -> Result<(), Incomparable> {
        let runs = reference.runs.iter().chain(&other.runs);
        let matching = Matching::among(runs.map(|run| &run.manifest.experiment));
        let mut theirs: HashMap<Vec<Cell>, side::Pooled<'_>> = other
            .points(&matching)
            .into_iter()
            .map(|point| (matching.key(point.at), point))
            .collect();
        let matched_before = self.changes.len();
        for ours in reference.points(&matching) {
            let Some(theirs) = theirs.remove(&matching.key(ours.at)) else {
                self.unmatched.push((reference.name.clone(), ours.at.clone()));
                continue;
            };
            let contrast = |metric: Metric| {
                let is_meaningless = metric.is_relative() && (ours.is_baseline() || !same_baseline);
                let contrast = match self.is_interleaved {
                    true => Contrast::paired(&ours.ratios_of(&theirs, metric)),
                    false => Contrast::between(
                        &ours.values(metric, self.by_run),
                        &theirs.values(metric, self.by_run),
                    ),
                };
                contrast.filter(|_| !is_meaningless)
            };
            let outcome = match () {
                () if ours.is_control() => Decision::Control,
                () if ours.is_baseline() && self.is_relative() => Decision::Baseline,
                () => Decision::Undecided,
            };
            self.changes.push(Change {
                side,
                at: ours.at.clone(),
                kernels: [ours.kernel(), theirs.kernel()],
                deciding: contrast(self.metric),
                beside: contrast(self.beside),
                verdict: ours.verdict(self.metric).min(theirs.verdict(self.metric)),
                is_unsteady: ours.is_unsteady(self.metric) || theirs.is_unsteady(self.metric),
                outcome,
                doubt: None,
                needed: None,
            });
        }
        if self.changes.len() == matched_before {
            let first = |side: &Side<'_>| (side.name.clone(), side.points(&matching)[0].at.clone());
            return Err(Incomparable::NoCommonPoint([reference, other].map(first)));
        }
        let left = other
            .points(&matching)
            .into_iter()
            .filter(|point| theirs.contains_key(&matching.key(point.at)));
        self.unmatched.extend(left.map(|point| (other.name.clone(), point.at.clone())));
        Ok(())
    }
}
