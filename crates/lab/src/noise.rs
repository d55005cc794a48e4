//! What the machines of a site did between two moments, beside running the rigs.

use std::collections::BTreeMap;

use hotcold_model::Problem;
use hotcold_model::measurement::{Activity, Noise};

use crate::layout::Seat;
use crate::rig::Rig;
use crate::site::Site;

/// The totals of each kernel, and the CPU time of each worker.
pub struct Snapshot {
    machines: BTreeMap<usize, Activity>,
    workers: Vec<(Seat, u64)>,
}

impl Snapshot {
    pub fn take<'a>(
        site: &mut Site,
        rigs: impl Iterator<Item = &'a mut Rig>,
    ) -> Result<Self, Problem> {
        let workers: Vec<Vec<(Seat, u64)>> = rigs.map(Rig::cpu_ns).collect::<Result<_, _>>()?;
        let machines = site.metals().map(|(metal, machine)| Ok((metal, machine.activity()?)));
        Ok(Self { machines: machines.collect::<Result<_, Problem>>()?, workers: workers.concat() })
    }

    /// The noise on the worst measuring core since an earlier snapshot of the same rigs.
    pub fn noise_since(&self, before: &Self) -> Option<Noise> {
        let on = |(metal, activity): (&usize, &Activity)| {
            let pairs = self
                .workers
                .iter()
                .zip(&before.workers)
                .filter(|((seat, _), _)| seat.metal == *metal);
            let ours = pairs.map(|((seat, after_ns), (_, before_ns))| {
                Some((seat.core?, after_ns.saturating_sub(*before_ns)))
            });
            Noise::between(&before.machines[metal], activity, &ours.collect::<Option<Vec<_>>>()?)
        };
        self.machines.iter().filter_map(on).reduce(Noise::worse)
    }

    /// The connections that the server's host dropped from full accept queues since then.
    pub fn overflows_since(&self, before: &Activity) -> Option<u64> {
        Some(self.machines[&0].listen_overflows?.saturating_sub(before.listen_overflows?))
    }
}
