//! Turns that are too short to sample a server in.
//!
//! The server is read only around many of them, and all its CPU time is set against all its replies.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::counts::{Tally, Usage};
use hotcold_model::wire::load::Load;
use hotcold_model::wire::message::Order;
use hotcold_testbed::unpack;

use super::Rig;
use super::slice::preempted;

/// The totals of a rig before some turns.
pub struct Totals {
    servers: Vec<Usage>,
    replies: u64,
}

impl Rig {
    pub fn totals(&mut self) -> Result<Totals, Problem> {
        Ok(Totals { servers: self.servers.sample()?, replies: self.replies()? })
    }

    /// Settles, measures and drains on one order.  Returns how long the client was kept from its core.
    /// A discard goes back to the latest turn that `is_first`.
    pub fn turn(
        &mut self,
        load: Load,
        length: Duration,
        is_first: bool,
    ) -> Result<Duration, Problem> {
        self.accounts.entry(load.id).or_default().active = vec![0];
        let stopped = unpack!(self.clients.workers[0].ask(&Order::Turn { load, length, is_first }), Stopped(it) => it)?;
        // Each of the many turns would wait out the timeout.
        if stopped.has_timeouts || stopped.fell_silent {
            self.servers.sample()?;
            let cause = format!(
                "{} left requests unanswered, so it cannot be measured in a duet",
                self.planned.server.name
            );
            return Err(Problem::new(cause, "set `schedule = \"turns\"` to see how many"));
        }
        Ok(stopped.preempted)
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
