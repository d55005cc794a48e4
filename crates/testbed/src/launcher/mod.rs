//! Decides where a worker runs. Everything else about a worker is the same everywhere.

mod channel;
mod child_guard;
mod link;
mod pending_link;
pub(crate) use channel::{GRACE, STEP, WorkerChannel};
mod log;
mod process;
mod relay;
mod remote;

use std::io;
use std::path::PathBuf;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hotcold_model::wire::message::Role;
use hotcold_model::{Context, Problem};
use link::Link;
pub(crate) use log::Log;
pub(crate) use pending_link::PendingLink;
use process::Process;
pub use relay::relay;
pub use remote::{Access, allocation};

/// How long a local worker may be silent. During a long order, a worker keeps reporting that it is
/// still working.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);

/// Starts workers on one machine: this one, or the one at the end of a link.
#[derive(Clone)]
pub struct Launcher {
    executable: PathBuf,
    stamp: String,
    interrupted: Arc<AtomicBool>,
    /// Why a link was lost. All launchers share this, so losing any link ends the waits on every
    /// machine.
    lost: Arc<OnceLock<Problem>>,
    link: Option<Arc<Link>>,
}

impl Launcher {
    /// A launcher for this machine. Workers run this process's own `executable`, and must send the
    /// same build `stamp` in their greeting. Setting `interrupted` ends every wait for a worker.
    pub fn local(executable: PathBuf, stamp: String, interrupted: Arc<AtomicBool>) -> Self {
        Self { executable, stamp, interrupted, lost: Arc::default(), link: None }
    }

    /// Whether the user has asked to stop.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub(crate) fn take_interruption(&self) -> bool {
        self.interrupted.swap(false, Ordering::Relaxed)
    }

    /// The bytes of the running executable.
    pub fn read_executable(&self) -> Result<Vec<u8>, Problem> {
        std::fs::read(self.image()).cannot("read hotcold's executable")
    }

    pub(crate) fn image(&self) -> &std::path::Path {
        hotcold_sys::program::image(&self.executable)
    }

    pub(crate) fn start(
        &self,
        role: Role,
        core: Option<usize>,
    ) -> io::Result<Box<dyn WorkerChannel>> {
        Ok(match &self.link {
            Some(link) => Box::new(link.start(role, core)),
            None => Box::new(Process::start(&self.executable, role, core)?),
        })
    }

    /// Fails if the user has interrupted the run or a link was lost, so that waits can end early.
    pub fn check(&self) -> Result<(), Problem> {
        match self.lost.get() {
            _ if self.is_interrupted() => Err(Problem::new("interrupted", "")),
            lost => lost.cloned().map_or(Ok(()), Err),
        }
    }

    /// Refuses a greeting from another build.
    pub(crate) fn check_stamp(&self, who: &str, stamp: &str) -> Result<(), Problem> {
        if stamp == self.stamp {
            return Ok(());
        }
        let cause =
            format!("{who} is another build of hotcold, {stamp:.80}, and this is {}", self.stamp);
        Err(Problem::new(cause, "use one build everywhere"))
    }

    /// Gives up its link, so that nobody waits for the workers behind it.
    pub fn sever(&self) {
        self.link.iter().for_each(|link| link.sever());
    }

    /// Whether its workers are on another host or in a guest.
    pub fn is_far(&self) -> bool {
        self.link.is_some()
    }

    /// How long a worker may be silent. This is longer than the link's own timeout, so that a lost
    /// machine is not reported as a hung worker.
    pub(crate) fn silence_timeout(&self) -> Duration {
        SILENCE_TIMEOUT + self.link.as_ref().map_or(Duration::ZERO, |link| link.silence_timeout)
    }

    /// A suffix for worker names, such as " on host alpha". Empty for this machine.
    pub(crate) fn location_suffix(&self) -> String {
        self.link.as_ref().map_or_else(String::new, |link| format!(" on {}", link.name))
    }

    /// The last lines of a guest's console, to append to an error's cause.
    pub fn console(&self) -> String {
        self.link.as_ref().map_or_else(String::new, |link| link.log.console())
    }
}
