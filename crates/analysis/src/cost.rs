//! The cost model, which estimates what one cold connection costs in one wait call.
//!
//! The model is: CPU time per request = constant + cost × cold connections × waits per request.
//! Each repetition gives one fit.

use std::collections::BTreeMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::catalogue::BLOCKING;
use hotcold_model::choice::{Delivery, Wait};
use hotcold_model::words;

use crate::curve::{Along, curves};
use crate::statistics::{Estimate, Line};
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;

/// The connections scanned per request must vary by more than this factor across the points.
/// Otherwise the slope would only fit noise.
const LEAST_SPREAD: f64 = 1.5;

/// A wait call has a fixed cost, up to a few microseconds if it sleeps. A scan shorter than this
/// limit cannot be distinguished from that cost.
const SHORTEST_SCAN_US: f64 = 10.0;

/// The same in a counted guest, where a round of both sides has a fixed cost of about a tenth of this.
const SHORTEST_SCAN_INSTRUCTIONS: f64 = 100_000.0;

/// No scan visits a socket in less time than this. In a large pool, the switch between servers that
/// share a core can pass for a scan, but only for one that is impossibly cheap.
const CHEAPEST_SCAN_NS: f64 = 5.0;

/// A scan happens inside the wait call. If the fitted scan is longer than the call by this factor,
/// the fit has picked up something else that grows with the pool, such as cache misses under
/// rotation.
const MOST_OF_WAIT: f64 = 1.5;

words! {
    /// Why a fit gives no cost, as cost.csv names it.
    NoCost "note" {
        /// The scan that the fit implies is too short to matter, or too long to fit in the waits.
        NoScan = "nothing to explain",
        /// The scan would fit in the waits, but the cost's interval reaches zero.
        Uncertain = "too uncertain",
    }
}

/// The fit for one mechanism.
#[derive(Clone, Debug)]
pub struct Cost {
    /// The parameter values that the fitted points share.
    pub at: Coordinates,
    /// The number of points in the fit.
    pub points: usize,
    /// The number of repetitions in the fit.
    pub repetitions: usize,
    /// Nanoseconds for each cold connection in each wait, or instructions in a counted guest.
    pub ns_per_cold_per_wait: Result<Estimate, NoCost>,
    /// The share of the variation between three or more points that the cost explains.
    pub r_squared: Option<f64>,
}

/// One trial's input to the fit: cold connections scanned per request, and nanoseconds of CPU time
/// per request.
fn observation(trial: &Trial) -> Option<(f64, f64)> {
    if let Some(instructions) = trial.value(Metric::GuestInstructionsPerRequest) {
        // In lock step, each wait finds every request that can be in flight. New connections take
        // waits of their own.
        let number = |key: Param| trial.at.get(key).number();
        if number(Param::RequestsPerConnection).is_some() {
            return None;
        }
        let is_blocking = *trial.at.get(Param::Generator) == BLOCKING.into();
        let in_flight = if is_blocking { 1.0 } else { number(Param::HotCount)? };
        return Some((
            cold_for_each_server(&trial.at)? / in_flight / number(Param::Pipeline)?,
            instructions,
        ));
    }
    // Uses the server's own count of requests, so that all three figures cover the same window.
    let cpu_us = trial.value(Metric::ServerCpuUsPerRequest)?;
    let requests_per_s = trial.value(Metric::ServerCpu)? * 1e6 / cpu_us;
    let scanned =
        cold_for_each_server(&trial.at)? * trial.value(Metric::WaitsPerS)? / requests_per_s;
    Some((scanned, cpu_us * 1e3))
        .filter(|_| scanned.is_finite() && trial.value(Metric::RequestsPerS).is_some())
}

/// Accepts the cost if its interval excludes zero, and if the scan that it implies is plausible for
/// the waits of the point with the most cold connections.
fn checked(curve: &[&PointSummary], cost: Estimate) -> Result<Estimate, NoCost> {
    let colds = curve.iter().filter_map(|point| Some((cold_for_each_server(&point.at)?, point)));
    let (cold, point) = colds.max_by(|a, b| a.0.total_cmp(&b.0)).ok_or(NoCost::NoScan)?;
    let plausible = if point.estimate(Metric::GuestInstructionsPerRequest).is_some() {
        SHORTEST_SCAN_INSTRUCTIONS..=f64::INFINITY
    } else {
        let wait_us = point.estimate(Metric::WaitUs).ok_or(NoCost::NoScan)?.value;
        (SHORTEST_SCAN_US * 1e3).max(CHEAPEST_SCAN_NS * cold)..=wait_us * 1e3 * MOST_OF_WAIT
    };
    if !plausible.contains(&(cost.value * cold)) {
        return Err(NoCost::NoScan);
    }
    if cost.interval.is_some_and(|(low, _)| low <= 0.0) { Err(NoCost::Uncertain) } else { Ok(cost) }
}

/// Missing where the model does not hold: threads scan unknown shares, a spin is no one scan, a
/// broadcast leaves no connection cold, and a search has no one load.
fn cold_for_each_server(at: &Coordinates) -> Option<f64> {
    if at.get(Param::ServerThreads).number() > Some(1.0)
        || *at.get(Param::ServerWait) == Wait::Spin.into()
        || *at.get(Param::Delivery) == Delivery::Broadcast.into()
        || at.get(Param::LatencyLimit).number().is_some()
    {
        return None;
    }
    Some(at.get(Param::Cold).number()? / at.get(Param::ServerWorkers).number()?)
}

fn fit(curve: &[&PointSummary]) -> Option<Cost> {
    let mut repetitions: BTreeMap<u32, Vec<(f64, f64)>> = BTreeMap::new();
    let mut means = Vec::new();
    for point in curve {
        let observed: Vec<(u32, (f64, f64))> = point
            .trials
            .iter()
            .filter_map(|trial| Some((trial.repetition, observation(trial)?)))
            .collect();
        observed
            .iter()
            .for_each(|(repetition, pair)| repetitions.entry(*repetition).or_default().push(*pair));
        let (xs, ys): (Vec<f64>, Vec<f64>) = observed.iter().map(|(_, pair)| *pair).unzip();
        means.extend(Estimate::mean(&xs).zip(Estimate::mean(&ys)).map(|(x, y)| (x.value, y.value)));
    }
    let slopes: Vec<f64> =
        repetitions.values().filter_map(|pairs| Some(Line::through(pairs)?.slope)).collect();
    let scans = || means.iter().map(|(scanned, _)| *scanned);
    if scans().reduce(f64::max)? <= scans().reduce(f64::min)? * LEAST_SPREAD {
        return None;
    }
    let cost = checked(curve, Estimate::mean(&slopes)?);
    let line = Line::through(&means).filter(|_| cost.is_ok() && means.len() > 2);
    let varies =
        |key: &Param| curve.iter().any(|point| point.at.get(*key) != curve[0].at.get(*key));
    let varying: Vec<Param> =
        Param::all().filter(|key| key.describes_pool()).filter(varies).collect();
    Some(Cost {
        at: curve[0].at.without(&varying),
        points: means.len(),
        repetitions: slopes.len(),
        ns_per_cold_per_wait: cost,
        r_squared: line.map(|line| line.r_squared),
    })
}

/// What varies within one fit. The cost rises with the pool, so each pool gets its own fit if `hot`
/// is swept.
pub fn fitted_along(run: &Run) -> Along {
    if run.manifest.experiment.swept.contains(&Param::Hot) { Along::Hot } else { Along::Pool }
}

/// The fits of a run. If `hot` is swept, each event loop has one fit per pool. Otherwise it has one
/// fit across all pools.
pub fn costs(run: &Run) -> Vec<Cost> {
    curves(run, fitted_along(run)).iter().filter_map(|curve| fit(curve)).collect()
}
