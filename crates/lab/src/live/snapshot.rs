//! Finds what a testbed's machines did between two moments, apart from running the rigs.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_measurement::noise::Noise;
use hotcold_model::Problem;
use hotcold_model::wire::activity::{Activity, Throttling};
use hotcold_testbed::testbed::Testbed;

use crate::layout::CoreAssignment;

/// The CPU time that one thread has used so far.
#[derive(Clone, Copy)]
pub struct CpuTime {
    pub on: CoreAssignment,
    pub ns: u64,
    /// Whether it may run on any of its server's cores, as the threads of an external server do.
    pub roams: bool,
    /// Whether its rig has a running server that is not charged, whose time is therefore unknown.
    pub is_unknown: bool,
}

/// Each machine's activity counters and each worker's CPU time, at one moment.
pub struct Snapshot {
    /// CPU throttling on the machine that runs QEMU, which a guest cannot see.
    hypervisor: Option<Throttling>,
    machines: BTreeMap<usize, Activity>,
    workers: Vec<CpuTime>,
}

impl Snapshot {
    pub fn take(testbed: &mut Testbed, workers: Vec<CpuTime>) -> Result<Self, Problem> {
        let hypervisor = testbed.boot_spec.as_ref().and_then(|_| hotcold_sys::host::throttling());
        let machines = testbed.machines.iter_mut().enumerate();
        let machines = machines.map(|(index, machine)| Ok((index, machine.activity()?)));
        let machines = machines.collect::<Result<_, Problem>>()?;
        Ok(Self { hypervisor, machines, workers })
    }

    /// The time since an earlier snapshot.
    pub fn wall_since(&self, before: &Self) -> Duration {
        Duration::from_nanos(self.machines[&0].wall_ns - before.machines[&0].wall_ns)
    }

    /// The noise on the noisiest of the workers' cores, since an earlier snapshot of the same rigs.
    pub fn noise_since(&self, before: &Self) -> Option<Noise> {
        let on = |(kernel_id, activity): (&usize, &Activity)| {
            let was = &before.machines[kernel_id];
            let here = self.workers.iter().zip(&before.workers);
            let here = here.filter(|(it, _)| it.on.kernel_id == *kernel_id);
            let here = here.map(|(it, was)| (it, it.ns.saturating_sub(was.ns)));
            let used = |roams: bool| -> Option<Vec<(usize, u64)>> {
                let alike = here.clone().filter(|(it, _)| it.roams == roams);
                alike.map(|(it, ns)| Some((it.on.core?, ns))).collect()
            };
            if let Some((pinned, roaming)) = used(false).zip(used(true)) {
                return Noise::between(was, activity, &pinned, &roaming);
            }
            // A server whose time is unknown may have a whole core without being noise.
            let has_unknown = here.clone().any(|(it, _)| it.is_unknown);
            let allowed_ns = if has_unknown { activity.wall_ns - was.wall_ns } else { 0 };
            Noise::anywhere(was, activity, here.map(|(_, ns)| ns).sum::<u64>() + allowed_ns)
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

    /// The time since `before` that the workers' cores gave to the hypervisor and to other processes.
    /// Workers that are not pinned may have run on any core.
    pub fn lost_since(&self, before: &Self) -> Duration {
        let lost_ns = |(kernel_id, now): (&usize, &Activity)| {
            let was = &before.machines[kernel_id];
            let workers = self
                .workers
                .iter()
                .zip(&before.workers)
                .filter(|(it, _)| it.on.kernel_id == *kernel_id);
            let is_used = |core: usize| {
                workers.clone().any(|(it, _)| it.on.core.is_none_or(|own| own == core))
            };
            let cores = now.cores.iter().zip(&was.cores).filter(|((core, _), _)| is_used(*core));
            let busy_ns = cores.map(|((_, times), (_, earlier))| {
                let free_ns = (times.idle_ns + times.interrupt_ns)
                    .saturating_sub(earlier.idle_ns + earlier.interrupt_ns);
                (now.wall_ns - was.wall_ns).saturating_sub(free_ns)
            });
            busy_ns
                .sum::<u64>()
                .saturating_sub(workers.clone().map(|(it, was)| it.ns.saturating_sub(was.ns)).sum())
        };
        match self.throttling_since(before) {
            Some(throttling) if throttling.throttled_periods > 0 => Duration::from_nanos(u64::MAX),
            _ => Duration::from_nanos(self.machines.iter().map(lost_ns).sum()),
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
