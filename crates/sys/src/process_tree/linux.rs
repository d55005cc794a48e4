//! The process table from /proc.

use std::process::Command;
use std::{fs, io};

use nix::sys::prctl;
use nix::sys::signal::Signal;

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
    pub uncounted_children: u64,
}

impl Census {
    pub(super) fn members(&mut self) -> &[Process] {
        let newest_pid = fs::read_to_string("/proc/loadavg")
            .ok()
            .and_then(|line| line.split_whitespace().next_back()?.parse().ok());
        if newest_pid.is_none() || newest_pid != self.newest_pid {
            let earlier_pid = std::mem::replace(&mut self.newest_pid, newest_pid);
            self.members = descendants(processes());
            if self.members.iter().any(|process| process.ignores_children) {
                let started =
                    newest_pid.zip(earlier_pid).map(|(newest, earlier)| newest.abs_diff(earlier));
                self.uncounted_children += started.unwrap_or(0);
            }
        }
        &self.members
    }

    pub(super) fn cpu_ns(&mut self) -> u64 {
        self.members().iter().map(cpu_ns).sum::<Option<u64>>().unwrap_or_else(|| {
            self.members = descendants(processes());
            self.members.iter().filter_map(cpu_ns).sum()
        })
    }
}

fn cpu_ns(process: &Process) -> Option<u64> {
    Some(crate::child::cpu_time(process.pid as u32).ok()?.as_nanos() as u64 + process.listed_cpu_ns)
}
