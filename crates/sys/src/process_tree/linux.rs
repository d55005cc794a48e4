//! The process table from /proc.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::{fs, io};

use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::Discarded;
use super::table::{Process, descendants};

/// Keeps orphaned descendants in the process tree, and ends the program even if its supervisor is
/// killed.
pub(super) fn bind_to_caller(command: &mut Command) -> io::Result<()> {
    crate::child::signal_when_orphaned(command, Signal::SIGTERM);
    Ok(prctl::set_child_subreaper(true)?)
}

pub(super) fn processes() -> Vec<Process> {
    let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let process = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The command name, which comes before these fields, may contain any byte.
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let ended_children_ticks = number(13)? + number(14)?;
        Some(Process {
            pid,
            parent: number(1)? as i32,
            listed_cpu_ns: ended_children_ticks * tick_ns,
            ignores_children: number(30)? >> (Signal::SIGCHLD as u64 - 1) & 1 == 1,
            faults: number(7)?,
        })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(process).collect()
}

/// Tracks the processes of the tree, and reads each one's CPU clock. Scanning /proc takes a
/// millisecond or more on the server's core, so it is repeated only after a process has started or
/// exited.
#[derive(Default)]
pub(super) struct Census {
    members: Vec<Process>,
    newest_pid: Option<u64>,
    pub discarded: Discarded,
}

impl Census {
    pub(super) fn members(&mut self) -> &[Process] {
        let newest_pid = super::newest_pid();
        if newest_pid.is_none() || newest_pid != self.newest_pid {
            let earlier_pid = std::mem::replace(&mut self.newest_pid, newest_pid);
            self.scan(newest_pid.zip(earlier_pid).map_or(0, |(new, old)| new.abs_diff(old)));
        }
        &self.members
    }

    /// Reads the table again, after the whole machine has `started` this many processes.
    fn scan(&mut self, started: u64) {
        let earlier = std::mem::replace(&mut self.members, descendants(processes()));
        let ignoring = |table: &[Process]| -> HashMap<i32, u64> {
            table.iter().filter(|it| it.ignores_children).map(|it| (it.pid, it.faults)).collect()
        };
        let (before, now) = (ignoring(&earlier), ignoring(&self.members));
        let alive: HashSet<i32> = self.members.iter().map(|process| process.pid).collect();
        let has_ended = |it: &&Process| now.contains_key(&it.parent) && !alive.contains(&it.pid);
        self.discarded.ended += earlier.iter().filter(has_ended).count() as u64;
        // A fork write-protects the parent's pages, so it causes at least one fault there. That
        // tells the server's forks from those of other programs.
        let faults = now.iter().map(|(pid, it)| it.saturating_sub(*before.get(pid).unwrap_or(&0)));
        self.discarded.started_at_most += started.min(faults.sum());
    }

    pub(super) fn cpu_ns(&mut self) -> u64 {
        self.members().iter().map(cpu_ns).sum::<Option<u64>>().unwrap_or_else(|| {
            self.scan(0);
            self.members.iter().filter_map(cpu_ns).sum()
        })
    }
}

pub(super) fn cpu_ns(process: &Process) -> Option<u64> {
    Some(crate::child::cpu_time(process.pid as u32).ok()?.as_nanos() as u64 + process.listed_cpu_ns)
}
