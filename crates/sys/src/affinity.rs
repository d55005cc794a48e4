//! Pinning to cores. Linux and FreeBSD have it; macOS does not.

use std::io;

#[cfg(not(target_os = "macos"))]
use nix::sched::CpuSet;
#[cfg(not(target_os = "macos"))]
use nix::sched::sched_getaffinity;
#[cfg(not(target_os = "macos"))]
use nix::sched::sched_setaffinity;
#[cfg(not(target_os = "macos"))]
use nix::unistd::Pid;

/// The pid that means the calling thread. FreeBSD 14 has Linux's calls, and reads zero the same
/// way.
const CALLER: i32 = 0;

/// The cores that this process may be pinned to. Empty where the system cannot pin.
pub fn allowed_cores() -> Vec<usize> {
    cores_of(0)
}

/// The cores that the thread with this id may run on.
#[cfg_attr(target_os = "macos", expect(unused_variables))]
pub fn cores_of(thread: u32) -> Vec<usize> {
    #[cfg(not(target_os = "macos"))]
    if let Ok(set) = sched_getaffinity(Pid::from_raw(thread as i32)) {
        return (0..CpuSet::count()).filter(|core| set.is_set(*core) == Ok(true)).collect();
    }
    Vec::new()
}

/// Pins the calling thread to one core. Threads and processes that it starts later inherit that.
pub fn pin(core: usize) -> io::Result<()> {
    confine(CALLER, &[core])
}

/// Pins the thread with this id to one core.
pub fn pin_thread(thread: i32, core: usize) -> io::Result<()> {
    confine(thread, &[core])
}

/// Lets the calling thread, and what it starts later, run on any of these cores.
pub fn pin_to_all(cores: &[usize]) -> io::Result<()> {
    confine(CALLER, cores)
}

/// Runs `task` on any of these cores, and then returns to the present ones. Without cores, the
/// thread stays where it is.
pub fn roaming<T>(cores: &[usize], task: impl FnOnce() -> T) -> io::Result<T> {
    if cores.is_empty() {
        return Ok(task());
    }
    let home = allowed_cores();
    pin_to_all(cores)?;
    let outcome = task();
    pin_to_all(&home).map(|()| outcome)
}

#[cfg(not(target_os = "macos"))]
fn confine(thread: i32, cores: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|core| set.set(*core))?;
    Ok(sched_setaffinity(Pid::from_raw(thread), &set)?)
}

#[cfg(target_os = "macos")]
fn confine(_thread: i32, _cores: &[usize]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
