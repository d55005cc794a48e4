//! The gate exits with 0 only if everything was measured on both sides, and no loss is possible.

use serde_json::Value;

use crate::compare::copy;
use crate::support::{BRIEF, Desk, eventually, flat, signal, take_turn};

const GATE: [&str; 6] = ["--out", "c", "--fail-on-regression", "5%", "old", "new"];

/// Two noiseless copies of one run, `old` and `new`.
fn with_pair(backends: &str, speed: impl Fn(&str) -> f64) -> Desk {
    let experiment = format!("{BRIEF}backend = [{backends}]\nconnections = 20\nhot = 2\n");
    let desk = Desk::measured(&experiment, &["--set", "repetitions=4"]);
    copy(&desk, "old", "old", |_| 1.0);
    copy(&desk, "new", "new", speed);
    desk
}

fn json(desk: &Desk, status: i32) -> Value {
    let ended = desk.hotcold(&[&["compare", "--json"], &GATE[..]].concat());
    let ended = if status == 0 { ended.succeeds() } else { ended.fails(status, &[]) };
    serde_json::from_str(&ended.stdout).unwrap()
}

#[track_caller]
fn assert_doubts(desk: &Desk, reason: &str, words: &str) {
    let shown = flat(&desk.hotcold(&[&["compare"], &GATE[..]].concat()).fails(125, &[]).stdout);
    assert!(shown.starts_with("Undecided") && shown.contains(words), "{shown}");
    assert!(shown.contains("To decide it:") && shown.contains("hotcold run e.toml"), "{shown}");
    assert_eq!(json(desk, 125)["doubts"][0]["reason"], reason);
}

/// Sets the cells of a column in a run's trials.csv. `cell` gets each row's index.
fn set(desk: &Desk, run: &str, column: &str, cell: impl Fn(usize) -> Option<String>) {
    let file = format!("{run}/trials.csv");
    let mut rows = desk.rows(&file);
    let mut writer = csv::Writer::from_path(desk.path(&file)).unwrap();
    let header = Vec::from_iter(rows[0].0.keys().cloned());
    writer.write_record(&header).unwrap();
    for (index, row) in rows.iter_mut().enumerate() {
        row.0.extend(cell(index).map(|cell| (column.to_owned(), cell)));
        writer.write_record(header.iter().map(|name| row.text(name))).unwrap();
    }
}

#[test]
fn a_baseline_that_fell_while_the_other_ratio_rose_is_not_clean() {
    let desk = with_pair("'select', 'native'", |it| if it == "native" { 0.85 } else { 1.0 });
    assert_doubts(&desk, "baseline fell", "own throughput changed by -15.0%");
}

#[test]
fn a_control_far_from_100_percent_is_not_clean() {
    let desk =
        with_pair("'select', 'native', 'control'", |it| if it == "control" { 1.2 } else { 1.0 });
    assert_doubts(&desk, "control", "control is at 12");
}

#[test]
fn a_backend_that_the_new_side_skipped_is_not_clean() {
    let desk = with_pair("'select', 'native'", |_| 1.0);
    assert_eq!(json(&desk, 0)["decision"], "clean");
    let mut manifest: Value = serde_json::from_str(&desk.read("new/run.json")).unwrap();
    manifest["skipped"]["io_uring"] = "it is turned off".into();
    desk.write("new/run.json", manifest.to_string());
    assert_doubts(&desk, "skipped", "asked for io_uring and did not measure it: it is turned off");
}

#[test]
fn lost_rows_and_blank_cells_are_named_and_not_clean() {
    let desk = with_pair("'select', 'poll', 'native'", |_| 1.0);
    let whole = desk.read("new/trials.csv");
    let keep = |lines: Vec<&str>| desk.write("new/trials.csv", lines.join("\n"));
    keep(whole.lines().filter(|line| !line.split(',').any(|cell| cell == "poll")).collect());
    assert_doubts(&desk, "missing rows", "0 of the 4 rows that run.json promises for poll");
    keep(whole.lines().take(10).collect());
    assert_doubts(&desk, "missing rows", "3 of the 4 rows");
    keep(whole.lines().take(1).collect());
    desk.hotcold(&["compare", "old", "new"]).fails(2, &["holds no trial"]);

    desk.write("new/trials.csv", &whole);
    set(&desk, "new", "requests_per_s", |row| (row == 4).then(String::new));
    assert_doubts(&desk, "blank cell", "no requests_per_s in line 6");
    desk.hotcold(&["report", "new"]).succeeds();
    assert!(desk.read("new/report.html").contains("no requests_per_s in line 6"));
}

#[test]
fn with_yardsticks_one_run_a_side_convicts_the_only_backend() {
    let desk = with_pair("'native'", |_| 0.8);
    for run in ["old", "new"] {
        set(&desk, run, "yardstick_code_ns", |row| Some((700 + row).to_string()));
    }
    let answer = json(&desk, 1);
    let point = &answer["points"][0];
    assert_eq!((&answer["decision"], &point["is_adjusted"]), (&"regression".into(), &true.into()));
    let [low, change, high] =
        ["ci_low", "change", "ci_high"].map(|key| point[key].as_f64().unwrap());
    assert!((change + 0.2).abs() < 1e-6 && low < -0.22 && (-0.18..-0.1).contains(&high), "{point}");
    let summary = answer["summary"].as_str().unwrap();
    assert!(summary.starts_with("Regression: from old to new, the throughput of "), "{summary}");
    assert!(summary.contains("(20 connections, 2 hot) changed by -20% (-2"), "{summary}");
    let row = &desk.rows("c/comparison.csv")[0];
    assert_eq!(row.text("decided_by"), "adjusted_change");
    assert!(row.number("ci_high") < -0.19 && (row.number("adjusted_ci_high") - high).abs() < 1e-6);

    let whole = desk.read("new/trials.csv");
    set(&desk, "new", "other_cpu", |_| Some(String::new()));
    desk.write("new/trials.csv", desk.read("new/trials.csv").replace('\n', "\r\n"));
    assert!(
        json(&desk, 1)["doubts"][0]["cause"].as_str().unwrap().contains("no other_cpu in line 2")
    );
    desk.write("new/trials.csv", whole);

    // The same fall with a yardstick that is slower than any that the old side saw.
    set(&desk, "new", "yardstick_code_ns", |row| Some((1100 + row).to_string()));
    assert_eq!(json(&desk, 125)["decision"], "undecided");
}

#[test]
fn a_run_stores_yardsticks_and_adjusted_estimates() {
    let desk = with_pair("'select', 'native'", |_| 1.0);
    assert!(desk.trials().iter().all(|trial| trial.number("yardstick_code_ns") > 0.0));
    assert!(desk.manifest()["hosts"][0]["yardstick"].as_str().unwrap().starts_with("1 (rustc "));
    let summary = desk.rows("out/summary.csv");
    let adjusted = summary.iter().filter(|row| !row.text("adjusted").is_empty());
    let metrics = Vec::from_iter(adjusted.map(|row| row.text("metric")));
    assert_eq!(metrics, ["requests_per_s", "server_cpu_us_per_request"].repeat(2));
}

#[test]
fn a_resumed_run_keeps_its_gate() {
    let desk = with_pair("'select', 'native'", |it| if it == "select" { 1e3 } else { 1.0 });
    take_turn();
    let gated = ["run", "--against", "new", "--out", "later", "--fail-on-regression", "7%"];
    let mut runner = desk.spawn(&[&gated[..], &["--set", "repetitions=6"]].concat());
    eventually(|| (desk.read("later/trials.csv").lines().count() > 1).then_some(()));
    signal("INT", runner.pid());
    runner.end().fails(130, &["--resume --out later"]);
    // On a busy machine a verdict may leave the loss undecided, which the gate also refuses.
    let ended = desk.hotcold(&["run", "--resume", "--out", "later"]);
    assert!(
        matches!(ended.status, Some(1 | 125)) && flat(&ended.stdout).contains("threshold 7%"),
        "{ended:?}"
    );
}
