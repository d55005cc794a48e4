//! How the server handles the runner's orders, and what it reports.

use std::thread;
use std::time::Duration;

use hotcold_model::choice::Transport;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::server::{Behaviour, LoopMode};

use crate::support::{GET, Server, parts, reply};

fn threads(backend: &str) -> u64 {
    if parts(backend).1.is_some() { 4 } else { 1 }
}

/// One of several threads counts a request just after its reply has left.
fn once_counted(server: &mut Server, requests: u64) -> Usage {
    let mut samples = (0..10_000).map(|_| {
        thread::sleep(Duration::from_millis(1));
        server.sample()
    });
    samples.find(|usage| usage.requests >= requests).expect("requests are missing")
}

pub fn counts_requests_and_waits(backend: &str) {
    let mut server = Server::start(backend, 10);
    let peer = server.connect();
    peer.exchange(GET, &reply(10, ""));
    let before = once_counted(&mut server, 1);
    (0..100).for_each(|_| peer.exchange(&GET.repeat(3), &reply(10, "").repeat(3)));
    let used = once_counted(&mut server, 301) - before;
    assert_eq!((before.requests, used.requests), (1, 300));
    assert!(used.cpu_ns > 0 && used.wait_ns / threads(backend) < used.wall_ns, "{used:?}");
    if backend == "threads" {
        assert_eq!((used.waits, used.events, used.wait_ns), (0, 0, 0));
    } else {
        // One event for each write of the peer's and one for the order, and few spurious ones.
        assert!(
            (100..if threads(backend) > 1 { 210 } else { 110 }).contains(&used.events),
            "{used:?}"
        );
        assert!(used.waits >= 100 && used.wait_ns > 0, "{used:?}");
    }
}

pub fn sleeps_while_nothing_happens(backend: &str) {
    let mut server = Server::start(backend, 8_000_000);
    let (idle, stalled, half_closed) = (server.connect(), server.connect(), server.connect());
    idle.send("GET /");
    stalled.exchange(GET, "HTTP");
    stalled.send(GET);
    half_closed.exchange(GET, "HTTP");
    half_closed.0.shut_output().unwrap();
    // The socket buffers take a moment to fill. After that, only the order wakes the server.
    let quiet = (0..50).any(|_| {
        let before = server.sample();
        thread::sleep(Duration::from_millis(120));
        (server.sample() - before).waits <= 1
    });
    assert!(quiet, "it keeps waking");
    half_closed.expect(&reply(8_000_000, "")[4..]);
    half_closed.expect_end();
}

pub fn spins_only_when_told_to(backend: &str) {
    if backend == "threads" {
        return;
    }
    let mut server =
        Server::with(backend, Transport::Tcp, Behaviour { spins: true, ..Behaviour::default() });
    let peer = server.connect();
    for spins in [false, true, false, true] {
        server.order(&Order::Mode(LoopMode { spins, ..LoopMode::default() }));
        server.answer().unwrap();
        let before = server.sample();
        peer.exchange(GET, &reply(0, ""));
        let mut looks = (0..if spins { 10_000 } else { 3 }).map(|_| {
            thread::sleep(Duration::from_millis(1));
            server.sample() - before
        });
        assert_eq!(looks.any(|used| used.spin_ns > 0), spins);
    }
}

pub fn works_once_for_each_request(backend: &str) {
    let work = Duration::from_millis(2);
    let mut server =
        Server::with(backend, Transport::Tcp, Behaviour { work, ..Behaviour::default() });
    let before = server.sample();
    server.connect().exchange(&GET.repeat(5), &reply(0, "").repeat(5));
    let used = once_counted(&mut server, 5) - before;
    assert_eq!(used.requests, 5);
    // A lower bound, which no slow machine can break.
    let awake_ns = used.wall_ns * threads(backend) - used.wait_ns;
    assert!(Duration::from_nanos(awake_ns) >= 5 * work, "{used:?}");
}

pub fn stops_when_its_orders_end_behind_an_order(backend: &str) {
    let work = Duration::from_millis(20);
    let mut server =
        Server::with(backend, Transport::Tcp, Behaviour { work, ..Behaviour::default() });
    let peer = server.connect();
    peer.exchange(GET, &reply(0, ""));
    // Keeps the loop busy, so that the order and the end of input arrive as one edge.
    peer.send(GET);
    server.order(&Order::Sample);
    assert_eq!(server.stop(), Ok(()));
}

pub fn refuses_an_order_for_a_client(backend: &str) {
    let mut server = Server::start(backend, 0);
    server.order(&Order::Verify);
    assert!(server.stop().unwrap_err().cause.contains("out of place"));
}
