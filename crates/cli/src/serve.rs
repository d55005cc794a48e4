//! `hotcold serve`: a built-in server by itself.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use hotcold_experiment::parameter::Param;
use hotcold_model::catalogue::{CONTROL, NATIVE};
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem, value};
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::net::Listener;

use crate::exit::Exit;
use crate::{args, planning, terminal};

pub fn serve(arguments: &args::ServeArgs) -> Result<(), Exit> {
    let point = planning::point_from_flags(&[
        (Param::ResponseBytes, arguments.response_bytes.as_ref()),
        (Param::Work, arguments.work.as_ref()),
        (Param::OpenFiles, arguments.open_files.as_ref()),
    ])?;
    let behaviour = point.behaviour();
    // `control` is a copy of the baseline. Without an experiment, that is the native backend.
    let name = if value::word(&arguments.backend) == CONTROL { NATIVE } else { &arguments.backend };
    let catalogue = planning::own_catalogue();
    let backend = &catalogue.server(name).map_err(Exit::bad_input)?.name;
    let address = address(arguments.listen.trim()).map_err(Exit::bad_input)?;

    hotcold_server::check(backend)
        .map_err(|problem| problem.within(format!("{backend} is unavailable")))?;
    reserve_descriptors(u64::from(behaviour.open_files) + SPARE_DESCRIPTORS)?;
    let listener = Listener::bind(&address)?;
    let line = format!("listening on {}", listener.address());
    Ok(hotcold_server::serve(backend, &behaviour, vec![listener], None, |_| {
        terminal::say(&line);
        Ok(())
    })?)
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
