//! Decides which connection sends when, given the time and a seed. It owns no socket and reads no
//! clock.

use std::collections::VecDeque;

use hotcold_model::choice::{Arrivals, Placement, Rotation};
use hotcold_model::wire::load::Load;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::skew::Skew;

/// A paced sweep makes up for no longer a delay than this, because a burst would break the limit.
pub const CATCH_UP_NS: u64 = 1_000_000;

/// A slot's turn to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub slot: u32,
    pub connection: u32,
    /// The moment that the request is timed from.
    pub due_ns: u64,
    /// In an open loop, how long the request waited after it was due and had a free slot.
    pub lag_ns: Option<u64>,
}

#[derive(Clone, Copy)]
struct HotSlot {
    connection: u32,
    /// The rotation period in which the slot took that connection.
    period: u64,
    /// Whether the slot has used its connection, and so may rotate to another.
    may_move: bool,
    free_since_ns: u64,
}

/// The open loop's queue. Arrivals are drawn one at a time, so a backlog takes no memory.
struct Queue {
    kind: Arrivals,
    gap_ns: f64,
    phase: f64,
    origin_ns: u64,
    next_ns: f64,
    rng: Xoshiro256PlusPlus,
}

impl Queue {
    fn due_ns(&self) -> u64 {
        self.origin_ns + self.next_ns as u64
    }

    fn pop(&mut self) {
        self.next_ns += match self.kind {
            Arrivals::Uniform => self.gap_ns,
            Arrivals::Poisson => -(1.0 - self.rng.random::<f64>()).ln() * self.gap_ns,
        };
    }
}

pub struct Schedule {
    hot_slots: Vec<HotSlot>,
    free: VecDeque<u32>,
    /// Slots that must stay free, so that a blocking client has one request in flight.
    reserve: usize,
    cold: Vec<u32>,
    /// None for a sweep, which takes each connection once.
    rotation: Option<Rotation>,
    skew: Option<Skew>,
    queue: Option<Queue>,
    rng: Xoshiro256PlusPlus,
    /// Requests that are due at or after this moment are not sent.
    until_ns: u64,
    /// Timed rotation counts only time under load, which adds up from slice to slice.
    resumed_ns: u64,
    loaded_ns: u64,
}

impl Schedule {
    /// The schedule of a load on a pool of this size.
    pub fn new(load: &Load, connections: u32) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(load.seed);
        // Drawn first, so that paired points have the same arrivals whatever their pools.
        let arrivals_seed: u64 = rng.random();
        let mut cold: Vec<u32> = (0..connections).collect();
        match load.placement {
            Placement::Scattered => cold.shuffle(&mut rng),
            Placement::First => cold.reverse(),
            Placement::Last => {}
        }
        let hot = cold.split_off(connections.saturating_sub(load.hot) as usize);
        let queue = load.rate.map(|(rate, kind)| Queue {
            kind,
            gap_ns: 1e9 / rate,
            phase: load.phase,
            origin_ns: 0,
            next_ns: 0.0,
            rng: Xoshiro256PlusPlus::seed_from_u64(arrivals_seed),
        });
        let reserve = if load.blocking { hot.len().saturating_sub(1) } else { 0 };
        Self {
            reserve,
            rotation: Some(load.rotation),
            skew: Skew::new(load.skew, connections, &hot, &mut rng),
            queue,
            rng,
            ..Self::with_hot_slots(&hot, cold)
        }
    }

    /// One request on each of these connections, in order, `width` at a time, and at no more than
    /// `rate` a second.
    pub fn sweep(mut connections: Vec<u32>, width: usize, rate: Option<f64>) -> Self {
        connections.reverse();
        let queue = rate.map(|rate| Queue {
            kind: Arrivals::Uniform,
            gap_ns: 1e9 / rate,
            // One sweep follows another.
            phase: 1.0,
            origin_ns: 0,
            next_ns: 0.0,
            rng: Xoshiro256PlusPlus::seed_from_u64(0),
        });
        Self { queue, ..Self::with_hot_slots(&vec![0; width.min(connections.len())], connections) }
    }

    fn with_hot_slots(hot: &[u32], cold: Vec<u32>) -> Self {
        let hot_slot = |connection: &u32| HotSlot {
            connection: *connection,
            period: 0,
            may_move: false,
            free_since_ns: 0,
        };
        Self {
            hot_slots: hot.iter().map(hot_slot).collect(),
            free: VecDeque::new(),
            reserve: 0,
            cold,
            rotation: None,
            skew: None,
            queue: None,
            rng: Xoshiro256PlusPlus::seed_from_u64(0),
            until_ns: 0,
            resumed_ns: 0,
            loaded_ns: 0,
        }
    }

    pub fn slots(&self) -> usize {
        self.hot_slots.len()
    }

    /// The connection that each slot has just now. The slots of a sweep begin with none.
    pub fn hot_connections(&self) -> impl Iterator<Item = u32> {
        self.hot_slots.iter().filter(|_| self.rotation.is_some()).map(|slot| slot.connection)
    }

    /// Whether the load goes by the clock, and not by replies: an open loop, or no hot slot at all.
    pub fn is_timed(&self) -> bool {
        self.queue.is_some() || self.hot_slots.is_empty()
    }

    /// A seeded number from 0 up to 1.
    pub fn random_share(&mut self) -> f64 {
        self.rng.random()
    }

    /// Begins a slice, with every slot free.
    pub fn resume(&mut self, now_ns: u64) {
        self.free = (0..self.hot_slots.len() as u32).collect();
        (self.resumed_ns, self.until_ns) = (now_ns, u64::MAX);
        if let Some(queue) = &mut self.queue {
            (queue.origin_ns, queue.next_ns) = (now_ns, queue.phase * queue.gap_ns);
        }
    }

    /// Ends a slice. Only requests that were due before this moment may still be sent.
    pub fn stop_at(&mut self, until_ns: u64) {
        if self.until_ns == u64::MAX {
            self.loaded_ns += until_ns.saturating_sub(self.resumed_ns);
        }
        self.until_ns = until_ns;
    }

    pub fn is_stopped(&self) -> bool {
        self.until_ns != u64::MAX
    }

    /// Whether nothing more will be sent in this slice.
    pub fn is_spent(&self) -> bool {
        match &self.queue {
            _ if self.rotation.is_none() => self.cold.is_empty(),
            Some(queue) => queue.due_ns() >= self.until_ns,
            None => self.is_stopped(),
        }
    }

    pub fn has_free_slot(&self) -> bool {
        self.free.len() > self.reserve
    }

    /// When the next request is due, if a slot is free for it. In a closed loop it is due at once.
    pub fn next_due_ns(&self) -> Option<u64> {
        (self.has_free_slot() && !self.is_spent())
            .then(|| self.queue.as_ref().map_or(0, Queue::due_ns))
    }

    /// The next slot that should send now. It does not move to a cold connection that `is_busy`.
    #[inline]
    pub fn next(&mut self, now_ns: u64, is_busy: impl Fn(u32) -> bool) -> Option<Turn> {
        let due_ns = self.queue.as_ref().map_or(now_ns, Queue::due_ns);
        if !self.has_free_slot() || due_ns > now_ns || self.is_spent() {
            return None;
        }
        let slot = self.free.pop_front()?;
        let hot_slot = &mut self.hot_slots[slot as usize];
        let period = match self.rotation {
            None => {
                hot_slot.connection = self.cold.pop()?;
                hot_slot.period
            }
            Some(Rotation::Never) => hot_slot.period,
            Some(Rotation::Request) => hot_slot.period + 1,
            Some(Rotation::Every(period)) => {
                (self.loaded_ns + now_ns - self.resumed_ns) / period.as_nanos() as u64
            }
        };
        if period != hot_slot.period && hot_slot.may_move && !self.cold.is_empty() {
            if let Some(skew) = &mut self.skew {
                hot_slot.connection = skew.after(hot_slot.connection, &mut self.rng, is_busy);
            } else {
                let pick = self.rng.random_range(0..self.cold.len() as u32) as usize;
                if !is_busy(self.cold[pick]) {
                    std::mem::swap(&mut hot_slot.connection, &mut self.cold[pick]);
                }
            }
            hot_slot.period = period;
        }
        let lag_ns = self.queue.as_mut().map(|queue| {
            if self.rotation.is_none() {
                queue.origin_ns += (now_ns - due_ns).saturating_sub(CATCH_UP_NS);
            }
            queue.pop();
            now_ns.saturating_sub(due_ns.max(hot_slot.free_since_ns))
        });
        // The wait for its turn is no part of a verification's latency.
        let due_ns = if self.rotation.is_none() { now_ns } else { due_ns };
        Some(Turn { slot, connection: hot_slot.connection, due_ns, lag_ns })
    }

    /// Frees a slot. If the slot's connection is closed, the slot keeps and reopens it, so that
    /// every cold connection stays open.
    #[inline]
    pub fn release(&mut self, slot: u32, now_ns: u64, open: bool) {
        let hot_slot = &mut self.hot_slots[slot as usize];
        (hot_slot.may_move, hot_slot.free_since_ns) = (open, now_ns);
        self.free.push_back(slot);
    }

    /// Keeps a free slot from rotating, because its connection has closed and has to be reopened.
    pub fn hold(&mut self, slot: u32) {
        self.hot_slots[slot as usize].may_move = false;
    }

    /// Takes a free slot out of use, until it is released.
    pub fn withhold(&mut self, slot: u32) {
        self.free.retain(|free| *free != slot);
    }

    /// Empties the queue, and counts the arrivals in it that were due from `since_ns` on. `each` gets
    /// their times.
    pub fn discard_backlog(&mut self, since_ns: u64, mut each: impl FnMut(u64)) -> u64 {
        let mut count = 0;
        let until_ns = if self.rotation.is_some() { self.until_ns } else { 0 };
        while let Some(queue) = self.queue.as_mut().filter(|queue| queue.due_ns() < until_ns) {
            if queue.due_ns() >= since_ns {
                count += 1;
                each(queue.due_ns());
            }
            queue.pop();
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;

    fn load(change: impl Fn(&mut Load)) -> Schedule {
        let mut load = Load {
            id: 0,
            hot: 3,
            measures_cold: false,
            storm: None,
            reconnects: false,
            heartbeat: None,
            skew: 0.0,
            rotation: Rotation::Never,
            placement: Placement::Scattered,
            rate: None,
            phase: 0.0,
            requests_per_connection: None,
            pipeline: 1,
            blocking: false,
            spins: false,
            engine: hotcold_model::choice::Engine::Poller,
            seed: 1,
            warmup: Duration::ZERO,
        };
        change(&mut load);
        let mut schedule = Schedule::new(&load, 50);
        schedule.resume(0);
        schedule
    }

    /// The connections that send at this moment, all of which are then answered.
    fn round(schedule: &mut Schedule, now_ns: u64) -> BTreeSet<u32> {
        let turns: Vec<Turn> = std::iter::from_fn(|| schedule.next(now_ns, |_| false)).collect();
        turns.iter().for_each(|turn| schedule.release(turn.slot, now_ns, true));
        turns.iter().map(|turn| turn.connection).collect()
    }

    #[test]
    fn under_skew_each_rank_gets_its_zipf_share_and_no_connection_is_doubled() {
        let skewed =
            |hot| load(|load| (load.hot, load.rotation, load.skew) = (hot, Rotation::Request, 1.0));
        let (mut schedule, mut counts) = (skewed(1), [0.0; 50]);
        for now_ns in 0..100_000 {
            round(&mut schedule, now_ns).iter().for_each(|it| counts[*it as usize] += 1e-5);
        }
        counts.sort_by(|a: &f64, b| b.total_cmp(a));
        let harmonic: f64 = (1..=50).map(|rank| 1.0 / f64::from(rank)).sum();
        for rank in [1, 2, 10] {
            assert!((counts[rank - 1] * rank as f64 * harmonic - 1.0).abs() < 0.05, "{counts:?}");
        }
        let mut schedule = skewed(20);
        assert!((0..300).all(|now_ns| round(&mut schedule, now_ns).len() == 20));
    }

    #[test]
    fn placement_decides_where_the_hot_set_starts() {
        let start = |placement, seed| {
            round(
                &mut load(|load| {
                    (load.placement, load.seed, load.rotation) =
                        (placement, seed, Rotation::Request)
                }),
                0,
            )
        };
        assert_eq!(start(Placement::First, 1), [0, 1, 2].into());
        assert_eq!(start(Placement::Last, 1), [47, 48, 49].into());
        assert_eq!(start(Placement::Scattered, 1), start(Placement::Scattered, 1));
        assert_ne!(start(Placement::Scattered, 1), start(Placement::Scattered, 2));
    }

    #[test]
    fn rotation_by_request_reaches_the_whole_pool_and_never_doubles_a_connection() {
        let mut schedule = load(|load| load.rotation = Rotation::Request);
        let rounds: Vec<_> = (0..300).map(|now_ns| round(&mut schedule, now_ns)).collect();
        assert!(rounds.iter().all(|hot| hot.len() == 3));
        assert_eq!(rounds.iter().flatten().collect::<BTreeSet<_>>().len(), 50);
    }

    #[test]
    fn timed_rotation_counts_only_time_under_load() {
        let mut schedule = load(|load| load.rotation = Rotation::Every(Duration::from_nanos(100)));
        let first = round(&mut schedule, 0);
        schedule.stop_at(60);
        schedule.resume(5000);
        assert_eq!(round(&mut schedule, 5039), first);
        let second = round(&mut schedule, 5040);
        assert_ne!(second, first);
        assert_eq!(round(&mut schedule, 5139), second);
    }

    #[test]
    fn a_blocking_client_has_one_request_in_flight() {
        let mut schedule = load(|load| load.blocking = true);
        let rounds: Vec<_> = (0..3).map(|now_ns| round(&mut schedule, now_ns)).collect();
        assert!(rounds.iter().all(|hot| hot.len() == 1));
        assert_eq!(rounds.iter().flatten().collect::<BTreeSet<_>>().len(), 3);
    }

    #[test]
    fn queued_arrivals_keep_their_moment_and_waiting_for_a_slot_is_not_lag() {
        let mut schedule = load(|load| (load.hot, load.rate) = (1, Some((1e7, Arrivals::Uniform))));
        let first = schedule.next(7, |_| false).unwrap();
        assert_eq!((first.due_ns, first.lag_ns), (0, Some(7)));
        assert_eq!(schedule.next(900, |_| false), None);
        schedule.release(0, 1000, true);
        let second = schedule.next(1002, |_| false).unwrap();
        assert_eq!((second.due_ns, second.lag_ns), (100, Some(2)));
        schedule.stop_at(1000);
        assert_eq!(schedule.discard_backlog(500, |_| ()), 5);
    }

    #[test]
    fn poisson_arrivals_have_the_rate_and_the_spread_of_an_exponential() {
        let mut schedule = load(|load| load.rate = Some((1e3, Arrivals::Poisson)));
        let mut due = || {
            let turn = schedule.next(u64::MAX / 2, |_| false).unwrap();
            schedule.release(turn.slot, 0, true);
            turn.due_ns as f64 / 1e6
        };
        let moments: Vec<f64> = (0..=20_000).map(|_| due()).collect();
        let long = moments.windows(2).filter(|pair| pair[1] - pair[0] > 1.0).count();
        assert!((moments[20_000] / 20_000.0 - 1.0).abs() < 0.02);
        assert!((long as f64 / 20_000.0 - (-1.0f64).exp()).abs() < 0.01);
    }
}
