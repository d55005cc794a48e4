//! The process table from ps, on FreeBSD and macOS. It counts CPU time in hundredths of a second.

use std::io;
use std::process::{Command, Stdio};

use super::table::{Process, descendants};

/// Does nothing on these systems. Cleanup relies on the supervisor seeing its input end, and then
/// signalling the program's process group.
pub(super) fn bind_to_caller(_command: &mut Command) -> io::Result<()> {
    Ok(())
}

pub(super) fn processes() -> Vec<Process> {
    let mut ps = Command::new("/bin/ps");
    ps.env("LC_ALL", "C").args(["-axS", "-o", "pid=", "-o", "ppid=", "-o", "time="]);
    let Ok(child) = ps.stdin(Stdio::null()).stdout(Stdio::piped()).spawn() else {
        return Vec::new();
    };
    let itself = child.id() as i32;
    let table = child.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    let process = |line: &str| {
        let [pid, parent, time] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let seconds = time
            .split(':')
            .try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
        Some(Process {
            pid: pid.parse().ok()?,
            parent: parent.parse().ok()?,
            listed_cpu_ns: (seconds * 1e9) as u64,
        })
    };
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(process)
        .filter(|process| process.pid != itself)
        .collect()
}

pub(super) fn cpu_ns(process: &Process) -> Option<u64> {
    Some(process.listed_cpu_ns)
}

#[derive(Default)]
pub(super) struct Census {
    /// Always zero: these systems are not checked for it.
    pub discarded: super::Discarded,
}

impl Census {
    pub(super) fn members(&mut self) -> Vec<Process> {
        descendants(processes())
    }

    pub(super) fn cpu_ns(&mut self) -> u64 {
        descendants(processes()).iter().map(|process| process.listed_cpu_ns).sum()
    }
}
