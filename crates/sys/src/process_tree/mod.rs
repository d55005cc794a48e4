//! A program that a worker supervises, with every process that it starts.

#[cfg(target_os = "linux")]
mod audit;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;
mod table;

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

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

    /// Stops every process until [`Self::resume`].
    pub fn suspend(&mut self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Continues the suspended processes.
    pub fn resume(&mut self) {
        self.signal(Signal::SIGCONT);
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

/// The ids of the processes that descend from any of these.
pub fn descendants_of(roots: &[u32]) -> Vec<u32> {
    let all = table::descendants_of(roots, system::processes());
    all.iter().map(|process| process.pid as u32).collect()
}

/// A running process that this one did not start, with its descendants.
pub struct Family {
    root: u32,
    census: system::Census,
}

impl Family {
    /// The family of this process.
    pub fn of(root: u32) -> Self {
        Self { root, census: system::Census::of(root) }
    }

    /// Its CPU time so far, with the children that it has waited for. Missing if the root is gone.
    pub fn cpu_ns(&mut self) -> Option<u64> {
        let cpu_ns = self.census.cpu_ns();
        self.pids().contains(&self.root).then_some(cpu_ns)
    }

    /// The ids of its running processes, the root's first.
    pub fn pids(&mut self) -> Vec<u32> {
        self.census.members().iter().map(|process| process.pid as u32).collect()
    }

    /// The signs so far that the kernel has discarded some of its CPU time.
    pub fn discarded(&self) -> Discarded {
        self.census.discarded()
    }
}

/// The names of these processes, each once. Only Linux has them here.
pub fn names_of(pids: &[u32]) -> Vec<String> {
    let name = |pid: &u32| {
        Some(
            String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/comm")).ok()?)
                .trim()
                .to_owned(),
        )
    };
    hotcold_model::group::distinct(pids.iter().filter_map(name))
}

/// Whether these processes have had far more descriptors open than they have now. Linux doubles
/// a process's table of them as needed, and never shrinks it.
pub fn has_held_more(pids: &[u32]) -> bool {
    const LEAST_TABLE: usize = 64;
    /// A shell hands down a table of this size.
    const SHELLS_TABLE: usize = 256;
    let spare = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let table: usize =
            status.lines().find_map(|it| it.strip_prefix("FDSize:"))?.trim().parse().ok()?;
        let open = std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count();
        table.checked_sub(LEAST_TABLE.max(open.next_power_of_two()))
    };
    pids.iter().filter_map(spare).sum::<usize>() > SHELLS_TABLE - LEAST_TABLE
}

#[cfg(target_os = "linux")]
fn exists(pid: i32) -> bool {
    kill(Pid::from_raw(pid), None) != Err(nix::errno::Errno::ESRCH)
}

/// The memory of these processes that no file backs. A page that several share counts once. Missing
/// on other systems than Linux, and without the right to read it. Thousands of processes take
/// seconds, so `pulse` is called now and then.
pub fn memory_bytes(pids: &[u32], mut pulse: impl FnMut()) -> Option<u64> {
    let of = |pid: &u32| match std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")) {
        Ok(text) => {
            let field = |name: &str| {
                let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
                rest.trim().trim_end_matches(" kB").parse::<u64>().ok()
            };
            ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].into_iter().map(field).sum()
        }
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        // The process has ended meanwhile.
        Err(_) => Some(0),
    };
    let chunks = pids.chunks(100).inspect(|_| pulse());
    chunks.flatten().map(of).sum::<Option<u64>>().filter(|kib| *kib > 0).map(|kib| kib * 1024)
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
    let read = |(pid, thread): &(&u32, u32)| {
        let times = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/schedstat")).ok()?;
        Some((*thread, times.split(' ').next()?.parse().ok()?))
    };
    threads.iter().filter(|_| threads.len() <= most).filter_map(read).collect()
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
