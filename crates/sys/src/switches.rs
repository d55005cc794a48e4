//! Counts context switches.

use std::collections::HashMap;

use hotcold_model::wire::counters::Switches;
use nix::sys::resource::{UsageWho, getrusage};

use crate::process_tree::{newest_pid, threads_of};

/// The switches of all threads of this process, running or ended.
pub fn of_this_process() -> Option<Switches> {
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
    let count = usage.voluntary_context_switches() + usage.involuntary_context_switches();
    Some(Switches { count: count as u64, ..Switches::default() })
}

/// How often the calling thread has gone to sleep. macOS does not say.
pub fn sleeps_of_this_thread() -> Option<u64> {
    #[cfg(not(target_os = "macos"))]
    return Some(getrusage(UsageWho::RUSAGE_THREAD).ok()?.voluntary_context_switches() as u64);
    #[cfg(target_os = "macos")]
    None
}

/// Counts the switches of other processes. Linux reports them only for running threads.
#[derive(Default)]
pub struct SwitchCounter {
    threads: HashMap<u32, u64>,
    newest_pid: Option<u64>,
    totals: Switches,
}

impl SwitchCounter {
    /// The totals of these processes so far. `None` on other systems than Linux.
    pub fn read(&mut self, pids: &[u32]) -> Option<Switches> {
        let newest = newest_pid()?;
        let started = self.newest_pid.replace(newest).map_or(0, |it| it.abs_diff(newest));
        let threads = pids.iter().flat_map(|pid| {
            threads_of(*pid).filter_map(move |thread| Some((thread, of_thread(*pid, thread)?)))
        });
        let mut earlier = std::mem::replace(&mut self.threads, threads.collect());
        let mut new = 0;
        for (thread, count) in &self.threads {
            let before = earlier.remove(thread);
            new += u64::from(before.is_none());
            self.totals.count += count.saturating_sub(before.unwrap_or(0));
        }
        self.totals.ended_threads += earlier.len() as u64;
        self.totals.unseen_threads += started.saturating_sub(new);
        Some(self.totals)
    }
}

fn of_thread(pid: u32, thread: u32) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{pid}/task/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let count =
        |key: &str| status.rsplit_once(key)?.1.split_whitespace().next()?.parse::<u64>().ok();
    ["\nvoluntary_ctxt_switches:", "\nnonvoluntary_ctxt_switches:"].map(count).into_iter().sum()
}
