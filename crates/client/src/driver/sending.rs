//! Writes the requests that are due, one at a time or in batches.

use std::io::{self, ErrorKind};
use std::ops::Range;

use hotcold_model::{Context, Problem};
use hotcold_sys::clock::now_ns;
use hotcold_sys::limits;

use super::{Driver, Slot};
use crate::pool::Pool;

/// The most requests in one batch. Each is timed from before the call, so a longer batch would add
/// more to its last request's latency. It would save hardly any more time.
pub const BATCH: usize = 8;

impl Driver {
    /// Tries the queued connects again.
    pub fn retry(&mut self, pool: &mut Pool) -> Result<(), Problem> {
        std::mem::take(&mut self.queued).into_iter().try_for_each(|slot| self.write(pool, slot))
    }

    /// Sends every request that is due. `moment_ns` is the current time, which the caller has just
    /// read.
    #[inline]
    pub fn dispatch(&mut self, pool: &mut Pool, mut moment_ns: u64) -> Result<(), Problem> {
        // The loop is bounded, because a send that fails at once frees its slot again.
        let uses_cold = self.slots.len() > self.hot as usize;
        if uses_cold {
            self.note_dropped(pool, moment_ns);
        }
        // In an open loop, each request has a moment of its own.
        let may_batch = !self.job.schedule.is_timed();
        for _ in 0..self.hot {
            let is_busy = |index: u32| {
                uses_cold
                    && (pool.connections[index as usize].slot.is_some()
                        || self.reopening.as_ref().is_some_and(|it| it.is_missing(index)))
            };
            let Some(turn) = self.job.schedule.next(moment_ns, is_busy) else { break };
            self.begin(pool, &turn, moment_ns);
            if may_batch && pool.can_batch(turn.connection) {
                self.batch.push((turn.slot, turn.connection));
            } else {
                self.write_batch(pool).and_then(|()| self.write(pool, turn.slot))?;
            }
            if self.batch.len() == BATCH {
                self.write_batch(pool)?;
            }
            if !self.job.schedule.has_free_slot() {
                break;
            }
            moment_ns = now_ns();
        }
        self.write_batch(pool)?;
        if uses_cold { self.send_heartbeats(pool).and_then(|()| self.reopen(pool)) } else { Ok(()) }
    }

    #[inline(always)]
    fn write_batch(&mut self, pool: &mut Pool) -> Result<(), Problem> {
        if self.batch.is_empty() { Ok(()) } else { self.write_all(pool) }
    }

    fn write_all(&mut self, pool: &mut Pool) -> Result<(), Problem> {
        match self.batch[..] {
            [(number, _)] => self.write(pool, number)?,
            _ => {
                let unsent = |number: u32| self.slots[number as usize].unsent.clone();
                let writes = self
                    .batch
                    .iter()
                    .map(|(number, index)| (*index, self.job.requests.bytes(unsent(*number))));
                let outcomes = pool.send_batch(writes).cannot("send a batch of requests")?;
                for position in 0..self.batch.len() {
                    let (number, index) = self.batch[position];
                    self.wrote(pool, number, index, outcomes.get(position))?;
                }
            }
        }
        self.batch.clear();
        Ok(())
    }

    /// Connects if necessary, and writes at once. The poller watches for writability only after a
    /// write has stalled.
    #[inline(always)]
    pub(super) fn write(&mut self, pool: &mut Pool, number: u32) -> Result<(), Problem> {
        let Slot { connection, waiting, ref unsent, .. } = self.slots[number as usize];
        match connection.filter(|_| !unsent.is_empty() && waiting > 0) {
            Some(index) => self.write_unsent(pool, number, index, unsent.clone()),
            None => Ok(()),
        }
    }

    fn write_unsent(
        &mut self,
        pool: &mut Pool,
        number: u32,
        index: u32,
        unsent: Range<usize>,
    ) -> Result<(), Problem> {
        if (number as usize) < self.copies.len() {
            self.begin_broadcast(pool, number);
        }
        let sent = match pool.send(index, self.requests_of(number), unsent) {
            Some(sent) => sent,
            None => match pool.connect(index) {
                Ok(()) => return self.write(pool, number),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.queued.push(number);
                    return Ok(());
                }
                Err(error) => Err(limits::blame_client(error)?),
            },
        };
        self.wrote(pool, number, index, sent)
    }

    #[inline(always)]
    fn wrote(
        &mut self,
        pool: &mut Pool,
        number: u32,
        index: u32,
        sent: io::Result<usize>,
    ) -> Result<(), Problem> {
        let slot = &mut self.slots[number as usize];
        match sent {
            Ok(count) => (slot.unsent.start, slot.connecting) = (slot.unsent.start + count, false),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => {
                self.break_off(pool, number, Some(error));
                return Ok(());
            }
        }
        pool.watch_output(index, !slot.unsent.is_empty()).cannot("watch a connection")
    }
}
