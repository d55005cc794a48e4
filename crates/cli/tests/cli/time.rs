//! Timelines, storms and restarts, on real sockets.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::mock::{OK, mock};
use crate::support::{BRIEF, Desk, HOTCOLD, Running, flat, signal};

fn load(desk: &Desk, url: &str, flags: &str) -> Running {
    desk.spawn(&[vec!["load", url, "--json"], flags.split(' ').collect()].concat())
}

fn json(running: Running) -> Value {
    serde_json::from_str(&running.end().stdout).unwrap()
}

/// Waits until a load with `--interval` has printed its first step.
fn measures(running: Running) -> Running {
    running.begins().begins().begins()
}

#[test]
fn the_steps_of_a_timeline_add_up_to_the_trial_and_are_printed_stored_and_drawn() {
    let desk = Desk::new();
    let (mut server, url) = desk.serve();
    let flags =
        format!("load {url} -c 40 --hot 4 -t 2 -d 1 -i 100ms --out out --pid {}", server.pid());
    let shown = desk.hotcold(&Vec::from_iter(flags.split(' '))).succeeds().stdout;
    let (steps, trial) = (desk.rows("out/timeline.csv"), &desk.trials()[0]);
    let lines = shown.lines().skip(1).take_while(|line| !line.is_empty());
    assert!(
        flat(&shown).starts_with("time requests/s failed p50 p99 max open CPU memory"),
        "{shown}"
    );
    assert_eq!(lines.count(), steps.len());
    let (mut time_s, mut replies) = (0.0, 0.0);
    for step in &steps {
        replies += step.number("requests_per_s") * (step.number("time_s") - time_s);
        time_s = step.number("time_s");
        assert_eq!((step.number("connections_open"), step.number("failed")), (40.0, 0.0));
        assert!(step.number("latency_max_us") <= trial.number("latency_max_us") * 1.01);
    }
    assert!((replies / trial.number("completed") - 1.0).abs() < 0.1, "{replies} in {trial:?}");
    assert!(steps[0].number("server_cpu") > 0.0);
    assert!(desk.read("out/report.html").contains("Time in the window"));
    assert_eq!(desk.rows("out/plots/timeline.csv").len(), steps.len());
}

#[test]
fn a_storm_opens_each_cold_connection_once_more_and_no_faster_than_its_rate() {
    let (desk, server) = (Desk::new(), mock(None, |it| it.send(OK)));
    let flags = "-c 60 --hot 4 -d 200ms --storm 100ms --connect-rate 100 --heartbeat 50ms";
    let result = json(load(&desk, &server.url, flags));
    assert_eq!(server.accepted.load(Ordering::SeqCst), 60 + 56);
    assert_eq!((&result["reconnects"], &result["connections_verified"]), (&56.into(), &60.into()));
    assert_eq!((&result["failed"], &result["cold_lost"]), (&0.into(), &0.into()));
    let [recovery_s, measured_s] =
        ["recovery_s", "measured_s"].map(|it| result[it].as_f64().unwrap());
    assert!(recovery_s >= 0.549 && measured_s >= 0.1 + recovery_s, "{result}");
    assert!(result["storm_latency_p99_us"].as_f64() > Some(0.0));
}

#[test]
fn a_connection_that_is_turned_away_in_a_storm_comes_again() {
    let busy = "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n";
    let server = mock(None, move |it| match it.connection {
        20..25 => false,
        25..30 => it.send(busy),
        _ => it.send(OK),
    });
    let result = json(load(&Desk::new(), &server.url, "-c 20 --hot 0 -d 50ms --storm 0s"));
    assert_eq!((server.accepted.load(Ordering::SeqCst), &result["reconnects"]), (50, &20.into()));
    assert_eq!(result["connections_verified"], 20);
}

#[test]
fn storms_are_swept_and_a_slower_recovery_fails_a_gate() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'native'\nprotocol = 'websocket'\nconnections = 50\nhot = 0\nstorm = '10ms'\n\
         connect_rate = [100, 1000]\nbaseline = {{ connect_rate = 1000 }}\nmetric = 'recovery_s'"
    ));
    let ended = desk.run(&["--fail-on-regression", "20%", "--set", "repetitions=4"]).fails(1, &[]);
    assert!(flat(&ended.stdout).contains("has all its connections back after"), "{}", ended.stdout);
}

#[test]
fn a_load_outlives_a_restart_and_its_requests_count_with_their_whole_wait() {
    for pace in ["--hot 4 --rate 500", "--hot 100%", "--hot 0"] {
        let desk = Desk::new();
        let (mut server, url) = desk.serve();
        let flags =
            format!("-c 30 {pace} -d 2 -i 100ms -T 400ms --reconnect --pid {}", server.pid());
        let running = measures(load(&desk, &url, &flags));
        drop(server);
        let began = Instant::now();
        std::thread::sleep(Duration::from_secs(1));
        let away_s = began.elapsed().as_secs_f64();
        let _successor = desk.serve_at(url.trim_start_matches("http://").trim_end_matches('/'));
        let result = json(running);
        let number = |metric: &str| result[metric].as_f64().unwrap_or(f64::NAN);
        assert!(
            number("outage_s") > away_s / 2.0 && number("recovery_s") > away_s / 2.0,
            "{result}"
        );
        assert!(pace == "--hot 0" || number("latency_max_us") / 1e6 > away_s / 2.0, "{result}");
        assert_eq!(
            (number("connections_verified"), number("failed_connect")),
            (30.0, 0.0),
            "{result}"
        );
        assert!(result["verdict"] != "invalid" && number("server_cpu") > 0.0, "{result}");
    }
}

#[test]
fn a_recovery_lasts_until_the_hot_connections_are_back_too() {
    for pace in ["-c 10", "-c 10 --rate 20"] {
        // The first ten connections are dropped, and their successors are served one after another.
        let (began, queue) = (Instant::now(), std::sync::Mutex::new(()));
        let server = mock(Some(Duration::from_secs(60)), move |it| {
            if it.connection >= 10 && it.request == 0 {
                let _turn = queue.lock().unwrap();
                std::thread::sleep(Duration::from_millis(50));
            }
            it.send(OK)
                && (it.connection >= 10
                    || it.request == 0
                    || began.elapsed() < Duration::from_millis(300))
        });
        let result = json(load(&Desk::new(), &server.url, &format!("{pace} -d 1 --reconnect")));
        let least_s = if pace == "-c 10" { 0.45 } else { 0.05 };
        assert!(result["recovery_s"].as_f64() >= Some(least_s), "{result}");
        assert_eq!(result["connections_verified"], 10);
    }
}

#[test]
fn a_window_outlasts_a_server_that_hangs_at_its_end() {
    let desk = Desk::new();
    let (mut server, url) = desk.serve();
    let running =
        measures(load(&desk, &url, "-c 20 --hot 2 --rate 200 -d 1 -i 100ms -T 20s --reconnect"));
    signal("STOP", server.pid());
    std::thread::sleep(Duration::from_secs(2));
    signal("CONT", server.pid());
    let result = json(running);
    assert!(result["outage_s"].as_f64() > Some(1.5) && result["unsent"] == 0, "{result}");
}

#[test]
fn without_reconnect_a_restart_keeps_the_result_and_is_not_ok() {
    let desk = Desk::new();
    let (mut server, url) = desk.serve();
    let running = measures(load(&desk, &url, &format!("-d 2 -i 100ms --pid {}", server.pid())));
    drop(server);
    std::thread::sleep(Duration::from_millis(500));
    let _successor = desk.serve_at(url.trim_start_matches("http://").trim_end_matches('/'));
    let result = json(running);
    assert!(result["verdict"] != "ok" && result["completed"].as_f64() > Some(0.0), "{result}");
    assert!(
        result["outage_s"].as_f64() > Some(0.25) && result["failed_connect"].as_f64() > Some(0.0)
    );
}

#[test]
fn the_finding_says_how_long_a_server_was_watched() {
    let desk = Desk::with(&format!(
        "backend = 'mine'\nconnections = [10, 20]\nhot = 0\nrepetitions = 1\nduration = '1s'\nwatch = '2s'\n\
         [server.mine]\ncommand = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}']"
    ));
    let shown = flat(&desk.run(&[]).succeeds().stdout);
    assert!(shown.contains("hotcold looked at mine for up to 2 s at a time"), "{shown}");
    assert_eq!(desk.manifest()["watches"]["mine"]["points"].as_object().unwrap().len(), 2);
}

#[test]
fn a_storm_that_cannot_happen_is_refused() {
    for (flags, cause) in [
        ("--storm 1s", "no connection is cold"),
        ("--hot 1 --storm 20s", "after the measurement"),
        ("--hot 1 --reconnect --cold-path /events", "gives no answer"),
        ("--interval 10ms -d 1h", "at most 100,000 steps"),
    ] {
        load(&Desk::new(), "http://127.0.0.1:1/", flags).end().fails(2, &[cause]);
    }
}
