//! Experiments on servers with several threads, and on spinning ones.

use std::process::Command;

use crate::support::{BRIEF, Desk, Ended, HOTCOLD, Row};

const POOL: &str = "connections = 120\nhot = 40\n";

fn of<'a>(trials: &'a [Row], column: &'a str, value: &'a str) -> impl Iterator<Item = &'a Row> {
    assert!(trials.iter().any(|row| row.text(column) == value), "no {column} {value}");
    trials.iter().filter(move |row| row.text(column) == value)
}

#[test]
fn every_kind_of_sharing_is_measured_and_threads_beyond_the_cores_are_marked() {
    let threads = std::thread::available_parallelism().unwrap().get().max(3) + 1;
    let desk = Desk::with(&format!(
        "{BRIEF}{POOL}backend = 'epoll'\nserver_threads = [1, {threads}]\nbaseline = {{ server_threads = 1 }}\n\
         sharing = ['reuseport', 'listener', 'exclusive', 'handoff', 'queue']\nserver_workers = [1, 2]"
    ));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    let trials = desk.trials();
    assert_eq!(trials.len(), 12);
    for row in &trials {
        row.assert_books_balance();
        assert_eq!((row.number("connections_verified"), row.number("failed")), (120.0, 0.0));
        assert!((0.0..=1.0).contains(&row.number("thread_balance")), "{row:?}");
        assert!(row.number("empty_wakeups_per_request") <= row.number("wakeups_per_request"));
        let is_alone = row.text("server_threads") == "1";
        assert_eq!(row.text("sharing").is_empty(), is_alone);
        assert_eq!(row.text("reason").contains("oversubscribed"), !is_alone, "{row:?}");
        assert!(is_alone || row.text("verdict") != "ok");
    }
}

#[test]
fn the_balance_of_dealt_connections_follows_from_arithmetic() {
    // Two threads take three connections in turn, and the client keeps all three equally busy.
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'epoll'\nserver_threads = 3\nsharing = 'handoff'\nconnections = 3\nhot = 3\n\
         generator = 'blocking'\nrotation = 'never'"
    ));
    desk.run(&["--set", "duration=300ms"]).succeeds();
    for row in desk.trials() {
        assert!((row.number("thread_balance") - 0.5).abs() < 0.05, "{row:?}");
    }
}

#[test]
fn only_a_shared_listener_wakes_the_herd() {
    let desk = Desk::with(
        "repetitions = 1\nduration = '2s'\ntimeout = '20s'\nbackend = 'epoll'\nserver_threads = 4\n\
         sharing = ['listener', 'exclusive', 'reuseport']\nconnections = 4\nhot = 1\n\
         requests_per_connection = 1\nrate = 50\narrivals = 'uniform'",
    );
    desk.run(&[]).succeeds();
    for row in desk.trials() {
        // Three of the four threads are woken for nothing.
        let expected = if row.text("sharing") == "listener" { 2.0..3.5 } else { 0.0..0.5 };
        assert!(expected.contains(&row.number("empty_wakeups_per_request")), "{row:?}");
    }
}

#[test]
fn a_spinning_server_pays_for_its_spinning_and_rests_between_its_turns() {
    let desk = Desk::with(
        "repetitions = 1\nduration = '300ms'\ntimeout = '20s'\nbackend = 'epoll'\nconnections = 8\nhot = 4\nrate = 200\n\
         server_wait = ['sleep', 'spin']\nserver_threads = [1, 2]",
    );
    let shown = desk.run(&[]).succeeds().stdout;
    let trials = desk.trials();
    let cpu = |wait| of(&trials, "server_wait", wait).map(|row| row.number("server_cpu"));
    assert!(
        cpu("spin").all(|spinning| cpu("sleep").all(|sleeping| spinning > sleeping)),
        "{shown}"
    );
    // A whole spin is one wait, and ends with an event.
    assert!(of(&trials, "server_wait", "spin").all(|row| row.number("events_per_wait") >= 1.0));
}

#[test]
fn what_a_backend_lacks_is_refused_with_its_line() {
    for (lines, words) in [
        ("backend = 'poll'\nserver_threads = 2\nsharing = 'queue'", "e.toml:3"),
        (
            "backend = 'nginx'\nserver_threads = 2\nsharing = 'handoff'",
            "`reuseport` and `exclusive`",
        ),
        ("server_threads = 2\ntransport = 'unix'", "needs TCP"),
        ("sharing = 'queue'", "`server_threads` above 1"),
        ("backend = 'select'\nmax_events = 8", "applies to no point"),
        ("busy_poll = '50us'", "nothing on loopback"),
        (
            "backend = 'a'\nserver_threads = 2\n[server.a]\ncommand = ['a', '{port}']",
            "put {threads}",
        ),
    ] {
        Desk::with(lines).run(&["--dry-run"]).fails(2, &[words, "e.toml:"]);
    }
}

#[test]
fn an_own_server_is_told_its_threads() {
    let desk = Desk::with(&format!(
        "{BRIEF}{POOL}backend = 'mine'\nserver_threads = [1, 3]\n[server.mine]\n\
         command = ['sh', '-c', 'echo $1 >> told; exec $0 serve --threads $1 --listen $2', {HOTCOLD:?}, '{{threads}}', '{{address}}']"
    ));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    assert!(desk.read("told").contains("1\n") && desk.read("told").contains("3\n"));
    assert!(
        desk.trials()
            .iter()
            .all(|row| row.number("server_cpu") > 0.0 && row.text("sharing").is_empty())
    );
}

#[test]
#[ignore = "needs nginx, lighttpd and apache2"]
fn real_servers_get_their_workers() {
    let desk = Desk::with(&format!(
        "{BRIEF}{POOL}backend = ['epoll', 'nginx', 'lighttpd-epoll', 'apache-event', 'apache-worker']\nserver_threads = 3"
    ));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    let trials = desk.trials();
    for (backend, rig, sharing, lines) in [
        ("nginx", 2, "reuseport", &["worker_processes 3;", " reuseport;"][..]),
        ("lighttpd-epoll", 3, "listener", &["server.max-worker = 3"]),
        ("apache-event", 4, "listener", &["StartServers 3"]),
        ("apache-worker", 5, "listener", &["StartServers "]),
    ] {
        let configuration = desk.read(&format!("out/servers/{backend}-rig{rig}.conf"));
        assert!(lines.iter().all(|line| configuration.contains(line)), "{configuration}");
        for row in of(&trials, "backend", backend) {
            assert_eq!((row.text("sharing"), row.number("connections_verified")), (sharing, 120.0));
            assert!(row.number("server_cpu") > 0.0);
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn a_thread_that_dies_ends_the_run() {
    let desk = Desk::with(&format!("{BRIEF}{POOL}backend = 'epoll'\nserver_threads = 4"));
    let mut strace = Command::new("strace");
    strace.args([
        "-f",
        "-o",
        "/dev/null",
        "-e",
        "trace=accept4",
        "-e",
        "inject=accept4:error=EINVAL:when=9",
    ]);
    strace.args([HOTCOLD, "run", "e.toml", "--out", "out"]).current_dir(desk.path(""));
    Ended::from(strace.output().unwrap()).fails(3, &["of the server: cannot accept"]);
}
