//! How long other programs have kept a process from its core, by the scheduler's books.

use std::collections::HashMap;

use crate::clock;
use crate::process_tree::{Schedstat, newest_pid, threads_of};

/// The scheduler also counts the time that an idle core takes to wake up. That is at most about this long.
const WAKING_NS: u64 = 50_000;

/// The time of a child that has ended is booked in whole ticks, so this much of it can be missing.
const CHILD_TICKS_NS: u64 = 20_000_000;

/// More threads take too long to read. Leaving some out can only hide a stall.
const MOST_THREADS: usize = 32;

/// A running total, which stays zero on other systems than Linux.
#[derive(Debug, Default)]
pub struct Preemption {
    threads: HashMap<u32, Schedstat>,
    family_cpu_ns: u64,
    newest_pid: Option<u64>,
    unbooked_ns: u64,
    total_ns: u64,
}

impl Preemption {
    /// The total of the calling thread.
    pub fn of_this_thread(&mut self) -> u64 {
        // Reading the clock also brings the scheduler's figure up to date.
        let cpu_ns = clock::cpu_ns();
        self.add(Schedstat::read("/proc/thread-self/schedstat").map(|it| (0, it)), cpu_ns)
    }

    /// The total of these processes, which have used `cpu_ns` so far together with their supervisor.
    pub fn of(&mut self, pids: &[u32], cpu_ns: u64) -> u64 {
        let of =
            |pid: u32| threads_of(pid).filter_map(move |it| Some((it, Schedstat::of(pid, it)?)));
        let newest = newest_pid();
        let has_forked = std::mem::replace(&mut self.newest_pid, newest) != newest;
        self.unbooked_ns += if has_forked { CHILD_TICKS_NS } else { 0 };
        let threads = Vec::from_iter(pids.iter().copied().flat_map(of).take(MOST_THREADS));
        self.threads.retain(|known, _| threads.iter().any(|it| it.0 == *known));
        self.add(threads, cpu_ns + self.unbooked_ns)
    }

    /// A thread also waits while the rest of its family runs, and that is the family's own cost. So
    /// only the wait that is left when all their time is taken off must be due to strangers.
    fn add(&mut self, threads: impl IntoIterator<Item = (u32, Schedstat)>, cpu_ns: u64) -> u64 {
        let family_ns = cpu_ns.saturating_sub(std::mem::replace(&mut self.family_cpu_ns, cpu_ns));
        let lost_ns = |(thread, now): (u32, Schedstat)| {
            let was = self.threads.insert(thread, now)?;
            let since = |field: fn(Schedstat) -> u64| field(now).saturating_sub(field(was));
            let siblings_ns = family_ns.saturating_sub(since(|it| it.run_ns));
            since(|it| it.queued_ns)
                .checked_sub(siblings_ns + since(|it| it.timeslices) * WAKING_NS)
        };
        let most_ns = threads.into_iter().filter_map(lost_ns).max();
        self.total_ns += most_ns.unwrap_or(0);
        self.total_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ms lost by threads that ran and queued for so many ms, in so many timeslices.
    fn lost_ms(threads: &[(u64, u64, u64)], children_ms: u64) -> u64 {
        let (mut books, ms) = (Preemption::default(), 1_000_000);
        books.add((0..9).map(|it| (it, Schedstat::default())), 0);
        let stat = |it: &(u64, u64, u64)| Schedstat {
            run_ns: it.0 * ms,
            queued_ns: it.1 * ms,
            timeslices: it.2,
        };
        let cpu_ms = children_ms + threads.iter().map(|it| it.0).sum::<u64>();
        books.add((0..).zip(threads.iter().map(stat)), cpu_ms * ms) / ms
    }

    #[test]
    fn only_strangers_stall_a_server() {
        assert_eq!(lost_ms(&[(20, 30, 0)], 0), 30);
        assert_eq!(lost_ms(&[(20, 30, 0), (30, 20, 0)], 0), 0, "its own thread");
        assert_eq!(lost_ms(&[(20, 30, 0)], 30), 0, "a child that has ended");
        assert_eq!(lost_ms(&[(20, 40, 0), (10, 0, 0)], 0), 30, "both");
        assert_eq!(lost_ms(&[(10, 8, 800)], 0), 0, "its core was waking up");
    }
}
