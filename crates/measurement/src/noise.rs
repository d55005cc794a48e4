//! How much of the measuring cores went to something other than the rigs.

use std::collections::BTreeMap;

use hotcold_model::wire::activity::{Activity, CoreTimes};
use hotcold_model::wire::counts::per;

/// What disturbed the measuring cores. Each share comes from the worst affected core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    /// The share that the hypervisor took.
    pub steal: f64,
    /// The share that other processes took.
    pub others: f64,
    /// The share of the workers' time that went to steal and interrupts, and is therefore missing
    /// from their CPU time.
    pub uncharged: f64,
    /// The possible error in `steal` and `others`, because the kernel counts in ticks.
    pub resolution: f64,
}

impl Noise {
    /// The larger value of each field.
    pub fn worse(self, other: Self) -> Self {
        Self {
            steal: self.steal.max(other.steal),
            others: self.others.max(other.others),
            uncharged: self.uncharged.max(other.uncharged),
            resolution: self.resolution.max(other.resolution),
        }
    }

    /// The noise between two readings. `ours` gives each worker's core, and the CPU time that the
    /// worker used in between. `roaming` is the same for threads that are free to use any core in it.
    pub fn between(
        before: &Activity,
        after: &Activity,
        ours: &[(usize, u64)],
        roaming: &[(usize, u64)],
    ) -> Option<Self> {
        let wall_ns = after.wall_ns.saturating_sub(before.wall_ns);
        let mut cores = BTreeMap::new();
        for (core, _) in ours.iter().chain(roaming) {
            let times = |activity: &Activity| {
                activity.cores.iter().find(|(number, _)| number == core).map(|(_, times)| *times)
            };
            let (start, end) = (times(before)?, times(after)?);
            let spent = |time: fn(&CoreTimes) -> u64| time(&end).saturating_sub(time(&start));
            let times = CoreTimes {
                idle_ns: spent(|times| times.idle_ns),
                interrupt_ns: spent(|times| times.interrupt_ns),
                steal_ns: spent(|times| times.steal_ns),
                tick_ns: end.tick_ns,
            };
            let pinned_ns = ours.iter().filter(|it| it.0 == *core).map(|it| it.1).sum::<u64>();
            cores.insert(*core, (times, pinned_ns));
        }
        // The roaming threads ran where the cores were busy with something else than pinned workers.
        let room = |core: &usize| {
            let (times, pinned_ns) = cores[core];
            let known_ns = pinned_ns + times.idle_ns + times.interrupt_ns + times.steal_ns;
            if roaming.iter().any(|it| it.0 == *core) {
                wall_ns.saturating_sub(known_ns)
            } else {
                0
            }
        };
        let filled = per(roaming.iter().map(|it| it.1).sum(), cores.keys().map(room).sum());
        let share = |ns: u64| per(ns, wall_ns);
        let mut worst = Self::default();
        for (core, (times, pinned_ns)) in &cores {
            let own_ns = pinned_ns + (room(core) as f64 * filled.unwrap_or(0.0)) as u64;
            let uncharged_ns = times.steal_ns + times.interrupt_ns;
            worst = worst.worse(Self {
                steal: share(times.steal_ns)?,
                others: 1.0 - share(own_ns + uncharged_ns + times.idle_ns)?,
                uncharged: per(uncharged_ns, own_ns + uncharged_ns).unwrap_or(0.0),
                resolution: share(2 * times.tick_ns)?,
            });
        }
        Some(worst)
    }

    /// The noise for workers that may run on any core, and that used `ours_ns` in between. Other
    /// processes count only as far as the idle cores had no room for them.
    pub fn anywhere(before: &Activity, after: &Activity, ours_ns: u64) -> Option<Self> {
        let wall_ns = after.wall_ns.saturating_sub(before.wall_ns);
        let cores = || after.cores.iter().zip(&before.cores);
        let spent = |time: fn(&CoreTimes) -> u64| {
            cores().map(move |((_, end), (_, start))| time(end).saturating_sub(time(start)))
        };
        let idle_ns: u64 = spent(|it| it.idle_ns).sum();
        let known_ns = ours_ns + idle_ns + spent(|it| it.interrupt_ns + it.steal_ns).sum::<u64>();
        let others_ns = (wall_ns * cores().count() as u64).saturating_sub(known_ns);
        Some(Self {
            steal: per(spent(|it| it.steal_ns).max()?, wall_ns)?,
            others: per(others_ns.min(wall_ns).saturating_sub(idle_ns), wall_ns)?,
            uncharged: 0.0,
            resolution: per(2 * after.cores[0].1.tick_ns, wall_ns)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roaming_threads_are_no_noise_wherever_they_ran() {
        let reading = |wall_ns, idle: [u64; 2]| Activity {
            wall_ns,
            cores: Vec::from_iter(
                (0..).zip(idle.map(|idle_ns| CoreTimes { idle_ns, ..CoreTimes::default() })),
            ),
            ..Activity::default()
        };
        let (before, after) = (reading(0, [0, 0]), reading(1000, [1000, 0]));
        let others = |ours: &[_], roaming: &[_]| {
            Noise::between(&before, &after, ours, roaming).unwrap().others
        };
        assert_eq!(others(&[], &[(0, 1000), (1, 0)]), 0.0);
        assert_eq!(others(&[], &[(0, 750), (1, 0)]), 0.25);
        assert_eq!(others(&[(0, 1000), (1, 0)], &[]), 1.0);
    }

    #[test]
    fn unpinned_workers_suffer_only_when_no_core_is_spare() {
        let reading = |wall_ns, idle: &[u64]| Activity {
            wall_ns,
            cores: Vec::from_iter((0..).zip(
                idle.iter().map(|idle_ns| CoreTimes { idle_ns: *idle_ns, ..CoreTimes::default() }),
            )),
            ..Activity::default()
        };
        let others = |idle: &[u64], ours_ns| {
            let before = reading(0, &vec![0; idle.len()]);
            Noise::anywhere(&before, &reading(1000, idle), ours_ns).unwrap().others
        };
        assert_eq!(others(&[0, 500], 1500), 0.0);
        assert_eq!(others(&[0, 0], 1250), 0.75);
        assert_eq!(others(&[0, 0, 0, 0, 1000], 1500), 0.0);
    }
}
