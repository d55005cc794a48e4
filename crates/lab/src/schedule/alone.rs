//! One rig under unbroken load, in a window that holds whole cycles of whatever the server does.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::load::{PauseEdge, Window};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::Schedule;
use super::watch::NOTABLE;
use crate::rigs::{Seen, TrialId};
use crate::session::Session;

/// The least load before the window, to reveal the server's pauses. Up to a second is added at
/// random, so that each trial meets the server's timers at a different phase.
const SURVEY: Duration = Duration::from_millis(500);

/// How long to wait for a pause at each end of a window. A longer window waits for its own length.
const PAUSE_WAIT: Duration = Duration::from_secs(2);

pub struct Alone {
    /// The length of the server's pauses, if the watch saw any.
    pub pause: Option<Duration>,
}

impl Schedule for Alone {
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem> {
        let mut trials = session.groups.concat();
        trials.shuffle(&mut session.rng);
        for trial in trials {
            session.find_pace(trial)?;
            let length = whole_seconds(session.pace(trial).window(session.settings.duration));
            session.in_one_piece(trial, length, |session, length| {
                let length = whole_seconds(length);
                session
                    .without_stalls(&[trial], length, |it| self.slice(it, trial, length))
                    .map(drop)
            })?;
        }
        Ok(())
    }
}

impl Alone {
    fn slice(
        &self,
        session: &mut Session<'_>,
        trial: TrialId,
        length: Duration,
    ) -> Result<Seen, Problem> {
        let warmup =
            session.warming(trial).max(SURVEY + Duration::from_secs_f64(session.rng.random()));
        let mut pause = self.pause.filter(|_| session.load(trial, warmup).rate.is_none());
        let may_pause = !session.pace(trial).planned.server.rests;
        let seen = session.slice(trial, warmup, true, &mut |settled| {
            let is_notable = may_pause
                && Duration::from_nanos(settled.pauses.total_ns) > warmup.mul_f64(NOTABLE);
            pause = settled.pauses.longest.filter(|_| is_notable).or(pause);
            let edge =
                |pause| PauseEdge { shortest: pause / 2, wait_limit: length.max(PAUSE_WAIT) };
            Window { pause: pause.map(edge), ..Window::of(length) }
        })?;
        let is_stray = !seen.measured.on_pauses && !session.pace(trial).planned.external;
        session.trial(trial).stray_pause =
            pause.max(seen.measured.pauses.longest).filter(|_| is_stray);
        Ok(seen)
    }
}

/// Whole seconds hold a whole number of periods of most timers.
fn whole_seconds(length: Duration) -> Duration {
    Duration::from_secs_f64(length.as_secs_f64().ceil())
}
