//! After a session's trials, the further load under which memory, counters and profiles are read.

use std::time::Duration;

use hotcold_model::{Problem, group};
use rand::seq::SliceRandom;

use crate::rigs::{Inspection, TrialId};
use crate::session::Session;

/// Profiles, with their warm-ups, add this share to the time that the trials took.
const PROFILE_SHARE: f64 = 0.33;

/// That gives 8,000 samples of each core.
const LONGEST_PROFILE: Duration = Duration::from_secs(2);

/// A counter needs far less time than a sampler.
const COUNTING: Duration = Duration::from_millis(30);

/// Even a rig that has just had a like load needs this long to be steady again.
const REWARMING: Duration = Duration::from_millis(15);

/// Makes every inspection that the machines allow. The trials have taken `spent` in all. Wake-ups are
/// counted only in an experiment that `has_threads`, and then for all points.
pub fn inspect(
    session: &mut Session<'_>,
    spent: Duration,
    has_threads: bool,
) -> Result<(), Problem> {
    let (order, duration) = (order(session), session.settings.duration);
    for what in [Inspection::Memory, Inspection::Counters, Inspection::Wakeups, Inspection::Profile]
    {
        let deadline = session.rigs.now() + spent.mul_f64(PROFILE_SHARE);
        for (index, (trial, warming)) in order.iter().copied().enumerate() {
            let (pace, host) = (session.pace(trial), session.rigs.servers()[trial.rig.testbed]);
            let (warming, length) = match what {
                // A closed loop has all its requests in flight as soon as it has settled.
                Inspection::Memory if host.system == "Linux" => {
                    (pace.warming() * u32::from(pace.planned.point.rate.is_some()), duration)
                }
                Inspection::Counters if host.has_counters => (warming, pace.window(COUNTING)),
                // macOS does not count a thread's sleeps.
                Inspection::Wakeups if has_threads && host.system != "Darwin" => {
                    (warming, pace.window(duration / 4))
                }
                Inspection::Profile if host.profiling.is_some() => {
                    let rest = &order[index..];
                    let warmings: Duration = rest.iter().map(|(_, warming)| *warming).sum();
                    let each =
                        deadline.saturating_sub(session.rigs.now() + warmings) / rest.len() as u32;
                    (warming, each.max(pace.window(duration) / 4).min(LONGEST_PROFILE))
                }
                _ => continue,
            };
            session.rigs.inspect(trial, what, session.load(trial, warming), length)?;
        }
    }
    Ok(())
}

/// Every trial that has a load, with its warm-up. The rigs come in random order, and each takes its
/// points in a row.
fn order(session: &mut Session<'_>) -> Vec<(TrialId, Duration)> {
    let loaded =
        session.trials.keys().filter(|it| session.pace(**it).planned.point.hot_count() > 0);
    let mut rigs = group::in_order(loaded.copied(), |trial| trial.rig);
    rigs.shuffle(&mut session.rng);
    let mut order = Vec::new();
    for mut trials in rigs {
        let rate = |trial: &TrialId| session.pace(*trial).exchanges_per_s();
        trials.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
        let mut earlier = None;
        for trial in trials {
            let pace = session.pace(trial);
            order.push((
                trial,
                pace.warming_after(earlier.replace(pace), session.settings).max(REWARMING),
            ));
        }
    }
    order
}
