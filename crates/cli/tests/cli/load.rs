//! `hotcold load`, and each known way in which load tools mismeasure.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use crate::mock::{Exchange, OK, mock};
use crate::support::{Desk, Ended, Row, eventually, signal};

pub fn arguments<'a>(url: &'a str, flags: &'a str) -> Vec<&'a str> {
    ["load", url, "--json", "--client-engine", crate::engines::ENGINE.get()]
        .into_iter()
        .chain(flags.split(' '))
        .collect()
}

/// The JSON output as a row. Asserts that the request counts add up, whatever happened.
#[track_caller]
pub fn books(ended: Ended) -> Row {
    let object: serde_json::Map<_, _> =
        serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}"));
    let text = |value: serde_json::Value| match value {
        serde_json::Value::String(text) => text,
        serde_json::Value::Null => String::new(),
        number => number.as_f64().unwrap().to_string(),
    };
    let row = Row(object.into_iter().map(|(key, value)| (key, text(value))).collect());
    row.assert_books_balance();
    assert!(
        ended.status == Some(130)
            || ended.status == Some(if row.text("verdict") == "invalid" { 3 } else { 0 })
    );
    row
}

#[track_caller]
pub fn load(url: &str, flags: &str) -> Row {
    books(Desk::new().hotcold(&arguments(url, flags)))
}

/// Runs `hotcold load --json` under strace, which writes the desk's file `calls`.
#[cfg(target_os = "linux")]
pub fn traced(desk: &Desk, options: &[&str], url: &str, flags: &str) -> Ended {
    let mut strace = std::process::Command::new("strace");
    strace.arg("-o").arg(desk.path("calls")).args(options);
    strace.args([crate::support::HOTCOLD, "load", url, "--json"]).args(flags.split(' '));
    strace.output().unwrap().into()
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Measures a server that misbehaves, except on each connection's first request, so that the pool
/// can be verified.
fn mostly(misbehave: fn(&Exchange) -> bool) -> Row {
    let server =
        mock(
            None,
            move |exchange| {
                if exchange.request == 0 { exchange.send(OK) } else { misbehave(exchange) }
            },
        );
    load(&server.url, "-c 2 -d 500ms --timeout 400ms")
}

#[test]
fn wrks_flags_mean_what_they_mean_to_wrk() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    let row = load(&url, "-c 7 -d 0.2 --timeout 20");
    assert_eq!(
        ["hot_count", "connections_verified", "failed"].map(|key| row.number(key)),
        [7.0, 7.0, 0.0]
    );
    // The window ends on the first reply after its time.
    assert!((0.2..2.0).contains(&row.number("measured_s")));
    let summary = desk
        .hotcold(&["load", &url, "-c1k", "--hot", "1%", "-d", "100ms", "--timeout", "20"])
        .succeeds()
        .stdout;
    for words in [
        "1,000, of which 10 hot; 1,000 verified",
        "requests/s",
        "p99",
        "Latency distribution",
        "■",
        "Verdict",
    ] {
        assert!(summary.contains(words), "{summary}");
    }
}

#[test]
pub fn replies_that_arrive_after_the_window_still_count_in_the_latency() {
    let server = mock(None, |exchange| {
        sleep(ms(if exchange.request == 60 { 1500 } else { 10 }));
        exchange.send(OK)
    });
    let row = load(&server.url, "-c 1 -d 1800ms --timeout 20s");
    assert!(
        row.number("latency_max_us") >= 1.5e6 && row.number("sent") == row.number("completed"),
        "{row:?}"
    );
}

#[test]
pub fn requests_in_flight_at_an_interruption_are_unfinished_not_gone() {
    let server = mock(None, |exchange| exchange.request > 0 || exchange.send(OK));
    let desk = Desk::new();
    let mut client = desk
        .spawn(&arguments(&server.url, "-c 3 -d 60s --timeout 60s --rate 5 --arrivals uniform"))
        .begins();
    eventually(|| (server.requests.lock().unwrap().len() == 6).then_some(()));
    signal("INT", client.pid());
    let row = books(client.end().fails(130, &[]));
    assert!(
        row.number("unfinished") >= 2.0
            && row.number("completed") == 0.0
            && row.number("measured_s") < 60.0,
        "{row:?}"
    );
}

#[test]
pub fn an_open_loop_times_from_the_scheduled_moment() {
    // One stalled request holds up the 200 behind it, a quarter of which wait over 750 ms.
    let server = mock(None, |exchange| {
        sleep(ms(if exchange.request == 20 { 1000 } else { 0 }));
        exchange.send(OK)
    });
    let row = load(&server.url, "-c 1 -d 1500ms --rate 200 --arrivals uniform --timeout 20s");
    assert_eq!((row.number("scheduled"), row.number("completed")), (300.0, 300.0));
    assert!(row.number("latency_p90_us") > 750_000.0, "{row:?}");
    assert!(row.number("send_lag_p50_us") < row.number("latency_p90_us") / 10.0);
}

#[test]
fn a_missed_rate_is_reported_beside_the_offered_one() {
    let server = mock(None, |exchange| {
        sleep(ms(20));
        exchange.send(OK)
    });
    let row = load(&server.url, "-c 1 -d 1s --rate 1000 --arrivals uniform --timeout 1s");
    assert_eq!(row.number("offered_per_s"), 1000.0);
    assert!(row.number("requests_per_s") <= 51.0 && row.number("unsent") >= 890.0, "{row:?}");
    assert_ne!(row.text("verdict"), "ok");
}

#[cfg(target_os = "linux")]
#[test]
fn the_clients_own_delay_shows_as_send_lag() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    let mut client = desk
        .spawn(&arguments(&url, "-c 5 -d 3s --rate 200 --arrivals uniform --timeout 20s"))
        .begins();
    sleep(ms(200));
    let worker = client.client_worker();
    signal("STOP", worker);
    sleep(ms(700));
    signal("CONT", worker);
    let row = books(client.end());
    assert!(row.number("send_lag_max_us") > 6e5, "{row:?}");
    assert_eq!(row.text("verdict"), "client-bound");
}

#[test]
fn opening_the_pool_is_not_measured() {
    let server = mock(None, |exchange| {
        sleep(ms(if exchange.request == 0 { 3000 } else { 1 }));
        exchange.send(OK)
    });
    let row = load(&server.url, "-c 5 -d 300ms --timeout 20s");
    assert!(
        row.number("latency_max_us") < 3e6 && (0.3..3.0).contains(&row.number("measured_s")),
        "{row:?}"
    );
}

#[test]
pub fn connections_that_are_not_served_are_not_claimed() {
    let server = mock(None, |exchange| exchange.connection >= 10 || exchange.send(OK));
    Desk::new()
        .hotcold(&arguments(&server.url, "-c 50 -d 1s --timeout 1s"))
        .fails(3, &["only 10 of 50 connections"]);

    // This server lets all five connections be verified, and then serves only one of them.
    let is_served = |exchange: &Exchange| {
        exchange.connection == 0 || (exchange.connection < 5 && exchange.request == 0)
    };
    let server = mock(None, move |exchange| !is_served(exchange) || exchange.send(OK));
    let row = load(&server.url, "-c 5 -d 200ms --timeout 1s");
    assert_eq!(
        (row.number("hot_starved"), row.number("connections_verified")),
        (4.0, 1.0),
        "{row:?}"
    );
    assert_ne!(row.text("verdict"), "ok");
}

#[test]
pub fn exactly_the_hot_connections_send_and_idle_ones_do_not_time_out() {
    let server = mock(None, |exchange| exchange.send(OK));
    let row = load(
        &server.url,
        "-c 23 --hot 3 --rotation never --placement last -d 1500ms --timeout 1s --rate 100",
    );
    assert_eq!(
        ["timed_out", "reconnects", "cold_lost", "connections_verified"].map(|key| row.number(key)),
        [0.0, 0.0, 0.0, 23.0]
    );
    let requests = server.requests.lock().unwrap();
    let hot: BTreeSet<usize> =
        requests[23..requests.len() - 23].iter().map(|(connection, _)| *connection).collect();
    assert_eq!((hot, server.accepted.load(Ordering::SeqCst)), ([20, 21, 22].into(), 23));
    assert_eq!(row.number("completed_with_unmeasured"), requests.len() as f64);
}

#[test]
pub fn a_server_that_closes_after_each_reply_is_reconnected_to_but_holds_no_cold_pool() {
    for reply in [
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.0 200 OK\r\n\r\nto the end",
    ] {
        let server = mock(None, move |exchange| !exchange.send(reply));
        let row = load(&server.url, "-c 3 -d 200ms --timeout 20s");
        assert!(row.number("completed") > 0.0);
        assert_eq!((row.number("reconnects"), row.number("failed")), (row.number("sent"), 0.0));
        Desk::new()
            .hotcold(&arguments(&server.url, "-c 3 --hot 1"))
            .fails(3, &["none can stay cold"]);
    }
}

#[test]
pub fn reaped_cold_connections_are_reported_with_their_idle_time() {
    let server = mock(Some(ms(700)), |exchange| exchange.send(OK));
    let row = load(&server.url, "-c 12 --hot 2 --rotation never -d 2s --rate 200");
    assert_eq!(
        (row.text("verdict"), row.number("cold_lost"), row.number("connections_verified")),
        ("invalid", 10.0, 2.0)
    );
    assert!(
        row.text("reason").contains("closed 10 cold connections, the first ")
            && row.number("cold_lost_after_s") > 0.0
    );
}

#[test]
fn the_clients_own_limit_is_not_the_servers_error() {
    let server = mock(None, |exchange| exchange.send(OK));
    Desk::new()
        .limited("ulimit -n 100", &arguments(&server.url, "-c 500"))
        .fails(3, &["descriptors", "limit is 100"]);
    assert_eq!(server.accepted.load(Ordering::SeqCst), 0);
}

#[test]
pub fn legal_replies_are_read_at_any_split() {
    let chunked = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-ENCODING: Chunked\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n";
    for (reply, flags) in [
        (chunked, ""),
        (chunked, " --pipeline 3"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n", " --method head"),
    ] {
        let server =
            mock(None, move |exchange| (0..reply.len()).all(|at| exchange.send(&reply[at..=at])));
        let row = load(&server.url, &format!("-c 2 -d 300ms --timeout 20s{flags}"));
        assert_eq!((row.number("sent"), row.number("reconnects")), (row.number("completed"), 0.0));
        assert!(
            (row.number("bytes_per_s") / row.number("requests_per_s") - reply.len() as f64).abs()
                < 1e-6
        );
    }
}

#[test]
pub fn errors_are_not_throughput() {
    let server =
        mock(None, |exchange| exchange.send("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"));
    let row = load(&server.url, "-c 2 -d 200ms --timeout 20s");
    assert_eq!(
        (row.number("requests_per_s"), row.text("latency_p50_us"), row.text("verdict")),
        (0.0, "", "invalid")
    );
    assert!(row.number("failed_status") > 0.0 && row.number("failed_status") == row.number("sent"));
}

#[test]
pub fn stalled_truncated_and_endless_replies_show_in_the_counts() {
    type Misbehaviour = fn(&Exchange) -> bool;
    fn endless(exchange: &Exchange, start: &str, more: &str) -> bool {
        exchange.send(start)
            && std::iter::repeat(more.repeat(1000)).all(|more| exchange.send(&more))
    }
    let cases: [(&str, Misbehaviour); 6] = [
        ("timed_out", |_| true),
        ("failed_closed", |exchange| {
            !exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
        }),
        ("failed_malformed", |exchange| endless(exchange, "HTTP/1.1 200 OK\r\n", "A: b\r\n")),
        ("failed_malformed", |exchange| {
            exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nlonger")
        }),
        ("timed_out", |exchange| endless(exchange, "HTTP/1.1 200 OK\r\n\r\n", "body")),
        ("timed_out", |exchange| endless(exchange, "", "HTTP/1.1 102 Soon\r\n\r\n")),
    ];
    for (count, misbehave) in cases {
        let row = mostly(misbehave);
        // Only the first request on each new connection is answered.
        assert!(
            row.number(count) > 0.0 && row.number("completed") <= row.number("reconnects"),
            "{count}: {row:?}"
        );
        assert_ne!(row.text("verdict"), "ok");
    }
}

#[test]
pub fn a_server_that_dies_costs_counted_connects_and_no_busy_loop() {
    let desk = Desk::new();
    let (server, url) = desk.serve();
    let client = desk.spawn(&arguments(&url, "-c 4 -d 1s")).begins();
    drop(server);
    let row = books(client.end());
    assert!(
        (1.0..200.0).contains(&row.number("failed_connect"))
            && row.number("connections_verified") == 0.0
            && row.text("reason").starts_with("the server stopped answering"),
        "{row:?}"
    );
    desk.hotcold(&arguments(&url, "-c 4")).fails(3, &["cannot connect", "listening"]);
}

#[test]
fn localhost_is_tried_on_each_of_its_addresses() {
    use std::net::ToSocketAddrs;
    for address in "localhost:0".to_socket_addrs().unwrap() {
        let desk = Desk::new();
        let (_server, url) = desk.serve_at(&address.to_string());
        let row = load(
            &format!("localhost:{}", url.rsplit(':').next().unwrap()),
            "-c 1 -d 100ms --timeout 20s",
        );
        assert_eq!(row.number("failed"), 0.0);
    }
}

#[test]
pub fn no_connection_waits_for_another() {
    // No reply goes out until every connection has a request in flight.
    let waiting = AtomicUsize::new(0);
    let server = mock(None, move |exchange| {
        if exchange.request == 1 {
            waiting.fetch_add(1, Ordering::SeqCst);
            eventually(|| (waiting.load(Ordering::SeqCst) == 20).then_some(()));
        }
        exchange.send(OK)
    });
    let row = load(&server.url, "-c 20 -d 200ms --timeout 20s");
    assert_eq!((row.number("timed_out"), server.accepted.load(Ordering::SeqCst)), (0.0, 20));
}

#[test]
fn the_request_is_what_was_asked_for_and_users_text_cannot_break_out_of_it() {
    let (desk, server) = (Desk::new(), mock(None, |exchange| exchange.send(OK)));
    let url = format!("{}a b?q=1#fragment", server.url);
    let large = format!("Cookie: {}", "x".repeat(60_000));
    desk.hotcold(&[
        "load",
        &url,
        "-c1",
        "-d100ms",
        "-m",
        "post",
        "-H",
        "host:example",
        "-H",
        &large,
        "--pipeline",
        "8",
        "--timeout",
        "20",
    ])
    .succeeds();
    let expected = format!(
        "POST /a%20b?q=1 HTTP/1.1\r\nContent-Length: 0\r\nhost: example\r\n{large}\r\n\r\n"
    );
    assert!(server.requests.lock().unwrap().iter().all(|(_, head)| *head == expected));

    let refused = |arguments: &[&str], words: &str| {
        drop(desk.hotcold(&[&["load"], arguments].concat()).fails(2, &[words]))
    };
    refused(&[&server.url.replace("http", "ftp")], "unknown scheme `ftp`");
    refused(&[&server.url, "-H", "A: b\r\nC: d"], "line break");
    refused(&[&format!("{}a\r\nB: c", server.url)], "line break");
    refused(&[&server.url, "-H", "no colon"], "a name, a colon and a value");
    refused(&[&server.url, "-m", "GET / HTTP/1.1"], "not a method");
    refused(&[&server.url, "-c", "5", "--hot", "6"], "do not fit");
    assert_eq!(server.accepted.load(Ordering::SeqCst), 1);
}
