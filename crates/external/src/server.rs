//! The worker that supervises a real server, a runtime or the user's own.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hotcold_model::wire::counters::ServerCounts;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::{SPARE_DESCRIPTORS, real_server_capacity};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::server::{Address, Behaviour, Listening, ServerSpec};
use hotcold_model::{Context, Problem, placeholder, text};
use hotcold_sys::channel::{Control, unexpected};
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::net::Listener;
use hotcold_sys::process_tree::{ProcessTree, cpu_ns_by_thread, ended_cpu_ns, is_root, names_of};
use hotcold_sys::switches::SwitchCounter;
use hotcold_sys::{affinity, clock, host, listeners};

use crate::busiest::{Division, MAX_THREADS};
use crate::certificate::Certificate;
use crate::command::own_command;
use crate::known::SERVERS;
use crate::real_server::{DOCUMENTS, Setup};
use crate::runtime::Runtime;
use crate::scratch::Scratch;
use crate::watch::watch;

const START_LIMIT: Duration = Duration::from_secs(20);

/// How often the supervisor reaps orphans and trims the server's output, between orders.
const TIDYING: Duration = Duration::from_millis(100);

/// The file that a real server serves. A request for `/` would also measure the server's search for
/// an index file.
const BODY: &str = "body.txt";

/// Starts the server, and answers orders until the runner is done.
pub fn supervise(spec: &ServerSpec, control: &mut Control) -> Result<(), Problem> {
    reserve_descriptors(u64::from(spec.connections) + SPARE_DESCRIPTORS)?;
    control.end_on_signals()?;
    let scratch = Scratch::new()?;
    let address = match Address::free(spec, scratch.path()) {
        any_port @ Address::Tcp(_) => Listener::bind(&any_port)?.address().clone(),
        socket => socket,
    };
    let (mut command, listening) = prepare(spec, &scratch, address.clone(), control)?;
    // The server inherits all its cores, and the kernel places its threads on them.
    let Behaviour { ref cores, threads, .. } = spec.behaviour;
    let roams = cores.iter().any(|core| *core != cores[0]);
    roams.then(|| affinity::pin_to_all(cores)).transpose().cannot("pin the server")?;
    let core_count = BTreeSet::from_iter(cores).len().max(1) as u64;
    let mut tree = scratch.start(&mut command)?;
    roams.then(|| affinity::pin(cores[0])).transpose().cannot("pin the supervisor")?;
    let name = &spec.backend.name;
    let check = |tree: &mut ProcessTree| match tree.status() {
        Some(status) => {
            let remedy = if status.success() {
                "a server has to stay in the foreground until it is told to stop"
            } else if spec.backend.tls && name.starts_with("lighttpd-") {
                "check that its TLS module is installed, on Debian lighttpd-mod-openssl"
            } else {
                "run its command by hand to see why"
            };
            Err(scratch.failure(&format!("{name} ended ({status})"), remedy))
        }
        None => Ok(()),
    };
    let started = || check(&mut tree).map(|()| accepts(&address).then_some(())).transpose();
    watch(control, Duration::from_millis(5), START_LIMIT, started)?.unwrap_or_else(|| {
        let cause =
            format!("{name} was not listening on {address} after {}", text::duration(START_LIMIT));
        Err(scratch.failure(&cause, "check that it listens on the address that it is given"))
    })?;
    let pids = tree.pids();
    if let listeners::Owner::Others(strangers) = listeners::owner(&address, &pids) {
        return Err(Problem::new(
            format!(
                "{name} did not start what listens on {address} ({strangers}), so that cannot be pinned or charged"
            ),
            "have the command run the server itself, and not ask a daemon such as docker or systemd to start it",
        ));
    }
    control.answer(&Answer::Listening(Listening { processes: names_of(&pids), ..listening }))?;

    let (mut switches, mut division) = (SwitchCounter::default(), Division::among(threads));
    loop {
        while !control.is_ready(TIDYING) {
            tree.status();
            scratch.trim_output();
        }
        let Some(order) = control.order()? else { return Ok(()) };
        match order {
            Order::Sample => {}
            Order::Suspend => tree.suspend(),
            Order::Resume => tree.resume(),
            Order::Count => {
                let began_ns = clock::cpu_ns();
                let (switches, segments) = (switches.read(&tree.pids()), host::tcp_segments());
                let supervisor_cpu_ns = clock::cpu_ns() - began_ns;
                control.answer(&Answer::Counted(ServerCounts {
                    switches,
                    segments,
                    listen_overflows: host::listen_overflows(),
                    supervisor_cpu_ns,
                }))?;
                continue;
            }
            other => return Err(unexpected(&other)),
        }
        check(&mut tree)?;
        scratch.trim_output();
        let (cpu_ns, discarded) = (tree.cpu_ns(), tree.discarded());
        let by_thread = match threads > 1 && (roams || cores.is_empty()) {
            true => cpu_ns_by_thread(&tree.pids(), MAX_THREADS),
            false => Default::default(),
        };
        // The server cannot run on the core that this supervisor is using, so leave that share of
        // the time out. On macOS nothing is pinned, so the two do not share a core.
        let own_ns = (clock::cpu_ns() + ended_cpu_ns() - tree.reaped_cpu_ns()) / core_count;
        let wall_ns =
            clock::now_ns().saturating_sub(if cfg!(target_os = "macos") { 0 } else { own_ns });
        let usage = Usage {
            cpu_ns,
            wall_ns,
            uncounted_exits: discarded.ended,
            uncounted_forks: discarded.started_at_most,
            ..Usage::default()
        };
        control.answer(&match threads {
            1 => Answer::Usage(usage),
            _ => Answer::Threads(division.divide(usage, by_thread)),
        })?;
    }
}

fn prepare(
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
        configuration: None,
        processes: Vec::new(),
        certificate: certificate.as_ref().map(|it| it.pem.clone()),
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

fn accepts(address: &Address) -> bool {
    match address {
        Address::Tcp(socket) => {
            TcpStream::connect_timeout(socket, Duration::from_millis(500)).is_ok()
        }
        Address::Unix(path) | Address::Pipe(path) => UnixStream::connect(path).is_ok(),
    }
}
