//! Nearly alike servers take turns of about a millisecond, with no warm-up, so that all meet the same
//! machine. Each is as cold as the others, which is fair only as long as they are alike.

use std::time::Duration;

use hotcold_model::Problem;
use rand::seq::SliceRandom;

use super::Schedule;
use crate::rigs::TrialId;
use crate::session::Session;

const WINDOW: Duration = Duration::from_millis(1);

/// The rounds between two readings of the servers. A stall spoils all of them.
const ROUNDS: u32 = 16;

pub struct Duet;

impl Schedule for Duet {
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem> {
        let mut groups = session.groups.clone();
        groups.shuffle(&mut session.rng);
        groups.into_iter().try_for_each(|group| play(session, group))
    }
}

fn play(session: &mut Session<'_>, mut group: Vec<TrialId>) -> Result<(), Problem> {
    group.shuffle(&mut session.rng);
    group.iter().try_for_each(|trial| session.find_pace(*trial))?;
    let (duration, shortest) =
        (session.settings.duration, session.settings.slice.unwrap_or(WINDOW));
    let window =
        group.iter().map(|it| session.pace(*it).window(shortest)).fold(shortest, Duration::max);
    let all = (duration.div_duration_f64(window).round() as u32).max(1);
    for done in (0..all).step_by(ROUNDS as usize) {
        let rounds = ROUNDS.min(all - done);
        session.without_stalls(&group, window * rounds, |session| {
            let (mut turns, mut order) = (Vec::new(), group.clone());
            for _ in 0..rounds {
                order.shuffle(&mut session.rng);
                turns.extend(order.iter().map(|it| (*it, session.load(*it, Duration::ZERO))));
            }
            session.rigs.duet(&turns, window)
        })?;
        (session.advance)(duration / all * rounds * group.len() as u32);
    }
    Ok(())
}
