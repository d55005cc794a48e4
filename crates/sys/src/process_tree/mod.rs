//! A program that a worker supervises, with every process that it starts.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;
mod table;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::time::TimeValLike;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// How long a program gets to exit by itself before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// All children of this process and their descendants. Dropping it ends them all, so a process can
/// have only one `ProcessTree`.
pub struct ProcessTree {
    head: Child,
    census: system::Census,
}

impl ProcessTree {
    /// Starts a program in a process group of its own, since Apache signals its whole group.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        system::bind_to_caller(command)?;
        Ok(Self { head: command.process_group(0).spawn()?, census: system::Census::default() })
    }

    /// How the program ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.head.try_wait().ok().flatten()
    }

    /// The CPU time of the running processes, plus that of the children that they have waited for.
    pub fn cpu_ns(&mut self) -> u64 {
        self.census.cpu_ns()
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
        let _ = killpg(Pid::from_raw(self.head.id() as i32), signal);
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
            while Instant::now() < deadline {
                match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                    Ok(WaitStatus::StillAlive) => std::thread::sleep(Duration::from_millis(2)),
                    Ok(_) => {}
                    Err(_) => break,
                }
            }
        }
    }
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
