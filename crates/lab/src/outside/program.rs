//! Finding another program, and running it with its output kept.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hotcold_model::message::{Address, Answer};
use hotcold_model::{Context, Problem, text};
use hotcold_sys::channel::{Control, is_readable};
use hotcold_sys::family::Family;
use tempfile::TempDir;

/// Searched after PATH, which often lacks them for users without root. HOTCOLD_SBIN replaces them.
const SYSTEM_DIRECTORIES: &str =
    "/usr/local/sbin:/usr/sbin:/sbin:/opt/homebrew/bin:/opt/homebrew/sbin";

/// A program that distributions package.
pub struct Package {
    /// What different distributions call the program.
    pub executables: &'static [&'static str],
    /// The Debian package that has it.
    pub debian: &'static str,
    pub version_flag: &'static str,
}

impl Package {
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

/// The program of a user's command.
pub fn find_own(command: &[String]) -> Result<PathBuf, Problem> {
    let name = command.first().map_or("", String::as_str);
    which::which(name).map_err(|_| {
        let here = std::env::current_dir().unwrap_or_default();
        let remedy = format!(
            "build it and make it executable; a relative path starts at {}",
            here.display()
        );
        Problem::new(format!("there is no program `{name}`"), remedy)
    })
}

/// A user's command with its placeholders filled in. Other text in braces stays, and no shell reads any of it.
pub fn own_command(
    words: &[String],
    address: &Address,
    values: &[(&str, String)],
) -> Result<Command, Problem> {
    let place = match address {
        Address::Tcp(socket) => {
            vec![
                ("address", socket.to_string()),
                ("host", socket.ip().to_string()),
                ("port", socket.port().to_string()),
            ]
        }
        Address::Unix(path) | Address::Pipe(path) => vec![("socket", path.display().to_string())],
    };
    let fill = |word: &String| {
        values
            .iter()
            .chain(&place)
            .fold(word.clone(), |word, (name, value)| word.replace(&format!("{{{name}}}"), value))
    };
    let mut command = Command::new(find_own(words)?);
    command.args(words.iter().skip(1).map(fill).map(OsString::from));
    Ok(command)
}

/// A private directory for one program, which a server can read after it has dropped root's rights.
pub struct Scratch(TempDir);

impl Scratch {
    /// Makes one under TMPDIR. Dropping it removes it.
    pub fn new() -> Result<Self, Problem> {
        let made = tempfile::Builder::new().prefix("hotcold-").tempdir();
        let opened = made.and_then(|dir| {
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).map(|()| dir)
        });
        opened
            .map(Self)
            .cannot_so("make a temporary directory", "point TMPDIR at one with free space")
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<PathBuf, Problem> {
        let path = self.path().join(name);
        let written = fs::write(&path, bytes)
            .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o644)));
        written
            .cannot_so(
                format!("write {}", path.display()),
                "point TMPDIR at a directory with free space",
            )
            .map(|()| path)
    }

    /// Starts a program whose output goes to the files `stdout` and `stderr` here.
    pub(super) fn start(&self, command: &mut Command) -> Result<Family, Problem> {
        let log = |name: &str| {
            File::options().append(true).open(self.write(name, "")?).cannot("open a log")
        };
        let name = command.get_program().display().to_string();
        Family::start(command.stdin(Stdio::null()).stdout(log("stdout")?).stderr(log("stderr")?))
            .cannot(format!("start {name}"))
    }

    /// The last 64 KiB of a file here.
    pub(super) fn tail(&self, name: &str) -> String {
        let mut bytes = Vec::new();
        if let Ok(mut file) = File::open(self.path().join(name)) {
            // A shorter file stays at its start.
            let _ = file.seek(SeekFrom::End(-65_536));
            let _ = file.take(65_536).read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into()
    }

    /// A failure of the program, with the end of its output.
    pub(super) fn failure(&self, cause: &str, remedy: &str) -> Problem {
        let output = [self.tail("stdout"), self.tail("stderr")].join("\n");
        Problem::new(format!("{cause}{}", text::last_lines("its last lines", &output)), remedy)
    }
}

/// Asks `outcome` every `step` until it has one, or for `limit` at most. Meanwhile the runner hears
/// that the worker is at work, and the end of the runner ends the wait.
pub fn watch<T>(
    control: &mut Control,
    step: Duration,
    limit: Duration,
    mut outcome: impl FnMut() -> Option<T>,
) -> Result<Option<T>, Problem> {
    let (start, mut pulses) = (Instant::now(), 0);
    while start.elapsed() < limit {
        if let Some(outcome) = outcome() {
            return Ok(Some(outcome));
        }
        if is_readable(control.as_fd(), step) {
            return Err(Problem::new("the runner is gone", ""));
        }
        if start.elapsed().as_secs() > pulses {
            pulses += 1;
            control.answer(&Answer::Working)?;
        }
    }
    Ok(None)
}
