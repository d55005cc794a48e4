//! `hotcold serve`: a built-in server by itself.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use hotcold_experiment::parameter::{Param, Point};
use hotcold_experiment::plan::serving::settle;
use hotcold_experiment::plan::traffic;
use hotcold_model::catalogue::{CONTROL, NATIVE, ServerKind, TestbedLimits};
use hotcold_model::choice::Protocol;
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::server::{Address, Behaviour};
use hotcold_model::{Context, Problem, value};
use hotcold_sys::SYSTEM;
use hotcold_sys::limits::reserve_descriptors;

use crate::exit::Exit;
use crate::{args, planning, terminal};

pub fn serve(arguments: &args::ServeArgs) -> Result<(), Exit> {
    // `control` is a copy of the baseline. Without an experiment, that is the native backend.
    let name = if value::word(&arguments.backend) == CONTROL { NATIVE } else { &arguments.backend };
    let catalogue = planning::own_catalogue();
    let server = catalogue.server(name).map_err(Exit::bad_input)?;
    let (backend, address) =
        (&server.name, address(arguments.listen.trim()).map_err(Exit::bad_input)?);
    let behaviour = behaviour(arguments, server, &address)?;

    hotcold_server::check(backend)
        .map_err(|problem| problem.within(format!("{backend} is unavailable")))?;
    reserve_descriptors(behaviour.descriptors(1) + SPARE_DESCRIPTORS)?;
    let listeners = hotcold_server::listen(&address, &behaviour)?;
    let line = format!("listening on {}", listeners[0].address());
    Ok(hotcold_server::serve(backend, &behaviour, listeners, None, |_| {
        terminal::say(&line);
        Ok(())
    })?)
}

/// Refuses a flag that this server would not follow.
fn behaviour(
    arguments: &args::ServeArgs,
    server: &ServerKind,
    address: &Address,
) -> Result<Behaviour, Exit> {
    let flags = [
        (Param::ResponseBytes, arguments.response_bytes.as_ref()),
        (Param::Work, arguments.work.as_ref()),
        (Param::OpenFiles, arguments.open_files.as_ref()),
        (Param::ServerThreads, arguments.threads.as_ref()),
        (Param::Sharing, arguments.sharing.as_ref()),
        (Param::MaxEvents, arguments.max_events.as_ref()),
        (Param::ServerWait, arguments.server_wait.as_ref()),
        (Param::BusyPoll, arguments.busy_poll.as_ref()),
        (Param::Protocol, arguments.protocol.as_ref()),
        (Param::Delivery, arguments.delivery.as_ref()),
    ];
    let mut point = Point { transport: address.transport(), ..planning::point_from_flags(&flags)? };
    let refuse =
        |(key, problem): (Param, Problem)| Exit::bad_input(problem.within(planning::flag(key)));
    if let Protocol::Script(name) = &point.protocol {
        return Err(refuse((
            Param::Protocol,
            Problem::unknown("protocol", name, ["http", "websocket"]),
        )));
    }
    let is_loopback = !matches!(address, Address::Tcp(socket) if !socket.ip().is_loopback());
    let limits = TestbedLimits { is_loopback, system: SYSTEM.into(), ..TestbedLimits::default() };
    settle(&mut point, arguments.sharing.is_some(), server, &limits).map_err(refuse)?;
    traffic::check_server(&point, server).map_err(refuse)?;
    planning::check_applicable(&point, &flags)?;
    // One thread has nothing to share, so a script may sweep `--threads` with any `--sharing`.
    for (key, _) in flags.iter().filter(|(key, _)| *key != Param::Sharing) {
        let unmet = key.requirement().filter(|it| !it.is_met_by(server, point.threads()));
        if let Some(need) = unmet.filter(|_| key.cell(&point) != key.cell(&Point::default())) {
            let cause = format!("the backend `{}` has no such setting", server.name);
            return Err(refuse((*key, Problem::new(cause, format!("it needs {}", need.phrase())))));
        }
    }
    Ok(point.behaviour())
}

fn address(typed: &str) -> Result<Address, Problem> {
    if let Some(path) = typed.strip_prefix("unix:") {
        return Ok(Address::Unix(path.into()));
    }
    if let Ok(port) = typed.trim_start_matches(':').parse::<u16>() {
        return Ok(Address::Tcp((Ipv4Addr::LOCALHOST, port).into()));
    }
    let (action, remedy) =
        (format!("listen on `{typed}`"), "write HOST:PORT, as in 127.0.0.1:8080 or [::1]:8080");
    let found = typed
        .to_socket_addrs()
        .cannot_with_remedy(&action, remedy)?
        .min_by_key(SocketAddr::is_ipv6);
    found
        .map(Address::Tcp)
        .ok_or_else(|| Problem::new(format!("cannot {action}: the name has no address"), remedy))
}
