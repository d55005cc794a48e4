//! The whole file system of a guest: hotcold as the init process, and the libraries that it loads.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor};
use std::path::Path;
use std::process::{Command, Stdio};

use cpio::NewcBuilder;
use hotcold_model::{Context, Problem};

use crate::launcher::Launcher;

/// When hotcold is started under this path, it acts as the init process of a guest.
pub const INIT: &str = "/hotcold-init";

/// A guest has no loader cache, so all libraries go in this directory. The kernel command line sets
/// LD_LIBRARY_PATH to it.
pub const LIBRARIES: &str = "/libraries";

/// The devices that init needs in order to start and to report errors, before anything is mounted.
const DEVICES: [(&str, u32, u32); 3] =
    [("/dev/console", 5, 1), ("/dev/null", 1, 3), ("/dev/kmsg", 1, 11)];

const DIRECTORY: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;
const CHARACTER_DEVICE: u32 = 0o020_600;

/// Builds the archive in an unnamed file, which disappears however the runner exits.
pub fn build(launcher: &Launcher) -> Result<File, Problem> {
    let mut files = vec![(INIT.to_owned(), launcher.read_executable()?)];
    for (inside, outside) in libraries(launcher)? {
        files.push((inside, fs::read(&outside).cannot(format!("read {outside}"))?));
    }
    let parents = files
        .iter()
        .flat_map(|(path, _)| Path::new(path).ancestors().skip(1))
        .filter_map(Path::to_str);
    let directories: BTreeSet<&str> =
        parents.chain(["/dev", "/proc", "/sys", "/tmp"]).filter(|path| *path != "/").collect();
    let entry = |path: &str, mode: u32| NewcBuilder::new(path.trim_start_matches('/')).mode(mode);
    let devices = DEVICES.map(|(path, major, minor)| {
        entry(path, CHARACTER_DEVICE).rdev_major(major).rdev_minor(minor)
    });
    let empty = directories
        .iter()
        .map(|path| entry(path, DIRECTORY))
        .chain(devices)
        .map(|entry| (entry, &[][..]));
    let entries = empty.chain(files.iter().map(|(path, bytes)| (entry(path, PROGRAM), &bytes[..])));
    let write = |file: File| -> io::Result<File> {
        let entries = entries.map(|(entry, bytes)| (entry, Cursor::new(bytes)));
        Ok(cpio::write_cpio(entries, BufWriter::new(file))?.into_inner()?)
    };
    tempfile::tempfile().and_then(write).cannot_with_remedy(
        "write the guests' initramfs",
        "point TMPDIR at a directory with free space",
    )
}

/// Each library's path in the guest and on this machine, from the loader's listing that ldd also
/// uses. A static build has no libraries.
fn libraries(launcher: &Launcher) -> Result<Vec<(String, String)>, Problem> {
    let mut command = Command::new(launcher.image());
    command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").env_remove("LD_PRELOAD");
    let listing = command.stdin(Stdio::null()).output().cannot("list hotcold's libraries")?.stdout;
    let library = |line: &str| {
        let entry = line.trim().rsplit_once(" (0x")?.0;
        let (name, path) = entry.split_once(" => ").unwrap_or((entry, entry));
        let inside =
            if name.starts_with('/') { name.to_owned() } else { format!("{LIBRARIES}/{name}") };
        path.starts_with('/').then(|| (inside, path.to_owned()))
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(library).collect())
}
