//! Adds an experiment's own servers and load tools to the catalogue.

use crate::file::source::{Mistake, Origin};
use crate::file::{Command, Experiment};
use hotcold_model::catalogue::{Abilities, CONTROL, Catalogue, GeneratorKind, NATIVE, ServerKind};
use hotcold_model::choice::Transport;
use hotcold_model::placeholder::WORK;
use hotcold_model::{Problem, value};

/// Adds an experiment's own programs to a catalogue.
pub fn add_own(catalogue: &mut Catalogue, experiment: &Experiment) -> Result<(), Mistake> {
    // A user's own server on a runtime is likely to have that runtime's name.
    let names = || {
        experiment
            .servers
            .keys()
            .chain(experiment.running.keys())
            .chain(experiment.generators.keys())
    };
    catalogue
        .servers
        .retain(|kind| !(kind.is_runtime && names().any(|it| value::key(it) == kind.name)));
    for (name, command) in &experiment.servers {
        check_name(name, &command.origin, catalogue)?;
        catalogue.servers.push(own_server(name, command, experiment)?);
    }
    for (name, server) in &experiment.running {
        check_name(name, &server.origin, catalogue)?;
        catalogue.servers.push(running_server(name, &server.spec.address));
    }
    for (name, command) in &experiment.generators {
        check_name(name, &command.origin, catalogue)?;
        catalogue.generators.push(own_generator(name, command)?);
    }
    Ok(())
}

fn check_name(name: &str, origin: &Origin, catalogue: &Catalogue) -> Result<(), Mistake> {
    let word = value::word(name);
    let cause = if word == NATIVE
        || word == CONTROL
        || catalogue.server(name).is_ok()
        || catalogue.generator(name).is_ok()
    {
        format!("the name `{name}` is taken")
    } else if word.is_empty()
        || name.len() > 100
        || name.trim() != name
        || name.contains(char::is_control)
    {
        format!("{name:?} is not a name of up to 100 printable characters")
    } else {
        return Ok(());
    };
    Err(origin.blame(Problem::new(cause, "choose another")))
}

/// The transports that a command supports, judged by the placeholders in it. `whole` lists the
/// placeholders that expand to both host and port.
fn transports(command: &Command, whole: &[&str]) -> Result<Vec<Transport>, Mistake> {
    let takes_whole = whole.iter().any(|placeholder| command.takes(placeholder));
    let supported = [
        (Transport::Tcp, takes_whole || command.takes("port")),
        (Transport::Tcp6, takes_whole || (command.takes("port") && command.takes("host"))),
        (Transport::Unix, command.takes("socket")),
    ];
    let transports: Vec<Transport> =
        supported.into_iter().filter_map(|(transport, has)| has.then_some(transport)).collect();
    if transports.is_empty() {
        let remedy = format!(
            "hotcold chooses the address: put {{{}}}, {{port}} or {{socket}} in the command",
            whole[0]
        );
        return Err(command
            .origin
            .blame(Problem::new("the command is not told the server's address", remedy)));
    }
    Ok(transports)
}

fn own_server(
    name: &str,
    command: &Command,
    experiment: &Experiment,
) -> Result<ServerKind, Mistake> {
    let transports = transports(command, &["address"])?;
    Ok(ServerKind {
        name: name.to_owned(),
        tls: command.takes("certificate"),
        websocket: true,
        takes_work: command.takes(WORK) && !experiment.has_variable(WORK),
        sizes_replies: command.takes("response_bytes"),
        takes_host: command.takes("address") || command.takes("host"),
        transports,
        abilities: Abilities { threads: command.takes("threads"), ..Abilities::default() },
        ..ServerKind::default()
    })
}

fn running_server(name: &str, address: &str) -> ServerKind {
    let transport = match address {
        _ if address.starts_with("unix:") => Transport::Unix,
        _ if address.starts_with('[') => Transport::Tcp6,
        _ => Transport::Tcp,
    };
    ServerKind {
        name: name.to_owned(),
        address: Some(address.to_owned()),
        tls: true,
        websocket: true,
        takes_host: true,
        transports: vec![transport],
        ..ServerKind::default()
    }
}

fn own_generator(name: &str, command: &Command) -> Result<GeneratorKind, Mistake> {
    Ok(GeneratorKind {
        name: name.to_owned(),
        external: true,
        rate: command.takes("rate"),
        pipeline: command.takes("pipeline"),
        requests_per_connection: if command.takes("requests_per_connection") {
            u32::MAX
        } else {
            0
        },
        transports: transports(command, &["url", "address"])?,
    })
}
