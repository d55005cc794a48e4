//! The slices of a counted guest. Each takes one order, since any message would be counted too.

use std::ops::Range;
use std::time::Duration;

use hotcold_measurement::Count;
use hotcold_model::Problem;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::{COUNTED_REST, Load, Stopped};
use hotcold_model::wire::message::Order;
use hotcold_model::wire::profile::ProfileSpec;
use hotcold_testbed::machine::Machine;
use hotcold_testbed::unpack;

use super::Rig;
use super::inspection::EXTRA;

/// The instructions between two samples. Finding 200 in a request takes some 20,000 samples. Each
/// repetition has another period, because a sampler can lock on to a loop as regular as a scan.
const PERIODS: Range<u64> = 40_000..70_000;

impl Rig {
    /// Counts a trial's one window.
    pub fn count_rounds(
        &mut self,
        guest: &Host,
        load: &Load,
        length: Duration,
    ) -> Result<(), Problem> {
        let charges_interrupts = guest.irq_time_accounting != Some(true);
        self.accounts.entry(load.id).or_default().count = Some(Count { charges_interrupts });
        if !self.takes(load.id) {
            return Ok(());
        }
        let before = self.servers.sample()?;
        let stopped = self.rounds(load.clone(), length, true)?;
        let used = self.servers.sample()?.into_iter().zip(before).map(|(now, was)| now - was);
        let account = self.accounts.entry(load.id).or_default();
        account.charge(&Vec::from_iter(used));
        account.active = vec![0];
        self.check_liveness(load.id, stopped.has_timeouts, stopped.fell_silent)
    }

    /// Takes a trial's profile. It covers the client too, as the count does.
    pub fn profile_rounds(
        &mut self,
        guest: &mut Machine,
        load: &Load,
        length: Duration,
    ) -> Result<(), Problem> {
        if self.takes(load.id) {
            let mut subjects = self.subjects();
            subjects.running.append(&mut subjects.clients);
            let period =
                Duration::from_nanos(PERIODS.start + load.seed % (PERIODS.end - PERIODS.start));
            let spec = ProfileSpec { subjects, delay: COUNTED_REST + load.warmup, length, period };
            let extra = Load { id: EXTRA + load.id, ..load.clone() };
            let (profile, _) = guest.profile(spec, || self.rounds(extra, length, false))?;
            self.accounts.entry(load.id).or_default().profile = Some(profile.into());
        }
        Ok(())
    }

    fn rounds(&mut self, load: Load, length: Duration, fills: bool) -> Result<Stopped, Problem> {
        unpack!(self.clients.workers[0].ask(&Order::Rounds { load, length, fills }), Stopped(it) => it)
    }
}
