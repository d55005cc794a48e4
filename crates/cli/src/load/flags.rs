//! Turns the flags of `hotcold load` into an experiment of one point on a running server.

use std::time::Duration;

use hotcold_experiment::file::SHORTEST_INTERVAL;
use hotcold_experiment::file::list::quoted;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::parameter::{Param, Point};
use hotcold_experiment::plan::traffic;
use hotcold_model::Problem;
use hotcold_model::choice::{Engine, Protocol};
use hotcold_model::value::{self, MAX_DURATION};
use hotcold_protocol::request;
use url::{Position, Url};

use super::script::{self, Named};
use super::url::target;
use crate::args::LoadArgs;
use crate::exit::Exit;
use crate::{planning, terminal};

/// The name of the server in the experiment.
pub const SERVER: &str = "server";

const MAX_THREADS: u32 = 1024;

/// The URL in its normal form, the experiment, and any script. Each mistake is reported under its flag.
pub fn experiment(arguments: &LoadArgs) -> Result<(Url, Source, Option<Named>), Exit> {
    refuse_wrk_flags(arguments).map_err(Exit::bad_input)?;
    let flags = parameters(arguments);
    let mut point = Point { reconnect: arguments.reconnect, ..planning::point_from_flags(&flags)? };
    let protocol = arguments.protocol.as_ref().map(|_| point.protocol.clone());
    let own =
        arguments.script.as_ref().map(|it| script::read(it, protocol.as_ref())).transpose()?;
    let protocol = protocol.or(own.as_ref().map(|it| Protocol::named(&it.0)));
    let path = arguments.path.as_ref().and(point.path.as_deref());
    let mut target =
        target(&arguments.url, (protocol, arguments.tls), path).map_err(Exit::bad_input)?;
    let script = script::of(&mut target, own).map_err(Exit::bad_input)?;
    let url = target.url;
    (point.protocol, point.tls) = (target.protocol, target.tls);
    point.script = script.as_ref().map(|it| it.1.script.clone().into());
    if point.is_bare() && target.path != "/" {
        let cause = format!("{} has no path", point.protocol);
        return Err(Exit::bad_input(Problem::new(
            cause,
            "leave it out; a --script can send anything",
        )));
    }
    planning::check_applicable(&point, &flags)?;
    let threads = value::count(&arguments.threads, 1..=point.connections().min(MAX_THREADS));
    point.client_workers = Some(threads.map_err(|it| Exit::bad_input(it.within("--threads")))?);
    point.check_pool().map_err(Exit::bad_input)?;
    let timeout = time("--timeout", &arguments.timeout, Duration::from_millis(1))?;
    if point.cold_path.is_some() && point.cold_count() == 0 {
        let cause = "no connection is cold, so none would ask for --cold-path";
        return Err(Exit::bad_input(Problem::new(cause, "lower --hot, for instance to 1%")));
    }
    // Planning checks the rest of what follows from that.
    point.cold_path = None;
    traffic::check(&point, timeout)
        .map_err(|(key, it)| Exit::bad_input(super::in_flags(it).within(planning::flag(key))))?;
    arguments.rate.as_deref().and_then(value::about_rate).iter().for_each(terminal::warn);

    let nanoseconds = |time: Duration| format!("{}ns", time.as_nanos());
    let duration = time("--duration", &arguments.duration, Duration::from_millis(1))?;
    if point.storm.is_some_and(|delay| delay.0 > duration) {
        let remedy = "lower --storm, or raise --duration";
        return Err(Exit::bad_input(Problem::new(
            "the storm would come after the measurement",
            remedy,
        )));
    }
    let interval = arguments.interval.as_ref().map(|it| time("--interval", it, SHORTEST_INTERVAL));
    let mut keys = vec![
        ("backend", SERVER.to_owned()),
        ("repetitions", "1".into()),
        ("schedule", "alone".into()),
        ("duration", nanoseconds(duration)),
        ("interval", interval.transpose()?.map_or("auto".into(), nanoseconds)),
        ("reconnect", point.reconnect.to_string()),
        ("warmup", nanoseconds(time("--warmup", &arguments.warmup, Duration::ZERO)?)),
        ("timeout", nanoseconds(timeout)),
        ("seed", arguments.seed.to_string()),
        ("protocol", point.protocol.to_string()),
        ("tls", point.tls.to_string()),
        ("client_workers", point.clients().to_string()),
        ("client_wait", point.client_wait.map_or("sleep".into(), |it| it.to_string())),
        ("client_engine", engine(&point).map_err(Exit::bad_input)?.to_string()),
    ];
    // A script may have a path of its own.
    keys.extend((script.is_none() || target.path != "/").then_some(("path", target.path)));
    for (key, typed) in flags {
        let is_new = keys.iter().all(|(known, _)| *known != key.key());
        keys.extend(typed.filter(|_| is_new).map(|typed| (key.key(), typed.clone())));
    }
    let lines = keys.iter().map(|(key, typed)| format!("{key} = {}\n", quoted(typed)));
    let tables = [headers(arguments, &url, point.is_bare()), server(arguments, &url, point.tls)]
        .map(|it| it.map_err(Exit::bad_input));
    let text = String::from_iter(lines) + &tables.into_iter().collect::<Result<String, _>>()?;
    Ok((
        url,
        Source { name: "load".into(), path: "load".into(), text, overrides: Vec::new() },
        script,
    ))
}

fn parameters(arguments: &LoadArgs) -> Vec<(Param, Option<&String>)> {
    vec![
        (Param::Method, arguments.method.as_ref()),
        (Param::Body, arguments.body.as_ref()),
        (Param::BodyFile, arguments.body_file.as_ref()),
        (Param::ColdPath, arguments.cold_path.as_ref()),
        (Param::Connections, Some(&arguments.connections)),
        (Param::Hot, Some(&arguments.hot)),
        (Param::Rate, arguments.rate.as_ref()),
        (Param::Arrivals, arguments.arrivals.as_ref()),
        (Param::Rotation, arguments.rotation.as_ref()),
        (Param::Placement, arguments.placement.as_ref()),
        (Param::Pipeline, arguments.pipeline.as_ref()),
        (Param::ClientWait, arguments.client_wait.as_ref()),
        (Param::ClientEngine, arguments.client_engine.as_ref()),
        (Param::RequestsPerConnection, arguments.requests_per_connection.as_ref()),
        (Param::LatencyLimit, arguments.latency_limit.as_ref()),
        (Param::LatencyPercentile, arguments.latency_percentile.as_ref()),
        (Param::Heartbeat, arguments.heartbeat.as_ref()),
        (Param::Skew, arguments.skew.as_ref()),
        (Param::Protocol, arguments.protocol.as_ref()),
        (Param::Path, arguments.path.as_ref()),
        (Param::MessageBytes, arguments.message_bytes.as_ref()),
        (Param::MessageKind, arguments.message_kind.as_ref()),
        (Param::Message, arguments.message.as_ref()),
        (Param::Delivery, arguments.delivery.as_ref()),
        (Param::Reply, arguments.reply.as_ref()),
        (Param::Status, arguments.status.as_ref()),
        (Param::ServerName, arguments.server_name.as_ref()),
        (Param::ConnectRate, arguments.connect_rate.as_ref()),
        (Param::Storm, arguments.storm.as_ref()),
    ]
}

fn engine(point: &Point) -> Result<Engine, Problem> {
    match point.client_engine {
        Some(Engine::Uring) => hotcold_client::check_uring().map(|()| Engine::Uring),
        None if hotcold_sys::batch::is_faster() => Ok(Engine::Uring),
        None | Some(Engine::Poller) => Ok(Engine::Poller),
    }
}

fn headers(arguments: &LoadArgs, url: &Url, is_bare: bool) -> Result<String, Problem> {
    let mut headers =
        arguments.header.iter().map(|it| request::header(it)).collect::<Result<Vec<_>, _>>()?;
    // Otherwise the server's address gives the host.
    if arguments.unix_socket.is_some()
        && !is_bare
        && !headers.iter().any(|it| it.0.eq_ignore_ascii_case("host"))
    {
        headers.insert(0, ("Host".into(), url[Position::BeforeHost..Position::AfterPort].into()));
    }
    let lines =
        Vec::from_iter(headers.iter().map(|(name, value)| quoted(&format!("{name}: {value}"))));
    Ok(if lines.is_empty() { String::new() } else { format!("headers = [{}]\n", lines.join(", ")) })
}

fn server(arguments: &LoadArgs, url: &Url, has_tls: bool) -> Result<String, Problem> {
    if !has_tls && (arguments.insecure || arguments.ca.is_some()) {
        return Err(Problem::new(
            "--ca and --insecure are for TLS",
            "use https://, wss:// or --tls",
        ));
    }
    let address = match &arguments.unix_socket {
        Some(path) => format!("unix:{}", path.display()),
        None => format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        ),
    };
    let path = |path: &std::path::PathBuf| quoted(&path.display().to_string());
    let lines = [
        Some(format!("\n[server.{SERVER}]\naddress = {}\n", quoted(&address))),
        (!arguments.pid.is_empty()).then(|| format!("pid = {:?}\n", arguments.pid)),
        arguments.cgroup.as_ref().map(|it| format!("cgroup = {}\n", path(it))),
        arguments.ca.as_ref().map(|it| format!("ca = {}\n", path(it))),
        arguments.insecure.then(|| "insecure = true\n".into()),
    ];
    Ok(lines.into_iter().flatten().collect())
}

/// The flags of wrk and wrk2 that hotcold cannot honour.
fn refuse_wrk_flags(arguments: &LoadArgs) -> Result<(), Problem> {
    let refused = [
        (
            !arguments.script_arguments.is_empty()
                || arguments.script.as_ref().is_some_and(|it| {
                    it.extension().is_some_and(|it| it.eq_ignore_ascii_case("lua"))
                }),
            "`--script` (-s) takes a TOML file, and hotcold cannot run wrk's Lua scripts",
            "use --method, --header, --body and --pipeline, or run wrk as a `[tool.NAME]` in an experiment",
        ),
        (
            arguments.u_latency,
            "`--u_latency` (-U) asks for latencies that leave out the time that requests queued",
            "leave out --rate to time each request from its sending, or use --latency",
        ),
        (
            arguments.batch_latency,
            "`--batch_latency` (-B) asks for one latency for each pipelined batch",
            "leave it out: with --pipeline, each request is timed from the sending of its batch",
        ),
    ];
    refused
        .into_iter()
        .find(|it| it.0)
        .map_or(Ok(()), |(_, cause, remedy)| Err(Problem::new(cause, remedy)))
}

/// A bare number is seconds here, as it is for wrk.
fn time(flag: &str, typed: &str, least: Duration) -> Result<Duration, Exit> {
    let typed =
        typed.trim().parse::<f64>().map_or(typed.to_owned(), |seconds| format!("{seconds}s"));
    value::duration(&typed, least..=MAX_DURATION)
        .map_err(|problem| Exit::bad_input(problem.within(flag)))
}
