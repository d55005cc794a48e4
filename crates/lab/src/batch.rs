//! Divides a plan into batches. A batch is a set of points whose rigs exist at the same time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use hotcold_experiment::plan::{Plan, Planned};

const MAX_RIGS: usize = 24;

/// A batch is saved only when it is complete, so these limits bound what an interruption can lose.
const MAX_MEASURING: Duration = Duration::from_secs(30);
const MAX_POINTS: usize = 200;

/// Points that are compared with one baseline, and therefore get the same number of slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// The baseline first, then the others.
    pub points: Vec<usize>,
    /// A group whose rigs cannot all exist at once is split. Each part measures the baseline for
    /// its own ratios, but only the first part stores the baseline's trial.
    pub stores_baseline: bool,
}

/// Points whose rigs exist at the same time.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Its points, by baseline.
    pub groups: Vec<Group>,
}

impl Batch {
    /// The index of each point that it measures.
    pub fn points(&self) -> impl Iterator<Item = usize> + '_ {
        self.groups.iter().flat_map(|group| group.points.iter().copied())
    }

    /// One point from each rig of the batch.
    pub fn rigs<'a>(&self, plan: &'a Plan) -> Vec<&'a Planned> {
        let mut seen = HashSet::new();
        self.points()
            .map(|index| &plan.points[index])
            .filter(|planned| seen.insert(planned.rig()))
            .collect()
    }

    /// The index of each point whose trial it stores.
    pub fn stored_points(&self) -> impl Iterator<Item = usize> + '_ {
        self.groups.iter().flat_map(|group| {
            group.points.iter().copied().skip(usize::from(!group.stores_baseline))
        })
    }
}

/// A number for each point's rig.
pub fn rig_numbers(plan: &Plan) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |planned: &Planned| {
        let next = numbers.len();
        *numbers.entry(planned.rig()).or_insert(next)
    };
    plan.points.iter().map(number).collect()
}

/// The batches of a plan whose trials last `duration`. Each holds at most so many connections.
pub fn divide(plan: &Plan, duration: Duration, connection_budget: u64) -> Vec<Batch> {
    let rigs = rig_numbers(plan);
    let fit_together = |points: &mut dyn Iterator<Item = usize>| {
        let pools: BTreeMap<usize, u32> =
            points.map(|index| (rigs[index], plan.points[index].point.connections())).collect();
        let connections: u64 = pools.values().map(|pool| u64::from(*pool)).sum();
        pools.len() == 1 || (pools.len() <= MAX_RIGS && connections <= connection_budget)
    };
    let mut members: BTreeMap<(usize, usize), BTreeSet<(usize, usize)>> = BTreeMap::new();
    for (index, planned) in plan.points.iter().enumerate() {
        let others = members.entry((rigs[planned.baseline], planned.baseline)).or_default();
        others.extend(Some((rigs[index], index)).filter(|_| index != planned.baseline));
    }

    let mut groups = Vec::new();
    for ((_, baseline), others) in members {
        let mut group = Group { points: vec![baseline], stores_baseline: true };
        for (_, index) in others {
            let size = group.points.len();
            if size > 1
                && (size >= MAX_POINTS
                    || !fit_together(&mut group.points.iter().copied().chain([index])))
            {
                groups.push(std::mem::replace(
                    &mut group,
                    Group { points: vec![baseline], stores_baseline: false },
                ));
            }
            group.points.push(index);
        }
        groups.push(group);
    }

    let mut batches: Vec<Batch> = Vec::new();
    for group in groups {
        let takes = |batch: &&mut Batch| {
            let size = batch.points().count() + group.points.len();
            group.stores_baseline
                && size <= MAX_POINTS
                && duration * size as u32 <= MAX_MEASURING
                && fit_together(&mut batch.points().chain(group.points.iter().copied()))
        };
        match batches.last_mut().filter(takes) {
            Some(batch) => batch.groups.push(group),
            None => batches.push(Batch { groups: vec![group] }),
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use hotcold_experiment::parameter::{Point, Pool};
    use hotcold_model::choice::Hot;

    use super::*;

    /// Each point is given as its pool size, its hot count and the index of its baseline.
    fn plan(points: impl IntoIterator<Item = (u32, u32, usize)>) -> Plan {
        let planned = |(pool, hot, baseline)| Planned {
            point: Point {
                pool: Pool::Connections(pool),
                hot: Hot::Count(hot),
                ..Point::default()
            },
            server: Default::default(),
            external: false,
            baseline,
        };
        Plan {
            points: points.into_iter().map(planned).collect(),
            baseline: BTreeMap::new(),
            baseline_phrase: String::new(),
            swept: Vec::new(),
            idle_duration: None,
            idle_watch: Duration::ZERO,
        }
    }

    #[test]
    fn points_that_differ_in_load_share_a_rig_and_a_batch_until_it_takes_too_long() {
        let plan = plan([(10, 1, 0), (20, 1, 0), (10, 2, 2), (20, 2, 2)]);
        assert_eq!(rig_numbers(&plan), [0, 1, 0, 1]);
        assert_eq!(divide(&plan, Duration::from_secs(1), 1000).len(), 1);
        assert_eq!(divide(&plan, Duration::from_secs(60), 1000).len(), 2);
    }

    #[test]
    fn a_large_group_is_cut_up_with_its_baseline_in_every_part_but_stored_once() {
        let batches = divide(
            &plan((0..60).map(|index| (10 + index, 1, 0))),
            Duration::from_millis(1),
            50_000,
        );
        assert_eq!(batches.len(), 3);
        assert!(batches.iter().all(|batch| batch.points().next() == Some(0) && batch.points().count() <= MAX_RIGS));
        assert!(batches.iter().flat_map(Batch::stored_points).eq(0..60));
    }
}
