//! How much of the measuring cores went to something other than the rigs.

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
    /// worker used in between.
    pub fn between(before: &Activity, after: &Activity, ours: &[(usize, u64)]) -> Option<Self> {
        let share = |ns: u64| per(ns, after.wall_ns.saturating_sub(before.wall_ns));
        let mut worst = Self::default();
        for (core, _) in ours {
            let times = |activity: &Activity| {
                activity.cores.iter().find(|(number, _)| number == core).map(|(_, times)| *times)
            };
            let (start, end) = (times(before)?, times(after)?);
            let own_ns: u64 =
                ours.iter().filter(|(other, _)| other == core).map(|(_, cpu_ns)| cpu_ns).sum();
            let spent = |time: fn(&CoreTimes) -> u64| time(&end).saturating_sub(time(&start));
            let steal_ns = spent(|times| times.steal_ns);
            let uncharged_ns = steal_ns + spent(|times| times.interrupt_ns);
            worst = worst.worse(Self {
                steal: share(steal_ns)?,
                others: 1.0 - share(own_ns + uncharged_ns + spent(|times| times.idle_ns))?,
                uncharged: per(uncharged_ns, own_ns + uncharged_ns).unwrap_or(0.0),
                resolution: share(2 * end.tick_ns)?,
            });
        }
        Some(worst)
    }
}
