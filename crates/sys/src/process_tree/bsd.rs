//! The process table from the kernel, on FreeBSD and macOS.
#![allow(unsafe_code, reason = "nix and rustix wrap neither system's process table")]

use std::io;
use std::process::Command;

pub(super) use self::kernel::{cpu_ns, processes};
use super::table::{Process, members};

/// Room for the processes that start between asking for the table's size and reading it.
const SPARE_ROWS: usize = 256;

/// Does nothing on these systems. Cleanup relies on the supervisor seeing its input end, and then
/// signalling the program's process group.
pub(super) fn bind_to_caller(_command: &mut Command) -> io::Result<()> {
    Ok(())
}

#[derive(Default)]
pub(super) struct Census {
    roots: Vec<u32>,
}

impl Census {
    pub(super) fn of(roots: &[u32]) -> Self {
        Self { roots: roots.into() }
    }

    /// These systems are not checked for it.
    pub(super) fn discarded(&self) -> super::Discarded {
        super::Discarded::default()
    }

    pub(super) fn members(&mut self) -> Vec<Process> {
        members(&self.roots, processes())
    }

    pub(super) fn cpu_ns(&mut self) -> u64 {
        self.members().iter().filter_map(cpu_ns).sum()
    }
}

#[cfg(target_os = "freebsd")]
mod kernel {
    use std::ptr;

    use libc::kinfo_proc;

    use super::{Process, SPARE_ROWS};

    /// Fills the capacity of `rows`, and returns how many rows the table has. Without any capacity
    /// it only counts them.
    fn read(rows: &mut Vec<kinfo_proc>) -> Option<usize> {
        let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PROC];
        let mut bytes = rows.capacity() * size_of::<kinfo_proc>();
        let buffer = if bytes == 0 { ptr::null_mut() } else { rows.as_mut_ptr().cast() };
        // SAFETY: the name has three parts, and the buffer has room for `bytes`.
        let status = unsafe { libc::sysctl(name.as_ptr(), 3, buffer, &mut bytes, ptr::null(), 0) };
        let count = (status == 0).then_some(bytes / size_of::<kinfo_proc>())?;
        // SAFETY: the kernel has written these rows, which hold only integers and raw pointers.
        unsafe { rows.set_len(count.min(rows.capacity())) };
        Some(count)
    }

    pub fn processes() -> Vec<Process> {
        let mut rows = Vec::with_capacity(read(&mut Vec::new()).unwrap_or(0) + SPARE_ROWS);
        read(&mut rows);
        let process = |row: &kinfo_proc| {
            let children = row.ki_childtime;
            let children_us = children.tv_sec as u64 * 1_000_000 + children.tv_usec as u64;
            let listed_cpu_ns = (row.ki_runtime + children_us) * 1000;
            Process { pid: row.ki_pid, parent: row.ki_ppid, listed_cpu_ns }
        };
        rows.iter().map(process).collect()
    }

    pub fn cpu_ns(process: &Process) -> Option<u64> {
        Some(process.listed_cpu_ns)
    }
}

#[cfg(target_os = "macos")]
mod kernel {
    use std::{mem, ptr};

    use libc::{c_int, proc_bsdshortinfo, rusage_info_v1};

    use super::{Process, SPARE_ROWS};

    pub fn processes() -> Vec<Process> {
        // SAFETY: without a buffer, the call only counts.
        let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
        let mut pids: Vec<c_int> = vec![0; count.max(0) as usize + SPARE_ROWS];
        let bytes = size_of_val(&pids[..]) as c_int;
        // SAFETY: the buffer has room for `bytes`.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
        pids.into_iter().take(count.max(0) as usize).filter_map(process).collect()
    }

    fn process(pid: c_int) -> Option<Process> {
        /// A child's time passes to its parent only when the parent waits for it.
        const WITH_ZOMBIES: u64 = 1;
        let (flavour, bytes) =
            (libc::PROC_PIDT_SHORTBSDINFO, size_of::<proc_bsdshortinfo>() as c_int);
        // SAFETY: the structure holds only integers, and has room for `bytes`.
        let (written, row) = unsafe {
            let mut row: proc_bsdshortinfo = mem::zeroed();
            (libc::proc_pidinfo(pid, flavour, WITH_ZOMBIES, (&raw mut row).cast(), bytes), row)
        };
        (written == bytes).then_some(Process { pid, parent: row.pbsi_ppid as i32 })
    }

    #[allow(deprecated, reason = "libc points to another crate for the same call")]
    pub fn cpu_ns(process: &Process) -> Option<u64> {
        // SAFETY: both structures hold only integers, and the flavour is that of `usage`.
        let (statuses, usage, tick) = unsafe {
            let (mut usage, mut tick): (rusage_info_v1, libc::mach_timebase_info) = mem::zeroed();
            let statuses = [
                libc::proc_pid_rusage(process.pid, libc::RUSAGE_INFO_V1, (&raw mut usage).cast()),
                libc::mach_timebase_info(&mut tick),
            ];
            (statuses, usage, tick)
        };
        // These are Mach's ticks, which are nanoseconds only on Intel processors.
        let ticks = usage.ri_user_time
            + usage.ri_system_time
            + usage.ri_child_user_time
            + usage.ri_child_system_time;
        (statuses == [0, 0]).then(|| ticks * u64::from(tick.numer) / u64::from(tick.denom))
    }
}
