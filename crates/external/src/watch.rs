//! Waits for another program, while keeping in touch with the runner.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::message::Answer;
use hotcold_sys::channel::{Control, is_readable};

/// Asks `outcome` every `step` until it has one, or for `limit` at most. Meanwhile the runner hears
/// that the worker is at work, and the end of the runner ends the wait.
pub fn watch<T>(
    control: &mut Control,
    step: Duration,
    limit: Duration,
    mut outcome: impl FnMut() -> Option<T>,
) -> Result<Option<T>, Problem> {
    let (start, mut pulses) = (Instant::now(), 0);
    while start.elapsed() < limit {
        if let Some(outcome) = outcome() {
            return Ok(Some(outcome));
        }
        if is_readable(control.as_fd(), step) {
            return Err(Problem::new("the runner is gone", ""));
        }
        if start.elapsed().as_secs() > pulses {
            pulses += 1;
            control.answer(&Answer::Working)?;
        }
    }
    Ok(None)
}
