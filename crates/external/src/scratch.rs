//! A temporary directory for another program's files and output.

use std::fs;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hotcold_model::{Context, Problem, text};
use hotcold_sys::process_tree::ProcessTree;
use tempfile::TempDir;

const MOST_OUTPUT_BYTES: u64 = 1 << 20;

/// A directory for one program. All users may read it, so that a server still can after dropping
/// root's privileges.
pub struct Scratch(TempDir);

impl Scratch {
    /// Makes the directory under TMPDIR. It is removed on drop.
    pub fn new() -> Result<Self, Problem> {
        let made = tempfile::Builder::new().prefix("hotcold-").tempdir();
        let opened = made.and_then(|dir| {
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).map(|()| dir)
        });
        opened
            .map(Self)
            .cannot_with_remedy("make a temporary directory", "point TMPDIR at one with free space")
    }

    /// The directory's path.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn make_directory(&self, name: &str) -> Result<(), Problem> {
        let path = self.path().join(name);
        let made = fs::create_dir(&path)
            .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o755)));
        made.cannot(format!("make {}", path.display()))
    }

    pub(super) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<PathBuf, Problem> {
        let path = self.path().join(name);
        let written = fs::write(&path, bytes)
            .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o644)));
        written
            .cannot_with_remedy(
                format!("write {}", path.display()),
                "point TMPDIR at a directory with free space",
            )
            .map(|()| path)
    }

    /// Starts a program whose output goes to the files `stdout` and `stderr` here.
    pub(super) fn start(&self, command: &mut Command) -> Result<ProcessTree, Problem> {
        let log = |name: &str| {
            File::options().append(true).open(self.write(name, "")?).cannot("open a log")
        };
        let name = command.get_program().display().to_string();
        ProcessTree::start(
            command.stdin(Stdio::null()).stdout(log("stdout")?).stderr(log("stderr")?),
        )
        .cannot(format!("start {name}"))
    }

    /// Cuts the program's output back to its end, which is all that is ever read. A line that is
    /// written at that moment may be lost.
    pub(super) fn trim_output(&self) {
        for name in ["stdout", "stderr"] {
            let path = self.path().join(name);
            if path.metadata().is_ok_and(|file| file.len() > MOST_OUTPUT_BYTES) {
                let _ = fs::write(path, self.tail(name));
            }
        }
    }

    /// The last 64 KiB of a file here.
    pub(super) fn tail(&self, name: &str) -> String {
        let mut bytes = Vec::new();
        if let Ok(mut file) = File::open(self.path().join(name)) {
            // The seek fails on a shorter file, which is then read from its start.
            let _ = file.seek(SeekFrom::End(-65_536));
            let _ = file.take(65_536).read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into()
    }

    /// An error about the program, with the last lines of its output appended.
    pub(super) fn failure(&self, cause: &str, remedy: &str) -> Problem {
        let output = [self.tail("stdout"), self.tail("stderr")].join("\n");
        Problem::new(format!("{cause}{}", text::last_lines("its last lines", &output)), remedy)
    }
}
