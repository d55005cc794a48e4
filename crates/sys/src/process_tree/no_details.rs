//! FreeBSD and macOS are not asked about single processes, so these facts are missing there.

use std::path::PathBuf;

/// No names.
pub fn names_of(_pids: &[u32]) -> Vec<String> {
    Vec::new()
}

/// Never, since no memory is read.
pub fn has_held_more(_pids: &[u32]) -> bool {
    false
}

/// No memory.
pub fn memory_bytes(_pids: &[u32], _pulse: impl FnMut()) -> Option<u64> {
    None
}

/// No memory.
pub fn resident_bytes(_pids: &[u32]) -> Option<u64> {
    None
}

/// Whether a process is gone.
pub fn has_ended(pid: u32) -> bool {
    !super::exists(pid as i32)
}

/// No files.
pub fn running_files(_pids: &[u32]) -> Vec<PathBuf> {
    Vec::new()
}
