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

use crate::paired::{self, Baselines};
use crate::statistics::Estimate;
use crate::summary::PointSummary;
use crate::trial::Trial;

type Points<'a> = HashMap<&'a Coordinates, Vec<&'a Trial>>;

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

/// The change from the first guest to each other one, at every point.
fn between_guests(points: &Points<'_>, metric: Metric) -> Vec<Estimate> {
    let rate = |trial: &Trial| trial.value(metric);
    let place = |trial: &Trial| (trial.at.without(&[Param::Guest]), trial.repetition);
    let first = points.values().flatten().filter(|it| *it.at.get(Param::Guest) == 1u32.into());
    let first: HashMap<_, f64> = first.filter_map(|it| Some((place(it), rate(it)?))).collect();
    let change = |trials: &Vec<&Trial>| {
        let ratios = trials.iter().filter_map(|it| Some(rate(it)? / first.get(&place(it))?));
        Estimate::geometric_mean(&Vec::from_iter(ratios))
    };
    points.values().filter_map(change).collect()
}

/// The largest half-width among the ratios and the changes between guests, or among the values
/// themselves if the run has neither.
fn widest<'a>(
    settings: &Settings,
    trials: impl Iterator<Item = &'a Trial>,
    baselines: &Baselines,
) -> Option<f64> {
    let mut points = Points::new();
    trials.for_each(|trial| points.entry(&trial.at).or_default().push(trial));
    let metric = paired::absolute(settings.question().unwrap_or(Metric::RequestsPerS));
    let ratio = |(at, trials): (&&Coordinates, &Vec<&Trial>)| {
        let baseline = baselines.get(*at).and_then(|it| points.get(it));
        paired::ratio(trials.iter().copied(), baseline.into_iter().flatten().copied(), metric)
    };
    let ratios = points.iter().filter_map(ratio).chain(between_guests(&points, metric));
    let value = |trials: &Vec<&Trial>| {
        Estimate::geometric_mean(&Vec::from_iter(trials.iter().filter_map(|it| it.value(metric))))
    };
    let values = points.values().filter_map(value).filter_map(half_width);
    ratios.filter_map(half_width).reduce(f64::max).or_else(|| values.reduce(f64::max))
}

/// The repetitions that the pilot's trials call for, ignoring `max_repetitions`.
pub fn needed<'a>(
    settings: &Settings,
    trials: impl IntoIterator<Item = &'a Trial>,
    baselines: &Baselines,
) -> u32 {
    let pilot = pilot(settings);
    let Some(percent) = settings.precision else { return pilot };
    let width = widest(settings, trials.into_iter().filter(|it| it.repetition <= pilot), baselines);
    let excess = width.map_or(1.0, |width| width / (percent / 100.0).ln_1p());
    // The pilot may have been tight by chance, so it makes up at most half of the run.
    (2 * pilot).max((f64::from(pilot) * excess * excess).ceil() as u32)
}

/// The repetitions to measure: those `needed`, capped at `max_repetitions`, and at least the pilot.
pub fn allowed(settings: &Settings, needed: u32) -> u32 {
    needed.min(settings.max_repetitions).max(pilot(settings))
}

/// The precision that a run reached, in percent.
pub fn reached(
    settings: &Settings,
    summary: &[PointSummary],
    baselines: &Baselines,
) -> Option<f64> {
    widest(settings, summary.iter().flat_map(|it| &it.trials), baselines)
        .map(|width| width.exp_m1() * 100.0)
}
