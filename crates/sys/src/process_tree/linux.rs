//! The process table from /proc.

use std::process::Command;
use std::{fs, io};

use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::Discarded;
use super::audit::Audit;
use super::table::{Process, members};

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
            child_faults: number(8)?,
            rough_cpu_ns: (number(11)? + number(12)?) * tick_ns,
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
    roots: Vec<u32>,
    audit: Audit,
}

impl Census {
    /// For these processes and their descendants. The default is for the descendants of this one.
    pub(super) fn of(roots: &[u32]) -> Self {
        Self { roots: roots.into(), ..Self::default() }
    }

    pub(super) fn discarded(&self) -> Discarded {
        self.audit.discarded
    }

    pub(super) fn members(&mut self) -> &[Process] {
        let newest_pid = super::newest_pid();
        if newest_pid.is_none() || newest_pid != self.newest_pid {
            self.newest_pid = newest_pid;
            self.scan();
        }
        &self.members
    }

    fn scan(&mut self) {
        let table = processes();
        let booked_ns = table.iter().map(|it| it.rough_cpu_ns + it.listed_cpu_ns).sum();
        self.members = members(&self.roots, table);
        self.audit.review(&self.members, booked_ns);
    }

    pub(super) fn cpu_ns(&mut self) -> u64 {
        self.members().iter().map(cpu_ns).sum::<Option<u64>>().unwrap_or_else(|| {
            self.scan();
            self.members.iter().filter_map(cpu_ns).sum()
        })
    }
}

pub(super) fn cpu_ns(process: &Process) -> Option<u64> {
    Some(crate::child::cpu_time(process.pid as u32).ok()?.as_nanos() as u64 + process.listed_cpu_ns)
}
