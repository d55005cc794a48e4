//! The command that starts a real server, a runtime or the user's own, and the files that it needs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use hotcold_model::wire::load::real_server_capacity;
use hotcold_model::wire::server::{Address, Listening, ServerSpec};
use hotcold_model::{Problem, placeholder};
use hotcold_sys::channel::Control;
use hotcold_sys::process_tree::is_root;

use crate::certificate::Certificate;
use crate::command::own_command;
use crate::known::SERVERS;
use crate::real_server::{DOCUMENTS, Setup};
use crate::runtime::Runtime;
use crate::scratch::Scratch;

/// The file that a real server serves. A request for `/` would also measure the server's search for
/// an index file.
const BODY: &str = "body.txt";

pub fn prepare(
    spec: &ServerSpec,
    scratch: &Scratch,
    address: Address,
    control: &mut Control,
) -> Result<(Command, Listening), Problem> {
    let bytes = spec.behaviour.response_bytes;
    let certificate =
        spec.server_name.as_ref().map(|it| Certificate::new(scratch, it)).transpose()?;
    let listening = Listening {
        addresses: vec![address.clone()],
        target: "/".into(),
        certificate: certificate.as_ref().map(|it| it.pem.clone()),
        ..Listening::default()
    };
    if let (Some(runtime), Address::Tcp(socket)) = (Runtime::of(&spec.backend), &address) {
        let command = runtime.command(spec, (*socket, certificate.as_ref()), scratch, control)?;
        return Ok((command, listening));
    }
    let Some(server) = SERVERS.iter().find(|server| server.name == spec.backend.name) else {
        let values = [
            ("response_bytes", bytes),
            ("connections", spec.connections),
            ("threads", spec.behaviour.threads),
            (placeholder::WORK, spec.behaviour.work.as_nanos() as u32),
        ]
        .map(|(name, value)| (name, value.to_string()));
        let values = [&values[..], &tls_values(certificate.as_ref())].concat();
        return Ok((own_command(&spec.backend, &address, &values)?, listening));
    };
    let is_plain = |path: &&str| {
        path.starts_with('/') && path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c))
    };
    let directory = scratch.path().to_str().filter(is_plain).ok_or_else(|| {
        let cause =
            format!("the directory {:?} cannot be named safely in a configuration", scratch.path());
        Problem::new(cause, "point TMPDIR at an absolute path of letters, digits and `._-+`")
    })?;
    check_reachable(scratch)?;
    let executable = server.package.find()?;

    let setup = Setup {
        executable: &executable,
        directory,
        address: &address,
        capacity: real_server_capacity(spec.connections, spec.hot),
        workers: spec.behaviour.threads,
        sharing: spec.behaviour.sharing,
        tls: spec.backend.tls,
    };
    let configuration = (server.configure)(&setup)?;
    scratch.make_directory(DOCUMENTS)?;
    scratch.write(&format!("{DOCUMENTS}/{BODY}"), vec![b'x'; bytes as usize])?;
    let mut command = Command::new(&executable);
    command.args((server.arguments)(&setup)).arg(scratch.write("server.conf", &configuration)?);
    let configuration = Some(configuration.replace(directory, "$DIR"));
    Ok((command, Listening { target: format!("/{BODY}"), configuration, ..listening }))
}

/// Without TLS, both placeholders are empty.
fn tls_values(made: Option<&Certificate>) -> Vec<(&'static str, String)> {
    let paths = made.map(|it| [&it.path, &it.key_path].map(|path| path.display().to_string()));
    ["certificate", "key"].into_iter().zip(paths.unwrap_or_default()).collect()
}

/// A real server that is started by root reads its files as another user.
fn check_reachable(scratch: &Scratch) -> Result<(), Problem> {
    let is_private = |path: &&Path| path.metadata().is_ok_and(|it| it.mode() & 0o001 == 0);
    match scratch.path().ancestors().find(is_private).filter(|_| is_root()) {
        Some(private) => Err(Problem::new(
            format!(
                "the server gives up root's rights, and then cannot enter {}",
                private.display()
            ),
            "point TMPDIR at a directory that every user may enter, such as /tmp",
        )),
        None => Ok(()),
    }
}
