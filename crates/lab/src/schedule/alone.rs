//! One rig under unbroken load, in a window that holds whole cycles of whatever the server does.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::load::{PauseEdge, Window};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::Schedule;
use super::watch::{NOTABLE, SECOND};
use crate::pace::Pace;
use crate::rigs::{Seen, TrialId};
use crate::session::Session;

/// The least load before the window, to reveal the server's pauses. Up to a second is added at
/// random, so that each trial meets the server's timers at a different phase.
const SURVEY: Duration = Duration::from_millis(500);

/// How long to wait for a pause at each end of a window. A longer window waits for its own length.
const PAUSE_WAIT: Duration = Duration::from_secs(2);

/// A period is only known to within this share.
const PERIOD_ERROR: f64 = 0.1;

pub struct Alone;

/// Idle pools whose windows are long, and open at the same time.
pub struct SideBySide;

impl Schedule for Alone {
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem> {
        let mut trials = session.groups.concat();
        trials.shuffle(&mut session.rng);
        for trial in trials {
            session.find_pace(trial)?;
            let pace = session.pace(trial);
            session.in_one_piece(
                trial,
                length(pace, session.settings.duration),
                |session, least| {
                    let length = whole_periods(pace, least);
                    session
                        .without_stalls(&[trial], length, |it| slice(it, trial, length))
                        .map(drop)
                },
            )?;
        }
        Ok(())
    }
}

impl Schedule for SideBySide {
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem> {
        let trials = session.groups.concat();
        let warmup = trials.iter().map(|trial| warmup(session, *trial)).max().unwrap_or_default();
        let hold = |trial: &TrialId| {
            let length = length(session.pace(*trial), session.settings.duration);
            (*trial, session.load(*trial, warmup), session.with_timeline(length))
        };
        let loads = Vec::from_iter(trials.iter().map(hold));
        session.rigs.hold(&loads)?;
        (session.advance)(session.settings.duration * trials.len() as u32);
        Ok(())
    }
}

/// The length of a trial's window.
pub fn length(pace: Pace<'_>, duration: Duration) -> Duration {
    match (pace.idle_duration, slow_period(pace)) {
        (Some(most), Some(period)) => {
            period * (most.div_duration_f64(period) + PERIOD_ERROR).max(1.0) as u32
        }
        (Some(most), None) => most,
        (None, _) => {
            let storm = pace.planned.point.storm.map(|it| it.0).unwrap_or_default();
            whole_periods(pace, pace.window(duration).max(storm))
        }
    }
}

fn slow_period(pace: Pace<'_>) -> Option<Duration> {
    pace.habits.period.filter(|period| *period > SECOND)
}

fn whole_periods(pace: Pace<'_>, least: Duration) -> Duration {
    let (period, slack) = slow_period(pace).map_or((SECOND, 0.0), |it| (it, PERIOD_ERROR));
    period * (least.div_duration_f64(period) - slack).ceil().max(1.0) as u32
}

/// The timers of a new server fire whole periods after its start. An idle window has no reply to
/// open on, so it keeps its ends away from those moments.
fn warmup(session: &mut Session<'_>, trial: TrialId) -> Duration {
    let pace = session.pace(trial);
    let away =
        slow_period(pace).filter(|_| pace.planned.point.hot_count() == 0).unwrap_or_default() / 8;
    session.warming(trial).max(SURVEY + away + Duration::from_secs_f64(session.rng.random()))
}

fn slice(session: &mut Session<'_>, trial: TrialId, length: Duration) -> Result<Seen, Problem> {
    let (warmup, pace, plain) =
        (warmup(session, trial), session.pace(trial), session.with_timeline(length));
    let point = &pace.planned.point;
    let has_edges =
        session.load(trial, warmup).rate.is_none() && point.storm.is_none() && !point.reconnect;
    let (mut pause, period) = (pace.habits.pause.filter(|_| has_edges), slow_period(pace));
    let seen = session.slice(trial, warmup, true, &mut |settled| {
        let is_notable = !pace.planned.server.built_in
            && Duration::from_nanos(settled.pauses.total_ns) > warmup.mul_f64(NOTABLE);
        pause = pause.max(settled.pauses.longest.filter(|_| is_notable));
        let Some(pause) =
            pause.filter(|_| has_edges && (period.is_none() || pace.habits.pause.is_some()))
        else {
            return plain;
        };
        // The pause that completes the last period may come a little early, or the first one late.
        let slack = period.unwrap_or_default().mul_f64(PERIOD_ERROR);
        let edge = PauseEdge { shortest: pause / 2, wait_limit: (length + slack).max(PAUSE_WAIT) };
        Window { pause: Some(edge), length: length - slack, ..plain }
    })?;
    let is_unknown = pace.may_pause() && period.is_none();
    let is_stray = !seen.measured.on_pauses && !pace.planned.external && is_unknown;
    session.trial(trial).stray_pause = pause.max(seen.measured.pauses.longest).filter(|_| is_stray);
    Ok(seen)
}
