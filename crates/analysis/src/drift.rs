//! Takes the machine's drift out of a run's estimates, as far as the yardsticks explain it.

use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::{Direction, Metric};

use crate::covariance::{COVARIATES, Fit, Prior, Sample, Vector};
use crate::statistics::Estimate;
use crate::trial::Trial;
use hotcold_measurement::verdict::RATE_ACHIEVED;

/// The absolute metrics that get an adjusted estimate.
pub const ADJUSTED: [Metric; 2] = [Metric::RequestsPerS, Metric::ServerCpuUsPerRequest];

/// The yardsticks.
pub const YARDSTICKS: [Metric; 2] = [Metric::YardstickCodeNs, Metric::YardstickBounceNs];

/// What tells how slow the machine was in a trial.
const OF_TRIAL: [Metric; COVARIATES] = [YARDSTICKS[0], YARDSTICKS[1], Metric::StealCpu];

/// How the time of a request usually grows with each of those, on log scales, and the standard
/// deviation of that slope between servers and machines.
const USUAL_SLOPES: Vector = [0.5, 0.2, 1.0];
const SLOPE_SPREADS: Vector = [0.3, 0.15, 0.3];

/// Steal is counted in ticks, so a short trial can seem to have lost all of its time.
const MOST_LOST: f64 = 0.9;

/// On a log scale, how much longer work takes if this share of the core is lost.
pub(crate) fn slowdown(lost: f64) -> f64 {
    -(1.0 - lost.min(MOST_LOST)).ln()
}

pub(crate) fn prior(metric: Metric) -> Prior {
    let sign = if metric.direction() == Direction::Higher { -1.0 } else { 1.0 };
    let mut slopes = USUAL_SLOPES.map(|slope| sign * slope);
    if metric == Metric::ServerCpuUsPerRequest {
        // Stolen time is not CPU time.
        slopes[2] = 0.0;
    }
    Prior { slopes, spreads: SLOPE_SPREADS }
}

/// Whether the metric only shows an open loop's rate, which the server met whatever its speed.
pub(crate) fn is_paced<'a>(trials: impl IntoIterator<Item = &'a Trial>, metric: Metric) -> bool {
    let keeps_up = |trial: &Trial| {
        let rates = trial
            .value(Metric::RequestsPerS)
            .zip(trial.value(Metric::OfferedPerS).or(trial.at.get(Param::Rate).number()));
        // The rate that a search found does follow the server's speed.
        trial.value(Metric::MaxRatePerS).is_none()
            && rates.is_some_and(|(achieved, offered)| achieved >= offered * RATE_ACHIEVED)
    };
    matches!(metric, Metric::RequestsPerS | Metric::RelativeThroughput)
        && trials.into_iter().all(keeps_up)
}

/// The covariates that all trials of a set have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Covariates([Option<Metric>; COVARIATES]);

impl Covariates {
    /// Those of ratios, in which the drift cancels.
    pub const NONE: Self = Self([None; COVARIATES]);

    /// Those of absolute metrics. `None` if a trial has no yardstick.
    pub fn absolute<'a>(trials: impl Iterator<Item = &'a Trial> + Clone) -> Option<Self> {
        let all_have = |metric: &Metric| trials.clone().all(|it| log(it, *metric).is_some());
        let found = OF_TRIAL.map(|metric| Some(metric).filter(all_have));
        found[0].map(|_| Self(found))
    }

    /// A trial's covariates, on log scales.
    pub fn of(&self, trial: &Trial) -> Vector {
        self.0.map(|metric| metric.and_then(|metric| log(trial, metric)).unwrap_or(0.0))
    }

    /// A sample for each trial that has the metric. `None` if there is none, or if one is zero.
    pub fn samples<'a>(
        &self,
        trials: impl IntoIterator<Item = &'a Trial>,
        metric: Metric,
    ) -> Option<Vec<Sample>> {
        let trials = trials.into_iter().filter(|trial| trial.value(metric).is_some());
        let samples =
            trials.map(|trial| Some(Sample { y: log(trial, metric)?, x: self.of(trial) }));
        samples.collect::<Option<Vec<_>>>().filter(|samples| !samples.is_empty())
    }
}

fn log(trial: &Trial, metric: Metric) -> Option<f64> {
    let scale = if metric == Metric::StealCpu { slowdown } else { f64::ln };
    trial.value(metric).map(scale).filter(|log| log.is_finite())
}

/// The geometric mean that the samples would have with all covariates at zero.
fn at_zero(samples: &[Sample], metric: Metric) -> Option<Estimate> {
    let (fit, mean) = (Fit::within([samples].into_iter(), prior(metric))?, Sample::mean(samples));
    let variance = fit.variance / samples.len() as f64 + fit.variance_over(&mean.x);
    Some(
        Estimate::with_error(fit.adjust(&mean), samples.len(), variance, fit.freedom).map(f64::exp),
    )
}

/// The machine's mean speed over a whole run.
#[derive(Clone, Copy, Debug)]
pub struct MeanSpeed {
    covariates: Covariates,
    mean: Sample,
}

impl MeanSpeed {
    /// `None` if a trial has no yardstick.
    pub fn of(trials: &[Trial]) -> Option<Self> {
        let covariates = Covariates::absolute(trials.iter())?;
        let sample = |trial| Sample { y: 0.0, x: covariates.of(trial) };
        Some(Self { covariates, mean: Sample::mean(&Vec::from_iter(trials.iter().map(sample))) })
    }

    /// What a point's trials would have given, had the machine kept this speed throughout.
    pub fn estimate(&self, trials: &[Trial], metric: Metric) -> Option<Estimate> {
        let samples =
            self.covariates.samples(trials, metric).filter(|_| !is_paced(trials, metric))?;
        at_zero(&Vec::from_iter(samples.iter().map(|it| it.minus(&self.mean))), metric)
    }
}
