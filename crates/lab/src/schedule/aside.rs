//! How long the slices for profiles and for the processor's counters are.

use std::time::Duration;

/// Profiles, with their warm-ups, add this share to the time that the trials took.
pub const PROFILE_SHARE: f64 = 0.4;

/// That gives 8,000 samples of each core.
const LONGEST_PROFILE: Duration = Duration::from_secs(2);

/// A counter needs far less time than a sampler.
pub const COUNTING: Duration = Duration::from_millis(30);

/// A load tool takes a moment to start and to connect.
pub const TOOL_START: Duration = Duration::from_millis(100);

/// How long to sample a trial that took this long in all, and has a window of this length.
pub fn profile_length(trial: Duration, warming: Duration, window: Duration) -> Duration {
    trial.mul_f64(PROFILE_SHARE).saturating_sub(warming).max(window / 4).min(LONGEST_PROFILE)
}
