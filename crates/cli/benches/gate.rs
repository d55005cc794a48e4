//! Checks the gate against known changes: `cargo bench --bench gate`.
//!
//! It makes sixty runs of one small server: unchanged, slower, and unchanged beside other load. It
//! then compares them in pairs, one run a side, and fails if too few answers are right. It needs
//! two idle cores and about twenty minutes.

#[path = "accuracy/subject.rs"]
mod subject;

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use hotcold_analysis::summary::Run;
use hotcold_measurement::metric::Metric;
use serde_json::Value;

const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");
const PAIRS: usize = 20;
const WORK_US: f64 = 5.0;
/// The loss that the slower server is sized for. The machine's speed drifts, so its true loss is then
/// measured, with both servers taking turns in one run.
const SLOWDOWN: f64 = 0.15;

/// Measures one server for each name and amount of work, in a run of less than 20 s for one server.
fn run(out: &Path, servers: &[(&str, f64)], seed: usize) -> Run {
    let itself = std::env::current_exe().expect("the benchmark has a path");
    let mut text = format!(
        "backend = {:?}\nconnections = 1000\nhot = 20\nrepetitions = 20\nduration = '500ms'\nseed = {seed}\n",
        Vec::from_iter(servers.iter().map(|(name, _)| name))
    );
    for (name, work_us) in servers {
        text += &format!(
            "[server.{name}]\ncommand = [{itself:?}, 'serve', '{work_us:.3}us', '{{address}}']\n"
        );
    }
    let file = out.with_extension("toml");
    std::fs::write(&file, text).expect("a writable directory");
    let mut run = Command::new(HOTCOLD);
    run.args(["run", "--quiet"]).arg(&file).arg("--out").arg(out).stdout(Stdio::null());
    assert!(run.status().expect("hotcold starts").success());
    hotcold_store::read_run(out).expect("a run opens")
}

/// Runs `measure` beside one or two threads that copy memory, all the time or a part of it.
fn beside_load(round: usize, measure: impl FnOnce()) {
    let (threads, rest_ms) = [(1, 0), (2, 0), (1, 8), (2, 30)][round % 4];
    let is_over = AtomicBool::new(false);
    let load = || {
        let mut memory = vec![1u8; 4 << 20];
        while !is_over.load(Ordering::Relaxed) {
            let began = Instant::now();
            while began.elapsed() < Duration::from_millis(2) {
                black_box(&mut memory).rotate_left(1 << 20);
            }
            thread::sleep(Duration::from_millis(rest_ms));
        }
    };
    thread::scope(|scope| {
        (0..threads).for_each(|_| drop(scope.spawn(load)));
        measure();
        is_over.store(true, Ordering::Relaxed);
    });
}

/// Compares each run of one kind with the next round's run of another. Prints a row, and returns
/// the number of pairs that were clean and the number that were a regression.
fn pairs(
    directory: &Path,
    title: &str,
    kinds: [&str; 2],
    threshold: &str,
    truth: f64,
) -> [usize; 2] {
    let compare = |round: usize| -> Value {
        let mut compare = Command::new(HOTCOLD);
        let runs = [format!("{}{round}", kinds[0]), format!("{}{}", kinds[1], (round + 1) % PAIRS)];
        compare.args(["compare", "--json", "--out", "c", "--fail-on-regression", threshold]);
        let output = compare.args(runs).current_dir(directory).output().expect("hotcold starts");
        serde_json::from_slice(&output.stdout).expect("a comparison is JSON")
    };
    let answers: Vec<Value> = (0..PAIRS).map(compare).collect();
    let count = |decision: &str| answers.iter().filter(|it| it["decision"] == decision).count();
    let number = |answer: &Value, key: &str| answer["points"][0][key].as_f64().unwrap_or(f64::NAN);
    let covered =
        answers.iter().filter(|it| (number(it, "ci_low")..=number(it, "ci_high")).contains(&truth));
    let [raw, adjusted] = ["raw_change", "change"].map(|key| {
        let squares: f64 = answers.iter().map(|it| (number(it, key) - truth).powi(2)).sum();
        100.0 * (squares / PAIRS as f64).sqrt()
    });
    let [clean, regression, undecided] = ["clean", "regression", "undecided"].map(count);
    println!(
        "| {title} | {threshold} | {clean} | {regression} | {undecided} | {} | {raw:.1} % | {adjusted:.1} % |",
        covered.count()
    );
    [clean, regression]
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    if let [_serve, work, address] = &words[..] {
        let work = hotcold_model::value::duration(work, Duration::ZERO..=Duration::MAX);
        subject::serve("plain", work.expect("the work is a duration"), address).expect("it serves");
    }
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gate");
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir_all(&directory).expect("a writable directory");
    let estimate = |run: Run, point: usize, metric| {
        run.summary[point].estimate(metric).expect("the run has that metric").value
    };

    let trial = run(&directory.join("calibration"), &[("mine", WORK_US)], 1);
    let request_us = estimate(trial, 0, Metric::ServerCpuUsPerRequest);
    let slower_us = WORK_US + request_us * SLOWDOWN / (1.0 - SLOWDOWN);
    let together = run(&directory.join("together"), &[("mine", WORK_US), ("slower", slower_us)], 1);
    let paired = estimate(together, 1, Metric::RelativeEfficiency) - 1.0;
    println!(
        "A request takes {request_us:.1} µs. With {slower_us:.1} µs of work, the efficiency changes by {:+.1} % within one run.\n",
        100.0 * paired
    );
    for round in 0..PAIRS {
        let measure = |kind: &str, work_us| {
            run(&directory.join(format!("{kind}{round}")), &[("mine", work_us)], round + 2);
        };
        measure("same", WORK_US);
        beside_load(round, || measure("loaded", WORK_US));
        measure("slower", slower_us);
    }

    println!(
        "| Pairs | Threshold | Clean | Regression | Undecided | Cover the truth | Raw error | Adjusted error |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let row = |title, kinds, threshold, truth| pairs(&directory, title, kinds, threshold, truth);
    let slower = row("Slower", ["same", "slower"], "5%", paired);
    let same = row("Unchanged", ["same", "same"], "10%", 0.0);
    let masked = row("Slower, load on the old side", ["loaded", "slower"], "5%", paired);
    let feigned = row("Unchanged, load on the new side", ["same", "loaded"], "10%", 0.0);
    let is_right = slower[0] == 0 && same[1] <= 1 && masked[0] == 0 && feigned[1] == 0;
    let is_decisive = slower[1] >= 15 && same[0] >= 15;
    if is_right && is_decisive { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
