//! Brings lost connections back: after a storm, or under `reconnect`. Each cold one takes one of the
//! last slots, and has to answer a request.

use hotcold_model::Problem;
use hotcold_model::wire::counts::Failure;
use hotcold_sys::clock::now_ns;

use super::Driver;
use crate::ledger::{RequestEnd, Ticket};
use crate::pool::Pool;
use crate::reopening::Reopening;
use hotcold_protocol::http::Reader;

/// The most connections that are opened before the hot ones are served again. A reset is quicker.
const PER_DISPATCH: usize = 8;
const RESETS_PER_DISPATCH: usize = 32;

const REFUSED: RequestEnd = RequestEnd::Failed(Failure::Connect);

impl Driver {
    /// Begins to reset every cold connection.
    pub fn storm(&mut self, pool: &Pool, now_ns: u64) {
        let is_cold = |index: &u32| {
            let connection = &pool.connections[*index as usize];
            !connection.lost && connection.slot.is_none_or(|slot| slot >= self.hot)
        };
        let cold = (0..pool.connections.len() as u32).filter(is_cold);
        self.reopening.iter_mut().for_each(|it| it.storm(cold.clone(), now_ns));
        self.job.ledger.begin_storm(now_ns);
    }

    /// The connections that are open, without those that have yet to answer.
    pub fn open(&self, pool: &Pool) -> u32 {
        let opening = self.slots.len() - self.first_opener as usize - self.openers.len();
        pool.open.saturating_sub(opening.saturating_sub(self.queued.len()) as u32)
    }

    pub(super) fn next_reopening_ns(&self) -> Option<u64> {
        self.reopening.as_ref().filter(|_| self.may_reopen())?.next_due_ns()
    }

    /// A local listener with a full queue would only turn more connections away.
    fn may_reopen(&self) -> bool {
        self.queued.is_empty() && !self.job.schedule.is_stopped()
    }

    /// Takes over the cold connections that the pool has lost.
    pub(super) fn note_dropped(&mut self, pool: &mut Pool, now_ns: u64) {
        let (Some(reopening), Some(dropped)) = (&mut self.reopening, &mut pool.dropped) else {
            return;
        };
        for index in dropped.drain(..) {
            let connection = &pool.connections[index as usize];
            if connection.stream.is_none() && connection.slot.is_none() {
                reopening.lose_cold(index, now_ns);
            }
        }
        if !reopening.is_refused() {
            self.queued.extend(self.retrying.drain(..));
        }
    }

    pub(super) fn reopen(&mut self, pool: &mut Pool) -> Result<(), Problem> {
        for _ in 0..RESETS_PER_DISPATCH {
            let Some(index) = self.reopening.as_mut().and_then(Reopening::next_to_reset) else {
                break;
            };
            if let Some(heartbeat) = pool.connections[index as usize].slot {
                self.abandon(pool, heartbeat, RequestEnd::Unfinished, None);
            }
            pool.close(index);
        }
        for _ in 0..PER_DISPATCH {
            let (now_ns, may_reopen) = (now_ns(), self.may_reopen());
            let reopening = self.reopening.as_mut().filter(|_| may_reopen);
            let Some(index) = reopening.and_then(|it| it.next_to_open(now_ns)) else { break };
            let number = self.openers.pop().expect("each connection has a slot");
            pool.connections[index as usize].slot = Some(number);
            let slot = &mut self.slots[number as usize];
            (slot.connection, slot.waiting, slot.connecting) = (Some(index), 1, true);
            (slot.ticket, slot.unsent) =
                (Ticket::uncounted(now_ns), self.job.check.batch(1, false));
            self.in_flight += 1;
            self.write(pool, number)?;
        }
        Ok(())
    }

    pub(super) fn end_opening(
        &mut self,
        pool: &mut Pool,
        number: u32,
        (outcome, stays_open): (RequestEnd, bool),
        now_ns: u64,
    ) {
        let slot = std::mem::take(&mut self.slots[number as usize]);
        let (Some(index), Some(reopening)) = (slot.connection, &mut self.reopening) else { return };
        self.in_flight -= 1;
        self.openers.push(number);
        self.queued.retain(|queued| *queued != number);
        let connection = &mut pool.connections[index as usize];
        (connection.slot, connection.idle_since_ns) = (None, now_ns);
        let is_back = stays_open && matches!(outcome, RequestEnd::Completed(_));
        self.job.ledger.end_opening(&slot.ticket, is_back, now_ns);
        if is_back {
            reopening.answered(index, now_ns);
            if let Some(hot) = self.withheld.remove(&index) {
                connection.slot = Some(hot);
                self.job.schedule.release(hot, now_ns, true);
            }
        } else {
            reopening.fail(index, outcome == REFUSED);
            pool.close(index);
        }
    }

    /// Under `reconnect`, the recovery lasts until a free slot's lost connection has answered. A closed
    /// loop opens it with its next request. An open loop may have none for long, so it is opened like a cold one.
    pub(super) fn lose_hot(&mut self, pool: &mut Pool, number: u32) {
        let reopening = self.reopening.as_mut().filter(|_| pool.dropped.is_some());
        let Some((index, reopening)) = self.slots[number as usize].connection.zip(reopening) else {
            return;
        };
        reopening.note_loss(now_ns(), false);
        reopening.miss(index);
        if self.job.schedule.is_timed() && self.withheld.insert(index, number).is_none() {
            self.job.schedule.withhold(number);
            pool.connections[index as usize].slot = None;
            reopening.enqueue(index);
        }
    }

    /// Under `reconnect`, a hot request that found no server waits for it, and keeps its due time.
    /// Returns whether it does. One that was cut off on an older connection has failed.
    pub(super) fn waits_for_server(
        &mut self,
        pool: &mut Pool,
        number: u32,
        outcome: RequestEnd,
    ) -> bool {
        let slot = &mut self.slots[number as usize];
        let reopening = self.reopening.as_mut().filter(|_| pool.dropped.is_some());
        let (Some(index), Some(reopening)) = (slot.connection, reopening) else { return false };
        if matches!(outcome, RequestEnd::Unfinished | RequestEnd::Failed(Failure::Malformed)) {
            return false;
        }
        // A proxy accepts a connection, and closes it if it has no server.
        let waits = outcome == REFUSED || (slot.is_new && reopening.is_out());
        let now_ns = now_ns();
        reopening.note_loss(now_ns, waits);
        if waits {
            reopening.miss(index);
            pool.close(index);
            (slot.reader, slot.connecting) = (Reader::default(), true);
            slot.unsent = self.job.requests.batch(slot.waiting, slot.closing);
            self.queued.retain(|queued| *queued != number);
            self.retrying.push_back(number);
        }
        waits
    }

    pub(super) fn tick_reopening(&mut self, now_ns: u64) {
        let Some(reopening) = &mut self.reopening else { return };
        reopening.tick();
        if let Some(number) = self.retrying.pop_front() {
            // A request does not time out while it waits for its server.
            self.resumed_ns = now_ns;
            self.queued.push(number);
        }
    }
}
