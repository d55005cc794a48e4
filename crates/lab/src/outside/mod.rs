//! Programs that are not hotcold: real servers, load tools, and the user's own of either.
//! Each runs under a worker that supervises it, so that it dies with the runner.

mod apache;
mod generator;
mod lighttpd;
mod nginx;
mod program;
mod server;
mod tools;

pub use generator::generate;
use hotcold_model::Problem;
use hotcold_model::catalogue::{CONTROL, Catalogue, GeneratorKind, NATIVE, ServerKind};
use hotcold_model::experiment::{Command, Experiment, Mistake};
use hotcold_model::manifest::Program;
use hotcold_model::message::Subject;
use hotcold_model::value::{self, Transport};
pub(crate) use program::Package;
pub use program::Scratch;
use server::RealServer;
pub use server::supervise;
use tools::Tool;

static SERVERS: [RealServer; 6] = [
    nginx::SERVER,
    lighttpd::POLL,
    lighttpd::EPOLL,
    apache::EVENT,
    apache::WORKER,
    apache::PREFORK,
];

static TOOLS: [Tool; 2] = [tools::AB, tools::WRK];

const TCP: &[Transport] = &[Transport::Tcp, Transport::Tcp6];
const SOCKETS: &[Transport] = &[Transport::Tcp, Transport::Tcp6, Transport::Unix];

/// Whether this module runs the subject, and hotcold's own responder does not.
pub fn includes(subject: &Subject) -> bool {
    subject.command.is_some() || package_of(&subject.name).is_some()
}

fn package_of(name: &str) -> Option<&'static Package> {
    let server = SERVERS.iter().find(|server| server.name == name).map(|server| server.package);
    server.or_else(|| TOOLS.iter().find(|tool| tool.name == name).map(|tool| tool.package))
}

/// Finds the program and reads its version.
pub fn check(subject: &Subject) -> Result<Program, Problem> {
    if let Some(command) = &subject.command {
        return program::find_own(command).map(|_| Program::default());
    }
    let package = package_of(&subject.name)
        .ok_or_else(|| Problem::new(format!("{} is not known", subject.name), ""))?;
    let executable = package.find()?;
    SERVERS
        .iter()
        .filter(|server| server.name == subject.name)
        .try_for_each(|server| (server.check)(&executable))?;
    Ok(Program { version: package.version(&executable), ..Program::default() })
}

/// Adds the real servers and the load tools to a catalogue.
pub fn add_known(catalogue: &mut Catalogue) {
    catalogue.servers.extend(SERVERS.iter().map(|server| ServerKind {
        name: server.name.to_owned(),
        built_in: false,
        sizes_replies: true,
        takes_host: true,
        transports: server.transports.to_vec(),
    }));
    catalogue.generators.extend(TOOLS.iter().map(|tool| GeneratorKind {
        name: tool.name.to_owned(),
        external: true,
        rate: false,
        pipeline: false,
        requests_per_connection: 1,
        transports: TCP.to_vec(),
    }));
}

/// Adds an experiment's own programs to a catalogue.
pub fn add_own(catalogue: &mut Catalogue, experiment: &Experiment) -> Result<(), Mistake> {
    for (name, command) in &experiment.servers {
        check_name(name, command, catalogue)?;
        catalogue.servers.push(own_server(name, command)?);
    }
    for (name, command) in &experiment.generators {
        check_name(name, command, catalogue)?;
        catalogue.generators.push(own_generator(name, command)?);
    }
    Ok(())
}

fn check_name(name: &str, command: &Command, catalogue: &Catalogue) -> Result<(), Mistake> {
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
    Err(command.origin.blame(Problem::new(cause, "choose another")))
}

/// The transports whose address a command can be told, given the placeholders that carry a whole one.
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

fn own_server(name: &str, command: &Command) -> Result<ServerKind, Mistake> {
    let transports = transports(command, &["address"])?;
    Ok(ServerKind {
        name: name.to_owned(),
        built_in: false,
        sizes_replies: command.takes("response_bytes"),
        takes_host: command.takes("address") || command.takes("host"),
        transports,
    })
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
