//! How a child process is tied to this one.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

pub use nix::sys::signal::Signal;
use nix::sys::signal::killpg;
use nix::unistd::{Pid, setsid};

/// Gives the program its own session. Without a terminal it cannot prompt for a password, and
/// Ctrl-C reaches only this process.
#[allow(unsafe_code)]
pub fn detach(command: &mut Command) {
    // SAFETY: the closure makes one system call and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Has Linux send the program a signal when the calling thread ends, however that happens.
#[allow(unsafe_code)]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn signal_when_orphaned(command: &mut Command, signal: Signal) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(signal)?))
    };
}

/// Clears close-on-exec, so that every program started while the descriptor is open inherits it.
pub fn keep_across_exec(descriptor: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::empty())?)
}

/// Kills a detached program and its process group, unless the program has already exited.
pub fn kill_detached(child: &mut Child) {
    if let Ok(None) = child.try_wait() {
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        let _ = child.wait();
    }
}

/// The CPU time of all threads of a running process. Supported only on Linux.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn cpu_time(pid: u32) -> io::Result<Duration> {
    #[cfg(target_os = "linux")]
    return Ok(nix::time::clock_getcpuclockid(Pid::from_raw(pid as i32))?.now()?.into());
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}
