//! Just the warm-up and the window that the user asked for, as `hotcold load` promises.

use hotcold_model::Problem;

use super::Schedule;
use crate::session::Session;

pub struct Once;

impl Schedule for Once {
    fn measure(&self, session: &mut Session<'_>) -> Result<(), Problem> {
        for trial in session.groups.concat() {
            session.in_one_piece(trial, session.settings.duration, |session, length| {
                let (mut earlier, window) = (None, session.with_timeline(length));
                let seen = session.slice(trial, session.settings.warmup, true, &mut |settled| {
                    earlier = settled.pauses.longest;
                    window
                })?;
                // A pause that was over before the window opened does not count.
                let pause = seen.measured.pauses.longest.filter(|it| Some(*it) > earlier);
                session.trial(trial).stray_pause = pause;
                Ok(())
            })?;
        }
        Ok(())
    }
}
