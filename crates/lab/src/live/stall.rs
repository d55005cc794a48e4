//! Adds what the hypervisor took in a window to what the scheduler's books show.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::activity::Activity;
use hotcold_testbed::testbed::Testbed;

use super::rig::Rig;

/// How long the machine kept a rig from its cores.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stall {
    /// At least this long.
    pub length: Duration,
    /// About this much went to the hypervisor.
    pub steal: Duration,
    /// At least this much went to other programs.
    pub preempted: Duration,
}

/// The hypervisor's books for the rig's cores on the server's machine.
pub struct Books {
    cores: Vec<usize>,
    before: Activity,
}

impl Books {
    /// `None` where a stall cannot be told from the rig's own doing. Under emulation, even the runner's
    /// messages take milliseconds.
    pub fn of(rig: &Rig, testbed: &Testbed) -> Option<Self> {
        let machine = &testbed.machines[0];
        let is_emulated = machine.host.guest.as_ref().is_some_and(|it| it.emulated);
        let own = rig.own_cores().filter(|_| !is_emulated)?.into_iter();
        let cores =
            own.filter(|it| it.kernel_id == machine.kernel_id).filter_map(|it| it.core).collect();
        Some(Self { cores, before: Activity::default() })
    }

    pub fn open(&mut self, testbed: &mut Testbed) -> Result<(), Problem> {
        testbed.machines[0].activity().map(|now| self.before = now)
    }

    /// The stall since then, in which a worker was also `preempted`.
    pub fn close(self, testbed: &mut Testbed, preempted: Duration) -> Result<Stall, Problem> {
        let now = testbed.machines[0].activity()?;
        let ours = now
            .cores
            .iter()
            .zip(&self.before.cores)
            .filter(|((core, _), _)| self.cores.contains(core));
        let stolen = ours
            .map(|((_, now), (_, was))| [now.steal_ns.saturating_sub(was.steal_ns), now.tick_ns]);
        let [steal, tick] = stolen.max().unwrap_or_default().map(Duration::from_nanos);
        // Small thefts add up to a tick now and then, so one tick shows no stall.
        Ok(Stall { length: preempted + steal.saturating_sub(tick), steal, preempted })
    }
}
