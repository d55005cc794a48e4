//! Safe wrappers for the operating system: sockets and pipes, limits, affinity, clocks, host facts,
//! and the channel between a worker and its runner.
//!
//! It must not know any protocol's bytes.

pub mod affinity;
pub mod alarm;
pub mod batch;
pub mod channel;
pub mod child;
pub mod clock;
pub mod digest;
pub mod host;
#[cfg(target_os = "linux")]
pub mod init;
pub mod job_control;
pub mod limits;
pub mod listeners;
pub mod lock_step;
#[cfg(target_os = "linux")]
pub mod namespace;
pub mod net;
pub mod package;
pub mod preemption;
pub mod process_tree;
pub mod program;
pub mod switches;
pub mod sysctl;

/// This system, as its kernel calls itself.
pub const SYSTEM: &str = match () {
    () if cfg!(target_os = "linux") => "Linux",
    () if cfg!(target_os = "freebsd") => "FreeBSD",
    () => "Darwin",
};
