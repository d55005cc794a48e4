//! Descriptors and resident memory, as /proc reports them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::server::{GET, HOTCOLD, Server, backends, eventually};

on_every_backend! {
    churn_leaves_nothing_behind;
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
