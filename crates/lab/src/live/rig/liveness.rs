//! Tells a server that has hung, wholly or in part, from one that is only overloaded.

use hotcold_model::Problem;
use hotcold_model::wire::counts::PoolReport;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_testbed::unpack;

use super::Rig;

/// How many timeouts a busy server gets to work off the requests that it has queued.
const BACKLOG_TIMEOUTS: u32 = 8;

/// After this many slices with timeouts, the pool is verified before the load goes on.
const LOSSY_SLICES: u32 = 2;

/// The timeouts that one load has met.
#[derive(Default)]
pub(super) struct Losses {
    /// How many slices had timeouts.
    slices: u32,
    fell_silent: bool,
}

impl Rig {
    /// Whether another slice of the load with this id would do more than wait out timeouts.
    pub fn takes(&self, id: usize) -> bool {
        self.is_sound() && self.accounts.get(&id).is_none_or(|it| !it.losses.fell_silent)
    }

    /// Gives the rig up if this slice shows that its server has hung.
    pub(super) fn check_liveness(
        &mut self,
        id: usize,
        has_timeouts: bool,
        fell_silent: bool,
    ) -> Result<(), Problem> {
        let losses = &mut self.accounts.entry(id).or_default().losses;
        (losses.slices, losses.fell_silent) =
            (losses.slices + u32::from(has_timeouts), fell_silent);
        let is_due_to_verify = has_timeouts && losses.slices.is_multiple_of(LOSSY_SLICES);
        if (has_timeouts || fell_silent) && self.is_sound() {
            self.await_recovery()?;
        }
        if is_due_to_verify && self.is_sound() {
            self.pool.report = self.verify_pools()?;
            if self.pool.report.is_silent || self.pool.report.is_partly_silent {
                self.is_given_up = true;
            }
        }
        Ok(())
    }

    /// Lets the server work off the requests that timed out, so that they do not delay the next
    /// load. Gives the rig up if the server stays silent.
    pub(super) fn await_recovery(&mut self) -> Result<(), Problem> {
        if !self.recovers()? {
            self.is_given_up = true;
        }
        Ok(())
    }

    /// What became of the pool by the end.
    pub(super) fn final_report(&mut self) -> Result<PoolReport, Problem> {
        let mut report = self.verify_pools()?;
        // An external load tool that makes every connection hot leaves no pool to verify.
        if self.pools.iter().all(|pool| pool.connections == 0) {
            let is_silent = !self.recovers()?;
            // That probe has also seen the status, and wrk takes a redirect for a success.
            report = PoolReport { is_silent, ..self.verify_pools()? };
        }
        // Slices were left out, so a server that has woken up since does not make the trials good.
        if self.is_given_up && !report.is_silent {
            report.is_partly_silent |= self.pool.report.is_partly_silent;
            report.is_silent = !report.is_partly_silent;
        }
        Ok(report)
    }

    fn verify_pools(&mut self) -> Result<PoolReport, Problem> {
        unpack_all!(self.clients.ask_all(|_| Order::Verify), Verified(report) => report)
            .map(|reports| PoolReport::together(&reports))
    }

    /// Whether the server answers, now that its load has stopped. It gets more time only while it
    /// keeps using the CPU.
    fn recovers(&mut self) -> Result<bool, Problem> {
        for _ in 0..BACKLOG_TIMEOUTS {
            let before = self.server_cpu()?;
            if unpack!(self.clients.workers[0].ask(&Order::Probe), Probed(it) => it)? {
                return Ok(true);
            }
            if self.server_cpu()?.saturating_sub(before) < self.pools[0].timeout / 10 {
                break;
            }
        }
        Ok(false)
    }
}
