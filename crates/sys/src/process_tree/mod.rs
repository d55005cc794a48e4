//! A program that a worker supervises, with every process that it starts.

#[cfg(target_os = "linux")]
mod audit;
#[cfg(target_os = "linux")]
mod details;
#[cfg(not(target_os = "linux"))]
#[path = "no_details.rs"]
mod details;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;
mod table;

pub use details::{has_ended, has_held_more, memory_bytes, names_of, running_files};

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use hotcold_model::wire::timeline::Gauge;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};

/// How long a program gets to exit by itself before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// Children that nobody waits for. The kernel discards their CPU time when they exit.
#[derive(Clone, Copy, Default)]
pub struct Discarded {
    /// Children that were seen, and later were gone.
    pub ended: u64,
    /// An upper bound on the children that were started.
    pub started_at_most: u64,
}

/// All children of this process and their descendants. Dropping it ends them all, so a process can
/// have only one `ProcessTree`.
pub struct ProcessTree {
    head: Pid,
    /// Missing once the group is empty, because the system may then give its id to another.
    group: Option<Pid>,
    status: Option<ExitStatus>,
    reaped_cpu_ns: u64,
    census: system::Census,
}

impl ProcessTree {
    /// Starts a program in a process group of its own, since Apache signals its whole group.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        system::bind_to_caller(command)?;
        let head = Pid::from_raw(command.process_group(0).spawn()?.id() as i32);
        let census = system::Census::default();
        Ok(Self { head, group: Some(head), status: None, reaped_cpu_ns: 0, census })
    }

    /// How the program ended, if it has. This also reaps the orphans that this process adopted.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.reap();
        self.status
    }

    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        let before_ns = ended_cpu_ns();
        let is_any_left = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_nonzero().get() == self.head.as_raw() => {
                    self.status.get_or_insert(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                left => break left.is_ok(),
            }
        };
        self.reaped_cpu_ns += ended_cpu_ns() - before_ns;
        self.group = self.group.filter(|it| self.status.is_none() || killpg(*it, None).is_ok());
        is_any_left
    }

    /// The CPU time of all its processes, running or ended.
    pub fn cpu_ns(&mut self) -> u64 {
        self.census.cpu_ns() + self.reaped_cpu_ns
    }

    /// The part of that time which [`ended_cpu_ns`] also counts.
    pub fn reaped_cpu_ns(&self) -> u64 {
        self.reaped_cpu_ns
    }

    /// The signs so far that the kernel has discarded some of the tree's CPU time.
    pub fn discarded(&self) -> Discarded {
        self.census.discarded()
    }

    /// The ids of its running processes.
    pub fn pids(&mut self) -> Vec<u32> {
        self.census.members().iter().map(|process| process.pid as u32).collect()
    }

    fn signal(&mut self, signal: Signal) {
        // Ignore errors: some of the processes may have exited already.
        let _ = self.group.map(|group| killpg(group, signal));
        let members = self.census.members();
        members.iter().for_each(|process| _ = kill(Pid::from_raw(process.pid), signal));
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            self.signal(signal);
            // A suspended process cannot act on a signal.
            self.signal(Signal::SIGCONT);
            let deadline = Instant::now() + GRACE;
            while self.reap() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
                // A process may have forked just before it was killed.
                if signal == Signal::SIGKILL {
                    self.signal(signal);
                }
            }
        }
    }
}

/// Signals every process that descends from this one, except the `spared` and their descendants.
pub fn signal_descendants(signal: Signal, spared: &[u32]) {
    let mut table = system::processes();
    table.retain(|process| !spared.contains(&(process.pid as u32)));
    let all = table::descendants(table);
    all.iter().for_each(|process| _ = kill(Pid::from_raw(process.pid), signal));
}

/// Kills every process that descends from this one.
pub fn kill_descendants_of(root: u32) {
    let all = descendants_of(&[root]);
    all.iter().for_each(|pid| _ = kill(Pid::from_raw(*pid as i32), Signal::SIGKILL));
}

/// The ids of the processes that descend from any of these.
pub fn descendants_of(roots: &[u32]) -> Vec<u32> {
    let all = table::descendants_of(roots, system::processes());
    all.iter().map(|process| process.pid as u32).collect()
}

/// These processes as far as they run, and their descendants.
pub fn with_descendants(roots: &[u32]) -> Vec<u32> {
    if roots.is_empty() { Vec::new() } else { Family::of(roots).pids() }
}

/// A quick reading of a server. `read` gives its CPU time and its processes.
pub fn gauge(read: impl FnOnce() -> (u64, Vec<u32>)) -> Gauge {
    let began_ns = crate::clock::thread_cpu_ns();
    let ((cpu_ns, pids), wall_ns) = (read(), crate::clock::now_ns());
    let resident_bytes = details::resident_bytes(&pids);
    Gauge { wall_ns, cpu_ns, resident_bytes, cost_ns: crate::clock::thread_cpu_ns() - began_ns }
}

/// Running processes that this one did not start, with their descendants.
pub struct Family {
    /// Those of the processes that descend from none of the others.
    pub heads: Vec<u32>,
    census: system::Census,
}

impl Family {
    /// The family of one or more processes.
    pub fn of(pids: &[u32]) -> Self {
        let below = descendants_of(pids);
        let heads = Vec::from_iter(pids.iter().copied().filter(|pid| !below.contains(pid)));
        Self { census: system::Census::of(&heads), heads }
    }

    /// Its CPU time so far, with the children that it has waited for. The error is a head that is gone.
    pub fn cpu_ns(&mut self) -> Result<u64, u32> {
        let (cpu_ns, pids) = (self.census.cpu_ns(), self.pids());
        self.heads.iter().find(|head| !pids.contains(head)).map_or(Ok(cpu_ns), |head| Err(*head))
    }

    /// The ids of its running processes, the heads first.
    pub fn pids(&mut self) -> Vec<u32> {
        self.census.members().iter().map(|process| process.pid as u32).collect()
    }

    /// The signs so far that the kernel has discarded some of its CPU time.
    pub fn discarded(&self) -> Discarded {
        self.census.discarded()
    }
}

fn exists(pid: i32) -> bool {
    kill(Pid::from_raw(pid), None) != Err(nix::errno::Errno::ESRCH)
}

/// The ids of a process's threads. Only Linux lists them.
pub fn threads_of(pid: u32) -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The CPU time of each thread of these processes, by its id. It lags by up to a timer tick. Empty
/// if there are more than `most` threads, or on other systems than Linux.
pub fn cpu_ns_by_thread(pids: &[u32], most: usize) -> HashMap<u32, u64> {
    let threads = pids.iter().flat_map(|pid| threads_of(*pid).map(move |thread| (pid, thread)));
    let threads = Vec::from_iter(threads.take(most + 1));
    let read = |(pid, thread): &(&u32, u32)| Some((*thread, Schedstat::of(**pid, *thread)?.run_ns));
    threads.iter().filter(|_| threads.len() <= most).filter_map(read).collect()
}

/// A thread's totals in /proc/PID/schedstat.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Schedstat {
    pub run_ns: u64,
    pub queued_ns: u64,
    pub timeslices: u64,
}

impl Schedstat {
    pub fn of(pid: u32, thread: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/task/{thread}/schedstat"))
    }

    pub fn read(path: &str) -> Option<Self> {
        let mut bytes = [0; 64];
        let length = std::io::Read::read(&mut std::fs::File::open(path).ok()?, &mut bytes).ok()?;
        let mut numbers =
            str::from_utf8(&bytes[..length]).ok()?.split_whitespace().flat_map(str::parse);
        Some(Self {
            run_ns: numbers.next()?,
            queued_ns: numbers.next()?,
            timeslices: numbers.next()?,
        })
    }
}

/// The id that Linux gave to a process or a thread last.
pub(crate) fn newest_pid() -> Option<u64> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().next_back()?.parse().ok()
}

/// The CPU time of the children that this process has waited for.
pub fn ended_cpu_ns() -> u64 {
    getrusage(UsageWho::RUSAGE_CHILDREN)
        .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_nanoseconds() as u64)
}

/// Whether this process has root's rights.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
