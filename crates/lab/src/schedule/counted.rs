//! Counted guests need no turns: neither the host's speed nor the other guests change a count.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_measurement::Measurement;
use hotcold_model::{Problem, group};
use rand::RngExt;

use crate::batch::Batch;
use crate::pace::longest_warming;
use crate::rigs::{Rigs, TrialId};
use crate::session::Task;

/// Every guest gets the same loads in the same order, so that their counts pair up closely.
pub fn measure(
    task: &Task<'_>,
    rigs: &mut dyn Rigs,
    (repetition, batch): (u32, &Batch),
    advance: &mut dyn FnMut(Duration),
) -> Result<BTreeMap<TrialId, Measurement>, Problem> {
    let seed = task.rng(repetition, u64::MAX).random();
    let load = |index: usize| {
        let point = &task.plan.points[index].point;
        point.load(index, seed, longest_warming(point).max(task.settings.warmup))
    };
    let loads = group::in_order(batch.points().map(load), |it| task.rig_numbers[it.id]);
    let guests = rigs.count(repetition, &loads, task.settings.duration, advance)?;
    let trials = guests.into_iter().enumerate().flat_map(|(guest, points)| {
        points.into_iter().map(move |(point, it)| (task.trial(guest, point), it))
    });
    Ok(trials.collect())
}
