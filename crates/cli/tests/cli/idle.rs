//! Idle pools, heartbeats, the user's own request, and the search for a rate.

use std::time::Duration;

use crate::load::load;
use crate::mock::{OK, mock};
use crate::support::{BRIEF, Desk, HOTCOLD, flat};

#[test]
fn heartbeats_reach_every_cold_connection_and_are_counted_apart() {
    let server = mock(None, |exchange| exchange.send(OK));
    let row = load(
        &server.url,
        "-c 20 --hot 2 --rotation never --rate 50 --heartbeat 100ms -d 1s -T 20s -t 3",
    );
    assert_eq!([row.number("heartbeats_lost"), row.number("cold_lost")], [0.0; 2]);
    assert_eq!(row.number("completed"), row.number("scheduled"));
    let requests = server.requests.lock().unwrap();
    let beats = requests.len() as f64 - row.number("completed_with_unmeasured");
    assert!(beats >= 17.0 * 10.0, "{beats}");
    assert!(
        (0..20).all(|it| requests.iter().filter(|(connection, _)| *connection == it).count() > 5)
    );
}

#[test]
pub fn rotation_and_heartbeats_never_share_a_connection() {
    let (_server, url) = Desk::new().serve();
    let row = load(&url, "-c 6 --hot 3 --heartbeat 1ms --skew 0.5 -d 300ms -T 20s");
    assert_eq!([row.number("failed"), row.number("cold_lost"), row.number("reconnects")], [0.0; 3]);
    assert!(row.number("heartbeats_per_s") > 0.0);
}

#[test]
pub fn an_idle_pool_is_invalid_if_it_is_closed_or_its_heartbeats_fail() {
    let closing = mock(Some(Duration::from_millis(100)), |exchange| exchange.send(OK));
    assert!(
        load(&closing.url, "-c 5 --hot 0 -d 600ms").text("reason").contains("cold connections")
    );
    let failing = mock(None, |exchange| exchange.send(&OK.replace("200", "503")));
    let row = load(&failing.url, "-c 5 --hot 0 --heartbeat 50ms -d 200ms");
    assert!(
        row.text("verdict") == "invalid" && row.text("reason").contains("heartbeats"),
        "{row:?}"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_with_nothing_hot_gives_the_cost_of_a_connection() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'threads'\nconnections = [100, 1000]\nhot = 0\nheartbeat = '1s'"
    ));
    let said = flat(&desk.run(&["--set", "repetitions=1"]).succeeds().stdout);
    assert!(said.contains("With 100 to 1,000 connections, a heartbeat every 1 s: each idle connection costs threads"), "{said}");
    let trials = desk.trials();
    assert!(trials.iter().all(|it| it.number("sent") == 0.0 && it.text("verdict") != "invalid"));
    assert_eq!(
        trials.iter().filter(|it| it.text("server_memory_bytes_per_connection").is_empty()).count(),
        1
    );
    // Each thread touches a page of its stack at the least.
    let costs = desk.rows("out/idle.csv");
    assert!(
        costs[0].text("cost") == "bytes_per_connection" && costs[0].number("estimate") > 4096.0
    );
    assert!(desk.path("out/plots/idle.svg").exists());
    assert!(!desk.run(&["--dry-run"]).succeeds().stdout.contains("trials.csv"));
}

#[cfg(target_os = "linux")]
#[test]
fn load_reads_the_process_that_it_is_told() {
    let desk = Desk::new();
    let (mut server, url) = desk.serve_with(&["--listen", "127.0.0.1:0", "--work", "2ms"]);
    let row = load(&url, &format!("-c 2 -d 500ms -T 20s --pid {}", server.pid()));
    assert!(
        row.number("server_cpu_us_per_request") > 1000.0 && row.number("server_memory_bytes") > 0.0
    );
    desk.hotcold(&["load", &url, "--pid", "99999999"]).fails(2, &["no process"]);
}

#[test]
fn no_file_holds_the_values_of_headers() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'node'\nconnections = 2\npath = '/a?b=1'\nheaders = {{ Authorization = 'hunter2' }}\n\
         [server.node]\ncommand = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}']"
    ));
    desk.run(&[]).succeeds();
    for file in ["run.json", "trials.csv", "summary.csv", "report.html"] {
        let text = desk.read(&format!("out/{file}"));
        assert!(text.contains("Authorization") && !text.contains("hunter2"), "{file}");
    }
    desk.write("bad.toml", "headers = ['Key: hunter2', 'Content-Length: 5']");
    for flags in [&["bad.toml"][..], &["e.toml", "--set", "headers=Key hunter2"]] {
        assert!(
            !desk
                .hotcold(&[&["run"], flags].concat())
                .fails(2, &["header"])
                .stderr
                .contains("hunter2")
        );
    }
    std::fs::remove_file(desk.path("e.toml")).unwrap();
    desk.hotcold(&["run", "--against", "out"]).fails(2, &["did not store its secrets"]);
}

#[test]
pub fn the_path_and_headers_arrive() {
    let server = mock(None, |exchange| exchange.send(OK));
    load(&server.url, "-c 1 -d 10ms --path /a?b=1 --headers K:v");
    assert!(server.requests.lock().unwrap()[0].1.starts_with("GET /a?b=1 HTTP/1.1\r\nHost: 127"));
}

#[test]
fn a_search_stays_below_what_the_server_can_do_or_says_that_no_rate_will_do() {
    let experiment = format!(
        "{BRIEF}backend = 'native'\nconnections = 20\nhot = 10\nwork = '1ms'\nrate = 'max'\n\
         latency_limit = ['500us', '1s']"
    );
    // On a machine that is busy enough, it is true that no rate is kept up.
    let attempt = |_| {
        let desk = Desk::with(&experiment);
        let ended = desk.run(&["--set", "repetitions=1", "--set", "duration=250ms"]);
        let said = flat(&ended.stdout);
        said.contains("keeps p99 within 1 s up to").then(|| (desk.trials(), said))
    };
    let (trials, said) = (0..5).find_map(attempt).expect("no rate was ever found");
    assert!(said.contains("p99 within 500 µs at no rate"), "{said}");
    assert!(
        trials[0].text("max_rate_per_s").is_empty() && trials[0].text("reason").contains("no rate")
    );
    assert!(
        trials[1].number("requests_per_s") < 1020.0 && trials[1].number("max_rate_per_s") > 0.0
    );
    assert_eq!(trials[1].number("connections_verified"), 20.0);
}

#[test]
pub fn load_searches_no_higher_than_it_offered() {
    let (_server, url) = Desk::new().serve_with(&["--listen", "127.0.0.1:0", "--work", "1ms"]);
    let row = load(&url, "-c 10 -t 2 -d 250ms -T 20s --rate max --latency-limit 1s");
    match row.text("reason").contains("no rate") {
        true => assert_eq!(row.text("max_rate_per_s"), ""),
        false => assert!(row.number("max_rate_per_s") <= row.number("rate_per_s"), "{row:?}"),
    }
}

#[test]
pub fn heartbeats_begin_while_the_pool_is_still_being_opened() {
    let server = mock(None, |exchange| {
        if (exchange.connection, exchange.request) == (2, 0) {
            std::thread::sleep(Duration::from_millis(500));
        }
        exchange.send(OK)
    });
    load(&server.url, "-c 30 --hot 0 --heartbeat 50ms -d 10ms -T 20s");
    let requests = server.requests.lock().unwrap();
    let before_last = requests.iter().take_while(|(connection, _)| *connection != 29);
    assert!(before_last.filter(|(connection, _)| *connection == 0).count() > 1);
}

#[cfg(target_os = "linux")]
#[test]
fn idle_runs_are_compared_by_their_memory() {
    let server = |name: &str| {
        format!(
            "{BRIEF}backend = 'mine'\nconnections = [100, 300]\nhot = 0\n[server.mine]\n\
             command = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}', '--backend', '{name}']"
        )
    };
    // poll's cost is a page or none, and with two repetitions that has no upper bound.
    let server = |name| server(name).replace("repetitions = 2", "repetitions = 3");
    // These runs mostly sleep, so they need no turn.
    let desk = Desk::new();
    let start = |name| {
        desk.write(&format!("{name}.toml"), server(name));
        desk.spawn(&["run", &format!("{name}.toml"), "--out", name])
    };
    ["poll", "threads"].map(start).into_iter().for_each(|it| _ = it.end().succeeds());
    let gate = ["--fail-on-regression", "--metric", "bytes_per_connection"];
    let ended = desk.hotcold(&[&["compare", "poll", "threads"][..], &gate].concat());
    assert!(flat(&ended.fails(1, &[]).stdout).contains("memory per idle connection of mine"));
}
