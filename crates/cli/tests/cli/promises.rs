//! Compatibility: a release's interface keeps working, and its stored runs still open.

use std::fs;
use std::path::Path;

use hotcold_experiment::column::Column;
use hotcold_measurement::metric::Metric;
use serde_json::Value;

use crate::support::{Desk, Ended, eventually, signal, take_turn};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");
const RELEASES: [&str; 2] = ["9c4946d", "7df5272"];

fn interface(release: &str) -> Value {
    let path = Path::new(FOLDER).join(release).join("interface.json");
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    let names: Vec<&str> = list.as_array().unwrap().iter().filter_map(Value::as_str).collect();
    assert!(!names.is_empty());
    names
}

/// A desk that holds a copy of one of the first release's runs, as `old`.
pub fn with_stored(run: &str) -> Desk {
    with_run(RELEASES[0], run)
}

fn with_run(release: &str, run: &str) -> Desk {
    let desk = Desk::new();
    fs::create_dir(desk.path("old")).unwrap();
    for file in fs::read_dir(Path::new(FOLDER).join(release).join(run)).unwrap().flatten() {
        fs::copy(file.path(), desk.path("old").join(file.file_name())).unwrap();
    }
    desk
}

/// Runs the stored experiment again into `out`, and checks that every point was compared.
fn assert_runs_against(desk: &Desk, more: &[&str], points: usize) {
    take_turn();
    let ended = desk.hotcold(&[&["run", "--against", "old", "--out", "out"], more].concat());
    ended.succeeds();
    assert_eq!(desk.rows("out/comparison/comparison.csv").len(), points);
}

#[test]
fn stored_runs_open_with_every_estimate_that_the_release_gave() {
    let runs = ["plain", "real-server", "guests", "interrupted"];
    for (release, name) in RELEASES.into_iter().flat_map(|release| runs.map(|it| (release, it))) {
        let desk = with_run(release, name);
        let run = hotcold_store::read_run(&desk.path("old")).unwrap();
        let trials = run.summary.iter().flat_map(|point| &point.trials);
        assert_eq!(trials.clone().count(), desk.rows("old/trials.csv").len());
        assert!(trials.clone().all(|trial| trial.latency.is_some()));
        for row in desk.rows("old/summary.csv") {
            let point = run.summary.iter().find(|point| {
                let columns =
                    ["backend", "hot", "guest", "kernel"].map(|key| Column::parse(key).unwrap());
                columns
                    .iter()
                    .all(|column| point.get(*column).to_string() == row.text(column.name()))
            });
            let (point, metric) = (point.unwrap(), Metric::parse(row.text("metric")).unwrap());
            let is_baseline = row.text("backend") == run.manifest.experiment.baseline_phrase;
            assert_eq!(point.is_baseline(), is_baseline);
            let estimate = point.estimate(metric).unwrap();
            let stored = row.number("estimate");
            assert!((estimate.value - stored).abs() <= stored * 1e-8, "{row:?}");
            assert_eq!(estimate.n as f64, row.number("n"));
            assert_eq!(point.verdict(metric).name(), row.text("verdict"));
        }

        let figures = desk.hotcold(&["plot", "old"]).succeeds().stdout;
        assert_eq!(figures.lines().count(), 3, "{figures}");
        desk.hotcold(&["report", "old"]).succeeds();
        let report = desk.read("old/report.html");
        for row in desk.rows("old/trials.csv") {
            assert!(report.contains(&format!(">{}</td>", row.text("backend"))), "{row:?}");
        }
    }
}

#[test]
fn a_run_that_was_stored_with_its_secrets_opens_whole_and_repeats_without_them() {
    let desk = with_run("7df5272", "gateway");
    let run = hotcold_store::read_run(&desk.path("old")).unwrap();
    let mut stored = desk.rows("old/summary.csv").into_iter();
    for point in &run.summary {
        for (metric, estimate) in Metric::stored().filter_map(|it| Some((it, point.estimate(it)?)))
        {
            let row = stored.next().unwrap();
            assert_eq!(metric.name(), row.text("metric"));
            assert!((estimate.value - row.number("estimate")).abs() <= estimate.value * 1e-8);
        }
    }
    assert_eq!(stored.next(), None);
    fs::create_dir(desk.path("out")).unwrap();
    desk.hotcold(&["plot", "old", "--out", "shown"]).succeeds();
    desk.hotcold(&["report", "old", "--out", "shown"]).succeeds();
    assert!(desk.read("shown/requests_per_s.svg").contains(">second, "));
    std::os::unix::fs::symlink(crate::support::HOTCOLD, desk.path("hotcold")).unwrap();
    // Four loads, and the costs of two curves of idle pools.
    assert_runs_against(
        &desk,
        &["--set", "watch=1s"],
        if cfg!(target_os = "linux") { 8 } else { 8 - 2 },
    );
    assert_columns(&desk, "idle.csv", &interface("7df5272")["columns"]["idle.csv"]);
    for directory in ["shown", "out"] {
        assert_eq!(crate::keeping::files_with(&desk.path(directory), "example-"), [""; 0]);
    }
}

#[test]
fn finished_runs_can_be_compared() {
    let cases = [
        ("plain", &["old", "twin"][..], 9),
        ("real-server", &["old", "twin"], 2),
        ("guests", &["old", "twin"], 4),
        ("guests", &["old"], 2),
    ];
    for (release, (name, runs, points)) in
        RELEASES.into_iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        let desk = with_run(release, name);
        fs::create_dir(desk.path("twin")).unwrap();
        for file in ["run.json", "trials.csv", "latency.csv"] {
            let text = desk.read(&format!("old/{file}")).replace("\"first\"", "\"second\"");
            desk.write(&format!("twin/{file}"), text);
        }
        desk.hotcold(&[&["compare", "--out", "c"], runs].concat()).succeeds();
        assert_eq!(desk.rows("c/comparison.csv").len(), points, "{name}");
    }
}

fn assert_columns(desk: &Desk, file: &str, columns: &Value) {
    let text = desk.read(&format!("out/{file}"));
    let header: Vec<&str> = text.lines().next().unwrap().split(',').collect();
    for column in names(columns) {
        assert!(header.contains(&column), "{file} has lost `{column}`");
    }
}

#[test]
fn a_new_run_has_every_column_and_key_and_compares_with_a_stored_one() {
    for release in RELEASES {
        let (desk, interface) = (with_run(release, "plain"), interface(release));
        assert_runs_against(&desk, &["--set", "duration=20ms"], 9);
        let files =
            interface["columns"].as_object().unwrap().iter().filter(|it| it.0 != "idle.csv");
        files.for_each(|(file, columns)| assert_columns(&desk, file, columns));
        let manifest = desk.manifest();
        // The manual never showed a point's `kernel` in run.json.
        for key in names(&interface["run_json"])
            .into_iter()
            .filter(|it| *it != "/experiment/points/0/kernel")
        {
            assert!(manifest.pointer(key).is_some(), "run.json has lost `{key}`");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs nginx"]
fn a_stored_run_of_a_real_server_can_be_run_against() {
    RELEASES.iter().for_each(|it| assert_runs_against(&with_run(it, "real-server"), &[], 2));
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn a_stored_run_of_guests_can_be_run_against() {
    let desk = with_run("7df5272", "guests");
    let kernels = std::env::var("HOTCOLD_TEST_KERNELS").expect("`.ci/kernels` prints its value");
    assert_runs_against(&desk, &["--kernel", &format!("{kernels}/6.1")], 2);
    for key in RELEASES.map(interface).iter().flat_map(|it| names(&it["run_json_of_guests"])) {
        assert!(desk.manifest().pointer(key).is_some(), "run.json has lost `{key}`");
    }
}

#[test]
fn every_command_flag_and_name_is_still_offered() {
    RELEASES.map(interface).iter().for_each(assert_offers);
}

fn assert_offers(interface: &Value) {
    let desk = Desk::new();
    for (command, flags) in interface["commands"].as_object().unwrap() {
        let help = desk.hotcold(&[command, "--help"]).succeeds().stdout;
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let offered: Vec<&str> = options.flat_map(|line| line.split([' ', ','])).collect();
        for flag in names(flags) {
            assert!(offered.contains(&flag), "{command} has lost {flag}");
        }
    }
    for experiment in names(&interface["experiments"]) {
        desk.hotcold(&["show", experiment]).succeeds();
    }

    // The schema is generated from the tables that the parser reads.
    let schema: Value = serde_json::from_str(&desk.hotcold(&["schema"]).succeeds().stdout).unwrap();
    let keys = &schema["properties"];
    for key in names(&interface["experiment_keys"]) {
        assert!(keys[key].is_object(), "experiments have lost `{key}`");
    }
    for (list, key) in
        [("figure_keys", "figure"), ("backends", "backend"), ("generators", "generator")]
    {
        for name in names(&interface[list]) {
            assert!(keys[key].to_string().contains(&format!("{name:?}")), "{key} has lost {name}");
        }
    }
}

#[test]
fn load_prints_every_json_key() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    let printed = desk.hotcold(&["load", &url, "-d100ms", "-t1", "--timeout=20", "--json"]);
    let object: Value = serde_json::from_str(&printed.succeeds().stdout).unwrap();
    for key in RELEASES.map(interface).iter().flat_map(|it| names(&it["load_json"])) {
        assert!(object.get(key).is_some(), "load has lost `{key}`");
    }
}

#[test]
fn every_exit_status_keeps_its_meaning() {
    let desk = with_stored("plain");
    // Copies the run, with two repetitions that agree, and with select `speed` times as fast.
    let copy = |name: &str, speed: f64| {
        fs::create_dir(desk.path(name)).unwrap();
        desk.write(&format!("{name}/run.json"), desk.read("old/run.json").replace("first", name));
        let mut writer = csv::Writer::from_path(desk.path(name).join("trials.csv")).unwrap();
        let rows = desk.rows("old/trials.csv");
        let header: Vec<&String> = rows[0].0.keys().collect();
        writer.write_record(&header).unwrap();
        for row in &rows {
            let speed = if row.text("backend") == "select" { speed } else { 1.0 };
            let cell = |column: &&String| match column.as_str() {
                "requests_per_s" | "relative_throughput" => speed.to_string(),
                "verdict" | "relative_verdict" => "ok".into(),
                other => row.text(other).into(),
            };
            writer.write_record(header.iter().map(cell)).unwrap();
        }
    };
    copy("fast", 1.0);
    copy("slow", 0.5);
    let gate = |more: &[&str]| {
        desk.hotcold(&[&["compare", "fast", "slow", "--fail-on-regression", "5%"], more].concat())
    };
    let interrupted = || {
        let mut runner = desk.spawn(&["run", "--out", "out", "--set", "connections=100"]);
        eventually(|| desk.path("out/run.json").exists().then_some(()));
        signal("INT", runner.pid());
        runner.end()
    };
    let [first, last] = RELEASES.map(interface);
    assert_eq!(first["exit_statuses"], last["exit_statuses"]);
    for (meaning, status) in last["exit_statuses"].as_object().unwrap() {
        let ended: Ended = match meaning.as_str() {
            "done" => desk.hotcold(&["compare", "fast", "slow"]),
            "regression" => gate(&[]),
            "bad_input" => desk.hotcold(&["run", "--set", "hot=0.5"]),
            "failed" => desk.limited("ulimit -n 40", &["run"]),
            "undecided" => gate(&["--metric", "latency_p99_us"]),
            "interrupted" => interrupted(),
            other => panic!("no case for {other}"),
        };
        ended.fails(status.as_i64().unwrap() as i32, &[]);
    }
}
