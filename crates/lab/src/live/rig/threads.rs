//! What the runner tells a built-in server's threads, and what it makes of their counts.

use hotcold_model::Problem;
use hotcold_model::choice::Sharing;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::server::LoopMode;

use super::Rig;

impl Rig {
    /// Tells the servers how to wait. Returns their totals at that moment.
    pub(super) fn set_mode(&mut self, mode: LoopMode) -> Result<Usage, Problem> {
        self.mode = mode;
        self.servers.workers.iter_mut().for_each(|server| server.tell(&Order::Mode(mode)));
        Ok(Usage::together(&self.servers.hear_samples()?))
    }

    /// Lets a spinning server spin while its load is on. Does nothing to other servers.
    pub(super) fn set_spinning(&mut self, spins: bool) -> Result<(), Problem> {
        if self.planned.point.behaviour().spins {
            self.set_mode(LoopMode { spins, ..self.mode })?;
        }
        Ok(())
    }

    /// The fewest and the most requests of a thread that serves. SQPOLL threads do not, and neither
    /// does the thread that accepts for the others.
    pub(super) fn thread_requests(&self, threads: &[Usage]) -> Option<(u64, u64)> {
        let first = usize::from(self.planned.point.behaviour().sharing == Some(Sharing::Handoff));
        let workers = threads.chunks(self.servers.assignments.len() / self.servers.workers.len());
        let serving =
            workers.flat_map(|it| &it[first..self.planned.point.behaviour().threads as usize]);
        let requests = serving
            .map(|usage| usage.requests)
            .filter(|_| self.planned.point.server_wait.is_some());
        requests.clone().min().zip(requests.max())
    }
}
