//! Did anything get worse between two sides, by how much, and how sure is that?

mod adjust;
mod amounts;
mod decide;
mod guards;
mod result;
mod side;
mod step;

use std::collections::{HashMap, HashSet};

pub use adjust::{ALLOWANCE, Adjusted, Drift};
pub use guards::CONTROL_DRIFT;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_measurement::metric::{Direction, Metric, Pooling, Topic};
use hotcold_model::cell::Cell;
use hotcold_model::group;
use hotcold_model::wire::latency::BUCKET_VARIANCE;
pub use result::{Change, Comparison, Decision, Doubt, Flaw, Obstacle, Unadjusted};
use side::Pooled;
pub use side::{Matching, Side};
pub use step::{Scope, Step};

use crate::contrast::Contrast;
use crate::drift::{ADJUSTED, is_paced};
use crate::idle::without_pool;
use crate::manifest::Manifest;
use crate::paired;
use hotcold_measurement::verdict::Verdict;

/// The change that counts as a regression unless the user says otherwise.
pub const DEFAULT_THRESHOLD: f64 = 0.05;

/// Why sides cannot be compared.
#[derive(Clone, Debug)]
pub enum Incomparable {
    /// The side with this name has one run, while two or more other sides have several.
    SingleRun(String),
    /// Only some of the runs are counted.
    CountsAndTimes,
    /// The runs are counted, and so lack this metric.
    NotCounted(Metric),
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
    /// runs have yardsticks or every side has several runs, and otherwise ratios to the baseline. A
    /// search is judged by its capacity, and idle pools by what a connection costs.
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

    /// Compares the sides of [`crate::summary::Run::by_baseline`]. The change in a metric is then the
    /// ratio to the baseline already.
    pub fn against_baseline(
        sides: &[Side<'_>],
        metric: Option<Metric>,
        threshold: f64,
    ) -> Result<Self, Incomparable> {
        let asked = sides[0].runs[0].manifest.experiment.settings.question();
        let comparison = Self::of(sides, metric.or(asked).map(paired::absolute), threshold, true)?;
        let changes = comparison.changes.into_iter().map(|it| Change {
            beside: it.beside.filter(|_| !comparison.beside.is_relative()),
            ..it
        });
        Ok(Self { is_against_baseline: true, changes: changes.collect(), ..comparison })
    }

    fn of(
        sides: &[Side<'_>],
        chosen: Option<Metric>,
        threshold: f64,
        is_interleaved: bool,
    ) -> Result<Self, Incomparable> {
        let asked = |side: &Side<'_>| {
            let settings = &side.runs[0].manifest.experiment.settings;
            settings.metric.or(settings.question().map(paired::absolute))
        };
        let chosen = chosen.or_else(|| sides.iter().rev().find_map(asked));
        let by_run = sides.iter().all(|side| side.runs.len() > 1);
        if let Some(short) = sides.iter().find(|side| side.runs.len() == 1)
            && sides.iter().filter(|side| side.runs.len() > 1).count() > 1
        {
            return Err(Incomparable::SingleRun(short.name.clone()));
        }
        let all_runs = || sides.iter().flat_map(|side| &side.runs);
        let is_counted = all_runs().all(|run| run.manifest.is_counted());
        if !is_counted && all_runs().any(|run| run.manifest.is_counted()) {
            return Err(Incomparable::CountsAndTimes);
        }
        let drifts = if is_interleaved || is_counted {
            Err(Unadjusted::Interleaved)
        } else {
            drifts(sides, by_run)
        };
        let is_absolute = by_run || is_interleaved || drifts.is_ok();
        let metric = chosen.unwrap_or(if is_absolute {
            Metric::RequestsPerS
        } else {
            Metric::RelativeThroughput
        });
        if metric.direction() == Direction::Neither {
            return Err(Incomparable::NoDirection(metric));
        }
        if is_counted && !metric.is_countable() {
            return Err(Incomparable::NotCounted(metric));
        }
        let reference = &sides[0].runs[0].manifest.experiment;
        let manifests = || sides.iter().flat_map(|side| &side.runs).map(|run| &run.manifest);
        let servers = || manifests().filter_map(|manifest| manifest.hosts.first());
        // An automatic parameter tells points apart as soon as any side sweeps it.
        let swept = manifests().flat_map(|manifest| manifest.experiment.swept.iter().copied());
        let keys = reference.keys().into_iter().chain(swept.filter(|key| key.is_of_method()));
        let kernels = servers().map(|host| format!("{} {}", host.system, host.kernel));
        let kernels =
            group::in_order(kernels, String::clone).into_iter().map(|mut it| it.remove(0));
        let accounting: HashSet<_> = servers().filter_map(|it| it.irq_time_accounting).collect();
        let mut comparison = Self {
            sides: sides.iter().map(|side| side.name.clone()).collect(),
            metric,
            chosen,
            beside: match metric {
                Metric::RequestsPerS => Metric::RelativeThroughput,
                Metric::GuestInstructionsPerRequest => Metric::InstructionsPerRequest,
                _ => Metric::RequestsPerS,
            },
            threshold,
            by_run,
            is_interleaved,
            is_against_baseline: false,
            mixes_schedules: manifests()
                .any(|it| it.experiment.settings.is_duet() != reference.settings.is_duet()),
            is_emulated: manifests().any(Manifest::is_emulated),
            is_counted,
            methods: manifests().map(|manifest| manifest.method).collect(),
            mixes_builds: manifests().any(|manifest| manifest.build.optimised)
                && manifests().any(|manifest| !manifest.build.optimised),
            mixes_sources: manifests()
                .any(|it| it.build.source != sides[0].runs[0].manifest.build.source),
            mixes_accounting: false,
            kernels: kernels.collect(),
            processor: servers().next().filter(|_| !is_counted).and_then(|host| host.cpu.clone()),
            obstacles: Vec::new(),
            drifts,
            baseline: reference.baseline_phrase.clone(),
            keys: group::distinct(keys),
            changes: Vec::new(),
            unmatched: Vec::new(),
            suspect_baselines: Vec::new(),
            all_lost: 0,
            step: None,
            unsearched: 0,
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
        let metrics = comparison.metrics();
        if !metrics.contains(&metric) {
            comparison.metric = metrics[0];
        }
        let is_cpu_time = |it: &Metric| it.is_cpu_time() || *it == Metric::RelativeEfficiency;
        comparison.mixes_accounting = accounting.len() > 1 && metrics.iter().any(is_cpu_time);
        comparison.obstacles =
            guards::of_sides(sides, &metrics, threshold, comparison.drifts.is_ok());
        decide::judge(&mut comparison);
        if comparison.is_relative() {
            decide::watch_baseline(&mut comparison, &reference.baseline);
            comparison.obstacles.extend(guards::fallen_baselines(&comparison));
        }
        if comparison.is_series() {
            (comparison.step, comparison.unsearched) = step::find(sides, &comparison);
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
        let points = [reference, other].map(|side| side.points(&matching));
        let mut theirs: HashMap<Vec<Cell>, &Pooled<'_>> =
            points[1].iter().map(|point| (matching.key(point.at), point)).collect();
        let planned = other.runs.iter().flat_map(|run| &run.manifest.experiment.points);
        let planned: HashSet<Vec<Cell>> = planned.map(|at| matching.key(at)).collect();
        let mut pairs = Vec::new();
        for ours in &points[0] {
            match theirs.remove(&matching.key(ours.at)) {
                Some(theirs) => pairs.push([ours, theirs]),
                // A point that was planned and is lost is an obstacle already.
                None if planned.contains(&matching.key(ours.at)) => {}
                None => self.unmatched.push((reference.name.clone(), ours.at.clone())),
            }
        }
        if pairs.is_empty() {
            let first =
                |side: usize| ([reference, other][side].name.clone(), points[side][0].at.clone());
            return Err(Incomparable::NoCommonPoint([0, 1].map(first).into()));
        }
        let left = points[1].iter().filter(|point| theirs.contains_key(&matching.key(point.at)));
        self.unmatched.extend(left.map(|point| (other.name.clone(), point.at.clone())));

        let is_of_cost = self.chosen.is_none_or(|it| it.topic() == Topic::Idle);
        let (idle, loads): (Vec<_>, Vec<_>) =
            pairs.iter().partition(|[ours, _]| ours.is_idle() && is_of_cost);
        // A point without the metric leaves the decision to the others, unless it is invalid.
        let has_value = |[ours, _]: &[&Pooled<'_>; 2]| {
            ours.values(self.metric, false).iter().any(|it| *it > 0.0)
        };
        let is_judged = |point @ [ours, theirs]: &[&Pooled<'_>; 2]| {
            let may_lack = if self.metric.topic() == Topic::Idle {
                !idle.is_empty()
            } else {
                ours.is_idle() && pairs.iter().any(has_value)
            };
            has_value(point)
                || !may_lack
                || theirs.verdict(Metric::RequestsPerS) == Verdict::Invalid
        };
        let loads = loads
            .into_iter()
            .filter(is_judged)
            .map(|it| self.change(it, self.metric_of(it), side, same_baseline));
        let mut changes = Vec::from_iter(loads);
        for curve in amounts::by_curve(idle.into_iter(), &matching) {
            let pools = Vec::from_iter(curve.iter().map(|[ours, _]| *ours));
            let verdict = |side: &&Pooled<'_>| side.verdict(Metric::ServerCpu);
            for metric in self.chosen.map_or_else(|| amounts::usual_costs(&pools), |it| vec![it]) {
                let change = self.change(curve[0], metric, side, same_baseline);
                let at = if curve.len() > 1 { without_pool(&change.at) } else { change.at.clone() };
                let verdict =
                    curve.iter().flatten().map(verdict).fold(change.verdict, Verdict::min);
                changes.push(Change { at, verdict, ..change });
            }
        }
        self.changes.extend(changes);
        Ok(())
    }

    /// A search's throughput only restates its capacity, and misleads where it found none.
    fn metric_of(&self, point: [&Pooled<'_>; 2]) -> Metric {
        match self.metric {
            Metric::RequestsPerS if point[0].is_search() => Metric::MaxRatePerS,
            Metric::RelativeThroughput if point.iter().any(|it| it.has_failed_search()) => {
                Metric::MaxRatePerS
            }
            metric => metric,
        }
    }

    fn change(
        &self,
        point @ [ours, theirs]: [&Pooled<'_>; 2],
        metric: Metric,
        side: usize,
        same_baseline: bool,
    ) -> Change {
        let has_failed = point.iter().any(|it| it.has_failed_search());
        let is_amount = metric.topic() == Topic::Idle
            || metric == Metric::ServerCpu
            || (has_failed && metric == Metric::MaxRatePerS);
        let contrast = |metric: Metric| {
            let contrast = match self.is_interleaved {
                true => Contrast::paired(&ours.ratios_of(theirs, metric)),
                false => Contrast::between(
                    &ours.values(metric, self.by_run),
                    &theirs.values(metric, self.by_run),
                ),
            };
            // Percentiles that fall into one bucket only seem to agree.
            let is_bucketed = matches!(metric.pooling(), Pooling::Quantile(_));
            let contrast =
                contrast?.widened(0.0, if is_bucketed { 2.0 * BUCKET_VARIANCE } else { 0.0 });
            let is_meaningless =
                has_failed || (metric.is_relative() && (ours.is_baseline() || !same_baseline));
            (!is_meaningless).then_some(contrast)
        };
        let raw = if is_amount {
            amounts::contrast(point, metric, self.by_run)
        } else {
            contrast(metric)
        };
        let drift = self.drifts.as_ref().ok().map(|drifts| &drifts[side - 1]);
        let absolute = if metric.is_relative() { self.beside } else { metric };
        let is_paced = is_paced(ours.trials().chain(theirs.trials()), absolute);
        let is_adjustable = ADJUSTED.contains(&absolute) || absolute == Metric::MaxRatePerS;
        let adjusted = drift
            .filter(|_| is_adjustable && !is_paced && !has_failed)
            .and_then(|drift| drift.adjust(point, absolute, self.by_run));
        let is_exempt = is_paced || self.is_interleaved || self.is_counted || absolute.is_memory();
        let by_load = if is_exempt { 0.0 } else { adjust::by_load(point, absolute) };
        let is_free_of_drift =
            metric.is_relative() || self.allows_for_drift() || metric.is_memory();
        let allowed = drift.filter(|_| is_amount && !is_free_of_drift);
        let stretch =
            if (self.by_run && !metric.is_relative()) || allowed.is_some() { by_load } else { 0.0 };
        let allow =
            |raw: Contrast| allowed.map_or(raw, |it| amounts::allowing_for(it, raw, metric));
        Change {
            side,
            at: ours.at.clone(),
            metric,
            // No drift takes a capacity to nothing.
            is_free_of_drift: is_free_of_drift || allowed.is_some() || has_failed,
            kernels: [ours.kernel(), theirs.kernel()],
            raw,
            guarded: raw.map(|raw| allow(raw).or_shifted(stretch)),
            is_paced,
            by_load,
            adjusted,
            is_adjusted: adjusted.is_some()
                && !metric.is_relative()
                && drift.is_some_and(|it| it.decides),
            beside: contrast(self.beside),
            verdict: ours.verdict(metric).min(theirs.verdict(metric)),

            is_unsteady: ours.is_unsteady(metric) || theirs.is_unsteady(metric),
            outcome: match () {
                () if ours.is_control() => Decision::Control,
                () if ours.is_baseline() && metric.is_relative() => Decision::Baseline,
                () => Decision::Undecided,
            },
            doubt: None,
            needed: None,
        }
    }
}
