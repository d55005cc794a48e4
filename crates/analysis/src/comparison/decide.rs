//! Turns each change's interval into a decision.

use std::collections::BTreeMap;

use hotcold_experiment::metric::{Direction, Metric};
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::group;

use super::result::{Change, Comparison, Decision, Doubt};
use crate::statistics::{CONFIDENCE, Contrast, holm};
use crate::verdict::Verdict;

const ALPHA: f64 = 1.0 - CONFIDENCE;

/// The ratios at which a change begins to matter.
#[derive(Clone, Copy)]
struct Bounds {
    worse: f64,
    better: f64,
}

impl Bounds {
    fn of(comparison: &Comparison) -> Self {
        let (down, up) = (1.0 - comparison.threshold, 1.0 + comparison.threshold);
        match comparison.metric.direction() {
            Direction::Lower => Self { worse: up, better: down },
            _ => Self { worse: down, better: up },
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
fn p_beyond(change: &Change, bound: f64) -> f64 {
    let beyond = change.deciding.filter(|contrast| is_beyond(contrast.ratio(), bound));
    beyond
        .filter(|_| flaw(change).is_none())
        .and_then(|contrast| contrast.p_value(bound))
        .unwrap_or(1.0)
}

pub(super) fn judge(comparison: &mut Comparison) {
    let bounds = Bounds::of(comparison);
    let can_decide = comparison.is_relative() || comparison.allows_for_drift();
    let mixes_methods = comparison.mixes_methods();
    // The server's CPU time for a request does not depend on which side is the limit.
    let needs_full_server = comparison.metric != Metric::RelativeEfficiency;
    let mut judged: Vec<&mut Change> = comparison
        .changes
        .iter_mut()
        .filter(|change| change.outcome == Decision::Undecided)
        .collect();
    let stand_out = |bound: f64| {
        holm(&judged.iter().map(|change| p_beyond(change, bound)).collect::<Vec<_>>(), ALPHA)
    };
    let (worse, better, count) = (stand_out(bounds.worse), stand_out(bounds.better), judged.len());
    for (index, change) in judged.iter_mut().enumerate() {
        let rules_out = |contrast: Contrast| {
            contrast.estimate().interval.is_some_and(|(low, high)| {
                !is_beyond(low, bounds.worse) && !is_beyond(high, bounds.worse)
            })
        };
        let undecided = |doubt: Doubt| (Decision::Undecided, Some(doubt));
        (change.outcome, change.doubt) = match change.deciding {
            _ if let Some(flaw) = flaw(change) => undecided(flaw),
            None => undecided(Doubt::NoValue),
            Some(_) if mixes_methods => undecided(Doubt::Method),
            Some(_) if !can_decide => undecided(Doubt::Drift),
            Some(_) if worse[index] => (Decision::Regression, None),
            Some(contrast)
                if change.verdict == Verdict::ClientBound
                    && needs_full_server
                    && !is_beyond(contrast.ratio(), bounds.worse) =>
            {
                undecided(Doubt::ClientBound)
            }
            Some(contrast) if !rules_out(contrast) => {
                let alpha = if is_beyond(contrast.ratio(), bounds.worse) {
                    ALPHA / count as f64
                } else {
                    ALPHA
                };
                change.needed = contrast.units_to_tell_from(bounds.worse, alpha);
                undecided(if contrast.estimate().interval.is_some() {
                    Doubt::TooClose
                } else {
                    Doubt::NoInterval
                })
            }
            Some(_) if better[index] => (Decision::Improvement, None),
            Some(_) => (Decision::Clean, None),
        };
    }
}

/// Looks for signs that the baseline itself got slower, which would look like a gain for every
/// other backend. This takes two or more other backends. The baseline is suspect if none of them
/// rules out such a gain. It is also suspect if two clearly gain and the rest do not, because the
/// rest may be built on the baseline, as `mio` is on epoll. A suspect baseline keeps the comparison
/// from being clean.
pub(super) fn watch_baseline(comparison: &mut Comparison, baseline: &BTreeMap<Param, String>) {
    let pool_varies = baseline.keys().any(|key| key.describes_pool());
    let is_shared =
        |key: Param| !(baseline.contains_key(&key) || (pool_varies && key.describes_pool()));
    // Real servers lack some parameters, and still share their baseline with the built-in ones.
    let is_universal = |key: Param| {
        !key.is_of_some_servers()
            || comparison.changes.iter().all(|change| *change.at.get(key) != Cell::Missing)
    };
    let keys: Vec<Param> = Param::all()
        .filter(|key| key.is_workload() && is_shared(*key) && is_universal(*key))
        .collect();

    let others = comparison
        .changes
        .iter()
        .filter(|change| !matches!(change.outcome, Decision::Baseline | Decision::Control));
    let groups = group::in_order(others, |change| (change.side, change.at.select(&keys)));
    let slower_baseline = 1.0 / (1.0 - comparison.threshold);
    let (mut suspects, mut all_lost) = (Vec::new(), 0);
    for group in groups.iter().filter(|group| group.len() > 1) {
        let all = |test: &dyn Fn(f64, f64) -> bool| {
            group.iter().all(|change| {
                change
                    .deciding
                    .and_then(|contrast| contrast.estimate().interval)
                    .is_some_and(|(low, high)| test(low, high))
            })
        };
        let gains_clearly = |change: &&&Change| {
            change.deciding.is_some_and(|contrast| {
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
