//! Turns that are too short to sample a server in.
//!
//! The server is read only around many of them, and all its CPU time is set against all its replies.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::counts::{Tally, Usage};
use hotcold_model::wire::load::Load;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_testbed::unpack;

use super::Rig;
use super::slice::{active, preempted};

/// The totals of a rig before some turns.
pub struct Totals {
    servers: Vec<Usage>,
    replies: u64,
}

impl Rig {
    pub fn totals(&mut self) -> Result<Totals, Problem> {
        Ok(Totals { servers: self.servers.sample()?, replies: self.replies()? })
    }

    /// Settles, measures and drains on one order. Returns how long a client was kept from its core,
    /// unless requests timed out. A discard goes back to the latest turn that `is_first`.
    pub fn turn(
        &mut self,
        load: &Load,
        length: Duration,
        is_first: bool,
    ) -> Result<Option<Duration>, Problem> {
        if !self.takes(load.id) {
            return Ok(None);
        }
        let parts = self.parts(load);
        let (active, order) =
            (active(&parts), |it: usize| Order::Turn { load: parts[it].clone(), length, is_first });
        let each = unpack_all!(self.clients.ask(&active, order), Stopped(it) => it)?;
        let stopped = each.into_iter().reduce(|a, b| a.worse(b)).unwrap_or_default();
        self.accounts.entry(load.id).or_default().active = active;
        self.check_liveness(load.id, stopped.has_timeouts, stopped.fell_silent)?;
        Ok((!stopped.has_timeouts).then_some(stopped.preempted))
    }

    /// Charges a load with all that the server has used since `before`. A stall adds no CPU time, so
    /// this stays even if the windows are discarded. Returns how long the server was kept from its core.
    pub fn charge_since(&mut self, id: usize, before: Totals) -> Result<Duration, Problem> {
        let (after, account) = (self.totals()?, self.accounts.entry(id).or_default());
        let used = Vec::from_iter(
            after.servers.into_iter().zip(before.servers).map(|(now, was)| now - was),
        );
        account.charge(&used);
        *account.duet_replies.get_or_insert(0) += after.replies - before.replies;
        Ok(preempted(&used))
    }
}

/// Leaves out the time between a server's turns: its `replies` are taken to have come at the rate of
/// the windows. Its waits span the other servers' turns, and are left out too.
pub fn within_turns(used: Usage, replies: u64, tally: &Tally) -> Usage {
    let wall_ns = (replies as f64 * tally.window_ns as f64 / tally.replies.max(1) as f64) as u64;
    Usage { wall_ns, waits: 0, events: 0, wait_ns: 0, ..used }
}
