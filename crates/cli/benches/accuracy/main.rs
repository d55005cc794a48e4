//! Measures subjects whose true figures are known: `cargo bench --bench accuracy [-- NAME...]`.
//!
//! It prints the truth, the measurement and the error of each, and fails if an error is too large.
//! It needs two idle cores and about half an hour.

mod gateway;
mod subject;
mod time;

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
        self.find(metric, cells).expect("the run has that point")
    }

    fn find(&self, metric: &str, cells: &[(&str, &str)]) -> Option<f64> {
        let is_wanted = |row: &&HashMap<String, String>| {
            row.get("metric").or(row.get("cost")).is_some_and(|it| it == metric)
                && cells.iter().all(|(column, cell)| row[*column] == *cell)
        };
        self.0
            .iter()
            .find(is_wanted)
            .map(|row| row["estimate"].parse().expect("an estimate is a number"))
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

/// Work makes the rest of a request dearer too, by about a twentieth of itself. So the second subject
/// goes by its own CPU clock, kernel included. Rotation would add TCP's acknowledgements.
fn added_work() -> Vec<Check> {
    let added = |backend: &str, [base_us, us]: [u32; 2], subject: &str| {
        let [base, more] = [base_us, base_us + us].map(|it| it.to_string());
        let experiment = format!(
            "backend = '{backend}'; connections = 2000; hot = '1%'; rotation = 'never'; schedule = 'turns'; \
             work = ['{base}us', '{more}us']; baseline = {{ work = '{base}us' }}; repetitions = 10; duration = '600ms'"
        );
        let run = Summary::of(&experiment, &["exact"], "{work_ns}ns");
        let cpu_us = |work| run.get("server_cpu_us_per_request", &[("work_us", work)]);
        check(subject, "µs", us.into(), cpu_us(&more) - cpu_us(&base))
    };
    let small = added("native", [2, 2], "CPU time added by 2 µs of work");
    // That is the difference of two figures five times its size, so allow more error.
    vec![
        Check { tolerance: 0.2, ..small },
        added("exact", [20, 20], "CPU time added by a server that spends 20 µs more"),
    ]
}

/// Servers with a habit each, against a plain one.
fn habits() -> Vec<Check> {
    // Drift does not cancel between servers that are measured alone. So most of a request is work,
    // whose length the clock fixes.
    let habits = ["plain", "pausing", "ticking", "spinning", "threaded"];
    let experiment = format!(
        "backend = {habits:?}; connections = 200; hot = 20; repetitions = 14; duration = '600ms'"
    );
    let run = Summary::of(&experiment, &habits, "60us");
    let of_plain = |habit| run.percent_of_baseline(&[("backend", habit)]);
    let plain = |metric| run.get(metric, &[("backend", "plain")]);
    let pause_for_each = subject::PAUSE.as_secs_f64() / f64::from(subject::REQUESTS_BETWEEN_PAUSES);
    vec![
        check(
            "A pause of 50 ms after every 1,000 requests",
            "%",
            100.0 / (1.0 + plain("requests_per_s") * pause_for_each),
            of_plain("pausing"),
        ),
        check(
            "A timer that takes 75 ms of every 250",
            "%",
            100.0 * (1.0 - subject::CHORE.div_duration_f64(subject::TICK)),
            of_plain("ticking"),
        ),
        check("A server that never sleeps", "%", 100.0, of_plain("spinning")),
        check("A server that shares its core with a busy thread", "%", 50.0, of_plain("threaded")),
        check("CPU share of the plain server beside it", "%", 100.0, 100.0 * plain("server_cpu")),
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
        "backend = 'native'; connections = 100; hot = 100; rate = 125; work = ['0ms', '2ms', '4ms']; \
         baseline = { work = '2ms' }; repetitions = 4; duration = '10s'; warmup = '200ms'",
        &[],
        "",
    );
    let at = |metric| run.get(metric, &[("work_us", "4000")]);
    let empty = |metric| run.get(metric, &[("work_us", "0")]);
    // The Pollaczek-Khinchine formula for Poisson arrivals and a fixed service time, at the rate
    // that was actually offered. The kernel's CPU clock gives that time, with the kernel's own part.
    // The way to the server and back is what an empty request takes besides.
    let service_ms = at("server_cpu_us_per_request") / 1e3;
    let way_ms = (empty("latency_mean_us") - empty("server_cpu_us_per_request")) / 1e3;
    let load = at("offered_per_s") * service_ms / 1e3;
    let latency_ms = way_ms + service_ms * (1.0 + load / (2.0 * (1.0 - load)));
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
/// same two rigs by themselves, in long slices. The runs alternate, so that they meet the same machine.
fn crowd() -> Vec<Check> {
    const ROUNDS: u32 = 12;
    let (backends, mut logs) = ([hotcold_server::NATIVE, "select", "poll"], [[0.0; 2]; 3]);
    for seed in 1..=ROUNDS {
        let common = format!(
            "hot = 20; work = '2us'; baseline = {{ cold = 0 }}; repetitions = 1; seed = {seed}"
        );
        let crowded = Summary::of(
            &format!(
                "{common}; backend = {backends:?}; cold = [0, 500, 1000, 1500, 2000, 4000]; duration = '400ms'"
            ),
            &[],
            "",
        );
        for (backend, sums) in backends.iter().zip(&mut logs) {
            let alone = Summary::of(
                &format!(
                    "{common}; backend = '{backend}'; cold = [0, 500]; slice = '200ms'; duration = '1600ms'"
                ),
                &[],
                "",
            );
            for (run, sum) in [&alone, &crowded].into_iter().zip(sums) {
                *sum += run.percent_of_baseline(&[("backend", backend), ("cold", "500")]).ln();
            }
        }
    }
    let row = |(backend, sums): (&str, [f64; 2])| {
        let [truth, measured] = sums.map(|sum| (sum / f64::from(ROUNDS)).exp());
        check(&format!("{backend} with 500 cold against none, among 18 rigs"), "%", truth, measured)
    };
    backends.into_iter().zip(logs).map(row).collect()
}

/// 1 % of a request that is nearly all work.
fn small_change() -> Vec<Check> {
    let run = Summary::of(
        "backend = 'native'; connections = 200; hot = 20; work = ['100us', '101us']; \
         baseline = { work = '100us' }; schedule = 'duet'; repetitions = 50; duration = '500ms'",
        &[],
        "",
    );
    let cpu_us = run.get("server_cpu_us_per_request", &[("work_us", "100")]);
    let added = 1.0 / run.get("relative_efficiency", &[("work_us", "101")]) - 1.0;
    let check =
        check("A change of about 1 % in CPU time, in a duet", "%", 100.0 / cpu_us, 100.0 * added);
    // That is a tenth of a percent of the request, and about three standard errors.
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

const GROUPS: [Group; 12] = [
    ("small", small_change),
    ("stalls", stalls),
    ("work", added_work),
    ("habits", habits),
    ("slow", slow_requests),
    ("queue", open_loop),
    ("crowd", crowd),
    ("held", gateway::idle_cost),
    ("capacity", gateway::capacity),
    ("sweeps", time::sweeps),
    ("stall", time::stall_and_leak),
    ("storms", time::storms),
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
        let error = if measured == truth { 0.0 } else { measured / truth - 1.0 };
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
