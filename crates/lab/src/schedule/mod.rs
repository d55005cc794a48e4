//! The schedules, and which of them each point gets.

mod alone;
mod counted;
mod duet;
mod once;
mod turns;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::Measurement;
use hotcold_model::choice::ScheduleKind;
use hotcold_model::{Problem, group};
use rand::seq::SliceRandom;

use self::alone::Alone;
use self::duet::Duet;
use self::once::Once;
use self::turns::Turns;
use crate::batch::Batch;
use crate::inspection::inspect;
use crate::rigs::{Rigs, TrialId};
use crate::session::{Session, Task};

/// A way to find what each rig would do alone, under long and steady load.
trait Schedule {
    /// Gives every trial of the session its slices.
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem>;
}

/// How each server is measured. It is decided before a run's first trial, and never changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// By the server's name. One that is missing takes turns.
    pub schedules: BTreeMap<String, ScheduleKind>,
    /// What was seen of the servers that the watch sent off alone.
    pub habits: BTreeMap<String, Isolation>,
    /// Whether each point instead gets just the warm-up and the window that the settings give.
    pub is_literal: bool,
}

/// A schedule, with the groups of points whose rigs it needs at the same time.
type Sitting = (Box<dyn Schedule>, Vec<Vec<usize>>);

/// Puts together the groups of points that have a rig in common, directly or through other groups.
fn linked(
    groups: impl Iterator<Item = Vec<usize>>,
    rig_numbers: &[usize],
) -> impl Iterator<Item = Vec<Vec<usize>>> {
    let rigs = |set: &[Vec<usize>]| {
        BTreeSet::from_iter(set.concat().into_iter().map(|it| rig_numbers[it]))
    };
    let mut sets = BTreeMap::<BTreeSet<usize>, _>::new();
    for group in groups {
        let mut set = vec![group];
        let own = rigs(&set);
        set.extend(sets.extract_if(.., |other, _| !other.is_disjoint(&own)).flat_map(|(_, it)| it));
        sets.insert(rigs(&set), set);
    }
    sets.into_values()
}

impl Choice {
    /// Watches each server whose schedule neither the user nor its own description settles.
    pub(crate) fn make(task: &Task<'_>, rigs: &mut dyn Rigs) -> Result<Self, Problem> {
        let (points, mut choice) = (&task.plan.points, Self::default());
        for own in group::in_order(0..points.len(), |index| &points[*index].server.name) {
            let server = &points[own[0]].server;
            // A running server would hold the pools of all its rigs at once.
            let at_its_address =
                (0..points.len()).filter(|it| points[*it].server.address == server.address);
            let is_shared = server.address.is_some()
                && BTreeSet::from_iter(at_its_address.map(|it| task.rig_numbers[it])).len() > 1;
            let schedule = match task.settings.schedule {
                _ if is_shared || task.settings.is_counted() => ScheduleKind::Alone,
                Some(ScheduleKind::Duet)
                    if !server.rests
                        && let Some(habit) = watch::habit(task, rigs, &own)? =>
                {
                    let does = if habit == Isolation::BackgroundWork {
                        "uses CPU time without load"
                    } else {
                        "pauses under load"
                    };
                    let cause =
                        format!("{} {does}, so it cannot be measured in a duet", server.name);
                    return Err(Problem::new(cause, "set `schedule = \"alone\"`"));
                }
                Some(chosen) => chosen,
                None if !server.rests
                    && let Some(habit) = watch::habit(task, rigs, &own)? =>
                {
                    choice.habits.insert(server.name.clone(), habit);
                    ScheduleKind::Alone
                }
                None => ScheduleKind::Turns,
            };
            choice.schedules.insert(server.name.clone(), schedule);
        }
        if task.settings.schedule.is_none() {
            choice.follow_partners(task.plan);
        }
        Ok(choice)
    }

    /// A server that is compared only with lone ones has nobody to take turns with. It is measured
    /// alone too, because short stalls are left out of turns but stay in a long window.
    fn follow_partners(&mut self, plan: &Plan) {
        let name = |index: usize| &plan.points[index].server.name;
        let pairs = plan.points.iter().enumerate().filter(|(index, it)| it.baseline != *index);
        let pairs = pairs.flat_map(|(index, it)| [[index, it.baseline], [it.baseline, index]]);
        let is_alone =
            |[_, other]: &[usize; 2]| self.schedules[name(*other)] == ScheduleKind::Alone;
        let by_server = group::in_order(pairs, |[own, _]| name(*own)).into_iter();
        let lone = Vec::from_iter(
            by_server.filter(|it| it.iter().all(is_alone)).map(|it| name(it[0][0]).clone()),
        );
        self.schedules.extend(lone.into_iter().map(|it| (it, ScheduleKind::Alone)));
    }

    /// Rigs take turns only with those that they are compared with, because every further rig cools
    /// them for longer. Each rig that takes no turns sits by itself.
    fn sittings(&self, task: &Task<'_>, batch: &Batch, repetition: u32) -> Vec<Sitting> {
        let planned = |index: &usize| &task.plan.points[*index];
        // Heartbeats cannot rest, and the little that an idle pool costs would drown in others' work.
        let is_alone = |index: &usize| {
            self.is_literal
                || planned(index).point.measures_cold()
                || self.schedules.get(&planned(index).server.name) == Some(&ScheduleKind::Alone)
        };
        let groups = batch
            .groups
            .iter()
            .map(|it| Vec::from_iter(it.points.iter().copied().filter(|it| !is_alone(it))));
        let together = linked(groups.filter(|group| !group.is_empty()), &task.rig_numbers);
        let together = together.map(|groups| -> Sitting {
            (if task.settings.is_duet() { Box::new(Duet) } else { Box::new(Turns) }, groups)
        });
        // An idle pool gets a server that no hot load has made grow.
        let rig = |index: &usize| (task.rig_numbers[*index], planned(index).point.hot_count() == 0);
        let lone = group::in_order(batch.points().filter(is_alone), rig);
        let alone = |points: Vec<usize>| -> Sitting {
            let pause = match self.habits.get(&planned(&points[0]).server.name) {
                _ if self.is_literal => return (Box::new(Once), vec![points]),
                Some(Isolation::Pauses(length)) => Some(*length),
                _ => None,
            };
            (Box::new(Alone { pause }), vec![points])
        };
        let mut sittings = Vec::from_iter(together.chain(lone.into_iter().map(alone)));
        sittings.shuffle(&mut task.rng(repetition, u64::MAX - 1));
        sittings
    }

    /// Measures a batch on every testbed. `advance` hears of all measured time.
    pub(crate) fn measure(
        &self,
        task: &Task<'_>,
        rigs: &mut dyn Rigs,
        (repetition, batch): (u32, &Batch),
        advance: &mut dyn FnMut(Duration),
    ) -> Result<BTreeMap<TrialId, Measurement>, Problem> {
        if task.settings.is_counted() {
            return counted::measure(task, rigs, (repetition, batch), advance);
        }
        let has_threads = task.plan.points.iter().any(|planned| planned.point.threads() > 1);
        let mut measurements = BTreeMap::new();
        for (schedule, groups) in self.sittings(task, batch, repetition) {
            measurements.extend(task.in_session(
                rigs,
                (repetition, &groups),
                advance,
                |session| {
                    let began = session.rigs.now();
                    schedule.measure(session)?;
                    inspect(session, session.rigs.now() - began, has_threads)?;
                    session.finish()
                },
            )?);
        }
        Ok(measurements)
    }
}
