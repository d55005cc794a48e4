//! This program itself, which its workers run too.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

/// The file to execute to start another copy of this process. On Linux, that file stays the same
/// build even if `executable` is rebuilt in the middle of a run.
pub fn image(executable: &Path) -> &Path {
    const OWN: &str = "/proc/self/exe";
    // Under Valgrind that path leads to Valgrind.
    static IS_OWN: OnceLock<bool> = OnceLock::new();
    let file = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is_own = IS_OWN.get_or_init(|| {
        cfg!(target_os = "linux")
            && file(executable).is_none_or(|it| Some(it) == file(OWN.as_ref()))
    });
    if *is_own { OWN.as_ref() } else { executable }
}

/// Restores the name that top and pgrep show. A process started from [`image`] is named `exe`.
pub fn restore_name() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"hotcold");
}
