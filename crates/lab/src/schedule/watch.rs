//! Finds out, before a run's first trial, whether a server can take turns.
//!
//! One that uses CPU time between its turns takes that from the rig that is being measured, and is
//! not charged for it. One that pauses needs windows that are much longer than its pauses.

use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_model::wire::load::Window;
use hotcold_model::{Problem, group};

use crate::rigs::{Rigs, Seen};
use crate::session::{Session, Task};

/// How long a server is watched without load, and then under load. Many timers fire once a second.
const WATCH: Duration = Duration::from_millis(1100);

/// A habit counts if it would move a result by this share.
pub const NOTABLE: f64 = 0.02;

/// The cores' books are kept in ticks of this length.
const TICK: Duration = Duration::from_millis(10);

/// The part of a slice's pauses that the machine cannot explain.
pub fn own_pauses(seen: &Seen) -> Duration {
    Duration::from_nanos(seen.measured.pauses.total_ns).saturating_sub(seen.lost + TICK)
}

/// What keeps the server of these points from taking turns, if anything does.
pub fn habit(
    task: &Task<'_>,
    rigs: &mut dyn Rigs,
    points: &[usize],
) -> Result<Option<Isolation>, Problem> {
    let planned = |index: &usize| &task.plan.points[*index];
    let taking_turns = points.iter().copied().filter(|it| !planned(it).point.measures_cold());
    // Any of these may change what the server does. Among the rest, the heaviest point shows most.
    let variant = |index: &usize| {
        let point = &planned(index).point;
        (point.variables(), point.tls, point.delivery().is_some())
    };
    let weight = |index: &usize| {
        let (is_tool, point) = (planned(index).external, &planned(index).point);
        (!is_tool && point.rate.is_none(), point.connections(), point.hot_count())
    };
    for alike in group::in_order(taking_turns, variant) {
        let heaviest = Vec::from_iter(alike.into_iter().max_by_key(weight));
        if let Some(habit) = task.in_session(rigs, (1, &[heaviest]), &mut |_| (), watch)? {
            return Ok(Some(habit));
        }
    }
    Ok(None)
}

fn watch(session: &mut Session<'_>) -> Result<Option<Isolation>, Problem> {
    let trial = session.groups[0][0];
    let before = session.rigs.server_cpu(trial.rig)?;
    session.rigs.sleep(WATCH);
    if session.rigs.server_cpu(trial.rig)?.saturating_sub(before) > WATCH.mul_f64(NOTABLE) {
        return Ok(Some(Isolation::BackgroundWork));
    }
    // Only a closed loop of hotcold's own client shows pauses.
    if !session.pace(trial).can_be_sliced() {
        return Ok(None);
    }
    // A server's first requests are often slow, so pauses here do not count.
    session.find_pace(trial)?;
    let seen = session.slice(trial, Duration::ZERO, true, &mut |_| Window::of(WATCH))?;
    let is_notable = own_pauses(&seen) > WATCH.mul_f64(NOTABLE);
    Ok(seen.measured.pauses.longest.filter(|_| is_notable).map(Isolation::Pauses))
}
