//! What an idle connection costs, from the points that have no hot one.
//!
//! Over two or more pools, each repetition gives a line. Its slope is the cost of a connection, so
//! neither the server's fixed background nor what it sets aside in advance can distort that.

use std::collections::BTreeMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;

use crate::curve::{Along, keys_beside};
use crate::record::ExperimentRecord;
use crate::statistics::{Estimate, Line};
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;
use hotcold_measurement::verdict::{RATE_ACHIEVED, Verdict};

/// The cost on one server, with one protocol and one heartbeat.
#[derive(Clone, Debug)]
pub struct IdleCost {
    /// The parameter values that the pools share.
    pub at: Coordinates,
    /// The sizes of the pools, ascending. The costs say nothing about others.
    pub pools: Vec<u64>,
    /// The memory for each connection, in the server's own processes.
    pub bytes: Option<Estimate>,
    /// The share of a core for each 1,000 connections. It takes two pools.
    pub cpu_per_thousand: Option<Estimate>,
    /// The share of a core that is left when the connections' cost is taken off.
    pub background_cpu: Option<Estimate>,
    /// How much of `bytes` is due to TLS, if the same pools were measured without it.
    pub tls_bytes: Option<Estimate>,
}

/// Whether the trial held its pool, and sent and got the heartbeats that it should.
fn is_sound(trial: &Trial) -> bool {
    let number = |param: Param| trial.at.get(param).number();
    let due_per_s = number(Param::Connections)
        .zip(number(Param::Heartbeat))
        .map(|(pool, period)| pool / period);
    let has_beats = trial.value(Metric::HeartbeatsPerS) >= due_per_s.map(|it| it * RATE_ACHIEVED);
    match trial.verdict {
        Verdict::Invalid | Verdict::Throttled | Verdict::Overloaded | Verdict::Unsteady => false,
        Verdict::ClientBound => has_beats,
        _ => true,
    }
}

/// The slope and the intercept in each repetition that has this metric for all of several pools.
fn lines(curve: &[&PointSummary], metric: Metric) -> BTreeMap<u32, (f64, f64)> {
    let mut repetitions: BTreeMap<u32, Vec<(f64, f64)>> = BTreeMap::new();
    for trial in curve.iter().flat_map(|point| &point.trials).filter(|it| is_sound(it)) {
        let pair = trial.at.get(Param::Connections).number().zip(trial.value(metric));
        repetitions.entry(trial.repetition).or_default().extend(pair);
    }
    let line = |(repetition, pairs): (u32, Vec<(f64, f64)>)| {
        let slope = Line::through(&pairs).map_or(0.0, |line| line.slope);
        let rests = pairs.iter().map(|(pool, value)| value - slope * pool);
        (pairs.len() > 1 && pairs.len() == curve.len())
            .then(|| (repetition, (slope, rests.sum::<f64>() / pairs.len() as f64)))
    };
    repetitions.into_iter().filter_map(line).collect()
}

/// By repetition. With one pool, that is how much the server grew when the pool was opened.
fn bytes(curve: &[&PointSummary]) -> BTreeMap<u32, f64> {
    let [only] = curve else {
        return lines(curve, Metric::ServerMemoryBytes)
            .into_iter()
            .map(|(at, it)| (at, it.0))
            .collect();
    };
    let growth = Metric::ServerMemoryBytesPerConnection;
    only.trials
        .iter()
        .filter(|it| is_sound(it))
        .filter_map(|it| Some((it.repetition, it.value(growth)?)))
        .collect()
}

/// A point without what says how large its pool is.
pub(crate) fn without_pool(at: &Coordinates) -> Coordinates {
    at.without(&Vec::from_iter(Param::all().filter(|key| key.describes_pool())))
}

fn pools(curve: &[&PointSummary]) -> Vec<u64> {
    let sizes = curve.iter().filter_map(|it| it.at.get(Param::Connections).number());
    let mut sizes = Vec::from_iter(sizes.map(|size| size as u64));
    sizes.sort_unstable();
    sizes
}

/// The indices of the idle points that have a sound trial, in groups that differ only in the pool.
fn curves(keys: &[Param], summary: &[PointSummary]) -> Vec<Vec<usize>> {
    let has_cost =
        |index: &usize| summary[*index].is_idle() && summary[*index].trials.iter().any(is_sound);
    group::in_order((0..summary.len()).filter(has_cost), |index| summary[*index].at.select(keys))
}

/// Each cost of each idle point, by repetition. All pools of a curve get the same costs. A trial
/// that lost connections or heartbeats is left out.
pub(crate) fn by_repetition(
    experiment: &ExperimentRecord,
    summary: &[PointSummary],
) -> Vec<(usize, Metric, BTreeMap<u32, f64>)> {
    let keys = keys_beside(experiment, Along::Pool);
    let indices = curves(&keys, summary);
    let curves = Vec::from_iter(
        indices.iter().map(|it| Vec::from_iter(it.iter().map(|index| &summary[*index]))),
    );
    let but_tls = Vec::from_iter(keys.iter().copied().filter(|key| *key != Param::Tls));
    let has_tls = |curve: &[&PointSummary]| *curve[0].at.get(Param::Tls) == true.into();
    let mut costs = Vec::new();
    for (curve, indices) in curves.iter().zip(&indices) {
        // A server that goes on running reuses the memory of one pool for the next.
        let is_reused =
            curve.len() > 1 && experiment.running.contains_key(&experiment.server_of(&curve[0].at));
        let own = if is_reused { BTreeMap::new() } else { bytes(curve) };
        let cpu = lines(curve, Metric::ServerCpu);
        let plain = curves.iter().filter(|it| has_tls(curve) && !has_tls(it)).find(|it| {
            it[0].at.select(&but_tls) == curve[0].at.select(&but_tls) && pools(it) == pools(curve)
        });
        let plain = plain.map(|it| bytes(it)).unwrap_or_default();
        let all = [
            (
                Metric::TlsBytesPerConnection,
                BTreeMap::from_iter(
                    own.iter().filter_map(|(at, bytes)| Some((*at, bytes - plain.get(at)?))),
                ),
            ),
            (Metric::BytesPerConnection, own),
            (
                Metric::CpuPerThousandConnections,
                cpu.iter().map(|(at, line)| (*at, line.0 * 1000.0)).collect(),
            ),
            (Metric::BackgroundCpu, cpu.iter().map(|(at, line)| (*at, line.1)).collect()),
        ];
        costs.extend(
            indices
                .iter()
                .flat_map(|index| all.clone().map(|(metric, values)| (*index, metric, values))),
        );
    }
    costs
}

/// The costs of a run, in its order.
pub fn idle_costs(run: &Run) -> Vec<IdleCost> {
    let cost = |indices: Vec<usize>| {
        let curve = Vec::from_iter(indices.iter().map(|index| &run.summary[*index]));
        (!curve[0].is_control()).then(|| IdleCost {
            at: without_pool(&curve[0].at),
            pools: pools(&curve),
            bytes: curve[0].estimate(Metric::BytesPerConnection),
            cpu_per_thousand: curve[0].estimate(Metric::CpuPerThousandConnections),
            background_cpu: curve[0].estimate(Metric::BackgroundCpu),
            tls_bytes: curve[0].estimate(Metric::TlsBytesPerConnection),
        })
    };
    curves(&keys_beside(&run.manifest.experiment, Along::Pool), &run.summary)
        .into_iter()
        .filter_map(cost)
        .collect()
}
