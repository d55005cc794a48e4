//! Finds a program that distributions package, and reads its version.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hotcold_model::Problem;

/// Searched after PATH, which often lacks these directories for users other than root. The
/// environment variable HOTCOLD_SBIN replaces the list.
const SYSTEM_DIRECTORIES: &str =
    "/usr/local/sbin:/usr/sbin:/sbin:/opt/homebrew/bin:/opt/homebrew/sbin";

/// A program that distributions package.
pub struct Package {
    /// What different distributions call the program.
    pub executables: &'static [&'static str],
    /// The Debian package that has it.
    pub debian: &'static str,
    /// The flag that makes it print its version.
    pub version_flag: &'static str,
}

impl Package {
    /// Looks for it in PATH, and then in the system's sbin directories.
    pub fn find(&self) -> Result<PathBuf, Problem> {
        let on_path = self.executables.iter().find_map(|name| which::which(name).ok());
        let system = std::env::var_os("HOTCOLD_SBIN").unwrap_or_else(|| SYSTEM_DIRECTORIES.into());
        let in_system = || {
            self.executables.iter().find_map(|name| which::which_in(name, Some(&system), "/").ok())
        };
        on_path.or_else(in_system).ok_or_else(|| {
            let remedy = format!("install it, on Debian with `apt-get install {}`", self.debian);
            Problem::new(
                format!("{} is not in PATH or an sbin directory", self.executables.join(" or ")),
                remedy,
            )
        })
    }

    /// The version that this executable reports.
    pub fn version(&self, executable: &Path) -> Option<String> {
        let output =
            Command::new(executable).arg(self.version_flag).stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let line = text.lines().next()?;
        // The line goes on with a slogan or a copyright, and may start with "Server version:".
        let line = [" - ", " Copyright", " <"]
            .iter()
            .fold(line, |line, rest| line.split(rest).next().unwrap_or(line));
        Some(line.rsplit("version: ").next()?.trim_start_matches("This is ").trim().to_owned())
    }
}
