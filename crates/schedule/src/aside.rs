//! How long the slices for profiles and for the processor's counters are.

use std::time::Duration;

use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::{Plan, Planned};

/// Profiles, with their warm-ups, add this share to the time that the trials took.
pub const PROFILE_SHARE: f64 = 0.33;

/// That gives 8,000 samples of each core.
const LONGEST_PROFILE: Duration = Duration::from_secs(2);

/// A counter needs far less time than a sampler.
pub const COUNTING: Duration = Duration::from_millis(30);

/// A load tool takes a moment to start and to connect.
pub const TOOL_START: Duration = Duration::from_millis(100);

/// The longest that a load tool runs again, for the server's memory to be read.
pub const TOOL_WEIGHING: Duration = Duration::from_millis(900);
/// A rig that has just had a like load needs only this long to be steady again.
pub const REWARMING: Duration = Duration::from_millis(15);

/// How long to sample a trial with a window of this length, if `available` is its part of the time.
pub fn profile_length(available: Duration, window: Duration) -> Duration {
    available.max(window / 4).min(LONGEST_PROFILE)
}

/// The load goes on for this long after the sampling should have ended.
pub const MARGIN: Duration = Duration::from_millis(5);

/// wrk and ab run only for whole seconds.
pub fn takes_whole_seconds(experiment: &Experiment, planned: &Planned) -> bool {
    planned.external && !experiment.generators.contains_key(&planned.point.generator)
}

/// Lengthens a slice so that, with its warm-up, it fills whole seconds.
pub fn filling_seconds(warming: Duration, length: Duration) -> Duration {
    let around = warming + MARGIN;
    Duration::from_secs_f64((around + length).as_secs_f64().ceil()) - around
}

/// The slice in which wake-ups are counted is this many times shorter than the trial.
pub const WAKEUP_DIVISOR: u32 = 4;

/// Wake-ups are counted only if some server has several threads, and then for all points.
pub fn counts_wakeups(plan: &Plan) -> bool {
    plan.points.iter().any(|planned| planned.point.threads() > 1)
}
