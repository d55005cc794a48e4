//! Writes files so that a crash or a full disk leaves none half written.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use hotcold_model::{Context, Problem};

/// Makes a directory and its parents.
pub fn make_directory(directory: &Path) -> Result<(), Problem> {
    written(fs::create_dir_all(directory), directory)
}

/// Writes a file so that a crash or a full disk leaves either the old one or the new one.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    let draft = path.with_added_extension("new");
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_data());
    let result = File::create(&draft).and_then(write).and_then(|()| fs::rename(&draft, path));
    written(result.inspect_err(|_| _ = fs::remove_file(&draft)), path)
}

/// Appends and syncs, because a kernel under test may crash. A failed write is rolled back.
pub(super) fn append(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    let write = |mut file: File| {
        let length = file.metadata()?.len();
        file.write_all(bytes)
            .and_then(|()| file.sync_data())
            .inspect_err(|_| _ = file.set_len(length))
    };
    written(OpenOptions::new().append(true).open(path).and_then(write), path)
}

fn written(result: io::Result<()>, path: &Path) -> Result<(), Problem> {
    let remedy = match result.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
            "free some space on that disk"
        }
        Err(io::ErrorKind::FileTooLarge) => "raise `ulimit -f`",
        _ => "make the directory writable, or use another one",
    };
    result.cannot_with_remedy(format!("write {}", path.display()), remedy)
}
