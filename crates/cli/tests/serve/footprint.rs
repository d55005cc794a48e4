//! Descriptors and resident memory, as /proc reports them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::server::{GET, HOTCOLD, Server, backends, eventually};

on_every_backend! {
    churn_leaves_nothing_behind;
    resets_half_closes_and_stalls_leave_nothing_behind;
    a_reset_that_comes_with_part_of_a_request_is_noticed;
}

/// Counted page by page: the totals in `status` are only approximate.
fn anonymous_bytes(server: &Server) -> i64 {
    let totals = server.fact("smaps_rollup");
    let line = totals.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<i64>().unwrap() * 1024
}

/// Opens connections, and ends them in every possible way.
fn churn(server: &Server, rounds: usize) {
    let unfinished = format!("GET /{}", "x".repeat(4000));
    for _ in 0..rounds {
        server.verified_connection();
        server.connect().write_all(unfinished.as_bytes()).unwrap();
        // Closing with the reply unread resets the connection.
        let mut impatient = server.connect();
        impatient.write_all(GET).and_then(|()| impatient.read_exact(&mut [0])).unwrap();
        for last in ["GET / HTTP/1.0\r\n\r\n", "\0"] {
            let mut stream = server.connect();
            stream.write_all(last.as_bytes()).unwrap();
            stream.read_to_end(&mut Vec::new()).unwrap();
        }
    }
}

fn churn_leaves_nothing_behind(backend: &str) {
    let server = Server::start(backend);
    let descriptors = server.descriptors();
    let settled_bytes = |rounds| {
        churn(&server, rounds);
        eventually("every connection closed", || server.descriptors() == descriptors);
        anonymous_bytes(&server)
    };
    let before = settled_bytes(50);
    let growth = settled_bytes(200) - before;
    // The C library keeps the stacks and arenas of as many threads as ever ran at once.
    let most = if backend == "threads" { 1_000_000 } else { 50_000 };
    assert!(growth < most, "{growth} bytes");
}

fn bytes_per_idle_connection(backend: &str) -> i64 {
    let server = Server::start(backend);
    let _first = server.verified_connection();
    let before = anonymous_bytes(&server);
    let idle: Vec<TcpStream> = (0..2000).map(|_| server.verified_connection()).collect();
    (anonymous_bytes(&server) - before) / idle.len() as i64
}

#[test]
fn an_idle_connection_costs_an_event_loop_under_256_bytes() {
    hotcold_sys::limits::reserve_descriptors(4096).unwrap();
    for backend in backends().iter().filter(|backend| *backend != "threads") {
        let each = bytes_per_idle_connection(backend);
        println!("{each} bytes for an idle connection");
        assert!(each < 256);
    }
}

#[test]
fn open_files_sit_below_the_connections() {
    let server = Server::under(&mut Command::new(HOTCOLD), "select", &["--open-files", "1500"]);
    let _connection = server.verified_connection();
    let is_socket = |fd: u32| {
        let target = std::fs::read_link(format!("/proc/{}/fd/{fd}", server.child.id()));
        target.is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
    };
    assert!((1500..1600).any(is_socket));
}

/// Opens many connections at once, leaves each in a random state, and then drops them all.
fn storm(server: &Server, rng: &mut Xoshiro256PlusPlus) {
    let streams = Vec::from_iter((0..400).map(|_| {
        let mut stream = server.connect();
        let sent =
            [0, rng.random_range(1..GET.len()), GET.len(), GET.len()][rng.random_range(0..4)];
        let (first, second) = GET[..sent].split_at(rng.random_range(0..=sent));
        stream.write_all(first).and_then(|()| stream.write_all(second)).unwrap();
        if sent == GET.len() && rng.random_bool(0.3) {
            // More replies than the sockets hold, to a peer that never reads them.
            stream.write_all(&GET.repeat(8)).unwrap();
        }
        if rng.random_bool(0.2) {
            stream.shutdown(Shutdown::Write).unwrap();
        }
        if rng.random_bool(0.8) {
            rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
        }
        rng.random_bool(0.7).then_some(stream)
    }));
    drop(streams);
}

fn a_reset_that_comes_with_part_of_a_request_is_noticed(backend: &str) {
    let server = Server::start(backend);
    let descriptors = server.descriptors();
    for _ in 0..3000 {
        let mut stream = server.connect();
        rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
        stream.write_all(&GET[..10]).unwrap();
    }
    drop(server.verified_connection());
    eventually("all descriptors closed", || server.descriptors() == descriptors);
}

fn resets_half_closes_and_stalls_leave_nothing_behind(backend: &str) {
    let server = Server::under(&mut Command::new(HOTCOLD), backend, &["--response-bytes", "60000"]);
    let (descriptors, mut rng) = (server.descriptors(), Xoshiro256PlusPlus::seed_from_u64(1));
    let mut settled_bytes = |rounds| {
        for _ in 0..rounds {
            storm(&server, &mut rng);
            // Connections are accepted in order, so this reply shows that none is left waiting.
            let mut last = server.connect();
            last.write_all(GET).and_then(|()| last.read_exact(&mut [0])).unwrap();
            drop(last);
            eventually("all descriptors closed", || server.descriptors() == descriptors);
        }
        anonymous_bytes(&server)
    };
    let (first, later) = (settled_bytes(4), settled_bytes(8));
    // Threads keep a cache of stacks, whose size follows the most that ran at once.
    assert!(
        later - first < if backend == "threads" { 8 << 20 } else { 1 << 20 },
        "{first} to {later}"
    );
}
