//! Finds the external servers that cannot simply take turns with others. All thresholds for that
//! decision are in this file.
//!
//! A server that uses CPU time between its turns takes that time from the rig that is being
//! measured. A server that pauses needs windows that are much longer than its pauses.
//!
//! A turn is one rig's turn under load.

use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_model::wire::counts::Pauses;
use hotcold_model::wire::load::PauseEdge;

/// A new server is watched without load for a little over a second, because many timers fire once a
/// second.
pub const IDLE_STEP: Duration = Duration::from_millis(20);
/// The number of those steps.
pub const IDLE_STEPS: usize = 55;

/// The share of a core that all waiting servers may take together.
const IDLE_SHARE: f64 = 0.02;

/// All systems count steal time in ticks of this length, and some count CPU time that way too.
const TICK: Duration = Duration::from_millis(10);

/// A server counts as always busy if it uses this share of a core in nearly every step.
const BUSY_SHARE: f64 = 0.05;
const NEARLY_EVERY: f64 = 0.9;

/// The share of its time under load that a server may spend in pauses.
const PAUSED_SHARE: f64 = 0.02;

/// The allowed share if only one turn had pauses. It is higher, because they may be a one-off.
const ONCE_PAUSED_SHARE: f64 = 0.05;

/// A server that is measured alone first gets this much load, to reveal its pauses. Up to a second
/// is added at random, so that each trial meets the server's timers at a different phase.
const SURVEY: Duration = Duration::from_millis(500);

/// How long to wait for a pause at each end of a window. A longer window waits for its own length.
const PAUSE_WAIT: Duration = Duration::from_secs(2);

fn takes_too_much(cpu: Duration, time: Duration, servers: usize) -> bool {
    cpu > TICK && cpu > time.mul_f64(IDLE_SHARE / servers as f64)
}

/// Decides whether a server needs isolating, from its CPU time in each step of the watch without
/// load. `servers` is the number of servers that share the allowance for idle CPU time.
pub fn after_idling(steps: &[Duration], time: Duration, servers: usize) -> Option<Isolation> {
    let busy = steps.iter().filter(|cpu| **cpu >= IDLE_STEP.mul_f64(BUSY_SHARE)).count();
    let is_constant = busy as f64 >= steps.len() as f64 * NEARLY_EVERY;
    takes_too_much(steps.iter().sum(), time, servers).then_some(if is_constant {
        Isolation::Suspended
    } else {
        Isolation::BackgroundWork
    })
}

/// What one rig has done so far, during its turns and between them.
#[derive(Default)]
pub struct Watch {
    cpu_after_visit: Option<Duration>,
    idle_cpu: Duration,
    /// The most CPU time that was used between two turns.
    longest_work: Duration,
    loaded: Duration,
    pauses: Pauses,
    visits_with_pauses: u32,
}

impl Watch {
    /// Records the servers' total CPU time at the end of a period without load.
    pub fn idled(&mut self, cpu: Duration) {
        let work = cpu.saturating_sub(self.cpu_after_visit.replace(cpu).unwrap_or(cpu));
        (self.idle_cpu, self.longest_work) = (self.idle_cpu + work, self.longest_work.max(work));
    }

    /// Records the servers' total CPU time after a turn. The turn's pauses count only if the time
    /// `lost` to steal and to other processes cannot explain them.
    pub fn had_turn(&mut self, cpu: Duration, time: Duration, pauses: Pauses, lost: Duration) {
        (self.cpu_after_visit, self.loaded) = (Some(cpu), self.loaded + time);
        if Duration::from_nanos(pauses.total_ns) > lost * 2 + TICK {
            self.pauses = self.pauses + pauses;
            self.visits_with_pauses += 1;
        }
    }

    /// Why the server has to be measured alone, if it does. It has been watched for `time`, as one
    /// of `servers` servers. Pauses in only one turn are not judged until the batch `is_over`.
    pub fn finding(&self, time: Duration, servers: usize, is_over: bool) -> Option<Isolation> {
        let paused = Duration::from_nanos(self.pauses.total_ns);
        let is_habit = self.visits_with_pauses > 1
            || (is_over && paused > self.loaded.mul_f64(ONCE_PAUSED_SHARE));
        let idle = takes_too_much(self.idle_cpu, time, servers)
            .then_some(Isolation::RareWork(self.longest_work));
        notable(self.pauses, self.loaded).filter(|_| is_habit).map(Isolation::Pauses).or(idle)
    }
}

/// The longest of these pauses, if they are a notable share of the time.
pub fn notable(pauses: Pauses, time: Duration) -> Option<Duration> {
    pauses.longest.filter(|_| Duration::from_nanos(pauses.total_ns) > time.mul_f64(PAUSED_SHARE))
}

/// How long to load a server that is measured alone before its window. `random` is from 0 up to 1.
pub fn survey(random: f64) -> Duration {
    SURVEY + Duration::from_secs_f64(random)
}

/// The mean of [`survey`].
pub const MEAN_SURVEY: Duration = Duration::from_secs(1);

/// The window for a server that is measured alone. It is rounded up to whole seconds, which hold a
/// whole number of periods of most timers.
pub fn lone_window(duration: Duration) -> Duration {
    Duration::from_secs_f64(duration.as_secs_f64().ceil())
}

/// The rule for opening and closing the window of a server that is measured alone, and whose pauses
/// are this long.
pub fn edge(pause: Duration, window: Duration) -> PauseEdge {
    PauseEdge { shortest: pause / 2, wait_limit: window.max(PAUSE_WAIT) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn a_spinning_server_is_suspended_and_one_with_a_timer_is_measured_alone() {
        let judge = |cpu_ms: fn(usize) -> u64| {
            after_idling(&(0..50).map(|step| ms(cpu_ms(step))).collect::<Vec<_>>(), ms(1000), 1)
        };
        assert_eq!(judge(|_| 7), Some(Isolation::Suspended));
        assert_eq!(
            judge(|step| if step % 5 == 0 { 20 } else { 0 }),
            Some(Isolation::BackgroundWork)
        );
        assert_eq!(judge(|step| u64::from(step == 9)), None);
    }

    #[test]
    fn cpu_time_between_visits_counts_and_that_within_them_does_not() {
        let mut watch = Watch::default();
        watch.idled(ms(500));
        watch.had_turn(ms(600), ms(100), Pauses::default(), ms(0));
        watch.idled(ms(601));
        assert_eq!(watch.finding(ms(1000), 1, false), None);
        watch.idled(ms(650));
        assert_eq!(watch.finding(ms(1000), 1, false), Some(Isolation::RareWork(ms(49))));
    }

    #[test]
    fn one_early_hiccup_is_no_habit() {
        let mut watch = Watch::default();
        watch.had_turn(ms(0), ms(100), Pauses::of(30_000_000), ms(0));
        assert_eq!(watch.finding(ms(200), 1, false), None);
        watch.had_turn(ms(0), ms(900), Pauses::default(), ms(0));
        assert_eq!(watch.finding(ms(2000), 1, true), None);
        watch.had_turn(ms(0), ms(100), Pauses::of(30_000_000), ms(0));
        assert_eq!(watch.finding(ms(2200), 1, false), Some(Isolation::Pauses(ms(30))));
    }

    #[test]
    fn a_pause_is_the_servers_only_if_the_machine_cannot_explain_it() {
        let finding = |lost_ms| {
            let mut watch = Watch::default();
            watch.had_turn(ms(0), ms(150), Pauses::of(50_000_000), ms(lost_ms));
            watch.finding(ms(300), 1, true)
        };
        assert_eq!([finding(0), finding(40)], [Some(Isolation::Pauses(ms(50))), None]);
    }
}
