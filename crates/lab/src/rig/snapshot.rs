//! Finds what a testbed's machines did between two moments, apart from running the rigs.

use std::collections::BTreeMap;

use hotcold_measurement::noise::Noise;
use hotcold_model::Problem;
use hotcold_model::wire::activity::{Activity, Throttling};
use hotcold_testbed::testbed::Testbed;

use crate::layout::CoreAssignment;
use crate::rig::Rig;

/// The CPU time that one thread has used so far.
#[derive(Clone, Copy)]
pub struct CpuTime {
    pub on: CoreAssignment,
    pub ns: u64,
    /// Whether it may run on any of its server's cores, as the threads of an external server do.
    pub roams: bool,
}

/// Each machine's activity counters and each worker's CPU time, at one moment.
pub struct Snapshot {
    /// CPU throttling on the machine that runs QEMU, which a guest cannot see.
    hypervisor: Option<Throttling>,
    machines: BTreeMap<usize, Activity>,
    workers: Vec<CpuTime>,
}

impl Snapshot {
    pub fn take<'a>(
        testbed: &mut Testbed,
        rigs: impl Iterator<Item = &'a mut Rig>,
    ) -> Result<Self, Problem> {
        let workers: Vec<Vec<CpuTime>> = rigs.map(Rig::cpu_ns).collect::<Result<_, _>>()?;
        let hypervisor = testbed.boot_spec.as_ref().and_then(|_| hotcold_sys::host::throttling());
        let machines = testbed.machines.iter_mut().enumerate();
        let machines = machines.map(|(index, machine)| Ok((index, machine.activity()?)));
        let machines = machines.collect::<Result<_, Problem>>()?;
        Ok(Self { hypervisor, machines, workers: workers.concat() })
    }

    /// The noise on the noisiest of the workers' cores, since an earlier snapshot of the same rigs.
    pub fn noise_since(&self, before: &Self) -> Option<Noise> {
        let on = |(kernel_id, activity): (&usize, &Activity)| {
            let used = |roams: bool| -> Option<Vec<(usize, u64)>> {
                let pairs = self.workers.iter().zip(&before.workers);
                let pairs =
                    pairs.filter(|(it, _)| it.on.kernel_id == *kernel_id && it.roams == roams);
                pairs.map(|(it, was)| Some((it.on.core?, it.ns.saturating_sub(was.ns)))).collect()
            };
            Noise::between(&before.machines[kernel_id], activity, &used(false)?, &used(true)?)
        };
        self.machines.iter().filter_map(on).reduce(Noise::worse)
    }

    /// The throttling by a CPU quota since `before`, on the machine that was throttled most.
    pub fn throttling_since(&self, before: &Self) -> Option<Throttling> {
        let pairs = before.machines.values().zip(self.machines.values());
        let pairs = pairs.map(|(before, after)| (before.throttling, after.throttling));
        pairs
            .chain([(before.hypervisor, self.hypervisor)])
            .filter_map(|(before, after)| Throttling::between(before, after))
            .max_by_key(|throttling| throttling.throttled_periods)
    }

    /// An upper bound on the share of the time since `before` that a worker was kept off its core.
    pub fn lost_since(&self, before: &Self) -> f64 {
        match self.throttling_since(before) {
            Some(throttling) if throttling.throttled_periods > 0 => 1.0,
            _ => self.noise_since(before).map_or(0.0, |noise| noise.steal + noise.others),
        }
    }

    /// How many packets the server's host has dropped from its IP input queue since `before`.
    pub fn packet_drops_since(&self, before: &Self) -> Option<u64> {
        Some(self.machines[&0].packet_drops?.saturating_sub(before.machines[&0].packet_drops?))
    }

    /// How many connections the server's host has dropped from full accept queues since `before`.
    pub fn overflows_since(&self, before: &Activity) -> Option<u64> {
        Some(self.machines[&0].listen_overflows?.saturating_sub(before.listen_overflows?))
    }
}
