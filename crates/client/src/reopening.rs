//! Decides which lost connection is opened again and when, and times the recovery. It owns no socket
//! and reads no clock.

use std::collections::VecDeque;

use crate::schedule::CATCH_UP_NS;

/// The least time that one attempt gets. In a storm, a connection may wait for thousands of others.
const ATTEMPT_NS: u64 = 10_000_000_000;

pub struct Reopening {
    is_missing: Vec<bool>,
    missing: usize,
    /// The cold connections that a storm has yet to reset.
    to_reset: Vec<u32>,
    waiting: VecDeque<u32>,
    /// Those whose attempt has failed since the last tick.
    failed: Vec<u32>,
    gap_ns: f64,
    next_ns: f64,
    /// Whether a connect has been refused, with no answer since. Each tick then allows one attempt.
    is_refused: bool,
    may_try: bool,
    /// Whether something has been lost since the last answer.
    is_out: bool,
    /// When the recovery that is under way began.
    since_ns: Option<u64>,
    /// The fewest that have been missing in it, and when that was.
    best: (usize, u64),
    pub attempt_ns: u64,
    patience_ns: u64,
    pub longest_ns: Option<u64>,
}

impl Reopening {
    pub fn new(connections: usize, rate: Option<f64>, timeout_ns: u64) -> Self {
        let (gap_ns, attempt_ns) = (rate.map_or(0.0, |it| 1e9 / it), timeout_ns.max(ATTEMPT_NS));
        Self {
            is_missing: vec![false; connections],
            missing: 0,
            to_reset: Vec::new(),
            waiting: VecDeque::with_capacity(connections),
            failed: Vec::new(),
            gap_ns,
            next_ns: 0.0,
            is_refused: false,
            may_try: false,
            is_out: false,
            since_ns: None,
            best: (usize::MAX, 0),
            attempt_ns,
            patience_ns: attempt_ns + timeout_ns + gap_ns as u64,
            longest_ns: None,
        }
    }

    #[inline]
    pub fn is_missing(&self, index: u32) -> bool {
        self.is_missing[index as usize]
    }

    pub fn missing(&self) -> usize {
        self.missing
    }

    pub fn is_out(&self) -> bool {
        self.is_out
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused
    }

    /// How long `connect_rate` makes the missing connections take.
    pub fn paced_ns(&self) -> u64 {
        (self.missing as f64 * self.gap_ns) as u64
    }

    pub fn note_loss(&mut self, now_ns: u64, is_refusal: bool) {
        self.since_ns.get_or_insert(now_ns);
        (self.is_out, self.is_refused) = (true, self.is_refused || is_refusal);
    }

    /// The recovery lasts until this connection has answered.
    pub fn miss(&mut self, index: u32) {
        self.missing += usize::from(!std::mem::replace(&mut self.is_missing[index as usize], true));
    }

    pub fn lose_cold(&mut self, index: u32, now_ns: u64) {
        if !self.is_missing(index) {
            self.note_loss(now_ns, false);
            self.miss(index);
            self.enqueue(index);
        }
    }

    /// Has a missing connection opened in its turn.
    pub fn enqueue(&mut self, index: u32) {
        self.waiting.push_back(index);
    }

    pub fn storm(&mut self, cold: impl Iterator<Item = u32>, now_ns: u64) {
        let cold = Vec::from_iter(cold.filter(|index| !self.is_missing(*index)));
        cold.iter().for_each(|index| self.lose_cold(*index, now_ns));
        self.to_reset = cold;
        self.next_ns = now_ns as f64;
    }

    pub fn next_to_reset(&mut self) -> Option<u32> {
        self.to_reset.pop()
    }

    /// When there is something to reset or to open.
    pub fn next_due_ns(&self) -> Option<u64> {
        let may_open = !self.waiting.is_empty() && (self.may_try || !self.is_refused);
        if self.to_reset.is_empty() { may_open.then_some(self.next_ns as u64) } else { Some(0) }
    }

    /// The connection to open now. None is opened before all have been reset.
    pub fn next_to_open(&mut self, now_ns: u64) -> Option<u32> {
        self.next_due_ns().filter(|due_ns| *due_ns <= now_ns && self.to_reset.is_empty())?;
        self.next_ns = self.next_ns.max(now_ns.saturating_sub(CATCH_UP_NS) as f64) + self.gap_ns;
        self.may_try = false;
        self.waiting.pop_front()
    }

    pub fn fail(&mut self, index: u32, is_refusal: bool) {
        self.failed.push(index);
        self.is_refused |= is_refusal;
    }

    pub fn tick(&mut self) {
        self.waiting.extend(self.failed.drain(..));
        self.may_try = true;
    }

    #[inline]
    pub fn answered(&mut self, index: u32, now_ns: u64) {
        let Some(since_ns) = self.since_ns else { return };
        (self.is_out, self.is_refused) = (false, false);
        self.missing -= usize::from(std::mem::take(&mut self.is_missing[index as usize]));
        if self.missing == 0 {
            (self.since_ns, self.best.0) = (None, usize::MAX);
            self.longest_ns = self.longest_ns.max(Some(now_ns - since_ns));
        } else if self.missing < self.best.0 {
            self.best = (self.missing, now_ns);
        }
    }

    /// Whether no connection has come back for too long since `waits_since_ns`.
    pub fn is_hopeless(&self, waits_since_ns: u64, now_ns: u64) -> bool {
        now_ns > self.best.1.max(waits_since_ns) + self.patience_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn a_paced_storm_resets_all_and_then_takes_as_long_as_its_rate_says() {
        let mut pool = Reopening::new(500, Some(1000.0), 2000 * MS);
        pool.storm(0..500, 70 * MS);
        assert_eq!(pool.next_to_open(70 * MS), None);
        assert_eq!(std::iter::from_fn(|| pool.next_to_reset()).count(), 500);
        while let Some(due_ns) = pool.next_due_ns() {
            let index = pool.next_to_open(due_ns).unwrap();
            pool.answered(index, due_ns + MS);
        }
        assert_eq!((pool.longest_ns, pool.missing()), (Some(500 * MS), 0));
    }

    #[test]
    fn a_server_that_refuses_gets_one_attempt_a_tick_and_is_given_up_in_the_end() {
        let mut pool = Reopening::new(100, None, 2000 * MS);
        (0..100).for_each(|index| pool.lose_cold(index, 0));
        let mut attempts = 0;
        for now_ns in (0..30).map(|tick| tick * 10 * MS) {
            pool.tick();
            while let Some(index) = pool.next_to_open(now_ns) {
                pool.fail(index, true);
                attempts += 1;
            }
        }
        assert_eq!((attempts, pool.longest_ns), (30, None));
        assert!(!pool.is_hopeless(0, 11_000 * MS) && pool.is_hopeless(0, 13_000 * MS));
    }
}
