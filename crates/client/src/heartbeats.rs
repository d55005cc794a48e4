//! Decides which connection's heartbeat is due, given the time. It owns no socket and
//! reads no clock.

use std::time::Duration;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Every connection in turn, evenly spaced, once in each period.
pub struct Heartbeats {
    /// Shuffled, because neighbours in the pool are neighbours in the server's memory too.
    order: Vec<u32>,
    gap_ns: f64,
    phase: f64,
    /// The place in `order`. It carries over from slice to slice, even between loads.
    pub next: usize,
    origin_ns: u64,
    /// The turns since `origin_ns`.
    turns: u64,
    until_ns: u64,
}

impl Heartbeats {
    pub fn new(period: Duration, connections: u32, phase: f64) -> Self {
        let mut order = Vec::from_iter(0..connections);
        order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
        let gap_ns = period.as_nanos() as f64 / f64::from(connections);
        Self { order, gap_ns, phase, next: 0, origin_ns: 0, turns: 0, until_ns: 0 }
    }

    pub fn resume(&mut self, next: usize, now_ns: u64) {
        (self.next, self.origin_ns, self.turns, self.until_ns) = (next, now_ns, 0, u64::MAX);
    }

    /// Only heartbeats that were due before this moment may still be sent.
    pub fn stop_at(&mut self, until_ns: u64) {
        self.until_ns = until_ns;
    }

    /// `None` once nothing more will be sent in this slice.
    pub fn next_due_ns(&self) -> Option<u64> {
        let due_ns = self.origin_ns + ((self.turns as f64 + self.phase) * self.gap_ns) as u64;
        (due_ns < self.until_ns).then_some(due_ns)
    }

    /// The connection whose turn has come, and when it came.
    pub fn next(&mut self, now_ns: u64) -> Option<(u32, u64)> {
        let due_ns = self.next_due_ns().filter(|due_ns| *due_ns <= now_ns)?;
        let connection = self.order[self.next];
        (self.next, self.turns) = ((self.next + 1) % self.order.len(), self.turns + 1);
        Some((connection, due_ns))
    }

    /// How many turns from `since_ns` on have not been taken, in a slice that was stopped.
    pub fn backlog(&self, since_ns: u64) -> u64 {
        let from_ns = self.next_due_ns().filter(|_| self.until_ns != u64::MAX);
        from_ns.map_or(0, |it| {
            (self.until_ns.saturating_sub(it.max(since_ns)) as f64 / self.gap_ns) as u64
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_connection_beats_once_in_a_period_and_the_beats_are_evenly_spaced() {
        let mut beats = Heartbeats::new(Duration::from_nanos(1000), 10, 0.5);
        beats.resume(3, 100);
        let turns = Vec::from_iter(std::iter::from_fn(|| beats.next(2100)));
        let (connections, dues): (Vec<u32>, Vec<u64>) = turns.into_iter().unzip();
        assert!(dues.into_iter().eq((150..2100).step_by(100)));
        assert_eq!(connections[..10], connections[10..]);
        assert!((0..10).all(|it| connections.contains(&it)) && !connections[..10].is_sorted());
        beats.stop_at(2650);
        assert_eq!([beats.backlog(0), beats.backlog(2450)], [5, 2]);
    }
}
