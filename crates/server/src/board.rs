//! One thread's totals, which the coordinator reads while the thread goes on.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hotcold_model::wire::counts::Usage;
use hotcold_sys::clock::ThreadClock;

/// Only its own thread writes to it, and no other board shares its cache lines.
#[derive(Default)]
#[repr(align(128))]
pub struct Board {
    pub clock: OnceLock<ThreadClock>,
    requests: AtomicU64,
    upgrades: AtomicU64,
    waits: AtomicU64,
    events: AtomicU64,
    wakeups: AtomicU64,
    empty_wakeups: AtomicU64,
    waiting: Stopwatch,
    spinning: Stopwatch,
}

impl Board {
    #[inline]
    pub fn post_requests(&self, requests: u64, upgrades: u64) {
        self.upgrades.store(upgrades, Relaxed);
        self.requests.store(requests, Relaxed);
    }

    pub fn begin_wait(&self, totals: &Usage, now_ns: u64, spins: bool) {
        self.empty_wakeups.store(totals.empty_wakeups, Relaxed);
        self.waiting.start(totals.wait_ns, now_ns);
        if spins {
            self.spinning.start(totals.spin_ns, now_ns);
        }
    }

    pub fn end_wait(&self, totals: &Usage) {
        self.waits.store(totals.waits, Relaxed);
        self.events.store(totals.events, Relaxed);
        self.wakeups.store(totals.wakeups, Relaxed);
        self.empty_wakeups.store(totals.empty_wakeups, Relaxed);
        self.waiting.stop(totals.wait_ns);
        self.spinning.stop(totals.spin_ns);
    }

    /// The totals without the CPU time. They include the wait that the thread may be in.
    pub fn read(&self, now_ns: u64) -> Usage {
        Usage {
            wall_ns: now_ns,
            requests: self.requests.load(Relaxed),
            upgrades: self.upgrades.load(Relaxed),
            waits: self.waits.load(Relaxed),
            events: self.events.load(Relaxed),
            wakeups: self.wakeups.load(Relaxed),
            empty_wakeups: self.empty_wakeups.load(Relaxed),
            wait_ns: self.waiting.read(now_ns),
            spin_ns: self.spinning.read(now_ns),
            ..Usage::default()
        }
    }
}

/// A total time in one word, so that a reader never sees half a change. The lowest bit says that
/// it is running. The rest is then the moment at which it would have shown zero.
#[derive(Default)]
struct Stopwatch(AtomicU64);

impl Stopwatch {
    fn start(&self, total_ns: u64, now_ns: u64) {
        self.0.store((now_ns - total_ns) << 1 | 1, Relaxed);
    }

    fn stop(&self, total_ns: u64) {
        self.0.store(total_ns << 1, Relaxed);
    }

    fn read(&self, now_ns: u64) -> u64 {
        let word = self.0.load(Relaxed);
        if word & 1 == 1 { now_ns.saturating_sub(word >> 1) } else { word >> 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_is_still_asleep_has_waited_until_now() {
        let (board, totals) = (Board::default(), Usage { wait_ns: 30, ..Usage::default() });
        board.begin_wait(&totals, 100, false);
        assert_eq!((board.read(150).wait_ns, board.read(150).spin_ns), (80, 0));
        board.end_wait(&Usage { wait_ns: 90, ..totals });
        assert_eq!(board.read(500).wait_ns, 90);
    }
}
