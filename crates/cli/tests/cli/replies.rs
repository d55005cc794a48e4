//! Servers that push, redirect, refuse or limit, and whose work must not be overcounted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hotcold_protocol::websocket::{self, Opcode};

use crate::load::{arguments, load};
use crate::mock::{OK, mock};
use crate::support::{BRIEF, Desk, flat};
use crate::websocket::{UPGRADED, mock as websocket_mock};

fn text(payload: &str) -> Vec<u8> {
    let mut frame = Vec::new();
    websocket::write(&mut frame, Opcode::Text, payload.as_bytes(), None);
    frame
}

const OWN_MESSAGE: &str = "-c 2 -d 100ms -T 20s --message get --message-kind text";

#[test]
fn a_second_answer_is_invalid_until_the_reply_is_named() {
    let asked = Arc::new(AtomicUsize::new(0));
    let counted = asked.clone();
    let url = websocket_mock(UPGRADED, move |opcode, correct| match opcode {
        Opcode::Text => {
            counted.fetch_add(1, Ordering::SeqCst);
            // The reply comes in two fragments, which split the word that is looked for.
            [&text("ack")[..], b"\x01\x05a res\x80\x03ult"].concat()
        }
        _ => correct,
    });
    let row = load(&url, &format!("{OWN_MESSAGE} --reply result"));
    let asked = asked.load(Ordering::SeqCst) as f64;
    assert_ne!(row.text("verdict"), "invalid", "{row:?}");
    // Each connection also answers two pings.
    assert_eq!(
        [row.number("completed_with_unmeasured"), row.number("pushed_messages")],
        [asked + 4.0, asked]
    );
    for flags in ["", " --reply a"] {
        let row = load(&url, &format!("{OWN_MESSAGE}{flags}"));
        assert!(
            row.text("verdict") == "invalid" && row.text("reason").contains("set `reply`"),
            "{row:?}"
        );
    }
}

#[test]
fn one_late_greeting_or_a_doubled_echo_is_invalid() {
    let messages = AtomicUsize::new(0);
    let greeting = websocket_mock(UPGRADED, move |opcode, correct| {
        let is_first = opcode == Opcode::Text && messages.fetch_add(1, Ordering::SeqCst) == 0;
        if is_first { [text("hello"), correct].concat() } else { correct }
    });
    assert!(load(&greeting, OWN_MESSAGE).text("reason").contains("1 message unasked"));
    let twice = websocket_mock(UPGRADED, |opcode, correct| {
        correct.repeat(1 + usize::from(opcode == Opcode::Binary))
    });
    assert_eq!(load(&twice, "-c 2 -d 100ms -T 20s").text("verdict"), "invalid");
}

#[test]
fn pushes_are_no_reply() {
    let url = websocket_mock(
        UPGRADED,
        |opcode, correct| if opcode == Opcode::Text { text("news") } else { correct },
    );
    let row = load(&url, "-c 1 -d 100ms -T 400ms --message get --message-kind text --reply result");
    assert_eq!((row.number("completed"), row.text("verdict")), (0.0, "invalid"));
}

#[test]
fn a_server_without_pongs_is_measured_and_every_connection_ends_with_a_close_frame() {
    let closes = Arc::new(AtomicUsize::new(0));
    let counted = closes.clone();
    let url = websocket_mock(UPGRADED, move |opcode, correct| {
        counted.fetch_add(usize::from(opcode == Opcode::Close), Ordering::SeqCst);
        if opcode == Opcode::Ping { Vec::new() } else { correct }
    });
    let row = load(&url, "-c 5 --hot 1 -d 50ms -T 1s");
    assert!(row.number("completed") > 0.0 && row.number("connections_verified") == 5.0, "{row:?}");
    crate::support::eventually(|| (closes.load(Ordering::SeqCst) == 5).then_some(()));
    Desk::new()
        .hotcold(&arguments(&url, "-c 1 --hot 0 --heartbeat 1s -T 1s"))
        .fails(3, &["a ping"]);
}

#[test]
fn pings_that_stop_are_named() {
    // Heartbeats begin while the pool is opened.
    for (flags, answered) in [("--hot 0 --heartbeat 100ms", 8), ("--hot 1", 2)] {
        let pings = AtomicUsize::new(0);
        let url = websocket_mock(UPGRADED, move |opcode, correct| {
            let has_stopped =
                opcode == Opcode::Ping && pings.fetch_add(1, Ordering::SeqCst) >= answered;
            if has_stopped { Vec::new() } else { correct }
        });
        let row = load(&url, &format!("-c 2 -d 1500ms -T 1s {flags}"));
        assert!(row.text("verdict") == "invalid" && row.text("reason").contains("ping"), "{row:?}");
    }
}

#[test]
fn an_upgrade_is_no_request() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['native', 'threads']\nprotocol = 'websocket'\nconnections = 2\nhot = 2\n\
         work = '1ms'\nrequests_per_connection = 1"
    ));
    desk.run(&["--set", "repetitions=1", "--set", "duration=300ms"]).succeeds();
    // Half of that, if each upgrade counted too.
    assert!(desk.trials().iter().all(|it| it.number("server_cpu_us_per_request") > 750.0));
}

#[test]
fn a_redirect_is_a_failure_unless_it_is_asked_for() {
    let head = "HTTP/1.1 302 Found\r\nLocation: /login?next=hunter2\r\nContent-Length: 0\r\n\r\n";
    let server = mock(None, |exchange| exchange.send(head));
    let row = load(&server.url, "-c 4 --hot 2 -d 50ms -T 20s");
    assert_eq!((row.number("completed"), row.text("verdict")), (0.0, "invalid"));
    assert!(
        row.text("reason").contains("status 302 and the Location /login?next=(hidden"),
        "{row:?}"
    );
    let row = load(&server.url, "-c 4 --hot 2 -d 50ms -T 20s --status 200,302");
    assert!(row.number("completed") > 0.0 && row.number("failed") == 0.0);
}

#[test]
fn a_pool_that_is_refused_is_not_verified() {
    let server = mock(None, |exchange| exchange.send(&OK.replace("200", "401")));
    let row = load(&server.url, "-c 5 --hot 0 -d 50ms -T 20s");
    assert_eq!((row.number("connections_verified"), row.text("verdict")), (0.0, "invalid"));
    assert!(row.text("reason").contains("status 401"), "{row:?}");
}

#[test]
fn only_a_minority_of_server_errors_can_be_overload() {
    for (status, good_in_twenty, verdict) in
        [("503", 1, "invalid"), ("404", 16, "invalid"), ("503", 16, "overloaded")]
    {
        let server = mock(None, move |it| {
            it.send(
                &OK.replace("200", if it.request % 20 < good_in_twenty { "200" } else { status }),
            )
        });
        let row = load(&server.url, "-c 1 -d 300ms -T 20s");
        assert!(row.text("verdict") == verdict && row.text("reason").contains(status), "{row:?}");
    }
}

#[test]
fn a_slow_server_gets_many_connections_at_once() {
    let (waiting, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let server = mock(None, move |exchange| {
        seen.fetch_max(waiting.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(if exchange.request == 0 { 500 } else { 0 }));
        waiting.fetch_sub(1, Ordering::SeqCst);
        exchange.send(OK)
    });
    assert_eq!(
        load(&server.url, "-c 31 --hot 0 -d 10ms -T 1s").number("connections_verified"),
        31.0
    );
    assert!(most.load(Ordering::SeqCst) >= 8);
}

#[test]
fn a_paced_pool_never_opens_ahead_of_its_rate() {
    let (began, times) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let seen = times.clone();
    let server = mock(None, move |exchange| {
        seen.lock().unwrap().extend((exchange.request == 0).then(|| began.elapsed()));
        exchange.send(OK)
    });
    load(&server.url, "-c 40 --hot 0 -d 10ms -T 20s -t 2 --connect-rate 100");
    let times = times.lock().unwrap();
    assert!(
        times.len() == 40 && (0..).zip(&*times).all(|(count, time)| time.as_millis() >= count * 10)
    );
}

#[test]
fn what_is_not_http_is_named_or_quoted() {
    for (bytes, words) in
        [("\0\0\0\x04\0\0\0\0\0", "HTTP/2"), ("SSH-2.0\r\n", "sent \"SSH-2.0\\r\\n\"")]
    {
        let server = mock(None, |exchange| exchange.send(bytes));
        Desk::new().hotcold(&arguments(&server.url, "-c 1 -T 20s")).fails(3, &[words]);
    }
    let dropping = mock(None, |_| false);
    let ended = Desk::new().hotcold(&arguments(&dropping.url.replace("http", "ws"), "-c 1 -T 20s"));
    let said = flat(&ended.fails(3, &[]).stderr);
    assert!(
        said.contains("WebSocket upgrade") && said.contains("path") && !said.contains("limit"),
        "{said}"
    );
}

#[test]
fn a_connection_that_is_closed_for_its_age_says_how_old_it_was() {
    let server = mock(None, |exchange| exchange.request < 10 && exchange.send(OK));
    let row = load(&server.url, "-c 1 --hot 0 --heartbeat 120ms -d 2s -T 20s");
    let age =
        row.text("reason").split_once("the first ").unwrap().1.split_once(" after it was opened");
    assert!(age.unwrap().0.ends_with(" s"), "{row:?}");
}
