//! The command line of a user's own program.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem};
use hotcold_sys::digest::sha256;

/// The endings of files that an interpreter runs.
const SCRIPTS: [&str; 15] = [
    "cjs", "dll", "exs", "jar", "js", "lua", "mjs", "php", "pl", "py", "rb", "ru", "sh", "ts",
    "wasm",
];

/// Finds the executable of a user's command.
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

/// The SHA-256 of a user's executable, and of each script among its arguments. Other files are left
/// out, because the program may write to them.
pub fn digests(command: &[String]) -> Result<Vec<String>, Problem> {
    let is_script = |path: &PathBuf| {
        let ending = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
        let is_executable = |it: &Metadata| it.mode() & 0o111 != 0;
        path.metadata()
            .is_ok_and(|it| it.is_file() && (is_executable(&it) || SCRIPTS.contains(&ending)))
    };
    // A command for `sh -c` names its programs within one word.
    let words = command
        .iter()
        .skip(1)
        .flat_map(|it| [it.as_str()].into_iter().chain(it.split_whitespace()));
    let scripts: BTreeSet<PathBuf> = words.map(PathBuf::from).filter(is_script).collect();
    let digest =
        |path: PathBuf| Ok(sha256(&fs::read(&path).cannot(format!("read {}", path.display()))?));
    [find_own(command)?].into_iter().chain(scripts).map(digest).collect()
}

/// A user's command with its placeholders filled in. Other text in braces is left as it is, and no
/// shell interprets the command.
pub fn own_command(
    words: &[String],
    address: &Address,
    values: &[(&str, String)],
) -> Result<Command, Problem> {
    let address_values = match address {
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
            .chain(&address_values)
            .fold(word.clone(), |word, (name, value)| word.replace(&format!("{{{name}}}"), value))
    };
    let mut command = Command::new(find_own(words)?);
    command.args(words.iter().skip(1).map(fill).map(OsString::from));
    Ok(command)
}
