//! `hotcold load`: the client alone, against any HTTP server.

mod report;
mod target;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hotcold_analysis::verdict::Verdict;
use hotcold_client::Client;
use hotcold_experiment::measurement::Measurement;
use hotcold_experiment::parameter::{Param, Point};
use hotcold_model::value::{self, MAX_DURATION};
use hotcold_model::wire::activity::Throttling;
use hotcold_model::wire::load::{PoolSpec, VERIFY_WIDTH, Window};
use hotcold_model::{Context, Problem, text};
use hotcold_report::verdict;
use hotcold_sys::host;
use signal_hook::consts::{SIGINT, SIGTERM};
use target::Target;

use crate::exit::Exit;
use crate::{args, planning, terminal};

pub fn load(arguments: &args::LoadArgs) -> Result<(), Exit> {
    let point = point(arguments)?;
    let millisecond = Duration::from_millis(1);
    let duration = time("--duration", &arguments.duration, millisecond)?;
    let warmup = time("--warmup", &arguments.warmup, Duration::ZERO)?;
    let timeout = time("--timeout", &arguments.timeout, millisecond)?;
    let target = Target::parse(arguments).map_err(Exit::bad_input)?;

    let signals = catch_signals().cannot("catch signals")?;
    let mut client = open(&target, &point, timeout, &signals)?;
    if !client.is_interrupted() {
        let (pool, hot) = (
            text::counted(point.connections().into(), "connection"),
            text::grouped(point.hot_count().into()),
        );
        terminal::progress(&format!(
            "{}: {pool} verified, {hot} hot, measuring for {}",
            target.url,
            text::duration(duration)
        ));
        client.start(&point.load(0, arguments.seed, warmup))?;
    }
    if client.is_interrupted() {
        return Err(Exit::interrupted());
    }
    let before = host::throttling();
    client.measure(Window::of(duration))?;
    let throttling = Throttling::between(before, host::throttling());
    client.stop()?;
    let (pool, tally) = (client.verify()?, client.report(0));
    let measurement = Measurement {
        tally,
        pool,
        cold: point.cold_count(),
        offered_per_s: point.rate,
        throttling,
        ..Measurement::default()
    };
    let outcome = report::LoadResult {
        url: &target.url,
        point: &point,
        measurement: &measurement,
        replies: client.usage().requests,
    };
    if arguments.json {
        outcome.print_json()
    } else {
        outcome.print_summary()
    }
    match Verdict::of(&measurement) {
        _ if client.is_interrupted() => Err(Exit::interrupted()),
        (Verdict::Invalid, reasons) => {
            let reason = verdict::explain(&reasons);
            Err(Problem::new(format!("the result is invalid: {reason}"), "").into())
        }
        _ => Ok(()),
    }
}

fn point(arguments: &args::LoadArgs) -> Result<Point, Exit> {
    if arguments.threads.is_some_and(|threads| threads != 1) {
        let remedy = "leave out -t; the verdict is client-bound if that thread was the bottleneck";
        return Err(Exit::bad_input(Problem::new("the client is a single thread", remedy)));
    }
    let point = planning::point_from_flags(&[
        (Param::Connections, Some(&arguments.connections)),
        (Param::Hot, Some(&arguments.hot)),
        (Param::Rate, arguments.rate.as_ref()),
        (Param::Arrivals, arguments.arrivals.as_ref()),
        (Param::Rotation, arguments.rotation.as_ref()),
        (Param::Placement, arguments.placement.as_ref()),
        (Param::Pipeline, arguments.pipeline.as_ref()),
        (Param::ClientWait, arguments.client_wait.as_ref()),
        (Param::RequestsPerConnection, arguments.requests_per_connection.as_ref()),
    ])?;
    point.check_pool().map_err(Exit::bad_input)?;
    Ok(point)
}

/// A bare number is seconds here, as it is for wrk.
fn time(flag: &str, typed: &str, least: Duration) -> Result<Duration, Exit> {
    let typed =
        if typed.trim().parse::<f64>().is_ok() { format!("{typed}s") } else { typed.to_owned() };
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

/// Opens the pool, trying each address of the target's host in turn.
fn open(
    target: &Target,
    point: &Point,
    timeout: Duration,
    signals: &UnixStream,
) -> Result<Client, Problem> {
    let (connections, holds_cold) = (point.connections(), point.cold_count() > 0);
    let mut problems: Vec<Problem> = Vec::new();
    for address in target.addresses()? {
        let spec = PoolSpec {
            routes: vec![address.into()],
            width: VERIFY_WIDTH,
            request: target.request.clone(),
            connections,
            holds_cold,
            timeout,
        };
        match Client::open(spec, signals.as_fd(), || ()) {
            Ok(client) => return Ok(client),
            Err(problem) if problems.contains(&problem) => {}
            Err(problem) => problems.push(problem),
        }
    }
    let (causes, mut remedies): (Vec<String>, Vec<String>) =
        problems.into_iter().map(|each| (each.cause, each.remedy)).unzip();
    remedies.dedup();
    Err(Problem::new(causes.join("; "), remedies.join("; or ")))
}
