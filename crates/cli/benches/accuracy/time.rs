//! What shows only over time: slow timers, leaks, storms and outages.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::gateway::loosely;
use crate::{Check, HOTCOLD, Summary, check, subject};

/// All settings are at their defaults.
pub fn sweeps() -> Vec<Check> {
    let habits = subject::SWEEPS.map(|(habit, _)| habit);
    let run = Summary::of(
        &format!("backend = {habits:?}; connections = [1000, 2000]; hot = 0"),
        &habits,
        "0s",
    );
    let row = |(habit, period_s): (&str, u64)| {
        let subject =
            format!("CPU share of 1,000 idle connections that are swept every {period_s} s");
        let measured = run.get("cpu_per_1000_connections", &[("backend", habit)]);
        loosely(check(&subject, "%", 100.0 * subject::SWEEP_SHARE * 1000.0, 100.0 * measured))
    };
    subject::SWEEPS.map(row).into()
}

pub fn stall_and_leak() -> Vec<Check> {
    let habits = ["plain", "stalling", "leaking"];
    let run = Summary::of(
        &format!("backend = {habits:?}; connections = 200; hot = 20"),
        &habits,
        "100us",
    );
    let leaking = |metric| run.get(metric, &[("backend", "leaking")]);
    let search = "backend = 'stalling'; connections = 200; hot = 20; rate = 'max'; latency_limit = '10ms'; repetitions = 1";
    let found = Summary::of(search, &["stalling"], "100us").find("max_rate_per_s", &[]);
    let stalling = run.percent_of_baseline(&[("backend", "stalling")]);
    vec![
        Check {
            tolerance: 3.0 / 90.0,
            ..check("A stall of 500 ms every 5 s", "%", 90.0, stalling)
        },
        Check {
            tolerance: 0.0,
            ..check("Its highest rate with p99 within 10 ms", "/s", 0.0, found.unwrap_or(0.0))
        },
        loosely(check(
            "Memory leaked for each request",
            "B",
            subject::LEAKED_BYTES as f64,
            leaking("server_memory_growth_bytes_per_s") / leaking("requests_per_s"),
        )),
    ]
}

pub fn storms() -> Vec<Check> {
    let storm = |more: &str| {
        Summary::of(
            &format!(
                "backend = 'native'; hot = 20; work = '2us'; storm = '300ms'; repetitions = 3; {more}"
            ),
            &[],
            "",
        )
    };
    let paced = storm("cold = 4000; connect_rate = 2000").get("recovery_s", &[]);
    let verified = storm("connections = 15000").get("connections_verified", &[]);
    vec![
        loosely(check("Recovery of 4,000 connections at 2,000 a second", "s", 2.0, paced)),
        Check {
            tolerance: 0.0,
            ..check("Connections that survive a storm of 15,000", "", 15_000.0, verified)
        },
        outage(),
    ]
}

/// Returns the server with its address, once it listens.
fn serve(address: &str) -> (Child, String) {
    let server =
        Command::new(HOTCOLD).args(["serve", "--listen", address]).stdout(Stdio::piped()).spawn();
    let (mut server, mut line) = (server.expect("hotcold starts"), String::new());
    BufReader::new(server.stdout.as_mut().expect("it is piped"))
        .read_line(&mut line)
        .expect("it speaks");
    (server, line.trim().trim_start_matches("listening on ").into())
}

fn end(mut server: Child) {
    server.kill().and_then(|()| server.wait()).expect("the server ends");
}

/// The truth is the time from killing the server until the next one says that it listens.
fn outage() -> Check {
    let (server, address) = serve("127.0.0.1:0");
    let mut load = Command::new(HOTCOLD);
    load.args(["load", &format!("http://{address}/"), "-c", "1000", "--hot", "1%", "-d", "4s"]);
    let load = load
        .args(["--rate", "2000", "--reconnect", "--json", "--quiet"])
        .stdout(Stdio::piped())
        .spawn();
    std::thread::sleep(Duration::from_millis(1500));
    let began = Instant::now();
    end(server);
    std::thread::sleep(Duration::from_secs(1));
    let (server, truth) = (serve(&address).0, began.elapsed());
    let output = load.and_then(Child::wait_with_output).expect("hotcold runs");
    end(server);
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).expect("it prints JSON");
    let measured = result["outage_s"].as_f64().expect("there was an outage");
    loosely(check(
        "Outage of a server that is killed and started again",
        "s",
        truth.as_secs_f64(),
        measured,
    ))
}
