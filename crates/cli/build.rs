//! Hashes the source, so that builds for different platforms can be recognised as the same code.

use std::path::Path;
use std::{fs, io};

use sha2::{Digest, Sha256};

/// The source of everything that a worker runs. A published package contains only `src`, and its
/// version pins the other crates.
const DIRECTORIES: [&str; 12] = [
    "src",
    "../protocol/src",
    "../client/src",
    "../experiment/src",
    "../external/src",
    "../measurement/src",
    "../model/src",
    "../profile/src",
    "../server/src",
    "../sys/src",
    "../testbed/src",
    "../yardstick/src",
];

fn main() -> io::Result<()> {
    let mut digest = Sha256::new();
    for directory in DIRECTORIES.map(Path::new).into_iter().filter(|path| path.is_dir()) {
        println!("cargo::rerun-if-changed={}", directory.display());
        add(directory, &mut digest)?;
    }
    let start: String = digest.finalize()[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=HOTCOLD_SOURCE={start}");
    Ok(())
}

fn add(directory: &Path, digest: &mut Sha256) -> io::Result<()> {
    let mut paths: Vec<_> =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add(&path, digest)?;
        } else if path.extension().is_some_and(|ending| ending == "rs") && path.is_file() {
            digest.update(fs::read(path)?);
        }
    }
    Ok(())
}
