//! The command line of a user's own program.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use hotcold_model::Problem;
use hotcold_model::wire::server::Address;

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
