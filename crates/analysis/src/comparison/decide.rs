//! Turns each change's interval into a decision.

use std::collections::BTreeMap;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::cell::Cell;
use hotcold_model::group;

use super::adjust::ALLOWANCE;
use super::result::{Change, Comparison, Decision, Doubt, Flaw};
use crate::contrast::Contrast;
use crate::paired;
use crate::statistics::{CONFIDENCE, holm};
use hotcold_measurement::verdict::Verdict;

const ALPHA: f64 = 1.0 - CONFIDENCE;

/// The ratios at which a change begins to matter.
#[derive(Clone, Copy)]
struct Bounds {
    worse: f64,
    surely_worse: f64,
    better: f64,
}

impl Bounds {
    /// `offset` is how far any point may be off, on a log scale.
    fn of(change: &Change, threshold: f64, offset: f64) -> Self {
        let (down, up) = (1.0 - threshold, 1.0 + threshold);
        match change.is_less_better() {
            true => Self { worse: up, surely_worse: up * offset.exp(), better: down },
            false => Self { worse: down, surely_worse: down / offset.exp(), better: up },
        }
    }
}

/// Whether `ratio` is further from no change than `bound` is, on the same side.
fn is_beyond(ratio: f64, bound: f64) -> bool {
    if bound < 1.0 { ratio < bound } else { ratio > bound }
}

/// What keeps a point from being judged at all, if anything does.
fn flaw(change: &Change) -> Option<Doubt> {
    match change.verdict {
        Verdict::Invalid => Some(Doubt::Invalid),
        Verdict::Throttled => Some(Doubt::Throttled),
        _ => change.is_unsteady.then_some(Doubt::Unsteady),
    }
}

/// The p-value for the true ratio being beyond the bound. It is 1 if the estimate is not beyond the
/// bound, or if the point cannot be judged.
fn p_beyond(change: &Change, contrast: Option<Contrast>, bound: f64) -> f64 {
    let beyond = contrast.filter(|contrast| is_beyond(contrast.ratio(), bound));
    beyond
        .filter(|_| flaw(change).is_none())
        .and_then(|contrast| contrast.p_value(bound))
        .unwrap_or(1.0)
}

/// What keeps every point from being judged, if anything does.
pub(super) fn doubt_of_all(comparison: &Comparison) -> Option<Doubt> {
    let mixes_machines = comparison.obstacles.iter().any(|it| matches!(it.flaw, Flaw::Machine));
    match () {
        () if comparison.mixes_methods() => Some(Doubt::Method),
        () if comparison.mixes_builds => Some(Doubt::Build),
        () if comparison.mixes_accounting => Some(Doubt::Accounting),
        () => (mixes_machines && !comparison.is_relative()).then_some(Doubt::Machine),
    }
}

/// How far the worst moved control is from 100 %, on a log scale. Any point may be off by as much.
fn control_offset(comparison: &Comparison) -> f64 {
    let offset = |flaw: &Flaw| match flaw {
        Flaw::ControlMoved { ratio, .. } => ratio.value.ln().abs(),
        _ => 0.0,
    };
    comparison.obstacles.iter().map(|it| offset(&it.flaw)).fold(0.0, f64::max)
}

/// Whether the whole interval lies beyond the bound (`true`), or wholly short of it (`false`).
fn side_of(contrast: Contrast, bound: f64) -> Option<bool> {
    let (low, high) = contrast.estimate().interval?;
    (is_beyond(low, bound) == is_beyond(high, bound)).then(|| is_beyond(low, bound))
}

/// Why a change's interval includes the bound.
fn why_open(change: &Change, bound: f64) -> Doubt {
    let Some(contrast) = change.deciding().filter(|it| it.estimate().interval.is_some()) else {
        return Doubt::NoInterval;
    };
    let unsupported =
        change.adjusted.filter(|_| change.is_adjusted).map_or(0.0, |it| it.unsupported.abs());
    // A systematic doubt is named if it is large, or if it alone keeps the point open.
    let is_alone = side_of(contrast.unshifted(), bound).is_some();
    let notable = ALLOWANCE * if is_alone { 1.0 } else { 3.0 };
    match () {
        () if contrast == contrast.unshifted()
            || unsupported.max(change.by_load.abs()) <= notable =>
        {
            Doubt::TooClose
        }
        () if unsupported > change.by_load.abs() => Doubt::Yardstick,
        () => Doubt::Load,
    }
}

pub(super) fn judge(comparison: &mut Comparison) {
    let has_ratios_beside = comparison.beside.is_relative();
    let doubt_of_all = doubt_of_all(comparison);
    let (threshold, offset) = (comparison.threshold, control_offset(comparison));
    let bounds = |change: &Change| Bounds::of(change, threshold, offset);
    let mut judged: Vec<&mut Change> = comparison
        .changes
        .iter_mut()
        .filter(|change| change.outcome == Decision::Undecided)
        .collect();
    let stand_out = |of: fn(&Change) -> Option<Contrast>, bound: fn(Bounds) -> f64| {
        holm(
            &Vec::from_iter(judged.iter().map(|it| p_beyond(it, of(it), bound(bounds(it))))),
            ALPHA,
        )
    };
    let surely_worse = stand_out(Change::deciding, |it| it.surely_worse);
    let worse = stand_out(Change::deciding, |it| it.worse);
    let better = stand_out(Change::deciding, |it| it.better);
    let (ratio_is_worse, count) = (stand_out(|it| it.beside, |it| it.surely_worse), judged.len());
    for (index, change) in judged.iter_mut().enumerate() {
        let bounds = bounds(change);
        // Neither the server's memory nor its CPU time for a request depends on which side is the limit.
        let needs_full_server = paired::absolute(change.metric) != Metric::ServerCpuUsPerRequest
            && !change.metric.is_memory();
        // A ratio is often tighter than an adjusted change. If it surely fell, the adjusted change
        // has only to show that this point lost, and not that its baseline gained.
        let is_shown_by_ratio = |contrast: Contrast| {
            has_ratios_beside
                && change.is_adjusted
                && ratio_is_worse[index]
                && is_beyond(contrast.ratio(), bounds.worse)
                && contrast.estimate().excludes(1.0)
        };
        let undecided = |doubt: Doubt| (Decision::Undecided, Some(doubt));
        (change.outcome, change.doubt) = match change.deciding() {
            _ if let Some(flaw) = flaw(change) => undecided(flaw),
            None => undecided(Doubt::NoValue),
            Some(_) if let Some(doubt) = doubt_of_all => undecided(doubt),
            Some(contrast) if contrast.estimate().interval.is_none() => {
                undecided(Doubt::NoInterval)
            }
            Some(_) if !(change.is_free_of_drift || change.is_adjusted || change.is_paced) => {
                undecided(Doubt::Drift)
            }
            Some(contrast) if surely_worse[index] || is_shown_by_ratio(contrast) => {
                (Decision::Regression, None)
            }
            Some(_) if worse[index] => undecided(Doubt::Control),
            Some(contrast)
                if change.verdict == Verdict::ClientBound
                    && needs_full_server
                    && !is_beyond(contrast.ratio(), bounds.worse) =>
            {
                undecided(Doubt::ClientBound)
            }
            Some(contrast) if side_of(contrast, bounds.worse) != Some(false) => {
                let alpha = if is_beyond(contrast.ratio(), bounds.worse) {
                    ALPHA / count as f64
                } else {
                    ALPHA
                };
                let doubt = why_open(change, bounds.worse);
                change.needed = contrast
                    .units_to_tell_from(bounds.worse, alpha)
                    .filter(|_| doubt == Doubt::TooClose);
                undecided(doubt)
            }
            Some(_) if better[index] => (Decision::Improvement, None),
            Some(_) => (Decision::Clean, None),
        };
    }
}

/// Looks for signs that the baseline itself got slower, which would look like a gain for every
/// other backend. This takes two or more other backends. The baseline is suspect if none of them
/// rules out such a gain. It is also suspect if two clearly gain and the rest do not, because the
/// rest may be built on the baseline, as `mio` is on epoll. A suspect baseline is a warning.
pub(super) fn watch_baseline(comparison: &mut Comparison, baseline: &BTreeMap<Param, String>) {
    let pool_varies = baseline.keys().any(|key| key.describes_pool());
    let is_shared =
        |key: Param| !(baseline.contains_key(&key) || (pool_varies && key.describes_pool()));
    // Real servers lack some parameters, and still share their baseline with the built-in ones.
    let is_universal = |key: Param| {
        !key.is_of_some_servers()
            || comparison.changes.iter().all(|change| *change.at.get(key) != Cell::Missing)
    };
    let keys: Vec<Param> = Coordinates::params(comparison.changes.iter().map(|change| &change.at))
        .into_iter()
        .filter(|key| key.is_workload() && is_shared(*key) && is_universal(*key))
        .collect();

    let others = comparison.changes.iter().filter(|change| {
        change.metric.is_relative()
            && !matches!(change.outcome, Decision::Baseline | Decision::Control)
    });
    let groups = group::in_order(others, |change| (change.side, change.at.select(&keys)));
    let slower_baseline = 1.0 / (1.0 - comparison.threshold);
    let (mut suspects, mut all_lost) = (Vec::new(), 0);
    for group in groups.iter().filter(|group| group.len() > 1) {
        let all = |test: &dyn Fn(f64, f64) -> bool| {
            group.iter().all(|change| {
                change
                    .raw
                    .and_then(|contrast| contrast.estimate().interval)
                    .is_some_and(|(low, high)| test(low, high))
            })
        };
        let gains_clearly = |change: &&&Change| {
            change.raw.is_some_and(|contrast| {
                contrast.ratio() > slower_baseline
                    && contrast.estimate().interval.is_some_and(|(low, _)| low > 1.0)
            })
        };
        if group.iter().filter(gains_clearly).count() > 1
            || all(&|low, high| low > 1.0 || (high > slower_baseline && low * high > 1.0))
        {
            suspects.push(group[0].at.clone());
        }
        all_lost += usize::from(all(&|_, high| high < 1.0));
    }
    (comparison.suspect_baselines, comparison.all_lost) = (suspects, all_lost);
}
