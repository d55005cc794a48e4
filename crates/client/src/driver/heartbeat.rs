//! The heartbeats of the cold connections. Each takes one of the slots that follow the hot ones.

use hotcold_model::Problem;
use hotcold_sys::clock::now_ns;

use super::Driver;
use crate::ledger::RequestEnd;
use crate::pool::Pool;

/// The most heartbeats in flight from one client.
pub const MAX_IN_FLIGHT: usize = 4096;

/// The most heartbeats that are sent before replies are read again.
const PER_DISPATCH: usize = 32;

impl Driver {
    /// Whether every request has been sent, and has ended.
    pub fn has_only_heartbeats_left(&self) -> bool {
        let heartbeats = (self.first_opener - self.hot) as usize - self.spare.len();
        self.in_flight == heartbeats && self.job.schedule.is_spent()
    }

    /// When the next heartbeat is due, if a slot is free for it.
    pub(super) fn next_heartbeat_ns(&self) -> Option<u64> {
        self.job.heartbeats.as_ref().filter(|_| !self.spare.is_empty())?.next_due_ns()
    }

    pub(super) fn send_heartbeats(&mut self, pool: &mut Pool) -> Result<(), Problem> {
        for _ in 0..PER_DISPATCH {
            let (now_ns, free) = (now_ns(), self.spare.last().copied());
            let turn = free.and_then(|_| self.job.heartbeats.as_mut()?.next(now_ns));
            let Some((number, (index, due_ns))) = free.zip(turn) else { break };
            let connection = &mut pool.connections[index as usize];
            let is_missing = self.reopening.as_ref().is_some_and(|it| it.is_missing(index));
            if is_missing
                || connection.stream.is_none()
                || connection.slot.is_some_and(|it| it < self.hot)
            {
                continue;
            }
            let ticket = self.job.ledger.begin_heartbeat(due_ns, now_ns);
            // While its last heartbeat is unanswered, this one stays due and is never sent.
            if connection.slot.is_none() {
                connection.slot = self.spare.pop();
                let slot = &mut self.slots[number as usize];
                (slot.connection, slot.waiting, slot.ticket) = (Some(index), 1, ticket);
                slot.unsent = self.job.proof.batch(1, false);
                self.in_flight += 1;
                self.write(pool, number)?;
                if self.job.proof.is_one_way {
                    self.end_heartbeat(pool, number, RequestEnd::Completed(0), true, now_ns);
                }
            }
        }
        Ok(())
    }

    pub(super) fn end_heartbeat(
        &mut self,
        pool: &mut Pool,
        number: u32,
        outcome: RequestEnd,
        stays_open: bool,
        now_ns: u64,
    ) {
        if number >= self.first_opener {
            return self.end_opening(pool, number, (outcome, stays_open), now_ns);
        }
        let slot = std::mem::take(&mut self.slots[number as usize]);
        let Some(index) = slot.connection else { return };
        self.job.ledger.end_heartbeat(&slot.ticket, outcome, self.job.proof.is_one_way, now_ns);
        self.has_timeouts |= outcome == RequestEnd::TimedOut;
        self.in_flight -= 1;
        self.spare.push(number);
        pool.connections[index as usize].slot = None;
        match outcome {
            _ if stays_open => pool.connections[index as usize].idle_since_ns = now_ns,
            RequestEnd::TimedOut => {
                pool.report.cold_timed_out += u64::from(pool.dropped.is_none());
                pool.give_up(index)
            }
            RequestEnd::Unfinished => pool.close(index),
            _ => pool.lose(index, now_ns),
        }
    }
}
