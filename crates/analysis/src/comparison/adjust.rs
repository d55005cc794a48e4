//! Takes the machine's drift out of the change between two sides.

use std::array;

use hotcold_measurement::metric::{Direction, Metric};

use super::side::{Pooled, Side};
use crate::contrast::Contrast;
use crate::covariance::{COVARIATES, Fit, Sample};
use crate::drift::{self, Covariates, YARDSTICKS};
use crate::statistics::average;
use crate::summary::Run;
use crate::trial::Trial;

/// The standard deviation between like runs that is left after the adjustment, and that no run can
/// see by itself. docs/comparing.md gives the like pairs from which it comes.
pub const ALLOWANCE: f64 = 0.015;

/// An adjustment is itself uncertain by this share of its size, because slopes between runs are not
/// quite those within a run.
pub const ALLOWANCE_OF_ADJUSTMENT: f64 = 0.1;

/// With several runs a side, the allowance counts as this many degrees of freedom beside theirs.
pub(super) const ALLOWANCE_FREEDOM: f64 = 4.0;

/// Other processes can cost twice their share, because a server and its client wait for each other.
const LOAD_COST: f64 = 2.0;

/// They add to a server's CPU time only through the caches, and so by much less.
const LOAD_COST_IN_CPU_TIME: f64 = 0.25;

/// A request that waits for another process's turn takes many times as long. So once the load
/// differs by a notable share of a core, little can be said about latencies.
const LOAD_COST_IN_LATENCY: f64 = 10.0;
const NOTABLE_LOAD: f64 = 0.02;

/// A change with the drift taken out.
#[derive(Clone, Copy, Debug)]
pub struct Adjusted {
    /// The change. Its interval includes the allowance, the part below, and any difference in load.
    pub contrast: Contrast,
    /// On a log scale, the part of the adjustment that lies beyond the range that the runs saw.
    pub unsupported: f64,
}

/// How the machine's speed differs between two sides.
#[derive(Clone, Debug)]
pub struct Drift {
    /// Each yardstick's time on the other side, divided by its time on the reference side.
    pub yardsticks: [Option<f64>; 2],
    /// The mean share of a core that the hypervisor took, on each side.
    pub steal: [f64; 2],
    /// The mean share of a core that other processes took, on each side.
    pub others: [f64; 2],
    /// Whether adjusted changes decide. Several runs a side can decide without them.
    pub decides: bool,
    covariates: Covariates,
    /// Whether each covariate's range on one side lies wholly outside its range on the other.
    is_apart: [bool; COVARIATES],
}

fn trials<'a>(run: &&'a Run) -> impl Iterator<Item = &'a Trial> + Clone + use<'a> {
    run.summary.iter().flat_map(|point| &point.trials)
}

fn mean_of<'a>(trials: impl Iterator<Item = &'a Trial>, metric: Metric) -> f64 {
    average(&Vec::from_iter(trials.map(|trial| trial.value(metric).unwrap_or(0.0))))
}

/// On a log scale, the most that has to be added to a change to undo a difference in the load from
/// other processes.
pub(super) fn by_load(point: [&Pooled<'_>; 2], metric: Metric) -> f64 {
    undoing_load(point.map(|side| load_in(side.trials())), metric)
}

/// On a log scale, how much longer work took in these trials because of other processes.
pub(super) fn load_in<'a>(trials: impl Iterator<Item = &'a Trial>) -> f64 {
    drift::slowdown(mean_of(trials, Metric::OtherCpu))
}

/// [`by_load`], for the results of [`load_in`].
pub(super) fn undoing_load([before, after]: [f64; 2], metric: Metric) -> f64 {
    let cost = match metric {
        _ if metric.is_cpu_time() => -LOAD_COST_IN_CPU_TIME,
        _ if metric.direction() == Direction::Higher => LOAD_COST,
        _ if (after - before).abs() > NOTABLE_LOAD => -LOAD_COST_IN_LATENCY,
        _ => -LOAD_COST,
    };
    cost * (after - before)
}

/// The variance that the adjusted means of these runs should have, if nothing changed between them.
pub(super) fn between_like_runs<'a>(fit: &Fit, runs: impl Iterator<Item = &'a Vec<Sample>>) -> f64 {
    ALLOWANCE.powi(2) + average(&Vec::from_iter(runs.map(|run| fit.variance / run.len() as f64)))
}

impl Drift {
    /// `None` if a trial has no yardstick.
    pub(super) fn between(sides: [&Side<'_>; 2], by_run: bool) -> Option<Self> {
        let all = sides.map(|side| side.runs.iter().flat_map(trials));
        let covariates = Covariates::absolute(all.clone().into_iter().flatten())?;
        let range = |side: usize, index: usize| {
            let values = all[side].clone().map(|trial| covariates.of(trial)[index]);
            values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)))
        };
        let is_apart = array::from_fn(|index| {
            let [ours, theirs] = [0, 1].map(|side| range(side, index));
            ours.1 < theirs.0 || theirs.1 < ours.0
        });
        let change = |metric: Metric| {
            let of_run = |run| {
                let logs: Option<Vec<f64>> =
                    trials(run).map(|it| Some(it.value(metric)?.ln())).collect();
                Some(average(&logs?).exp())
            };
            let [ours, theirs] =
                sides.map(|side| side.runs.iter().map(of_run).collect::<Option<Vec<f64>>>());
            Contrast::between(&ours?, &theirs?)
        };
        let changes = YARDSTICKS.map(change).map(|it| it.map(|contrast| contrast.estimate()));
        // A yardstick that follows the side through several runs was moved by the kernel. One that
        // hardly varies between runs has no drift to take out.
        let has_moved = changes.iter().flatten().any(|change| change.excludes(1.0));
        let is_quiet = changes.iter().flatten().all(|change| {
            change.interval.is_some_and(|(_, high)| high / change.value < 1.0 + 2.0 * ALLOWANCE)
        });
        Some(Self {
            yardsticks: changes.map(|change| change.map(|it| it.value)),
            steal: all.clone().map(|trials| mean_of(trials, Metric::StealCpu)),
            others: all.clone().map(|trials| mean_of(trials, Metric::OtherCpu)),
            decides: !(by_run && (has_moved || is_quiet)),
            covariates,
            is_apart,
        })
    }

    /// One point's change. `None` if it has too few trials, or one in which the metric is zero.
    pub(super) fn adjust(
        &self,
        point: [&Pooled<'_>; 2],
        metric: Metric,
        by_run: bool,
    ) -> Option<Adjusted> {
        let samples = |side: &Pooled<'_>| -> Option<Vec<Vec<Sample>>> {
            side.in_runs.iter().map(|it| self.covariates.samples(&it.trials, metric)).collect()
        };
        let sides = [samples(point[0])?, samples(point[1])?];
        let fit = Fit::within(sides.iter().flatten().map(Vec::as_slice), drift::prior(metric))?;
        let units = sides.each_ref().map(|runs| match by_run {
            true => runs.iter().map(|run| Sample::mean(run)).collect(),
            false => runs.concat(),
        });
        let distance = Sample::mean(&units[1]).minus(&Sample::mean(&units[0]));
        let [ours, theirs] =
            units.map(|units| Vec::from_iter(units.iter().map(|it| fit.adjust(it).exp())));
        let welch = Contrast::between(&ours, &theirs)?;

        let runs = || sides.iter().flatten();
        let (contrast, allowance) = if by_run {
            (welch.moderated(between_like_runs(&fit, runs()), ALLOWANCE_FREEDOM), 0.0)
        } else {
            let freedom: f64 = runs().map(|run| run.len() as f64 - 1.0).sum();
            let allowance = sides.iter().map(|runs| ALLOWANCE.powi(2) / runs.len() as f64).sum();
            (welch.keeping_freedom(fit.freedom / freedom), allowance)
        };
        let of_size = (ALLOWANCE_OF_ADJUSTMENT * (distance.y - fit.adjust(&distance))).powi(2);
        let contrast = contrast.widened(fit.variance_over(&distance.x), allowance + of_size);

        let apart = (0..COVARIATES).filter(|index| self.is_apart[*index]);
        let unsupported = apart.map(|index| fit.slopes[index] * distance.x[index]).sum();
        Some(Adjusted {
            contrast: contrast.or_shifted(unsupported).or_shifted(by_load(point, metric)),
            unsupported,
        })
    }
}
