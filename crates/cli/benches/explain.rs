//! Checks profiles against known costs: `cargo bench --bench explain [-- PART...]`.
//!
//! The parts are `planted`, `perf`, `control` and `overhead`. They need `cc`, `perf`, `taskset`,
//! the right to sample the kernel, two idle cores and about fifteen minutes in all.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use hotcold_analysis::contrast::Contrast;
use hotcold_analysis::explain::Place;
use hotcold_analysis::summary::Run;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_report::comparison::change_with_interval;
use hotcold_report::explanation::{Story, between, within};

const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");
const ROUNDS: usize = 5;
const CONTROL_RUNS: usize = 20;
const SHORT_PAIRS: usize = 24;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Runs hotcold with these space-separated arguments.
fn run(directory: &Path, arguments: &str, seed: usize) -> Run {
    let out = tempfile::tempdir_in(directory).expect("a writable directory");
    let mut run = Command::new(HOTCOLD);
    run.current_dir(directory).arg("run").args(arguments.split(' '));
    output(run.args(["--set", &format!("seed={seed}"), "--out"]).arg(out.path()));
    hotcold_store::read_run(out.path()).expect("a run opens")
}

fn story<'a, 'b>(stories: &'b [Story<'a>], backend: &str) -> &'b Story<'a> {
    stories.iter().find(|story| story.sides[1] == backend).expect("every backend has a story")
}

fn planted(directory: &Path) -> bool {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planted.c");
    output(Command::new("cc").current_dir(directory).args(["-O2", "-pthread", source]));
    let kinds = ["plain", "two", "six", "call"];
    let mut text =
        format!("backend = {kinds:?}\nbaseline = 'plain'\nconnections = 500\nhot = 20\n");
    for kind in kinds {
        text += &format!("[server.{kind}]\ncommand = ['./a.out', '{{port}}', '{kind}']\n");
    }
    std::fs::write(directory.join("planted.toml"), text).expect("a writable directory");
    let mut is_right = true;
    for round in 0..ROUNDS {
        let run = run(directory, "planted.toml --profile", round);
        let stories = within(&run);
        for (kind, name, truth) in [
            ("two", "spin_two", Some(2e3)),
            ("six", "spin_six", Some(6e3)),
            ("call", "getppid", None),
        ] {
            let cause = story(&stories, kind).explanation.cause.as_ref().map(|it| it.row);
            let (found, ns) = match cause.map(|row| (row.of, row.change())) {
                Some((Place::Function(function), ns)) => (function.name.as_str(), ns),
                Some((Place::Call(name), ns)) => (name, ns),
                _ => ("no function or call", 0.0),
            };
            print!("{kind:>6}: {found:<9}{ns:>6.0} ns");
            is_right &= found == name && truth.is_none_or(|truth| (ns / truth - 1.0).abs() <= 0.2);
        }
        println!();
    }
    is_right
}

/// The share of each symbol that `perf` finds in a select server under the load of `quick`.
fn shares_by_perf(directory: &Path) -> HashMap<String, f64> {
    let pinned = |core: &str, arguments: &str| {
        let mut command = Command::new("taskset");
        command.args(["-c", core, HOTCOLD]).args(arguments.split(' ')).stdout(Stdio::piped());
        command.spawn().expect("taskset starts")
    };
    let mut server = pinned("0", "serve --backend select --work 2us --listen 127.0.0.1:0");
    let mut line = String::new();
    BufReader::new(server.stdout.take().expect("a pipe")).read_line(&mut line).expect("an address");
    let address = line.trim().trim_start_matches("listening on ");
    let load = format!("load -q http://{address}/ -c 2000 --hot 1% --client-wait spin -d 7s");
    let client = pinned("1", &load);
    let perf = |arguments: &str| {
        output(Command::new("perf").current_dir(directory).args(arguments.split(' ')))
    };
    perf(&format!(
        "record -o perf.data -e cpu-clock -F 4000 --delay 1000 -p {} sleep 6",
        server.id()
    ));
    client.wait_with_output().expect("the client ends");
    server.kill().and_then(|()| server.wait()).expect("the server ends");
    let share = |line: &str| {
        let (percent, rest) = line.trim().split_once('%')?;
        Some((rest.split_whitespace().nth(1)?.into(), percent.parse::<f64>().ok()? / 100.0))
    };
    perf("report -i perf.data --stdio --sort symbol").lines().filter_map(share).collect()
}

fn perf(directory: &Path) -> bool {
    let sets = "--set backend=select,epoll --set hot=1% --set repetitions=10 --set duration=1s";
    let run = run(directory, &format!("quick --profile {sets}"), 1);
    let (stories, theirs) = (within(&run), shares_by_perf(directory));
    let all = &story(&stories, "select").explanation;
    let mut is_right = true;
    for row in &all.functions[..4] {
        let (ours, theirs) =
            (row.ns[1] / all.total.ns[1], *theirs.get(&row.of.name).unwrap_or(&0.0));
        println!(
            "{:<12} {:>5.1}% of select's time, and {:.1}% by perf",
            row.of.name,
            ours * 1e2,
            theirs * 1e2
        );
        is_right &= (ours / theirs - 1.0).abs() < 0.25;
    }
    let measured = all.pair.sides.each_ref().map(|side| {
        side.point.estimate(Metric::ServerCpuUsPerRequest).expect("a CPU time").value * 1e3
    });
    // This uses the samples alone, and so includes the sampler's own cost.
    let unscaled = all.pair.sides.each_ref().map(|side| {
        let each = side.profiles().filter_map(|it| {
            let requests = it.requests_per_s? * it.sampled_ns as f64 / 1e9;
            Some((it.server.samples() * it.period_ns) as f64 / requests)
        });
        each.clone().sum::<f64>() / each.count() as f64
    });
    let (rows, change) =
        (all.functions.iter().map(|it| it.change()).sum::<f64>(), measured[1] - measured[0]);
    println!(
        "measured change {change:.0} ns, sum of the rows {rows:.0} ns, unscaled samples {:.0} ns",
        unscaled[1] - unscaled[0]
    );
    is_right && (rows / change - 1.0).abs() < 0.1
}

fn control(directory: &Path) -> bool {
    let arguments = "quick --profile --set backend=native,control --set hot=1%,15%";
    let runs = Vec::from_iter((0..CONTROL_RUNS).map(|seed| run(directory, arguments, seed)));
    let names_one = |stories: Vec<Story<'_>>| {
        let wrong = stories.iter().filter(|story| story.explanation.cause.is_some());
        wrong.inspect(|story| println!("{}", story.sentence())).count() > 0
    };
    let within_runs = runs.iter().filter(|run| names_one(within(run))).count();
    println!("control names a culprit in {within_runs} of {CONTROL_RUNS} runs");
    let next = runs.iter().zip(runs.iter().cycle().skip(1));
    let between_runs =
        next.filter(|(a, b)| names_one(between([("a", a), ("b", b)], true).expect("like runs")));
    let between_runs = between_runs.count();
    println!("a run against the next names one in {between_runs} of {CONTROL_RUNS} pairs");
    within_runs <= 1 && between_runs <= 1
}

/// Runs without and with `--profile`, each first in turn. Also gives the ratio of their times.
fn alternate(directory: &Path, arguments: &str, pairs: usize) -> ([Vec<Run>; 2], f64) {
    let (mut runs, mut seconds) = ([Vec::new(), Vec::new()], [0.0; 2]);
    for (pair, side) in (0..2 * pairs).map(|it| (it / 2, (it + it / 2) % 2)) {
        let (began, flag) = (Instant::now(), ["", " --profile"][side]);
        runs[side].push(run(directory, &format!("{arguments}{flag}"), pair));
        seconds[side] += began.elapsed().as_secs_f64();
    }
    (runs, seconds[1] / seconds[0])
}

fn overhead(directory: &Path) -> bool {
    // Many short pairs, because the machine drifts by more between long runs than is looked for.
    let short = "quick --set backend=select,epoll --set hot=1%,15% --set repetitions=2";
    let ([without, with], _) = alternate(directory, short, SHORT_PAIRS);
    let mut is_right = true;
    for (index, point) in without[0].summary.iter().enumerate() {
        print!("{:<18}", point.at.phrase(&[Param::Backend, Param::Hot]));
        for metric in [Metric::RequestsPerS, Metric::RelativeThroughput] {
            let value = |run: &Run| Some(run.summary[index].estimate(metric)?.value);
            let ratios = with.iter().zip(&without).filter_map(|(a, b)| Some(value(a)? / value(b)?));
            let change = Contrast::paired(&Vec::from_iter(ratios)).expect("two throughputs");
            print!("  {metric} {:<22}", change_with_interval(change));
            // Corrected for the number of figures.
            is_right &= change.p_value(1.0) > Some(0.05 / 6.0);
        }
        println!();
    }
    let (_, longer) = alternate(directory, "quick", 2);
    println!("quick with --profile takes {longer:.2} times as long");
    is_right && longer <= 1.5
}

fn main() -> ExitCode {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let directory = tempfile::tempdir().expect("a temporary directory");
    let checks = [planted, perf, control, overhead];
    let mut status = ExitCode::SUCCESS;
    for (name, check) in ["planted", "perf", "control", "overhead"].into_iter().zip(checks) {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            println!("\n== {name}");
            if !check(directory.path()) {
                println!("FAILED");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
