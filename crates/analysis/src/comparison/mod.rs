//! Did anything get worse between two sides, by how much, and how sure is that?

mod adjust;
mod decide;
mod guards;
mod result;
mod side;

use std::collections::{HashMap, HashSet};

pub use adjust::{ALLOWANCE, Adjusted, Drift};
pub use guards::CONTROL_DRIFT;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_measurement::metric::{Direction, Metric};
use hotcold_model::cell::Cell;
use hotcold_model::group;
pub use result::{Change, Comparison, Decision, Doubt, Flaw, Obstacle, Unadjusted};
pub use side::{Matching, Side};

use crate::contrast::Contrast;
use crate::manifest::Manifest;
use crate::verdict::Verdict;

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
    NoCommonPoint(Box<[(String, Coordinates); 2]>),
}

/// How the machine's speed on each other side differs from that on the first.
fn drifts(sides: &[Side<'_>], by_run: bool) -> Result<Vec<Drift>, Unadjusted> {
    let between = |other| Drift::between([&sides[0], other], by_run);
    let drifts =
        sides[1..].iter().map(between).collect::<Option<_>>().ok_or(Unadjusted::Missing)?;
    let servers =
        sides.iter().flat_map(|side| &side.runs).filter_map(|it| it.manifest.hosts.first());
    let versions: HashSet<_> = servers.map(|host| &host.yardstick).collect();
    let processors: HashSet<_> = sides.iter().flat_map(guards::processors).collect();
    match () {
        () if processors.len() > 1 => Err(Unadjusted::Machines),
        () if versions.len() > 1 => Err(Unadjusted::Versions),
        () => Ok(drifts),
    }
}

impl Comparison {
    /// Compares two or more sides. Without a `metric`, this compares absolute throughput if the
    /// runs have yardsticks or every side has several runs, and otherwise ratios to the baseline.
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
        let drifts =
            if is_interleaved { Err(Unadjusted::Interleaved) } else { drifts(sides, by_run) };
        let is_absolute = by_run || is_interleaved || drifts.is_ok();
        let metric = metric.unwrap_or(if sides[0].is_idle() {
            Metric::ServerMemoryBytes
        } else if is_absolute {
            Metric::RequestsPerS
        } else {
            Metric::RelativeThroughput
        });
        if metric.direction() == Direction::Neither {
            return Err(Incomparable::NoDirection(metric));
        }
        let reference = &sides[0].runs[0].manifest.experiment;
        let manifests = || sides.iter().flat_map(|side| &side.runs).map(|run| &run.manifest);
        let servers = || manifests().filter_map(|manifest| manifest.hosts.first());
        // An automatic parameter tells points apart as soon as any side sweeps it.
        let swept = manifests().flat_map(|manifest| manifest.experiment.swept.iter().copied());
        let keys = reference.keys().into_iter().chain(swept.filter(|key| key.is_automatic()));
        let kernels = servers().map(|host| format!("{} {}", host.system, host.kernel));
        let kernels =
            group::in_order(kernels, String::clone).into_iter().map(|mut it| it.remove(0));
        let accounting: HashSet<_> = servers().filter_map(|it| it.irq_time_accounting).collect();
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
            is_emulated: manifests().any(Manifest::is_emulated),
            methods: manifests().map(|manifest| manifest.method).collect(),
            mixes_builds: manifests().any(|manifest| manifest.build.optimised)
                && manifests().any(|manifest| !manifest.build.optimised),
            mixes_sources: manifests()
                .any(|it| it.build.source != sides[0].runs[0].manifest.build.source),
            mixes_accounting: accounting.len() > 1
                && matches!(metric, Metric::ServerCpuUsPerRequest | Metric::RelativeEfficiency),
            kernels: kernels.collect(),
            processor: servers().next().and_then(|host| host.cpu.clone()),
            obstacles: guards::of_sides(sides, metric, threshold, drifts.is_ok()),
            drifts,
            baseline: reference.baseline_phrase.clone(),
            keys: group::distinct(keys),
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
            comparison.obstacles.extend(guards::fallen_baselines(&comparison));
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
        let planned = other.runs.iter().flat_map(|run| &run.manifest.experiment.points);
        let planned: HashSet<Vec<Cell>> = planned.map(|at| matching.key(at)).collect();
        let matched_before = self.changes.len();
        for ours in reference.points(&matching) {
            let Some(theirs) = theirs.remove(&matching.key(ours.at)) else {
                // A point that was planned and is lost is an obstacle already.
                if !planned.contains(&matching.key(ours.at)) {
                    self.unmatched.push((reference.name.clone(), ours.at.clone()));
                }
                continue;
            };
            // An idle pool has no throughput or latency, so the other points decide.
            let has_value = ours.values(self.metric, false).iter().any(|value| *value > 0.0);
            let is_lost = theirs.verdict(Metric::RequestsPerS) == Verdict::Invalid;
            if ours.is_idle() && !has_value && !is_lost && !reference.is_idle() {
                continue;
            }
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
            let drift = self.drifts.as_ref().ok().map(|drifts| &drifts[side - 1]);
            let (point, absolute) =
                ([&ours, &theirs], if self.is_relative() { self.beside } else { self.metric });
            let is_paced = crate::drift::is_paced(ours.trials().chain(theirs.trials()), absolute);
            let adjusted = drift
                .zip(self.adjusted_metric().filter(|_| !is_paced))
                .and_then(|(drift, metric)| drift.adjust(point, metric, self.by_run));
            let by_load = if is_paced || self.is_interleaved || absolute.is_memory() {
                0.0
            } else {
                adjust::by_load(point, absolute)
            };
            let stretch = if self.by_run && !self.is_relative() { by_load } else { 0.0 };
            self.changes.push(Change {
                side,
                at: ours.at.clone(),
                kernels: [ours.kernel(), theirs.kernel()],
                raw: contrast(self.metric),
                guarded: contrast(self.metric).map(|raw| raw.or_shifted(stretch)),
                is_paced,
                by_load,
                adjusted,
                is_adjusted: adjusted.is_some()
                    && !self.is_relative()
                    && drift.is_some_and(|it| it.decides),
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
            return Err(Incomparable::NoCommonPoint([reference, other].map(first).into()));
        }
        let left = other
            .points(&matching)
            .into_iter()
            .filter(|point| theirs.contains_key(&matching.key(point.at)));
        self.unmatched.extend(left.map(|point| (other.name.clone(), point.at.clone())));
        Ok(())
    }
}
