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
use hotcold_analysis::watch::Watch;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::Measurement;
use hotcold_model::choice::ScheduleKind;
use hotcold_model::{Problem, group, text};
use rand::seq::SliceRandom;

use self::alone::{Alone, SideBySide};
use self::duet::Duet;
use self::once::Once;
use self::turns::Turns;
use crate::batch::Batch;
use crate::inspection::inspect;
use crate::rigs::{Rigs, TrialId};
use crate::session::{Session, Task};

/// Idle pools are measured side by side if their windows are longer than this, and as long as their
/// servers together use at most this share of a core.
const LONG: Duration = Duration::from_secs(5);
const MOST_IDLE_CPU: f64 = 0.25;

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
    /// Why a server has to be alone, unless the user chose that.
    pub isolated: BTreeMap<String, Isolation>,
    /// What was seen of the servers that were watched.
    pub watches: BTreeMap<String, Watch>,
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

/// The share of a core that a point's server takes, if it is an idle pool with a long window and that
/// share is known.
fn idle_cpu(task: &Task<'_>, index: usize) -> Option<f64> {
    let pace = task.pace(index);
    let (point, server) = (&pace.planned.point, &pace.planned.server);
    let is_known = task.watches.contains_key(&server.name)
        || (server.timers.is_some() && point.heartbeat.is_none());
    let is_long = alone::length(pace, task.settings.duration) > LONG;
    (is_known
        && is_long
        && point.hot_count() == 0
        && point.reopening().is_none()
        && !point.behaviour().spins)
        .then_some(pace.habits.idle_cpu)
}

/// Divides such points into sets that can be measured side by side.
fn companies(task: &Task<'_>, points: Vec<usize>) -> Vec<Vec<usize>> {
    let mut sets = Vec::<Vec<usize>>::new();
    for index in points {
        let has_room = |set: &&mut Vec<usize>| {
            let cpu: f64 = set.iter().chain([&index]).filter_map(|it| idle_cpu(task, *it)).sum();
            cpu <= MOST_IDLE_CPU
                && task.company(set[0]) == task.company(index)
                && set.iter().all(|it| task.rig_numbers[*it] != task.rig_numbers[index])
        };
        match sets.iter_mut().find(has_room) {
            Some(set) => set.push(index),
            None => sets.push(vec![index]),
        }
    }
    sets
}

impl Choice {
    /// Watches each server that does not describe itself, unless the user vouches that it can take turns.
    pub(crate) fn make(
        task: &Task<'_>,
        rigs: &mut dyn Rigs,
        batches: &[Batch],
    ) -> Result<Self, Problem> {
        let (points, settings) = (&task.plan.points, &task.settings);
        let may_watch = !settings.is_counted() && settings.schedule != Some(ScheduleKind::Turns);
        let unknown =
            (0..points.len()).filter(|it| may_watch && points[*it].server.timers.is_none());
        let mut choice =
            Self { watches: watch::watch(task, rigs, batches, unknown)?, ..Self::default() };
        let task = &choice.informed(task);
        for own in group::in_order(0..points.len(), |index| &points[*index].server.name) {
            let server = &points[own[0]].server;
            let mut taking_turns = own.iter().filter(|it| !points[**it].point.measures_cold());
            let isolation = taking_turns.find_map(|it| watch::isolation(task.pace(*it).habits));
            let schedule = match (settings.schedule, isolation) {
                _ if task.is_shared(own[0]) || settings.is_counted() => ScheduleKind::Alone,
                (Some(ScheduleKind::Duet), Some(why)) if why != Isolation::Growth => {
                    let does = match why {
                        Isolation::Pauses(_) => "pauses under load".into(),
                        Isolation::Trend => "keeps changing its speed".into(),
                        Isolation::Timer(period) => {
                            format!("has work that repeats every {}", text::duration(period))
                        }
                        _ => "uses CPU time without load".into(),
                    };
                    let cause =
                        format!("{} {does}, so it cannot be measured in a duet", server.name);
                    return Err(Problem::new(cause, "set `schedule = \"alone\"`"));
                }
                (Some(chosen), _) => chosen,
                (None, Some(why)) => {
                    choice.isolated.insert(server.name.clone(), why);
                    ScheduleKind::Alone
                }
                (None, None) => ScheduleKind::Turns,
            };
            choice.schedules.insert(server.name.clone(), schedule);
        }
        if task.settings.schedule.is_none() {
            choice.follow_partners(task.plan);
        }
        Ok(choice)
    }

    fn informed<'a>(&self, task: &Task<'a>) -> Task<'a> {
        Task { watches: self.watches.clone(), ..task.clone() }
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
        let (held, lone): (Vec<usize>, Vec<usize>) = batch
            .points()
            .filter(is_alone)
            .partition(|it| !self.is_literal && idle_cpu(task, *it).is_some());
        // An idle pool gets a server that no hot load has made grow, and a storm one that has had none.
        let rig = |index: &usize| {
            let point = &planned(index).point;
            (task.rig_numbers[*index], point.hot_count() == 0, point.storm.map(|_| *index))
        };
        let lone = group::in_order(lone, rig).into_iter().map(|points| -> Sitting {
            (if self.is_literal { Box::new(Once) } else { Box::new(Alone) }, vec![points])
        });
        let held = companies(task, held)
            .into_iter()
            .map(|it| -> Sitting { (Box::new(SideBySide), vec![it]) });
        let mut sittings = Vec::from_iter(together.chain(lone).chain(held));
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
        let task = &self.informed(task);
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
