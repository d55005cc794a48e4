//! How long the slices for profiles and for the processor's counters are.

use std::time::Duration;

/// Profiles, with their warm-ups, add this share to the time that the trials took.
pub const PROFILE_SHARE: f64 = 0.33;

/// That gives 8,000 samples of each core.
const LONGEST_PROFILE: Duration = Duration::from_secs(2);

/// A counter needs far less time than a sampler.
pub const COUNTING: Duration = Duration::from_millis(30);

/// A load tool takes a moment to start and to connect.
pub const TOOL_START: Duration = Duration::from_millis(100);

/// A rig that has just had a like load needs only this long to be steady again.
pub const REWARMING: Duration = Duration::from_millis(15);

/// How long to sample a trial with a window of this length, if `available` is its part of the time.
pub fn profile_length(available: Duration, window: Duration) -> Duration {
    available.max(window / 4).min(LONGEST_PROFILE)
}
