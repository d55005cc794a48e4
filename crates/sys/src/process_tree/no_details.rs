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

/// No files.
pub fn running_files(_pids: &[u32]) -> Vec<PathBuf> {
    Vec::new()
}
