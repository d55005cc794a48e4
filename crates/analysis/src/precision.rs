//! How many repetitions a `precision` takes.
//!
//! Stopping as soon as the intervals look tight would favour intervals that are narrow by chance,
//! and those miss the true value too often. So a pilot phase fixes the count once, by Stein's
//! two-stage rule.

use std::collections::HashMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::Settings;
use hotcold_experiment::metric::Metric;

use crate::statistics::Estimate;
use crate::summary::PointSummary;
use crate::trial::Trial;

/// Fewer repetitions say too little about the spread.
const LEAST_PILOT: u32 = 5;

/// The repetitions to measure before anything is decided.
pub fn pilot(settings: &Settings) -> u32 {
    match settings.precision {
        Some(_) => settings
            .repetitions
            .max(LEAST_PILOT)
            .min(settings.max_repetitions.max(settings.repetitions)),
        None => settings.repetitions,
    }
}

/// The interval's half-width on a log scale, which is close to its relative half-width.
fn half_width(values: &[f64]) -> Option<f64> {
    let (low, high) = Estimate::geometric_mean(values)?.interval?;
    Some((high / low).ln() / 2.0)
}

/// The largest half-width among the ratios, or among the throughputs if the run has no ratios.
fn widest<'a>(points: impl Iterator<Item = Vec<&'a Trial>> + Clone) -> Option<f64> {
    let of = |metric: Metric| {
        let values = points.clone().map(|trials| {
            trials.iter().filter_map(|trial| trial.value(metric)).collect::<Vec<f64>>()
        });
        values
            .filter_map(|values| half_width(&values))
            .filter(|width| *width > 0.0)
            .reduce(f64::max)
    };
    of(Metric::RelativeThroughput).or_else(|| of(Metric::RequestsPerS))
}

/// The repetitions that the pilot's trials call for, ignoring `max_repetitions`.
pub fn wanted<'a>(settings: &Settings, trials: impl IntoIterator<Item = &'a Trial>) -> u32 {
    let pilot = pilot(settings);
    let mut points: HashMap<&Coordinates, Vec<&Trial>> = HashMap::new();
    trials
        .into_iter()
        .filter(|trial| trial.repetition <= pilot)
        .for_each(|trial| points.entry(&trial.at).or_default().push(trial));
    let excess = settings
        .precision
        .zip(widest(points.values().cloned()))
        .map_or(1.0, |(percent, width)| width / (percent / 100.0).ln_1p());
    // The pilot may have been tight by chance, so it makes up at most half of the run.
    let least = if settings.precision.is_some() { 2 * pilot } else { pilot };
    least.max((f64::from(pilot) * excess * excess).ceil() as u32)
}

/// The repetitions to measure: [`wanted`], capped at `max_repetitions`, and at least the pilot.
pub fn repetitions(settings: &Settings, trials: &[Trial]) -> u32 {
    wanted(settings, trials).min(settings.max_repetitions).max(pilot(settings))
}

/// The precision that a run reached, in percent.
pub fn reached(summary: &[PointSummary]) -> Option<f64> {
    widest(summary.iter().map(|point| point.trials.iter().collect()))
        .map(|width| width.exp_m1() * 100.0)
}
