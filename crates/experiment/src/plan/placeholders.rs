//! Refuses a placeholder that would reach a user's program as text.

use hotcold_model::{Problem, placeholder, value};

use crate::file::source::Mistake;
use crate::file::{Command, Experiment};
use crate::parameter::Param;
use crate::parameter::named::VARIABLE;

/// Checks the placeholders in all of an experiment's commands.
pub(super) fn check(experiment: &Experiment) -> Result<(), Mistake> {
    let servers = experiment.servers.values().map(|it| (it, "server", &placeholder::OF_SERVER[..]));
    let tools = experiment.generators.values().map(|it| (it, "tool", &placeholder::OF_TOOL[..]));
    servers.chain(tools).try_for_each(|(command, kind, filled)| {
        check_command(experiment, command, kind, filled).map_err(|it| command.origin.blame(it))
    })
}

fn check_command(
    experiment: &Experiment,
    command: &Command,
    kind: &str,
    filled: &[&str],
) -> Result<(), Problem> {
    if command.takes("key") && !command.takes("certificate") && filled.contains(&"key") {
        return Err(Problem::new("the command has {key} but no {certificate}", "give it both"));
    }
    for name in command.words.iter().flat_map(|word| placeholder::names(word)) {
        let key = value::key(name);
        let is_meant = placeholder::is_own(&key)
            || Param::all().any(|it| it.key() == key || it.column() == key);
        if !is_meant || filled.contains(&name) || experiment.has_variable(&key) {
            continue;
        }
        let alike = |it: &&&str| it.contains(key.trim_end_matches("_us")) || key.contains(**it);
        let remedy = match filled.iter().find(alike) {
            Some(alike) => format!("did you mean {{{alike}}}?"),
            None => format!(
                "use a [{VARIABLE}], or one of {{{}}}; if the braces are your program's own, move that code into a file",
                filled.join("}, {")
            ),
        };
        return Err(Problem::new(
            format!("{{{name}}} is not filled in the command of a {kind}"),
            remedy,
        ));
    }
    Ok(())
}
