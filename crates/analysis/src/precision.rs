//! How many repetitions a `precision` takes.
//!
//! Stopping as soon as the intervals look tight would favour intervals that are narrow by chance,
//! and those miss the true value too often. So a pilot phase fixes the count once, by Stein's
//! two-stage rule.

use std::collections::HashMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::Settings;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;

use crate::drift;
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
fn half_width(estimate: Estimate) -> Option<f64> {
    let (low, high) = estimate.interval?;
    Some((high / low).ln() / 2.0).filter(|width| *width > 0.0)
}

/// The change in throughput from the first guest to each other one, at every point.
fn between_guests(points: &[Vec<&Trial>]) -> Vec<Estimate> {
    let rate = |trial: &Trial| trial.value(Metric::RequestsPerS);
    let place = |trial: &Trial| (trial.at.without(&[Param::Guest]), trial.repetition);
    let first = points.iter().flatten().filter(|it| *it.at.get(Param::Guest) == 1u32.into());
    let first: HashMap<_, f64> = first.filter_map(|it| Some((place(it), rate(it)?))).collect();
    let change = |trials: &Vec<&Trial>| {
        let ratios = trials.iter().filter_map(|it| Some(rate(it)? / first.get(&place(it))?));
        Estimate::geometric_mean(&Vec::from_iter(ratios))
    };
    points.iter().filter_map(change).collect()
}

/// The largest half-width among the ratios and the changes between guests, or among the
/// throughputs if the run has neither.
fn widest(points: &[Vec<&Trial>]) -> Option<f64> {
    let of = |metric| points.iter().filter_map(move |it| drift::ratio(it.iter().copied(), metric));
    let ratios = of(Metric::RelativeThroughput).chain(between_guests(points));
    let throughput = |trials: &Vec<&Trial>| {
        let values = trials.iter().filter_map(|it| it.value(Metric::RequestsPerS));
        Estimate::geometric_mean(&Vec::from_iter(values))
    };
    let throughputs = points.iter().filter_map(throughput).filter_map(half_width);
    ratios.filter_map(half_width).reduce(f64::max).or_else(|| throughputs.reduce(f64::max))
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
        .zip(widest(&Vec::from_iter(points.into_values())))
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
    widest(&Vec::from_iter(summary.iter().map(|point| point.trials.iter().collect())))
        .map(|width| width.exp_m1() * 100.0)
}
