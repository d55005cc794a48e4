//! Decides where a worker runs. Everything else about a worker is the same everywhere.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// What a worker is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Tells about its machine.
    Host,
    /// Is a built-in server, or supervises another.
    Server,
    /// Holds a pool and makes load.
    Client,
    /// Supervises an outside load tool.
    Generator,
}

impl Role {
    /// Every role.
    pub const ALL: [Self; 4] = [Self::Host, Self::Server, Self::Client, Self::Generator];

    /// The word after `hotcold worker`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Server => "server",
            Self::Client => "client",
            Self::Generator => "generator",
        }
    }
}

/// Starts workers on this machine.
#[derive(Clone, Debug)]
pub struct Launcher {
    executable: PathBuf,
    interrupted: Arc<AtomicBool>,
}

impl Launcher {
    /// Workers run this process's own `executable`. Every wait for one ends once `interrupted` is set.
    pub fn local(executable: PathBuf, interrupted: Arc<AtomicBool>) -> Self {
        Self { executable, interrupted }
    }

    pub(crate) fn command(&self, role: Role, core: Option<usize>) -> Command {
        let mut command = Command::new(hotcold_sys::program::image(&self.executable));
        command
            .arg0(&self.executable)
            .args(["worker", role.name()])
            .args(core.map(|core| format!("--core={core}")));
        // Its own group keeps Ctrl-C for the runner, and has the kernel wake it if it is orphaned while stopped.
        command.process_group(0);
        command
    }

    /// Whether the user has asked to stop.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}
