//! Which build this is, and how it starts copies of itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hotcold_analysis::manifest::Build;
use hotcold_model::{Context, Problem};
use hotcold_testbed::launcher::Launcher;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SOURCE: &str = env!("HOTCOLD_SOURCE");
const OPTIMISED: bool = !cfg!(debug_assertions);

/// What every worker greets with. Builds of one source share it, whatever their platform.
pub fn stamp() -> String {
    format!("{VERSION}-{SOURCE}-{}", if OPTIMISED { "release" } else { "debug" })
}

pub fn build(launcher: &Launcher) -> Result<Build, Problem> {
    let sha256 = hotcold_testbed::digest::sha256(&launcher.read_executable()?);
    Ok(Build { version: VERSION.into(), source: SOURCE.into(), sha256, optimised: OPTIMISED })
}

/// Starts workers here, and stops waiting for them on Ctrl-C.
pub fn interruptible_launcher() -> Result<Launcher, Problem> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted)).cannot("catch signals")?;
    }
    // Caught, a file size limit becomes an error from the write.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).cannot("catch signals")?;
    launcher(interrupted)
}

pub fn launcher(interrupted: Arc<AtomicBool>) -> Result<Launcher, Problem> {
    // Each worker takes three descriptors here.
    hotcold_sys::limits::reserve_descriptors(0)?;
    let executable = std::env::current_exe().cannot("find hotcold's executable")?;
    Ok(Launcher::local(executable, stamp(), interrupted))
}
