//! Waits for another program, while keeping in touch with the runner.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::message::Answer;
use hotcold_sys::channel::Control;

/// Calls `outcome` every `step` until it returns a value, for at most `limit`. Meanwhile it tells
/// the runner that this worker is still working, and fails if the runner is gone.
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
        if control.is_ready(step) {
            return Err(Problem::new("the runner is gone", ""));
        }
        if start.elapsed().as_secs() > pulses {
            pulses += 1;
            control.answer(&Answer::Working)?;
        }
    }
    Ok(None)
}
