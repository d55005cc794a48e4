//! Changes in amounts that can be zero: the costs of an idle connection, and a capacity that some
//! searches did not find.

use hotcold_measurement::metric::Metric;
use hotcold_model::cell::Cell;
use hotcold_model::group;

use super::adjust::{ALLOWANCE, Drift};
use super::side::{Matching, Pooled};
use crate::contrast::Contrast;
use crate::idle::without_pool;

/// An amount below which differences mean nothing: 16 bytes, or 0.05 % of a core.
fn floor(metric: Metric, reference: &[f64]) -> f64 {
    match metric {
        Metric::MaxRatePerS => reference.iter().fold(0.1, |most, it| it.max(most)) / 1e4,
        _ if metric.is_memory() => 16.0,
        _ => 5e-4,
    }
}

/// The change in such an amount.
pub(super) fn contrast(point: [&Pooled<'_>; 2], metric: Metric, by_run: bool) -> Option<Contrast> {
    let [ours, theirs] = point.map(|side| side.amounts(metric, by_run));
    Contrast::of_means(&ours, &theirs, floor(metric, &ours))
}

/// The same between single runs. These amounts have no slope on the yardsticks, so the interval
/// holds both if they follow the machine's speed in full, and if they do not.
pub(super) fn allowing_for(drift: &Drift, contrast: Contrast, metric: Metric) -> Contrast {
    let sign = if metric == Metric::MaxRatePerS { 1.0 } else { -1.0 };
    let shift = drift.yardsticks[0].map_or(0.0, |ratio| sign * ratio.ln());
    contrast.widened(0.0, 2.0 * ALLOWANCE.powi(2)).or_shifted(shift)
}

/// The costs by which a set of idle pools is judged, unless the user names a metric. One pool
/// cannot tell the connections' CPU time from the server's background, so there both count.
pub(super) fn usual_costs(pools: &[&Pooled<'_>]) -> Vec<Metric> {
    let has = |metric| pools[0].trials().any(|it| it.value(metric).is_some());
    let cpu = if pools.len() > 1 { Metric::CpuPerThousandConnections } else { Metric::ServerCpu };
    let memory = has(Metric::ServerMemoryBytes).then_some(Metric::BytesPerConnection);
    memory.into_iter().chain([cpu]).collect()
}

/// Groups pairs of idle points that differ only in their pool.
pub(super) fn by_curve<'a, 'r>(
    pairs: impl Iterator<Item = [&'a Pooled<'r>; 2]>,
    matching: &Matching,
) -> Vec<Vec<[&'a Pooled<'r>; 2]>> {
    group::in_order(pairs, |[ours, _]| -> Vec<Cell> { matching.key(&without_pool(ours.at)) })
}
