//! The real servers, runtimes and load tools that hotcold knows by name.

use hotcold_model::Problem;
use hotcold_model::catalogue::{Abilities, Catalogue, GeneratorKind, ServerKind, Timers};
use hotcold_model::wire::server::{ProgramInfo, ProgramSpec};
use hotcold_sys::package::Package;

use crate::real_server::{RealServer, TCP};
use crate::runtime::{self, Runtime};
use crate::tools::{self, Tool};
use crate::{apache, command, lighttpd, nginx};

pub static SERVERS: [RealServer; 6] = [
    nginx::SERVER,
    lighttpd::POLL,
    lighttpd::EPOLL,
    apache::EVENT,
    apache::WORKER,
    apache::PREFORK,
];

pub static TOOLS: [Tool; 2] = [tools::AB, tools::WRK];

/// Whether this program is external, and so is run by this crate and not built into hotcold.
pub fn includes(subject: &ProgramSpec) -> bool {
    subject.command.is_some()
        || subject.running.is_some()
        || package_of(&subject.name).is_some()
        || Runtime::of(subject).is_some()
}

fn package_of(name: &str) -> Option<&'static Package> {
    let server = SERVERS.iter().find(|server| server.name == name).map(|server| server.package);
    server.or_else(|| TOOLS.iter().find(|tool| tool.name == name).map(|tool| tool.package))
}

/// Finds the program and reads its version.
pub fn check(subject: &ProgramSpec) -> Result<ProgramInfo, Problem> {
    if let Some(running) = &subject.running {
        return crate::running::check(running).map(|()| ProgramInfo::default());
    }
    if subject.command.is_some() {
        let sha256 = command::digests(&command::filled(subject, &[]))?;
        return Ok(ProgramInfo { sha256, ..ProgramInfo::default() });
    }
    if let Some(runtime) = Runtime::of(subject) {
        return runtime.check(subject);
    }
    let package = package_of(&subject.name)
        .ok_or_else(|| Problem::new(format!("{} is not known", subject.name), ""))?;
    let executable = package.find()?;
    SERVERS
        .iter()
        .filter(|server| server.name == subject.name)
        .try_for_each(|server| (server.check)(&executable))?;
    Ok(ProgramInfo { version: package.version(&executable), ..ProgramInfo::default() })
}

/// Adds the real servers, the runtimes and the load tools to a catalogue.
pub fn add_known(catalogue: &mut Catalogue) {
    catalogue.servers.extend(SERVERS.iter().map(|server| ServerKind {
        name: server.name.to_owned(),
        serves_file: true,
        // lighttpd and Apache tidy up once a second, and nginx not at all.
        timers: Some(Timers::default()),
        needs: server.needs,
        tls: true,
        sizes_replies: true,
        takes_host: true,
        transports: server.transports.to_vec(),
        abilities: Abilities { threads: true, sharing: server.sharing, ..Abilities::default() },
        ..ServerKind::default()
    }));
    catalogue.servers.extend(runtime::kinds());
    catalogue.generators.extend(TOOLS.iter().map(|tool| GeneratorKind {
        name: tool.name.to_owned(),
        external: true,
        rate: false,
        pipeline: false,
        requests_per_connection: 1,
        transports: TCP.to_vec(),
    }));
}
