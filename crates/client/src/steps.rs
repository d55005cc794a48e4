//! Cuts a window into the steps of its timeline. Each is the difference between two states of the
//! tally, so a request costs nothing more. It reads no clock.

use hotcold_model::wire::counts::Tally;
use hotcold_model::wire::latency::Histogram;
use hotcold_model::wire::timeline::StepCounts;

use crate::ledger::Ledger;

pub struct Steps {
    opened_ns: u64,
    interval_ns: u64,
    began_ns: u64,
    pub due_ns: u64,
    /// The replies, the failures and the pauses before this step.
    earlier: [u64; 3],
    latency: Histogram,
}

fn totals(ledger: &Ledger) -> [u64; 3] {
    let Tally { replies, failed, timed_out, .. } = ledger.tally();
    [*replies, failed.iter().sum::<u64>() + timed_out, ledger.window.pauses.total_ns]
}

impl Steps {
    /// The steps of a window that opens at this time, from the ledger's present state.
    pub fn new(ledger: &Ledger, opened_ns: u64, interval_ns: u64) -> Self {
        let (earlier, latency) = (totals(ledger), ledger.tally().latency.clone());
        let due_ns = opened_ns.saturating_add(interval_ns);
        Self { opened_ns, interval_ns, began_ns: opened_ns, due_ns, earlier, latency }
    }

    /// Whether a step that ended now would be too short to show a rate.
    pub fn is_sliver(&self, now_ns: u64) -> bool {
        self.began_ns > self.opened_ns
            && now_ns.saturating_sub(self.began_ns) < self.interval_ns / 10
    }

    /// Ends the step that is under way.
    pub fn end(&mut self, ledger: &Ledger, open: u32, now_ns: u64) -> StepCounts {
        let (now, now_ns) = (totals(ledger), now_ns.max(self.began_ns));
        let earlier = std::mem::replace(&mut self.earlier, now);
        let [replies, failed, paused_ns] = std::array::from_fn(|it| now[it] - earlier[it]);
        let length_ns = now_ns - std::mem::replace(&mut self.began_ns, now_ns);
        let end_ns = now_ns - self.opened_ns;
        self.due_ns = self.opened_ns + (end_ns / self.interval_ns + 1) * self.interval_ns;
        let latencies = self.latency.catch_up_with(&ledger.tally().latency);

        StepCounts { end_ns, length_ns, replies, failed, paused_ns, open, latencies }
    }
}
