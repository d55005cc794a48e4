//! This program itself, which its workers run too.

use std::path::Path;

/// The file to execute to start another copy of this process. On Linux, that file stays the same
/// build even if `executable` is rebuilt in the middle of a run.
pub fn image(executable: &Path) -> &Path {
    if cfg!(target_os = "linux") { Path::new("/proc/self/exe") } else { executable }
}

/// Restores the name that top and pgrep show. A process started from [`image`] is named `exe`.
pub fn restore_name() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"hotcold");
}
