//! Which build this is.

use hotcold_analysis::manifest::Build;
use hotcold_model::Problem;
use hotcold_testbed::launcher::Launcher;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SOURCE: &str = env!("HOTCOLD_SOURCE");
const OPTIMISED: bool = !cfg!(debug_assertions);

/// The build identifier that a worker sends in its greeting. It depends on the source and on
/// whether the build is optimised, but not on the platform.
pub fn stamp() -> String {
    format!("{VERSION}-{SOURCE}-{}", if OPTIMISED { "release" } else { "debug" })
}

pub fn build(launcher: &Launcher) -> Result<Build, Problem> {
    let sha256 = hotcold_sys::digest::sha256(&launcher.read_executable()?);
    Ok(Build { version: VERSION.into(), source: SOURCE.into(), sha256, optimised: OPTIMISED })
}
