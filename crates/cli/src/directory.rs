//! Where results go unless `--out` says otherwise.

use std::path::{Path, PathBuf};

/// The parent of every default results directory.
pub const RESULTS: &str = "results";

/// A path in results/ that does not exist yet, made from `name` and the current time.
pub fn fresh_directory(name: &str) -> PathBuf {
    let stem = format!("{name}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    names
        .map(|name| Path::new(RESULTS).join(name))
        .find(|directory| !directory.exists())
        .unwrap_or_default()
}
