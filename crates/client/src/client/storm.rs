//! A window with a storm, or one that outlives its server. It stays open until the pool is whole again.

use std::ops::Range;

use hotcold_model::Problem;
use hotcold_sys::clock::now_ns;

use super::Client;
use crate::driver::Driver;
use crate::reopening::Reopening;

/// A paced storm is on pace if it takes at most this many times as long as its rate requires.
const ON_PACE: f64 = 1.1;

impl Client {
    pub(super) fn run_until_recovered(&mut self, planned: Range<u64>) -> Result<(), Problem> {
        let fell_silent = |it: &Driver| it.job.ledger.fell_silent();
        if let Some(delay) = self.storm {
            self.run(planned.start + delay.as_nanos() as u64, true, fell_silent)?;
            self.storm()?;
        }
        self.run(planned.end, true, fell_silent)?;
        self.await_recovery(planned.end)?;
        if let Some(Driver { reopening: Some(reopening), job, .. }) = &mut self.running {
            let recovery = job.ledger.recovery();
            recovery.longest_ns = recovery.longest_ns.max(reopening.longest_ns);
            recovery.missing += reopening.missing() as u64;
        }
        Ok(())
    }

    fn storm(&mut self) -> Result<(), Problem> {
        let before = self.usage();
        let Some(driver) = self.running.as_mut().filter(|_| !self.interrupted) else {
            return Ok(());
        };
        driver.storm(&self.pool, before.wall_ns);
        let paced_ns = driver.reopening.as_ref().map_or(0, Reopening::paced_ns);
        self.await_recovery(0)?;
        let used = self.usage() - before;
        self.with_job(|job| {
            let storm = job.ledger.end_storm(before.wall_ns + used.wall_ns);
            storm.client_busy = used.busy().unwrap_or_default();
            storm.is_on_pace = used.wall_ns as f64 <= paced_ns as f64 * ON_PACE;
        });
        Ok(())
    }

    /// Waits until every connection is back, and a request has been answered from `since_ns` on. A
    /// server that merely hangs has lost no connection yet.
    fn await_recovery(&mut self, since_ns: u64) -> Result<(), Problem> {
        let began_ns = now_ns();
        self.run(u64::MAX, true, |driver| {
            let Some(reopening) = &driver.reopening else { return true };
            let answers = driver.in_flight == 0 || driver.job.ledger.last_success_ns() >= since_ns;
            (reopening.missing() == 0 && (answers || driver.job.schedule.slots() == 0))
                || driver.job.ledger.fell_silent()
                || reopening.is_hopeless(began_ns, now_ns())
        })
    }
}
