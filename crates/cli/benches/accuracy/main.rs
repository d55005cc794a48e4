//! Measures subjects whose true figures are known: `cargo bench --bench accuracy [-- NAME...]`.
//!
//! It prints the truth, the measurement and the error of each, and fails if an error is too large.
//! It needs two idle cores and about half an hour.

mod gateway;
mod subject;

use std::collections::HashMap;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hotcold_model::text::rounded;

const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");

/// The largest error allowed, as a share of the true value.
const TOLERANCE: f64 = 0.05;

/// The rows of a run's summary.csv, and those of any idle.csv with their cost as the metric.
struct Summary(Vec<HashMap<String, String>>);

impl Summary {
    /// Runs an experiment with one server for each of `habits`. Each spends `work` on a request.
    fn of(experiment: &str, habits: &[&str], work: &str) -> Self {
        let itself = std::env::current_exe().expect("the benchmark has a path");
        let server = |habit: &&str| {
            format!(
                "[server.{habit}]\ncommand = [{itself:?}, 'serve', '{habit}', '{work}', '{{address}}']\n"
            )
        };
        let servers: String = habits.iter().map(server).collect();
        let directory = tempfile::tempdir().expect("a temporary directory");
        let text = format!("{}\n{servers}", experiment.replace("; ", "\n"));
        std::fs::write(directory.path().join("e.toml"), text).expect("a writable directory");
        let mut run = Command::new(HOTCOLD);
        run.args(["run", "--quiet", "e.toml", "--out", "out"]).current_dir(&directory);
        assert!(run.stdout(Stdio::null()).status().expect("hotcold starts").success());
        let files = ["summary.csv", "idle.csv"].map(|name| directory.path().join("out").join(name));
        let readers = files.into_iter().flat_map(csv::Reader::from_path);
        Self(readers.flat_map(csv::Reader::into_deserialize).flatten().collect())
    }

    /// The estimate of a metric at the point that matches these (column, value) pairs.
    fn get(&self, metric: &str, cells: &[(&str, &str)]) -> f64 {
        let is_wanted = |row: &&HashMap<String, String>| {
            row.get("metric").or(row.get("cost")).is_some_and(|it| it == metric)
                && cells.iter().all(|(column, cell)| row[*column] == *cell)
        };
        let row = self.0.iter().find(is_wanted).expect("the run has that point");
        row["estimate"].parse().expect("an estimate is a number")
    }

    fn percent_of_baseline(&self, cells: &[(&str, &str)]) -> f64 {
        100.0 * self.get("relative_throughput", cells)
    }
}

struct Check {
    subject: String,
    unit: &'static str,
    truth: f64,
    measured: f64,
    tolerance: f64,
}

fn check(subject: &str, unit: &'static str, truth: f64, measured: f64) -> Check {
    Check { subject: subject.into(), unit, truth, measured, tolerance: TOLERANCE }
}

fn added_work() -> Vec<Check> {
    let added_us = |more_us: &str, rotation: &str| {
        let experiment = format!(
            "backend = 'native'; connections = 2000; hot = '1%'; rotation = '{rotation}'; \
             work = ['2us', '{more_us}us']; baseline = {{ work = '2us' }}; repetitions = 16; duration = '800ms'"
        );
        let run = Summary::of(&experiment, &[], "");
        let cpu_us = |work| run.get("server_cpu_us_per_request", &[("work_us", work)]);
        cpu_us(more_us) - cpu_us("2")
    };
    let small = check("CPU time added by 2 µs of work", "µs", 2.0, added_us("4", "request"));
    vec![
        // The result is the difference of two figures seven times its size, so allow more error.
        Check { tolerance: 0.2, ..small },
        // No rotation: with this much work each socket would be idle longer, which has a real cost
        // of its own.
        check(
            "CPU time added by 20 µs of work, without rotation",
            "µs",
            20.0,
            added_us("22", "never"),
        ),
    ]
}

/// Measures a server with this habit against a plain one, with 20 of 200 connections hot.
fn beside_plain(habit: &str, work: &str) -> Summary {
    // Drift does not cancel between servers that are measured alone. Ten repetitions leave ±6 %.
    let experiment = format!(
        "backend = ['plain', '{habit}']; connections = 200; hot = 20; repetitions = 32; duration = '600ms'"
    );
    Summary::of(&experiment, &["plain", habit], work)
}

fn pauses() -> Vec<Check> {
    let (pausing, ticking) = (beside_plain("pausing", "10us"), beside_plain("ticking", "10us"));
    let pause_for_each = subject::PAUSE.as_secs_f64() / f64::from(subject::REQUESTS_BETWEEN_PAUSES);
    let plain_per_s = pausing.get("requests_per_s", &[("backend", "plain")]);
    vec![
        check(
            "A pause of 50 ms after every 3,000 requests",
            "%",
            100.0 / (1.0 + plain_per_s * pause_for_each),
            pausing.percent_of_baseline(&[("backend", "pausing")]),
        ),
        check(
            "A timer that takes 75 ms of every 250",
            "%",
            100.0 * (1.0 - subject::CHORE.div_duration_f64(subject::TICK)),
            ticking.percent_of_baseline(&[("backend", "ticking")]),
        ),
    ]
}

fn busy_when_idle() -> Vec<Check> {
    let (spinning, threaded) = (beside_plain("spinning", "10us"), beside_plain("threaded", "10us"));
    vec![
        check(
            "A server that never sleeps",
            "%",
            100.0,
            spinning.percent_of_baseline(&[("backend", "spinning")]),
        ),
        check(
            "A server that shares its core with a busy thread",
            "%",
            50.0,
            threaded.percent_of_baseline(&[("backend", "threaded")]),
        ),
        check(
            "CPU share of the plain server beside it",
            "%",
            100.0,
            100.0 * threaded.get("server_cpu", &[("backend", "plain")]),
        ),
    ]
}

fn slow_requests() -> Vec<Check> {
    let run = Summary::of(
        "backend = 'native'; connections = 1; work = '300ms'; repetitions = 2; duration = '200ms'",
        &[],
        "",
    );
    let measured = run.get("requests_per_s", &[]);
    vec![check("Requests of 300 ms, with a `duration` of 200 ms", "/s", 1.0 / 0.3, measured)]
}

fn open_loop() -> Vec<Check> {
    let run = Summary::of(
        "backend = 'native'; connections = 100; hot = 100; rate = 125; work = ['2ms', '4ms']; \
         baseline = { work = '2ms' }; repetitions = 4; duration = '10s'; warmup = '200ms'",
        &[],
        "",
    );
    let at = |metric| run.get(metric, &[("work_us", "4000")]);
    // The Pollaczek-Khinchine formula for Poisson arrivals and a fixed service time, at the rate
    // that was actually offered.
    let (service_ms, load) = (4.0, at("offered_per_s") * 4e-3);
    let latency_ms = service_ms * (1.0 + load / (2.0 * (1.0 - load)));
    vec![
        check(
            "Mean latency of an M/D/1 queue at half load",
            "ms",
            latency_ms,
            at("latency_mean_us") / 1e3,
        ),
        check(
            "Efficiency with twice the work, at one rate",
            "%",
            50.0,
            100.0 * at("relative_efficiency"),
        ),
    ]
}

/// Checks that other rigs in a batch do not bias a ratio. The true value comes from measuring the
/// same two rigs by themselves, in long slices.
fn crowd() -> Vec<Check> {
    let common = "hot = 20; work = '2us'; baseline = { cold = 0 }";
    let crowded = Summary::of(
        &format!(
            "{common}; backend = ['select', 'poll', 'native']; cold = [0, 500, 1000, 1500, 2000, 4000]; \
             repetitions = 12; duration = '400ms'"
        ),
        &[],
        "",
    );
    let pair = |backend: &str| {
        let alone = Summary::of(
            &format!(
                "{common}; backend = '{backend}'; cold = [0, 500]; slice = '200ms'; repetitions = 12; duration = '1600ms'"
            ),
            &[],
            "",
        );
        let ratio =
            |run: &Summary| run.percent_of_baseline(&[("backend", backend), ("cold", "500")]);
        let subject = format!("{backend} with 500 cold against none, among 18 rigs");
        check(&subject, "%", ratio(&alone), ratio(&crowded))
    };
    [hotcold_server::NATIVE, "select", "poll"].map(pair).into()
}

/// 1 % of a request that is nearly all work.
fn small_change() -> Vec<Check> {
    let run = Summary::of(
        "backend = 'native'; connections = 200; hot = 20; work = ['100us', '101us']; \
         baseline = { work = '100us' }; schedule = 'duet'; repetitions = 20; duration = '300ms'",
        &[],
        "",
    );
    let cpu_us = run.get("server_cpu_us_per_request", &[("work_us", "100")]);
    let added = 1.0 / run.get("relative_efficiency", &[("work_us", "101")]) - 1.0;
    let check =
        check("A change of about 1 % in CPU time, in a duet", "%", 100.0 / cpu_us, 100.0 * added);
    // That is a tenth of a percent of the request.
    vec![Check { tolerance: 0.1, ..check }]
}

/// Every core is taken for 30 ms twice a second. A server that is never idle then loses 6 %.
fn stalls() -> Vec<Check> {
    let is_over = AtomicBool::new(false);
    let run = std::thread::scope(|scope| {
        for core in hotcold_sys::host::describe().expect("the host describes itself").core_order {
            let is_over = &is_over;
            scope.spawn(move || {
                hotcold_sys::affinity::pin(core).expect("the core exists");
                while !is_over.load(Ordering::Relaxed) {
                    std::thread::sleep(Duration::from_millis(440 + core as u64 % 5 * 7));
                    hotcold_sys::clock::spin(30_000_000);
                }
            });
        }
        let experiment = "backend = 'native'; connections = 200; hot = 20; work = '100us'; repetitions = 10; duration = '1s'";
        let run = Summary::of(experiment, &[], "");
        is_over.store(true, Ordering::Relaxed);
        run
    });
    let subject = "Throughput while each core is taken for 30 ms twice a second";
    let truth = 1e6 / run.get("server_cpu_us_per_request", &[]);
    vec![Check { tolerance: 0.02, ..check(subject, "/s", truth, run.get("requests_per_s", &[])) }]
}

type Group = (&'static str, fn() -> Vec<Check>);

const GROUPS: [Group; 10] = [
    ("small", small_change),
    ("stalls", stalls),
    ("work", added_work),
    ("pauses", pauses),
    ("idle", busy_when_idle),
    ("slow", slow_requests),
    ("queue", open_loop),
    ("crowd", crowd),
    ("held", gateway::idle_cost),
    ("capacity", gateway::capacity),
];

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    if let [command, habit, work, address] = &words[..]
        && command == "serve"
    {
        let work = hotcold_model::value::duration(work, Duration::ZERO..=Duration::MAX);
        subject::serve(habit, work.expect("the work is a duration"), address).expect("it serves");
    }
    let names = GROUPS.map(|(name, _)| name);
    if let Some(unknown) = words.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no subject `{unknown}`: choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    println!("| Subject | Truth | Measured | Error |\n|---|---|---|---|");
    let chosen =
        GROUPS.iter().filter(|(name, _)| words.is_empty() || words.iter().any(|it| it == name));
    let mut status = ExitCode::SUCCESS;
    for Check { subject, unit, truth, measured, tolerance } in chosen.flat_map(|(_, run)| run()) {
        let error = measured / truth - 1.0;
        let note = if error.abs() > tolerance { ", too large" } else { "" };
        let [truth, measured] = [truth, measured].map(rounded);
        println!(
            "| {subject} | {truth} {unit} | {measured} {unit} | {:+.1} %{note} |",
            error * 100.0
        );
        status = if note.is_empty() { status } else { ExitCode::FAILURE };
    }
    status
}
