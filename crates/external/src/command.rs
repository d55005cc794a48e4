//! The command line of a user's own program.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hotcold_model::wire::server::{Address, ProgramSpec};
use hotcold_model::{Context, Problem, placeholder};
use hotcold_sys::digest::sha256;
use hotcold_sys::listeners;
use hotcold_sys::process_tree::running_files;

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

/// Whether a file that an argument names is code. The program may write to any other.
fn is_code(path: &Path) -> bool {
    let ending = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
    let is_executable = |it: &Metadata| it.mode() & 0o111 != 0;
    let is_library = path.to_string_lossy().contains(".so");
    path.metadata().is_ok_and(|it| {
        it.is_file() && (is_executable(&it) || is_library || SCRIPTS.contains(&ending))
    })
}

/// A user's executable, and each script or executable that its arguments name.
fn given_files(command: &[String]) -> Result<Vec<PathBuf>, Problem> {
    let scripts = command.iter().skip(1).map(PathBuf::from).filter(|it| is_code(it));
    Ok([find_own(command)?].into_iter().chain(BTreeSet::from_iter(scripts)).collect())
}

fn digest(path: &Path) -> Result<String, Problem> {
    Ok(sha256(&fs::read(path).cannot(format!("read {}", path.display()))?))
}

/// The SHA-256 of each file that a user's command names.
pub fn digests(command: &[String]) -> Result<Vec<String>, Problem> {
    given_files(command)?.iter().map(|path| digest(path)).collect()
}

/// The SHA-256 of the other code that a user's server runs, by its path. A wrapper may have started it.
pub fn running_digests(program: &ProgramSpec, address: &Address) -> BTreeMap<String, String> {
    let Ok(given) = given_files(&filled(program, &[])) else { return BTreeMap::new() };
    let given = Vec::from_iter(given.iter().flat_map(|it| it.canonicalize()));
    let files =
        running_files(&listeners::owners(address)).into_iter().flat_map(|it| it.canonicalize());
    let files = files.filter(|it| is_code(it) && !given.contains(it));
    files.filter_map(|path| Some((path.display().to_string(), digest(&path).ok()?))).collect()
}

/// A user's command with its placeholders filled in. Other text in braces is left as it is, and no
/// shell interprets the command.
pub fn own_command(
    program: &ProgramSpec,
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
    // Those of the other transports are empty.
    let others = ["address", "host", "port", "socket"].map(|name| (name, String::new()));
    let words = filled(program, &[values, &address_values, &others].concat());
    let mut command = Command::new(find_own(&words)?);
    command.args(&words[1..]);
    Ok(command)
}

/// The words of a user's command, with its variables and these values filled in.
pub fn filled(program: &ProgramSpec, values: &[(&str, String)]) -> Vec<String> {
    let value_of = |name: &str| {
        let own =
            || values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        placeholder::variable(&program.variables, name).or_else(own)
    };
    program.command.iter().flatten().map(|word| placeholder::fill(word, value_of)).collect()
}
