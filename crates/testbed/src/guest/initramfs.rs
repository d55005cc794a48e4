//! The whole file system of a guest: hotcold as the init process, and the user's own servers.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cpio::NewcBuilder;
use hotcold_model::{Context, Problem};

use super::program::{self, Entry, Files, LIBRARIES, Program};
use crate::launcher::Launcher;

/// When hotcold is started under this path, it acts as the init process of a guest.
pub const INIT: &str = "/hotcold-init";
/// A link to the runner's working directory, from which a server's relative paths start.
pub const WORKING_DIRECTORY: &str = "/hotcold-directory";
/// The devices that init needs in order to start and to report errors, before anything is mounted.
const DEVICES: [(&str, u32, u32); 3] =
    [("/dev/console", 5, 1), ("/dev/null", 1, 3), ("/dev/kmsg", 1, 11)];
const DIRECTORY: u32 = 0o040_755;
const EXECUTABLE: u32 = 0o100_755;
const PLAIN: u32 = 0o100_644;
const LINK: u32 = 0o120_777;
const CHARACTER_DEVICE: u32 = 0o020_600;

/// What the guests will hold.
pub fn contents(launcher: &Launcher, programs: &[Program]) -> Result<Files, Problem> {
    let mut files =
        Files::from_iter(["/dev", "/proc", "/sys", "/tmp"].map(|it| (it.into(), Entry::Directory)));
    // To ldd, /proc/self is ldd.
    let own = PathBuf::from(
        launcher
            .image()
            .to_string_lossy()
            .replace("/proc/self/", &format!("/proc/{}/", std::process::id())),
    );
    for library in program::libraries(&own)? {
        let name = library.file_name().unwrap_or_default();
        let is_loader = name.as_bytes().starts_with(b"ld-");
        files.insert(
            if is_loader { library.clone() } else { Path::new(LIBRARIES).join(name) },
            Entry::Copy(library),
        );
    }
    files.insert(INIT.into(), Entry::Copy(own));
    let here = std::env::current_dir().cannot("find the working directory")?;
    files.extend([(here.clone(), Entry::Directory), (WORKING_DIRECTORY.into(), Entry::Link(here))]);
    programs.iter().try_for_each(|program| program.add_to(&mut files)).map(|()| files)
}

/// Builds the archive in an unnamed file, which disappears however the runner exits.
pub fn build(files: &Files) -> Result<File, Problem> {
    let named = |path: &Path, mode: u32| {
        NewcBuilder::new(path.to_string_lossy().trim_start_matches('/')).mode(mode)
    };
    let parents = files
        .iter()
        .flat_map(|(path, it)| path.ancestors().skip(usize::from(!matches!(it, Entry::Directory))));
    let directories = BTreeSet::from_iter(parents.filter(|it| it.parent().is_some()));
    let mut entries =
        Vec::from_iter(directories.iter().map(|path| (named(path, DIRECTORY), Vec::new())));
    entries.extend(DEVICES.map(|(path, major, minor)| {
        (named(path.as_ref(), CHARACTER_DEVICE).rdev_major(major).rdev_minor(minor), Vec::new())
    }));
    for (path, entry) in files {
        entries.push(match entry {
            Entry::Directory => continue,
            Entry::Link(target) => (named(path, LINK), target.as_os_str().as_bytes().into()),
            Entry::Copy(source) => {
                let bytes = fs::read(source).cannot(format!("read {}", source.display()))?;
                (named(path, if bytes.starts_with(b"\x7fELF") { EXECUTABLE } else { PLAIN }), bytes)
            }
        });
    }
    let write = |file: File| -> io::Result<File> {
        let entries = entries.into_iter().map(|(entry, bytes)| (entry, Cursor::new(bytes)));
        Ok(cpio::write_cpio(entries, BufWriter::new(file))?.into_inner()?)
    };
    tempfile::tempfile().and_then(write).cannot_with_remedy(
        "write the guests' initramfs",
        "point TMPDIR at a directory with free space",
    )
}
