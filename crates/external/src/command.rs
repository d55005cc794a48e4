//! The command line of a user's own program.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hotcold_model::wire::server::{Address, ProgramSpec};
use hotcold_model::{Context, Problem, placeholder};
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

/// The SHA-256 of a user's executable, and of each script or executable that its arguments or its
/// shell scripts name. Other files are left out, because the program may write to them.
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
    let mut scripts: BTreeSet<PathBuf> = words.map(PathBuf::from).filter(is_script).collect();
    let program = find_own(command)?;
    let wrappers: String =
        scripts.iter().chain([&program]).filter_map(|it| shell_text(it)).collect();
    scripts.extend(words_not_written_to(&wrappers).map(PathBuf::from).filter(is_script));
    let digest =
        |path: PathBuf| Ok(sha256(&fs::read(&path).cannot(format!("read {}", path.display()))?));
    [program].into_iter().chain(scripts).map(digest).collect()
}

/// The words of a shell script, without the files that it writes with `>` or `-o`.
fn words_not_written_to(script: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || "\"';&|()=".contains(c);
    let words: Vec<&str> = script.split(is_separator).filter(|it| !it.is_empty()).collect();
    let after = words.windows(2).filter(|it| it[0].ends_with('>') || it[0] == "-o").map(|it| it[1]);
    let joined = words.iter().filter_map(|it| Some(it.rsplit_once('>')?.1));
    let written: BTreeSet<&str> = after.chain(joined).collect();
    words.into_iter().filter(move |word| !written.contains(word))
}

/// The text of the file, if it is a shell script.
fn shell_text(path: &Path) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let has_shebang =
        text.lines().next().is_some_and(|it| it.starts_with("#!") && it.contains("sh"));
    (has_shebang || path.extension().is_some_and(|it| it == "sh")).then(|| text + "\n")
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
