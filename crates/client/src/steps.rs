//! Cuts a window into the steps of its timeline. Each is the difference between two states of the
//! tally, so a request costs nothing more. It reads no clock.

use std::ops::Range;

use hotcold_model::wire::counts::Tally;
use hotcold_model::wire::latency::Histogram;
use hotcold_model::wire::timeline::StepCounts;

use crate::ledger::Ledger;

pub struct Steps {
    planned: Range<u64>,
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
    /// The steps of a window that is `planned` for this time, from the ledger's present state.
    pub fn new(ledger: &Ledger, planned: Range<u64>, interval_ns: u64) -> Self {
        let (earlier, latency) = (totals(ledger), ledger.tally().latency.clone());
        let began_ns = planned.start;
        let mut steps = Self { planned, interval_ns, began_ns, due_ns: 0, earlier, latency };
        steps.plan_next();
        steps
    }

    /// No step ends just before the window does, since that would leave a sliver.
    fn plan_next(&mut self) {
        let passed = (self.began_ns - self.planned.start) / self.interval_ns;
        self.due_ns = self.planned.start.saturating_add((passed + 1) * self.interval_ns);
        if self.due_ns.abs_diff(self.planned.end) < self.interval_ns / 2 {
            self.due_ns = self.due_ns.saturating_add(self.interval_ns);
        }
    }

    /// Ends the step that is under way.
    pub fn end(&mut self, ledger: &Ledger, open: u32, now_ns: u64) -> StepCounts {
        let (now, now_ns) = (totals(ledger), now_ns.max(self.began_ns));
        let earlier = std::mem::replace(&mut self.earlier, now);
        let [replies, failed, paused_ns] = std::array::from_fn(|it| now[it] - earlier[it]);
        let length_ns = now_ns - std::mem::replace(&mut self.began_ns, now_ns);
        self.plan_next();
        let latencies = self.latency.catch_up_with(&ledger.tally().latency);
        let end_ns = now_ns - self.planned.start;
        StepCounts { end_ns, length_ns, replies, failed, paused_ns, open, latencies }
    }
}
