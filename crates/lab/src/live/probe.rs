//! Measures the network of a cluster with hotcold's own server and client.

use std::time::Duration;

use hotcold_experiment::file::{Experiment, Settings};
use hotcold_experiment::parameter::{Point, Pool};
use hotcold_experiment::plan::Planned;
use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_model::catalogue::ServerKind;
use hotcold_model::choice::{Hot, Transport};
use hotcold_model::wire::counts::per;
use hotcold_model::wire::load::{Load, Window};
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::testbeds::Testbeds;

use super::rig::Rig;

/// A megabyte in flight to each client fills 10 Gbit/s over a round trip of 0.8 ms.
const BULK_BYTES: u32 = 64 << 10;
const BULK_CONNECTIONS: u32 = 16;

const TRIP_WINDOW: Duration = Duration::from_millis(20);
const BULK_WINDOW: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(5);

/// On a cluster, records each client's round-trip time, and the bulk transfer rate from the server
/// to all clients together.
pub fn probe_network(testbeds: &mut Testbeds) -> Result<(), Problem> {
    testbeds.each.iter_mut().filter(|testbed| testbed.address.is_some()).try_for_each(measure)
}

fn measure(testbed: &mut Testbed) -> Result<(), Problem> {
    let clients = testbed.clients.len();
    let (mut rig, load) = open(testbed, 1, 0)?;
    for client in 0..clients {
        let part =
            |other: usize| Load { id: client, hot: u32::from(other == client), ..load.clone() };
        let parts: Vec<Load> = (0..clients).map(part).collect();
        rig.slice(&parts, (false, &mut |_| ()), |settled| {
            Ok(Window::of(TRIP_WINDOW.max(settled.exchange.unwrap_or_default() * 4)))
        })?;
        let median_us = rig.measurement(client)?.metric(Metric::LatencyP50Us);
        let member = testbed.machines[testbed.clients[client]].host.cluster.get_or_insert_default();
        member.round_trip_ns = median_us.map(|median| (median * 1e3) as u64);
    }
    drop(rig);

    let (mut rig, load) = open(testbed, BULK_CONNECTIONS, BULK_BYTES)?;
    let parts = rig.parts(&load);
    rig.slice(&parts, (false, &mut |_| ()), |settled| {
        Ok(Window::of((settled.exchange.unwrap_or(TIMEOUT) * 4).clamp(BULK_WINDOW, TIMEOUT)))
    })?;
    let rate =
        rig.measurement(load.id)?.tally.and_then(|tally| per(tally.reply_bytes, tally.window_ns));
    let member = testbed.machines[0].host.cluster.get_or_insert_default();
    member.link_bytes_per_s = rate.filter(|rate| *rate > 0.0).map(|rate| (rate * 1e9) as u64);
    Ok(())
}

/// Opens a rig with one worker on each client host. Also returns a load that keeps all of the rig's
/// connections hot.
fn open(testbed: &mut Testbed, each: u32, response_bytes: u32) -> Result<(Rig, Load), Problem> {
    let clients = testbed.clients.len() as u32;
    let point = Point {
        backend: "the network test".into(),
        pool: Pool::Connections(each * clients),
        hot: Hot::Count(each * clients),
        response_bytes: Some(response_bytes),
        client_workers: Some(clients),
        transport: if testbed.address.is_some_and(|address| address.is_ipv6()) {
            Transport::Tcp6
        } else {
            Transport::Tcp
        },
        ..Point::default()
    };
    let load = point.load(0, 0, Duration::ZERO);
    let name = testbed.server().native().into();
    let planned = Planned::new(point, ServerKind { name, built_in: true, ..ServerKind::default() });
    let experiment = Experiment {
        settings: Settings { timeout: TIMEOUT, ..Settings::default() },
        ..Experiment::default()
    };
    let remedy = "the data address has to be one of the server's own, which each client can reach on any port";
    let blame = |problem: Problem| Problem { remedy: remedy.into(), ..problem };
    let mut rig = Rig::start(testbed, &experiment, &[&planned]).map_err(blame)?;
    rig.open(testbed).map_err(blame)?;
    Ok((rig, load))
}
