//! Where results go unless `--out` says otherwise.

use std::path::{Path, PathBuf};

/// The folder that holds them.
pub const RESULTS: &str = "results";

/// A directory in results/ that does not exist yet, named after the time.
pub fn fresh_directory(name: &str) -> PathBuf {
    let stem = format!("{name}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    names
        .map(|name| Path::new(RESULTS).join(name))
        .find(|directory| !directory.exists())
        .unwrap_or_default()
}
