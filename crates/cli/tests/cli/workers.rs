//! Pools that are spread over several processes, and pools that are too large to run.

use crate::support::{BRIEF, Desk};

#[test]
fn a_pool_and_its_load_are_shared_out_with_no_remainder() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['select', 'native']\nconnections = 101\nhot = [1, 7]\nserver_workers = 3\nclient_workers = 4\n"
    ));
    desk.run(&[]).succeeds();
    let trials = desk.trials();
    assert_eq!(trials.len(), 8);
    for row in trials {
        row.assert_books_balance();
        let columns = [
            "connections_verified",
            "cold_lost",
            "server_connections_min",
            "server_connections_max",
        ];
        assert_eq!(columns.map(|column| row.number(column)), [101.0, 0.0, 33.0, 34.0]);
        // One hot connection keeps one client busy, and the others have no window.
        assert_eq!(row.text("window_skew_us").is_empty(), row.number("hot_count") == 1.0);
        assert!(row.number("concurrency") <= row.number("hot_count") * 1.001, "{row:?}");
    }
}

#[test]
fn a_rate_is_shared_out_whole() {
    let desk = Desk::with(
        "repetitions = 1\nduration = '1s'\nwarmup = 0\ntimeout = '20s'\nbackend = 'native'\nconnections = 20\nhot = 7\nrate = 1000\narrivals = 'uniform'\nclient_workers = 3\n",
    );
    desk.run(&[]).succeeds();
    let row = &desk.trials()[0];
    row.assert_books_balance();
    assert!((row.number("offered_per_s") - 1000.0).abs() <= 4.0, "{row:?}");
}

#[test]
fn clients_follow_the_descriptor_limit_and_the_error_names_enough_servers() {
    let desk = Desk::with(&format!("{BRIEF}backend = 'native'\nconnections = 500\nhot = 5\n"));
    let run = ["run", "e.toml", "--out", "out"];
    desk.limited("ulimit -n 200", &run).fails(3, &["hard limit is 200", "server_workers=3"]);
    assert!(!desk.path("out").exists());
    desk.limited("ulimit -n 200", &[&run[..], &["--set", "server_workers=3"]].concat()).succeeds();
    for row in desk.trials() {
        assert_eq!(
            (row.number("client_workers"), row.number("connections_verified")),
            (3.0, 500.0)
        );
    }
    let unlimited = ["run", "--against", "out", "--out", "other"];
    let ended = desk.hotcold(&unlimited).succeeds();
    assert!(ended.stdout.contains("client workers: 3 -> 1"), "{ended:?}");

    let crowd = ["run", "e.toml", "--dry-run", "--set", "server_workers=60"];
    desk.limited("ulimit -n 200", &crowd).fails(3, &["starting 63 workers takes 221 descriptors"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_pool_beyond_the_memory_is_refused_before_the_first_connection() {
    // Twenty million threads would take a terabyte.
    let desk = Desk::with(
        "backend = ['threads', 'control']\nconnections = 10_000_000\nserver_workers = 1000\n",
    );
    desk.run(&["--dry-run"]).fails(3, &["20,000,000 connections", "of memory", "is available"]);
}
