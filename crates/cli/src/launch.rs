//! Prepares this process to start workers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hotcold_model::{Context, Problem};
use hotcold_testbed::launcher::Launcher;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use crate::identity::stamp;

/// A launcher that starts workers on this machine, and stops waiting for them on Ctrl-C.
pub fn interruptible_launcher() -> Result<Launcher, Problem> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted)).cannot("catch signals")?;
    }
    // With SIGXFSZ caught, exceeding the file size limit fails the write instead of killing us.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).cannot("catch signals")?;
    hotcold_sys::job_control::suspend_together().cannot("catch signals")?;
    launcher(interrupted)
}

pub fn launcher(interrupted: Arc<AtomicBool>) -> Result<Launcher, Problem> {
    // Raise the descriptor limit, because this process holds three descriptors for each worker.
    hotcold_sys::limits::reserve_descriptors(0)?;
    let executable = std::env::current_exe().cannot("find hotcold's executable")?;
    Ok(Launcher::local(executable, stamp(), interrupted))
}
