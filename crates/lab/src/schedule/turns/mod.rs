//! The rigs take short turns in shuffled order, so that the machine's drift cancels in their ratios.
//! This assumes that each server rests between its turns, and runs evenly in them.

mod order;

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_experiment::file::Settings;
use hotcold_measurement::Unrest;
use hotcold_measurement::verdict::WINDOW_ERROR;
use hotcold_model::Problem;
use hotcold_model::wire::load::Window;

use self::order::order;
use super::Schedule;
use super::watch::own_pauses;
use crate::pace::{OPEN_WINDOW, Pace};
use crate::rigs::{RigId, TrialId};
use crate::session::{Ongoing, Session};

/// Shorter slices cancel the machine's drift better, but only down to about this length.
const SHORTEST: Duration = Duration::from_millis(10);

/// The highest ratio of warm-up time to slice length. A shorter `slice` setting is lengthened.
const MOST_WARMING_FOR_SLICE: u32 = 8;

/// The yardsticks run about this often, unless settling and draining would then take most of the time.
const BETWEEN_YARDSTICKS: Duration = Duration::from_millis(20);
const EXCHANGES_BETWEEN_YARDSTICKS: u32 = 20;

type Share = order::Share<TrialId, RigId>;

pub struct Turns;

/// What an external server has done, in its turns and between them.
#[derive(Default)]
struct Conduct {
    cpu_after_turn: Option<Duration>,
    idle_cpu: Duration,
    loaded: Duration,
    paused: Duration,
}

impl Schedule for Turns {
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem> {
        let mut all = Vec::new();
        for group in session.groups.clone() {
            group.iter().try_for_each(|trial| session.find_pace(*trial))?;
            all.extend(shares(session, &group));
        }
        let rate = |(id, trial): (&TrialId, &Ongoing<'_>)| (*id, trial.pace.exchanges_per_s());
        let rates = BTreeMap::from_iter(session.trials.iter().map(rate));
        let (began, mut rng, mut conducts) =
            (session.rigs.now(), session.rng.clone(), BTreeMap::new());
        session.rng.jump();
        for turn in order(all, |trial| rates[&trial], &mut rng) {
            match session.pace(turn[0].point).planned.server.built_in {
                true => _ = take_turn(session, &turn)?,
                false => watch_turn(session, &turn, conducts.entry(turn[0].rig).or_default())?,
            }
        }
        judge(session, conducts, session.rigs.now() - began)
    }
}

/// The trials of a group all get the same number of turns, and of slices in a turn.
fn shares(session: &Session<'_>, group: &[TrialId]) -> Vec<Share> {
    let paces = Vec::from_iter(group.iter().map(|trial| session.pace(*trial)));
    // A point whose requests time out gets one slice, since each slice waits out the timeout.
    let is_sliced = paces.iter().all(|pace| pace.can_be_sliced() && !pace.exchange.is_zero());
    let count = if is_sliced { count(session.settings, &paces) } else { 1 };
    // Sampling an external server takes too much of its core to be done more often.
    let in_a_row = match count > 1 && paces.iter().all(|pace| pace.planned.server.built_in) {
        true => in_a_row(session.settings, count, &paces),
        false => 1,
    };
    group.iter().map(|trial| Share { point: *trial, rig: trial.rig, count, in_a_row }).collect()
}

/// The number of turns. Unless `slice` is set, a rig is measured for about as long as it warms up.
/// Shorter slices would spend more time on warm-ups, and longer ones would cancel less drift.
fn count(settings: &Settings, group: &[Pace<'_>]) -> u32 {
    let length = |pace: &Pace<'_>| {
        let warming = pace.warming() / pace.points_on_rig;
        pace.window(match settings.slice {
            Some(slice) => slice.max(warming / MOST_WARMING_FOR_SLICE),
            None => SHORTEST.max(warming),
        })
    };
    let longest = group.iter().map(length).max().unwrap_or(SHORTEST);
    (settings.duration.div_duration_f64(longest).round() as u32).max(1)
}

/// The slices in each of those turns. The machine's speed can change within a turn, and the
/// yardsticks see it only between slices.
fn in_a_row(settings: &Settings, count: u32, group: &[Pace<'_>]) -> u32 {
    let exchanges = group.iter().map(|pace| pace.exchange * EXCHANGES_BETWEEN_YARDSTICKS);
    let length = exchanges.fold(BETWEEN_YARDSTICKS, Duration::max);
    let fitting = (settings.duration / count).div_duration_f64(length).round() as u32;
    if settings.slice.is_some() { 1 } else { fitting.max(1) }
}

/// Returns how long the server paused.
fn take_turn(session: &mut Session<'_>, turn: &[Share]) -> Result<Duration, Problem> {
    let (duration, mut paused) = (session.settings.duration, Duration::ZERO);
    for Share { point: trial, count, in_a_row, .. } in turn.iter().copied() {
        let measure = |session: &mut Session<'_>, length| match session.load(trial, length).rate {
            Some(_) if session.pace(trial).can_be_cut(length) => open_loop(session, trial, length),
            _ => slice(session, trial, length, count == 1),
        };
        if session.is_search(trial) {
            // A search overloads the server on purpose, so its pauses say nothing about its habits.
            session.in_one_piece(trial, duration, |session, length| {
                measure(session, length).map(drop)
            })?;
            continue;
        }
        let length = session.pace(trial).window(duration / (count * in_a_row));
        for _ in 0..in_a_row {
            paused += measure(session, length)?;
        }
        (session.advance)(duration / count);
    }
    Ok(paused)
}

/// Returns how long the server paused.
fn slice(
    session: &mut Session<'_>,
    trial: TrialId,
    length: Duration,
    is_only: bool,
) -> Result<Duration, Problem> {
    let seen = session.without_stalls(&[trial], length, |session| {
        session.slice(trial, session.warming(trial), is_only, &mut |_| Window::of(length))
    });
    seen.map(|it| own_pauses(&it))
}

/// Few long windows are free of stalls, so an open loop gets short ones. They meet at moments when
/// nothing is in flight, from which a queue starts afresh anyway. Returns how long the server paused.
fn open_loop(
    session: &mut Session<'_>,
    trial: TrialId,
    mut left: Duration,
) -> Result<Duration, Problem> {
    let (mut paused, mut has_begun) = (Duration::ZERO, false);
    while !left.is_zero() {
        let length = if left < OPEN_WINDOW * 2 { left } else { OPEN_WINDOW };
        let seen = session.without_stalls(&[trial], length, |session| {
            let is_warm = std::mem::replace(&mut has_begun, true) && session.was_latest(trial);
            let warmup = if is_warm { Duration::ZERO } else { session.warming(trial) };
            session.slice(trial, warmup, false, &mut |_| Window {
                when_drained: Some(left),
                ..Window::of(length)
            })
        })?;
        paused += own_pauses(&seen);
        let is_over = seen.measured.length < length;
        left = if is_over { Duration::ZERO } else { left.saturating_sub(seen.measured.length) };
    }
    Ok(paused)
}

fn watch_turn(
    session: &mut Session<'_>,
    turn: &[Share],
    conduct: &mut Conduct,
) -> Result<(), Problem> {
    conduct.rested(session.rigs.server_cpu(turn[0].rig)?);
    let began = session.rigs.now();
    let paused = take_turn(session, turn)?;
    if session.pace(turn[0].point).may_pause() {
        conduct.paused += paused;
    }
    conduct.loaded += session.rigs.now() - began;
    conduct.cpu_after_turn = Some(session.rigs.server_cpu(turn[0].rig)?);
    Ok(())
}

impl Conduct {
    fn rested(&mut self, cpu: Duration) {
        self.idle_cpu += cpu.saturating_sub(self.cpu_after_turn.unwrap_or(cpu));
    }
}

/// Marks the trials that a server has spoilt by breaking the assumption. One that is busy between
/// its turns spoils those of all the others too.
fn judge(
    session: &mut Session<'_>,
    conducts: BTreeMap<RigId, Conduct>,
    elapsed: Duration,
) -> Result<(), Problem> {
    let share =
        |part: Duration, whole| Some(part.div_duration_f64(whole)).filter(|it| *it > WINDOW_ERROR);
    for (rig, mut conduct) in conducts {
        conduct.rested(session.rigs.server_cpu(rig)?);
        let busy = share(conduct.idle_cpu, elapsed).map(Unrest::Busy);
        let pauses = share(conduct.paused, conduct.loaded).map(Unrest::Pauses);
        for (id, trial) in &mut session.trials {
            trial.unrest = trial.unrest.or(busy).or(pauses.filter(|_| id.rig == rig));
        }
    }
    Ok(())
}
