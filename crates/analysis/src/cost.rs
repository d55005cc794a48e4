//! The number that explains the curves: what one cold connection costs in one wait.
//!
//! A server's CPU time for a request is modelled as a constant, plus that cost times the cold
//! connections, times the waits that it makes for each request. Each repetition gives one fit.

use std::collections::BTreeMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::metric::Metric;
use hotcold_experiment::parameter::Param;
use hotcold_model::words;

use crate::curve::{Along, curves};
use crate::statistics::{Estimate, Line};
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;

/// The scans for each request have to differ by this factor, or the slope is one through noise.
const LEAST_SPREAD: f64 = 1.5;

/// A wait call has a fixed cost, up to some microseconds if it sleeps. A scan that takes less than
/// this cannot be told from it.
const SHORTEST_SCAN_US: f64 = 10.0;

/// A scan happens inside the wait call. One that is longer than the call by this factor is really
/// something else that grows with the pool, such as cache misses under rotation.
const MOST_OF_WAIT: f64 = 1.5;

words! {
    /// Why a fit gives no cost, as cost.csv names it.
    NoCost "note" {
        /// The waits are too short to hold a notable scan of this pool.
        NoScan = "nothing to explain",
        /// They could hold one, but the cost's interval reaches zero.
        Uncertain = "too uncertain",
    }
}

/// The fit for one mechanism.
#[derive(Clone, Debug)]
pub struct Cost {
    /// What its points have in common.
    pub at: Coordinates,
    /// The points behind the fit.
    pub points: usize,
    /// The repetitions behind it.
    pub repetitions: usize,
    /// Nanoseconds for each cold connection in each wait.
    pub ns_per_cold_per_wait: Result<Estimate, NoCost>,
    /// The share of the variation between three or more points that the cost explains.
    pub r_squared: Option<f64>,
}

/// Cold connections scanned for each request, and nanoseconds of CPU for each.
fn observation(trial: &Trial) -> Option<(f64, f64)> {
    // The server's own count of requests, so that all three figures come from one window.
    let cpu_us = trial.value(Metric::ServerCpuUsPerRequest)?;
    let requests_per_s = trial.value(Metric::ServerCpu)? * 1e6 / cpu_us;
    let scanned =
        cold_for_each_server(&trial.at)? * trial.value(Metric::WaitsPerS)? / requests_per_s;
    Some((scanned, cpu_us * 1e3))
        .filter(|_| scanned.is_finite() && trial.value(Metric::RequestsPerS).is_some())
}

/// The cost, if it is certain and the waits of the point with the most cold connections can hold it.
fn checked(curve: &[&PointSummary], cost: Estimate) -> Result<Estimate, NoCost> {
    let waits = curve.iter().filter_map(|point| {
        Some((cold_for_each_server(&point.at)?, point.estimate(Metric::WaitUs)?.value))
    });
    let (cold, wait_us) = waits.max_by(|a, b| a.0.total_cmp(&b.0)).ok_or(NoCost::NoScan)?;
    if !(SHORTEST_SCAN_US..=wait_us * MOST_OF_WAIT).contains(&(cost.value * cold / 1e3)) {
        return Err(NoCost::NoScan);
    }
    if cost.interval.is_some_and(|(low, _)| low <= 0.0) { Err(NoCost::Uncertain) } else { Ok(cost) }
}

fn cold_for_each_server(at: &Coordinates) -> Option<f64> {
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

/// What one fit spans. The cost rises with the pool, so each pool gets its own fit if `hot` is swept.
pub fn fitted_along(run: &Run) -> Along {
    if run.manifest.experiment.swept.contains(&Param::Hot) { Along::Hot } else { Along::Pool }
}

/// A fit for each event loop that was swept over hot sets, pool by pool, or else over pools.
pub fn costs(run: &Run) -> Vec<Cost> {
    curves(run, fitted_along(run)).iter().filter_map(|curve| fit(curve)).collect()
}
