//! Follows each broadcast until every connection has its copy.

use super::Driver;
use crate::pool::Pool;
use hotcold_protocol::http::Reply;
use hotcold_protocol::websocket::Stamp;

/// The broadcast of one hot slot.
#[derive(Clone, Default)]
pub struct Copies {
    sequence: u32,
    missing: u32,
    /// A bit for each connection that is still to get its copy.
    awaited: Vec<u64>,
}

impl Driver {
    /// Call this just before the slot's message is sent.
    pub(super) fn begin_broadcast(&mut self, pool: &mut Pool, slot: u32) {
        pool.broadcasts = pool.broadcasts.wrapping_add(1);
        let copies = &mut self.copies[slot as usize];
        copies.awaited.clear();
        copies.awaited.extend(pool.connections.chunks(64).map(|some| {
            some.iter().rev().fold(0, |bits, it| bits << 1 | u64::from(it.is_established()))
        }));
        copies.missing = copies.awaited.iter().map(|bits| bits.count_ones()).sum();
        copies.sequence = pool.broadcasts;
        if self.job.is_stamped {
            self.job.requests.stamp(Stamp { slot, sequence: copies.sequence });
        }
    }

    /// Takes a message that may be a copy, and returns whether it was one. Without stamps there is
    /// only one hot slot.
    pub(super) fn take_copy(
        &mut self,
        pool: &mut Pool,
        index: u32,
        (reply, stamp): (Reply, Option<Stamp>),
        now_ns: u64,
    ) -> bool {
        let number = stamp.map_or(0, |it| it.slot);
        let Some(copies) = self.copies.get_mut(number as usize) else { return false };
        let (slot, bit) = (&self.slots[number as usize], 1 << (index % 64));
        let is_current = (!self.job.is_stamped
            || stamp.is_some_and(|it| it.sequence == copies.sequence))
            && slot.waiting > 0
            && slot.unsent.is_empty();
        let bits =
            copies.awaited.get_mut(index as usize / 64).filter(|it| is_current && **it & bit != 0);
        let Some(bits) = bits else { return false };
        (*bits, copies.missing) = (*bits & !bit, copies.missing - 1);
        self.job.ledger.note_copy(now_ns);
        if copies.missing == 0 {
            self.answered(pool, number, reply, now_ns);
        }
        true
    }
}
