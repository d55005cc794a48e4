//! `hotcold load`: the client alone, against any HTTP or WebSocket server.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use hotcold_experiment::parameter::{Param, Point};
use hotcold_experiment::plan::traffic;
use hotcold_load::{Outcome, ServerProcess, Target, Task, amended_url};
use hotcold_measurement::verdict::Verdict;
use hotcold_model::choice::{Engine, Protocol, Rate};
use hotcold_model::value::{self, MAX_DURATION};
use hotcold_model::{Context, Problem, secret, text};
use hotcold_report::load::LoadResult;
use hotcold_report::verdict;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::exit::Exit;
use crate::terminal::{BOLD, say};
use crate::{args, planning, terminal};

const MAX_THREADS: u32 = 1024;

pub fn load(arguments: &args::LoadArgs) -> Result<(), Exit> {
    let (target, point) = target_and_point(arguments)?;
    let millisecond = Duration::from_millis(1);
    let duration = time("--duration", &arguments.duration, millisecond)?;
    let warmup = time("--warmup", &arguments.warmup, Duration::ZERO)?;
    let timeout = time("--timeout", &arguments.timeout, millisecond)?;
    let refused =
        |(key, problem): (Param, Problem)| Exit::bad_input(problem.within(planning::flag(key)));
    traffic::check(&point, timeout).map_err(refused)?;
    let process = arguments
        .pid
        .map(|pid| ServerProcess::find(pid, &target))
        .transpose()
        .map_err(Exit::bad_input)?;
    let url = secret::in_url(target.url.as_str());

    let announce = || {
        terminal::progress(&format!(
            "{url}: {} verified, {} hot, {} {}",
            text::counted(point.connections().into(), "connection"),
            text::grouped(point.hot_count().into()),
            if point.rate == Some(Rate::Max) { "searching in probes of" } else { "measuring for" },
            text::duration(duration)
        ));
    };

    let signals = catch_signals().cannot("catch signals")?;
    let (load, workers) = (point.load(0, arguments.seed, warmup), point.clients() as usize);
    let task = Task {
        target: &target,
        process: process.as_ref(),
        point: &point,
        load,
        duration,
        timeout,
        workers,
        announce: &announce,
        signals: &signals,
    };
    let Outcome { measurement, negotiated, replies, is_interrupted } =
        task.measure().map_err(in_flags)?.ok_or_else(Exit::interrupted)?;
    process
        .iter()
        .flat_map(|it| it.doubts(&measurement, point.connections()))
        .for_each(|it| terminal::warn(&it));
    let outcome = LoadResult {
        url: &url,
        processes: process.as_ref().map(ServerProcess::names),
        point: &point,
        measurement: &measurement,
        negotiated,
        replies,
    };
    if arguments.json {
        say(&outcome.json())
    } else {
        print_summary(&outcome, arguments.latency)
    }
    match Verdict::of(&measurement) {
        _ if is_interrupted => Err(Exit::interrupted()),
        (Verdict::Invalid, reasons) => {
            let reason = verdict::explain(&reasons);
            Err(in_flags(Problem::new(format!("the result is invalid: {reason}"), "")).into())
        }
        _ => Ok(()),
    }
}

fn in_flags(Problem { cause, remedy }: Problem) -> Problem {
    Problem::new(planning::with_flags(&cause), planning::with_flags(&remedy))
}

fn print_summary(result: &LoadResult<'_>, with_percentiles: bool) {
    for (title, rows) in result.sections(with_percentiles) {
        say(&format!("{BOLD}{title}{BOLD:#}"));
        rows.iter().for_each(|(label, value)| say(&format!("  {label:<17}{value}")));
        say("");
    }
    let (verdict, reasons) = Verdict::of(result.measurement);
    say(&format!("{BOLD}Verdict{BOLD:#}: {verdict}"));
    if verdict != Verdict::Ok {
        let problem = Problem::new(verdict::explain(&reasons), verdict::remedy_for_load(verdict));
        say(&terminal::warning(&in_flags(problem)));
    }
}

fn target_and_point(arguments: &args::LoadArgs) -> Result<(Target, Point), Exit> {
    refuse_wrk_flags(arguments).map_err(Exit::bad_input)?;
    let flags = [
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
    ];
    let mut point = planning::point_from_flags(&flags)?;
    let target = target(arguments, &point).map_err(Exit::bad_input)?;
    point.protocol = if target.is_websocket { Protocol::WebSocket } else { Protocol::Http };
    point.tls = target.trust.is_some();
    planning::check_applicable(&point, &flags)?;
    let most = point.connections().min(MAX_THREADS);
    let threads =
        value::count(&arguments.threads, 1..=most).map_err(|problem| problem.within("--threads"));
    point.client_workers = Some(threads.map_err(Exit::bad_input)?);
    point.check_pool().map_err(Exit::bad_input)?;
    point.client_engine = Some(match point.client_engine {
        Some(Engine::Uring) => {
            hotcold_client::check_uring().map(|()| Engine::Uring).map_err(Exit::bad_input)?
        }
        None if hotcold_sys::batch::is_faster() => Engine::Uring,
        None | Some(Engine::Poller) => Engine::Poller,
    });
    arguments.rate.as_deref().and_then(value::about_rate).iter().for_each(terminal::warn);
    Ok((target, point))
}

fn target(arguments: &args::LoadArgs, point: &Point) -> Result<Target, Problem> {
    let protocol = arguments.protocol.as_ref().map(|_| point.protocol);
    let path = arguments.path.as_ref().and(point.path.as_deref());
    let url = amended_url(&arguments.url, (protocol, arguments.tls), path)?;
    let socket = arguments.unix_socket.clone();
    let mut target = Target::parse(url, &arguments.method, &arguments.header, socket)?;
    if arguments.insecure || arguments.ca.is_some() {
        target.trust(arguments.ca.as_deref())?;
    }
    Ok(target)
}

/// The flags of wrk and wrk2 that hotcold cannot honour.
fn refuse_wrk_flags(arguments: &args::LoadArgs) -> Result<(), Problem> {
    let refused = [
        (
            arguments.script.is_some(),
            "`--script` (-s) is wrk's flag for a Lua script, which hotcold cannot run",
            "use --method, --header and --pipeline, or run wrk as a `[tool.NAME]` in an experiment",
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

/// A descriptor that becomes readable on Ctrl-C.
fn catch_signals() -> std::io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(SIGINT, writer.try_clone()?)?;
    signal_hook::low_level::pipe::register(SIGTERM, writer)?;
    Ok(reader)
}
