//! `compare`, the gate, and `precision`.

use crate::support::{BRIEF, Desk, flat};

const EXPERIMENT: &str =
    "backend = [\"select\", \"poll\", \"native\"]\nconnections = 20\nhot = [1, 2]\n";

/// Copies the run `out` without its noise or its yardsticks, and scales each backend's speed by
/// `speed`.
pub fn copy(desk: &Desk, name: &str, label: &str, speed: impl Fn(&str) -> f64) {
    std::fs::create_dir(desk.path(name)).unwrap();
    let mut manifest = desk.manifest();
    (manifest["label"], manifest["hosts"][0]["governor"]) =
        (label.into(), format!("of {label}").into());
    desk.write(&format!("{name}/run.json"), manifest.to_string());
    let mut writer = csv::Writer::from_path(desk.path(name).join("trials.csv")).unwrap();
    let header: Vec<String> = desk.trials()[0].0.keys().cloned().collect();
    writer.write_record(&header).unwrap();
    for row in desk.trials() {
        let backend = if ["select", "poll", "control"].contains(&row.text("backend")) {
            row.text("backend")
        } else {
            "native"
        };
        let own = speed(backend) * (1.0 + 0.0005 * row.number("repetition") * backend.len() as f64);
        let cell = |column: &String| match column.as_str() {
            "requests_per_s" => own.to_string(),
            "relative_throughput" => {
                if backend == "native" { 1.0 } else { own / speed("native") }.to_string()
            }
            "verdict" | "relative_verdict" => "ok".into(),
            "steal_cpu" | "other_cpu" => "0".into(),
            other if other.starts_with("yardstick_") => String::new(),
            other => row.text(other).into(),
        };
        writer.write_record(header.iter().map(cell)).unwrap();
    }
}

#[test]
fn the_gate_has_the_exit_statuses_that_git_bisect_needs() {
    let desk = Desk::with(&format!("{BRIEF}{EXPERIMENT}"));
    desk.run(&["--set", "repetitions=3"]).succeeds();
    let slower = |slow: &'static str| move |backend: &str| if backend == slow { 0.8 } else { 1.0 };
    copy(&desk, "old", "=old", |_| 1.0);
    copy(&desk, "same", "same", |_| 1.3);
    copy(&desk, "worse", "<b>worse", slower("poll"));
    copy(&desk, "baseline", "baseline", slower("native"));
    let gate = |runs: &[&str]| {
        desk.hotcold(&[&["compare"], runs, &["--out", "c", "--fail-on-regression", "5%"]].concat())
    };

    let drifted = flat(&gate(&["old", "same"]).succeeds().stdout);
    assert!(drifted.starts_with("Clean") && drifted.contains("Nothing is adjusted"), "{drifted}");
    assert!(gate(&["old", "baseline"]).fails(125, &[]).stdout.contains("moved up together"));
    assert!(
        gate(&["old", "same", "--metric", "requests_per_s"])
            .fails(125, &[])
            .stdout
            .contains("drift")
    );
    desk.hotcold(&["compare", "old", "worse", "--out", "c"]).succeeds();
    let shown = gate(&["old", "worse"]).fails(1, &[]).stdout;
    assert!(
        shown.contains("-20.0%") && shown.contains("governor: of =old -> of <b>worse"),
        "{shown}"
    );
    let mut prose = shown.lines().filter(|line| !line.starts_with("  hotcold "));
    assert!(prose.all(|line| line.chars().count() <= 72), "{shown}");
    let rows = desk.rows("c/comparison.csv");
    let results: Vec<&str> = rows.iter().map(|row| row.text("result")).collect();
    assert_eq!(results, ["clean", "clean", "regression", "regression", "baseline", "baseline"]);
    assert_eq!(
        (rows[2].text("reference"), (rows[2].number("change") * 1e6).round()),
        ("'=old", -200_000.0)
    );
    assert!(
        ["c/report.html", "c/plots/comparison.svg"]
            .map(|file| desk.read(file))
            .iter()
            .all(|text| text.contains("&lt;b&gt;worse") && !text.contains("<b>"))
    );

    // With two runs on each side, a slowdown of the baseline itself is detected.
    copy(&desk, "old2", "=old", |_| 1.002);
    copy(&desk, "baseline2", "baseline", |backend| 1.002 * slower("native")(backend));
    assert!(
        gate(&["old", "baseline", "old2", "baseline2"])
            .fails(1, &[])
            .stdout
            .contains("baseline (2 runs)")
    );
    gate(&["old", "old2", "baseline", "baseline2", "same"]).fails(2, &["same has one run"]);
    gate(&["old", "old2"]).fails(2, &["no other side"]);
    gate(&["old", "old", "same"]).fails(2, &["named twice"]);
    gate(&["old", "same", "--metric", "sent"]).fails(2, &["neither better nor worse"]);
}

#[test]
fn runs_that_cannot_be_compared_are_refused_with_the_cause() {
    let desk = Desk::with(&format!("{BRIEF}{EXPERIMENT}"));
    desk.run(&[]).succeeds();
    desk.hotcold(&["run", "e.toml", "--out", "other", "--set", "hot=3"]).succeeds();
    desk.hotcold(&["compare", "out", "other"]).fails(2, &["no point in common", "3 hot"]);
    desk.hotcold(&["run", "--against", "out", "--set", "hot=3"]).fails(2, &["no point in common"]);
    desk.hotcold(&["compare", "out", "out/plots"]).fails(2, &["not a run"]);
    desk.write(
        "other/run.json",
        desk.read("other/run.json").replace("\"complete\"", "\"running\""),
    );
    desk.hotcold(&["compare", "out", "other"]).fails(2, &["unfinished", "--resume"]);
    assert!(!desk.path("results").exists());

    let again = desk
        .hotcold(&["run", "--against", "out", "--out", "new", "--set", "hot=2,3"])
        .succeeds()
        .stdout;
    assert!(
        again.contains("3 points of out could not be matched")
            && again.contains("3 points of new could"),
        "{again}"
    );
    assert_eq!(desk.rows("new/comparison/comparison.csv").len(), 3);
    desk.limited("ulimit -n 40", &["run", "--against", "out", "--fail-on-regression"])
        .fails(125, &["descriptors"]);
}

#[test]
fn a_precision_adds_repetitions_up_to_its_cap_and_says_so() {
    let desk =
        Desk::with(&format!("{BRIEF}{EXPERIMENT}precision = \"0.001%\"\nmax_repetitions = 7"));
    assert!(
        desk.run(&["--set", "hot=2"]).succeeds().stdout.contains("cap of 7 repetitions was hit")
    );
    assert_eq!(desk.trials().len(), 21);
    desk.hotcold(&["run", "--resume", "--out", "out"]).succeeds();
    assert_eq!(desk.trials().len(), 21);
}
