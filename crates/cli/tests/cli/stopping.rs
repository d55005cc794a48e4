//! A server or a client that stops in the middle of a measurement never gives an `ok` result.

use std::thread::sleep;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::load::books;
use crate::mock::{OK, mock};
use crate::support::processes::{descendants, is_stopped};
use crate::support::{Desk, HOTCOLD, eventually, flat, signal};

/// Each way to stop, under an all-hot and a mostly cold pool, in a closed and an open loop, with a
/// random delay.
fn cases() -> Vec<(&'static str, &'static str, &'static str, Duration)> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut cases = Vec::new();
    for stop in ["KILL", "STOP"] {
        for (hot, rate) in [("40", "closed"), ("4", "closed"), ("40", "500"), ("4", "500")] {
            cases.push((stop, hot, rate, Duration::from_millis(rng.random_range(0..300))));
        }
    }
    cases
}

/// A server of this runner, once it has used this much CPU time under load.
fn loaded_server(runner: u32, cpu_ms: u128) -> u32 {
    let is_server = |(_, command): &(u32, String)| command.contains(" serve ");
    let server = eventually(|| descendants(runner).into_iter().find(is_server)).0;
    eventually(|| hotcold_sys::child::cpu_time(server).ok().filter(|it| it.as_millis() > cpu_ms));
    server
}

// The durations are far longer than any test may take, so these tests also show that the
// measurement is given up.

#[test]
fn load_calls_a_server_that_stops_answering_invalid() {
    let (desk, mut waiting) = (Desk::new(), Vec::new());
    for (stop, hot, rate, delay) in cases() {
        let (mut server, url) = desk.serve();
        let flags = [
            "load",
            &url,
            "--json",
            "-c40",
            "-d1h",
            "--timeout=500ms",
            "--hot",
            hot,
            "--rate",
            rate,
        ];
        let client = desk.spawn(&flags).begins();
        sleep(delay);
        signal(stop, server.pid());
        waiting.push((client, server, format!("{stop} {hot} {rate}")));
    }
    for (client, _server, case) in waiting {
        let row = books(client.end());
        assert_eq!(row.text("verdict"), "invalid", "{case}");
        assert!(row.text("reason").starts_with("the server stopped answering "), "{row:?}");
    }
}

#[test]
fn run_gives_up_a_server_that_stops_answering() {
    let mut waiting = Vec::new();
    for (stop, hot, rate, delay) in cases() {
        let desk = Desk::with(&format!(
            "backend = 'mine'\nschedule = 'turns'\nconnections = 40\nhot = {hot}\nrate = '{rate}'\nrepetitions = 1\nduration = '2m'\n\
             timeout = '500ms'\n[server.mine]\ncommand = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}']"
        ));
        let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
        let server = loaded_server(runner.pid(), 40);
        sleep(delay);
        signal(stop, server);
        waiting.push((runner, desk, stop));
    }
    for (runner, desk, stop) in waiting {
        let ended = runner.end().fails(3, &[]);
        if stop == "STOP" {
            let trial = &desk.trials()[0];
            assert!(trial.text("reason").starts_with("the server stopped answering"), "{trial:?}");
            assert!(!ended.stdout.contains("somaxconn"), "{ended:?}");
        } else {
            assert!(ended.stderr.contains("mine ended") && desk.trials().is_empty(), "{ended:?}");
        }
    }
}

#[test]
fn one_frozen_server_of_two_is_given_up() {
    let desk = Desk::with(&format!(
        "backend = 'mine'\nschedule = 'turns'\nconnections = 40\nhot = 40\nserver_workers = 2\nrepetitions = 1\nduration = '2m'\n\
         timeout = '500ms'\n[server.mine]\ncommand = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}']"
    ));
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    signal("STOP", loaded_server(runner.pid(), 800));
    runner.end().fails(3, &[]);
    let trial = &desk.trials()[0];
    assert!(trial.text("reason").starts_with("part of the server stopped answering"), "{trial:?}");
}

#[test]
#[ignore = "needs wrk"]
fn a_server_that_freezes_under_an_external_tool_is_invalid() {
    let desk = Desk::with(&format!(
        "backend = 'mine'\nschedule = 'turns'\ngenerator = 'wrk'\nconnections = 10\nhot = 10\nrepetitions = 1\nduration = '2s'\n\
         timeout = '1s'\n[server.mine]\ncommand = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}']"
    ));
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    signal("STOP", loaded_server(runner.pid(), 100));
    runner.end().fails(3, &[]);
    assert_eq!(desk.trials()[0].text("reason"), "the server stopped answering");
}

#[test]
fn a_point_that_swamps_the_server_does_not_spoil_the_others_on_its_rig() {
    let desk = Desk::with(
        "backend = 'native'\nconnections = 800\nhot = [2, 800]\nwork = '1ms'\nrepetitions = 1\n\
         duration = '1s'\ntimeout = '500ms'",
    );
    let ended = desk.run(&[]);
    let trials = desk.trials();
    assert_eq!(trials.len(), 2, "{ended:?}");
    for trial in trials {
        assert!(!trial.text("reason").contains("stopped answering"), "{trial:?}");
        if trial.number("hot") == 2.0 {
            assert_ne!(trial.text("verdict"), "invalid", "{trial:?}");
        }
    }
}

#[test]
fn a_suspended_load_is_not_ok() {
    let desk = Desk::new();
    let server = mock(None, |exchange| {
        sleep(Duration::from_millis(2));
        exchange.send(OK)
    });
    let mut client =
        desk.spawn(&["load", &server.url, "--json", "-c2", "-d3s", "--timeout=20s"]).begins();
    eventually(|| (server.requests.lock().unwrap().len() > 100).then_some(()));
    let worker = client.client_worker();
    signal("STOP", worker);
    sleep(Duration::from_secs(1));
    signal("CONT", worker);
    let row = books(client.end());
    assert!(
        row.text("verdict") == "client-bound" && row.text("reason").contains("stalled"),
        "{row:?}"
    );
}

#[test]
fn a_load_that_is_suspended_while_it_verifies_does_not_blame_the_server() {
    let server = mock(None, |exchange| {
        sleep(Duration::from_millis(200));
        exchange.send(OK)
    });
    let flags = ["load", &server.url, "--json", "-c8", "--hot=1", "-d500ms", "--timeout=1s"];
    let desk = Desk::new();
    let mut client = desk.spawn(&flags);
    eventually(|| server.requests.lock().unwrap().first().map(drop));
    let worker = client.client_worker();
    signal("STOP", worker);
    sleep(Duration::from_millis(1500));
    signal("CONT", worker);
    assert_eq!(books(client.end()).number("connections_verified"), 8.0);
}

#[test]
fn load_is_not_ok_after_one_long_pause_or_a_flood_of_errors() {
    let row = |url: &str| {
        books(Desk::new().hotcold(&["load", url, "--json", "-c1", "-d1s", "--warmup=0s"]))
    };
    let pausing = mock(None, |exchange| {
        sleep(Duration::from_millis(if exchange.request == 40 { 900 } else { 5 }));
        exchange.send(OK)
    });
    let paused = row(&pausing.url);
    assert!(["unsteady", "client-bound"].contains(&paused.text("verdict")), "{paused:?}");
    let failing = mock(None, |exchange| match exchange.request % 10 {
        0 => exchange.send(OK),
        _ => exchange.send("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"),
    });
    assert_eq!(row(&failing.url).text("verdict"), "invalid");
}

#[test]
fn ctrl_z_stops_the_load_and_the_run_then_measures_the_batch_again() {
    let desk = Desk::with(
        "backend = 'native'\nconnections = 20\nhot = 2\nrepetitions = 2\nduration = '1s'\ntimeout = '1s'",
    );
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    let pid = runner.pid();
    eventually(|| (desk.read("out/trials.csv").lines().count() > 1).then_some(()));
    eventually(|| descendants(pid).into_iter().find(|(_, command)| command.contains("client")));
    sleep(Duration::from_millis(300));
    signal("TSTP", pid);
    eventually(|| {
        (is_stopped(pid) && descendants(pid).iter().all(|it| is_stopped(it.0))).then_some(())
    });
    sleep(Duration::from_millis(1500));
    signal("CONT", pid);
    runner.end().succeeds();
    let trials = desk.trials();
    assert_eq!(trials.len(), 2);
    assert!(
        trials
            .iter()
            .all(|it| it.number("timed_out") == 0.0 && it.number("latency_max_us") < 1.5e6)
    );
}

#[test]
fn a_server_that_writes_to_idle_connections_is_not_said_to_have_closed_them() {
    let server = mock(None, |exchange| {
        let is_open = exchange.send(OK);
        if exchange.connection == 9 {
            sleep(Duration::from_millis(300));
            exchange.send("ping\n");
        }
        is_open
    });
    let flags =
        ["load", &server.url, "-c10", "--hot=1", "--rotation=never", "--placement=first", "-d1s"];
    let ended = Desk::new().hotcold(&flags).fails(3, &[]);
    assert!(flat(&ended.stderr).contains("the server wrote to 1 cold connection"), "{ended:?}");
}

#[test]
fn a_slow_server_is_verified_no_faster_than_it_can_answer() {
    let desk = Desk::with(
        "backend = 'native'\nconnections = 70\nhot = 2\nwork = '20ms'\nrepetitions = 1\ntimeout = '1s'",
    );
    desk.run(&[]).succeeds();
    assert_eq!(desk.trials()[0].number("connections_verified"), 70.0);
}
