//! The client's two engines: both meet the same odd servers, and the choice is recorded.

use std::cell::Cell;
use std::io::{self, Write};

use crate::support::{BRIEF, Desk, flat};

thread_local! {
    /// The engine that this test's `hotcold load` uses.
    pub static ENGINE: Cell<&'static str> = const { Cell::new("poller") };
}

fn has_uring() -> bool {
    let checked = hotcold_client::check_uring();
    let is_required = cfg!(target_os = "linux") && std::env::var_os("CI").is_some();
    checked
        .inspect_err(|problem| {
            assert!(!is_required, "{problem}");
            writeln!(io::stderr().lock(), "NOT TESTED: {problem}").unwrap();
        })
        .is_ok()
}

macro_rules! also_under_uring {
    ($($module:ident::$test:ident,)+) => {$(
        #[test]
        fn $test() {
            if has_uring() {
                ENGINE.set("uring");
                crate::$module::$test();
            }
        }
    )+};
}

also_under_uring! {
    load::replies_that_arrive_after_the_window_still_count_in_the_latency,
    load::requests_in_flight_at_an_interruption_are_unfinished_not_gone,
    load::an_open_loop_times_from_the_scheduled_moment,
    load::connections_that_are_not_served_are_not_claimed,
    load::exactly_the_hot_connections_send_and_idle_ones_do_not_time_out,
    load::a_server_that_closes_after_each_reply_is_reconnected_to_but_holds_no_cold_pool,
    load::reaped_cold_connections_are_reported_with_their_idle_time,
    load::legal_replies_are_read_at_any_split,
    load::errors_are_not_throughput,
    load::stalled_truncated_and_endless_replies_show_in_the_counts,
    load::a_server_that_dies_costs_counted_connects_and_no_busy_loop,
    load::no_connection_waits_for_another,
    idle::rotation_and_heartbeats_never_share_a_connection,
    idle::an_idle_pool_is_invalid_if_it_is_closed_or_its_heartbeats_fail,
    idle::the_path_and_headers_arrive,
    idle::load_searches_no_higher_than_it_offered,
    idle::heartbeats_begin_while_the_pool_is_still_being_opened,
    websocket::a_broadcast_that_misses_a_connection_never_completes,
    websocket::cold_connections_answer_pings_and_count_pushes,
    websocket::a_pool_that_cannot_be_opened_names_the_cause,
    websocket::a_bad_reply_is_a_counted_failure,
    tls::a_trusted_server_is_measured_and_its_version_and_cipher_are_given,
}

#[test]
fn both_engines_count_what_the_server_sends_whatever_its_size() {
    if !has_uring() {
        return;
    }
    let sweeps =
        "client_engine = ['auto', 'uring']\nresponse_bytes = [0, 17430, 300000]\npipeline = [1, 3]";
    let desk =
        Desk::with(&format!("{BRIEF}backend = 'native'\nconnections = 80\nhot = 40\n{sweeps}"));
    desk.hotcold(&["run", "e.toml", "--out", "out", "--set", "repetitions=1"]).succeeds();
    let trials = desk.trials();
    assert_eq!(trials.iter().filter(|it| it.text("client_engine") == "poller").count(), 6);
    assert_eq!(trials.iter().filter(|it| it.text("client_engine") == "uring").count(), 6);
    for trial in trials {
        assert!(trial.number("sent") > 0.0 && trial.number("sent") == trial.number("completed"));
        assert_eq!(trial.number("connections_verified"), 80.0);
        let body = trial.number("response_bytes");
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {body}\r\n\r\n").len() as f64;
        let each = trial.number("bytes_per_s") / trial.number("requests_per_s");
        assert!((each - body - head).abs() < 0.01, "{each} for {body}");
    }
    let pipes = ["run", "e.toml", "--dry-run", "--set", "transport=pipe"];
    desk.hotcold(&pipes).fails(2, &["uring engine needs sockets"]);
}

#[test]
fn runs_that_are_shown_together_name_their_engines() {
    if !has_uring() {
        return;
    }
    let desk = Desk::with(&format!("{BRIEF}backend = 'native'\nconnections = 10\nhot = 2"));
    for (out, engines) in [("a", "auto"), ("b", "uring"), ("both", "poller,uring")] {
        let set = format!("client_engine={engines}");
        desk.hotcold(&["run", "e.toml", "--out", out, "--set", &set]).succeeds();
    }
    let warnings = flat(&desk.hotcold(&["table", "a", "b"]).succeeds().stderr);
    assert!(warnings.contains("client engine poller, but `b` used uring"), "{warnings}");
    assert_eq!(desk.hotcold(&["table", "a", "both"]).succeeds().stderr, "");
    let ended = desk.hotcold(&["compare", "a", "both"]).succeeds();
    let said = flat(&(ended.stdout + &ended.stderr));
    assert!(said.contains("uring engine") && said.contains("could not be matched"), "{said}");
    let unknown = ["run", "e.toml", "--set", "client_engine=none"];
    desk.hotcold(&unknown).fails(2, &["auto, poller, uring"]);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs strace"]
fn batches_take_fewer_calls_and_a_forbidden_io_uring_is_avoided_or_named() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    let traced = |fault: &[&str], engine: &str| {
        let flags = format!("-c100 -d1s --timeout=20s --client-engine={engine}");
        crate::load::traced(&desk, &[&["-f"], fault].concat(), &url, &flags)
    };
    let requests = crate::load::books(traced(&[], "uring")).number("completed_with_unmeasured");
    let calls = desk.read("calls").lines().count();
    // Opening and closing a connection takes about ten calls, and the workers' start takes more.
    assert!((calls as f64) < 4000.0 + requests / 2.0, "{calls} calls for {requests} requests");

    let forbidden = ["-e", "inject=io_uring_setup:error=EPERM"];
    assert_eq!(crate::load::books(traced(&forbidden, "auto")).text("client_engine"), "poller");
    traced(&forbidden, "uring").fails(2, &["io_uring_disabled", "`poller`"]);
}
