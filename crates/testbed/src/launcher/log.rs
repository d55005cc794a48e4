//! What ssh, srun or QEMU has printed, to show with an error.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use hotcold_model::text::last_lines;
use hotcold_model::{Context, Problem};

/// The diagnostic output of the program that carries a link. It goes to files, because an unread
/// pipe would fill up and block the program.
pub struct Log {
    pub(super) stderr: File,
    /// A guest's console log, and where this boot begins in it.
    console: Option<(PathBuf, u64)>,
}

impl Log {
    pub fn new(console: Option<PathBuf>) -> Result<Self, Problem> {
        let stderr = tempfile::tempfile().cannot_with_remedy(
            "make a temporary file",
            "point TMPDIR at a directory with free space",
        )?;
        let with_length =
            |path: PathBuf| (path.clone(), path.metadata().map_or(0, |file| file.len()));
        Ok(Self { stderr, console: console.map(with_length) })
    }

    /// The last lines of standard error and of the console, to append to an error's cause.
    pub fn last_words(&self) -> String {
        last_lines("its last lines", &tail(&self.stderr, 0)) + &self.console()
    }

    /// The last lines of a guest's console. A "Kernel panic" line usually comes before those, so it
    /// is searched for and shown too.
    pub fn console(&self) -> String {
        let Some((path, start)) = &self.console else { return String::new() };
        let text = File::open(path).map_or_else(|_| String::new(), |file| tail(&file, *start));
        let fault = text.lines().find_map(|line| Some(&line[line.find("Kernel panic")?..]));
        let fault = fault.map_or_else(String::new, |fault| format!("\n{}", fault.trim_end()));
        match last_lines(&format!("the last lines of its console, in {}", path.display()), &text) {
            nothing if nothing.is_empty() => "\nits console stayed empty".into(),
            lines => fault + &lines,
        }
    }
}

fn tail(file: &File, start: u64) -> String {
    let mut bytes = vec![0; 65_536];
    let from = file.metadata().map_or(0, |file| file.len()).saturating_sub(bytes.len() as u64);
    let count = file.read_at(&mut bytes, from.max(start)).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..count]).into()
}
