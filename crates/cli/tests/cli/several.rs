//! `runs`, `table`, and `plot` and `report` of several runs.

use std::fs;

use serde_json::{Value, json};

use crate::promises::with_stored;
use crate::support::{Desk, Row, flat};

const OLD_KERNEL: &str = "7.3.0-fc-v793";

/// Copies the release's run `old` to `runs/NAME`, as if it had been made on that day of a month.
fn variant(desk: &Desk, name: &str, day: u32, change: impl Fn(&mut Value)) {
    let to = desk.path("runs").join(name);
    fs::create_dir_all(&to).unwrap();
    for file in fs::read_dir(desk.path("old")).unwrap().flatten() {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
    let mut manifest: Value = serde_json::from_str(&desk.read("old/run.json")).unwrap();
    manifest["started"] = json!(format!("2026-01-{day:02}T00:00:00Z"));
    change(&mut manifest);
    fs::write(to.join("run.json"), manifest.to_string()).unwrap();
}

fn labelled(label: &'static str) -> impl Fn(&mut Value) {
    move |manifest| manifest["label"] = json!(label)
}

fn listed(desk: &Desk, folder: &str) -> (Vec<Value>, String) {
    let ended = desk.hotcold(&["runs", folder, "--json"]).succeeds();
    (serde_json::from_str(&ended.stdout).unwrap(), flat(&ended.stderr))
}

/// The table of select's ratio at 1 % hot, and the warnings.
fn tabulated(desk: &Desk, runs: &[&str]) -> (Vec<Row>, String) {
    let flags = "--metric relative_throughput --where backend=select --where hot=1% --format csv";
    let arguments = [&["table"], runs, &Vec::from_iter(flags.split(' '))].concat();
    let ended = desk.hotcold(&arguments).succeeds();
    desk.write("table.csv", ended.stdout);
    (desk.rows("table.csv"), flat(&ended.stderr))
}

fn stored_ratio(desk: &Desk, run: &str) -> Row {
    let is_it = |row: &Row| {
        ["backend", "hot", "metric"].map(|key| row.text(key))
            == ["select", "1%", "relative_throughput"]
    };
    desk.rows(&format!("{run}/summary.csv")).into_iter().find(is_it).unwrap()
}

fn assert_same_estimate(ours: &Row, stored: &Row) {
    for column in ["estimate", "ci_low", "ci_high", "n"] {
        let (ours, stored) = (ours.number(column), stored.number(column));
        assert!((ours - stored).abs() <= stored.abs() * 1e-6, "{column}: {ours} and {stored}");
    }
}

#[test]
fn a_run_of_the_first_release_and_one_of_today_are_shown_together_but_not_pooled() {
    crate::support::take_turn();
    let desk = with_stored("plain");
    variant(&desk, "then", 1, labelled("same"));
    let manifest: Value = serde_json::from_str(&desk.read("old/run.json")).unwrap();
    desk.write("e.toml", manifest["experiment"]["source"].as_str().unwrap());
    desk.hotcold(&["run", "e.toml", "--label", "same", "--out", "runs/now"]).succeeds();

    let (runs, _) = listed(&desk, "runs");
    assert_eq!([&runs[0]["directory"], &runs[1]["directory"]], ["runs/now", "runs/then"]);
    for run in &runs {
        let trials = desk.rows(&format!("{}/trials.csv", run["directory"].as_str().unwrap()));
        assert_eq!(run["trials"], trials.len());
        assert_eq!(run["trials_ok"], trials.iter().filter(|it| it.text("verdict") == "ok").count());
    }
    assert_eq!(runs[1]["kernel"], OLD_KERNEL);
    assert!(desk.hotcold(&["runs", "runs"]).succeeds().stdout.contains("(old method)"));

    let (table, warnings) = tabulated(&desk, &["runs"]);
    assert!(warnings.contains("differ in method"), "{warnings}");
    assert_eq!([table[0].text("label"), table[1].text("label")], ["same (old method)", "same"]);
    assert_same_estimate(&table[1], &stored_ratio(&desk, "runs/now"));

    let before = desk.read("runs/now/report.html");
    desk.hotcold(&["plot", "runs", "--out", "figures"]).succeeds();
    assert!(desk.read("figures/throughput-by-run.svg").contains("(old method)"));
    let drawn = desk.rows("figures/throughput-by-run.csv");
    for row in &table {
        let keys = ["label", "backend", "hot", "metric"];
        let is_it = |it: &&Row| keys.iter().all(|key| it.text(key) == row.text(key));
        assert_same_estimate(drawn.iter().find(is_it).unwrap(), row);
    }
    let page = desk.hotcold(&["report", "runs"]).succeeds().stdout;
    assert!(page.starts_with("results/report-"), "{page}");
    let page = desk.read(page.trim());
    for words in ["What differs", "We measured", "hotcold run ./e.toml --label same"] {
        assert!(page.contains(words), "no `{words}`");
    }
    assert_eq!(desk.read("runs/now/report.html"), before);
}

#[test]
fn one_label_pools_only_on_one_kernel_and_machine() {
    let desk = with_stored("plain");
    variant(&desk, "a", 1, |_| ());
    variant(&desk, "b", 2, |_| ());
    variant(&desk, "kernel", 3, |it| it["hosts"][0]["kernel"] = json!("6.1.0"));
    variant(&desk, "machine", 4, |it| it["hosts"][0]["cores"] = json!(64));
    let (table, warnings) = tabulated(&desk, &["runs"]);
    assert!(warnings.contains("differ in kernel and machine"), "{warnings}");
    let mut pools = Vec::from_iter(table.iter().map(|it| (it.text("kernel"), it.text("runs"))));
    pools.sort_unstable();
    assert_eq!(pools, [("6.1.0", "1"), (OLD_KERNEL, "1"), (OLD_KERNEL, "2")]);
    assert_eq!(table.iter().filter(|row| row.text("label").contains("64 cores")).count(), 1);
}

#[test]
fn a_run_counts_once_under_any_name() {
    let desk = with_stored("plain");
    variant(&desk, "a", 1, |_| ());
    variant(&desk, "copy", 1, |_| ());
    std::os::unix::fs::symlink("a", desk.path("runs/link")).unwrap();
    std::os::unix::fs::symlink(".", desk.path("runs/loop")).unwrap();
    std::os::unix::fs::symlink("nowhere", desk.path("runs/dangling")).unwrap();
    assert_eq!(listed(&desk, "runs").0.len(), 2);
    let (table, warnings) = tabulated(&desk, &["runs/a", "runs/../runs/a/", "runs/link", "runs"]);
    assert!(warnings.contains("runs/copy is a copy of runs/a"), "{warnings}");
    assert_eq!((table.len(), table[0].text("runs")), (1, "1"));

    variant(&desk, "early", 1, |it| it["state"] = json!("running"));
    let trials = desk.read("old/trials.csv");
    desk.write("runs/early/trials.csv", trials.split_inclusive('\n').take(10).collect::<String>());
    fs::remove_file(desk.path("runs/early/latency.csv")).unwrap();
    let (table, warnings) = tabulated(&desk, &["runs/early", "runs/a"]);
    assert!(warnings.contains("runs/early is a copy of runs/a"), "{warnings}");
    assert_eq!(table[0].text("n"), "2");
}

#[test]
fn pooled_runs_that_were_not_measured_alike_get_a_warning() {
    let desk = with_stored("plain");
    variant(&desk, "a", 1, |it| it["hosts"][0]["governor"] = json!("performance"));
    variant(&desk, "b", 2, |it| it["hosts"][0]["governor"] = json!("performance"));
    variant(&desk, "c", 3, |it| it["hosts"][0]["governor"] = json!("powersave"));
    assert_eq!(tabulated(&desk, &["runs/a", "runs/b"]).1, "");
    let (_, warnings) = tabulated(&desk, &["runs"]);
    assert!(warnings.contains("although they differ in governor"), "{warnings}");
}

#[test]
fn labels_across_kernels_share_one_figure_which_names_an_emulation() {
    let desk = with_stored("plain");
    variant(&desk, "a", 1, labelled("A"));
    variant(&desk, "b", 2, labelled("B"));
    variant(&desk, "a-old", 3, |it| {
        labelled("A")(it);
        it["hosts"][0]["kernel"] = json!("6.1.0");
        it["programs"]["poll"]["emulated_over"] = json!("epoll");
    });
    desk.hotcold(&["plot", "runs", "--out", "figures"]).succeeds();
    let drawn = desk.rows("figures/throughput-by-run.csv");
    let series =
        std::collections::HashSet::<_>::from_iter(drawn.iter().map(|it| it.text("series")));
    assert_eq!(series.len(), 3, "{series:?}");
    let table = desk.hotcold(&["table", "runs", "--columns", "label"]).succeeds().stdout;
    assert!(table.contains("poll (emulated in A, 6.1.0"), "{table}");
}

#[test]
fn a_bad_run_is_named_with_its_fault_and_the_good_ones_are_listed() {
    let desk = with_stored("plain");
    fs::create_dir(desk.path("empty")).unwrap();
    for command in ["runs", "plot", "table", "report"] {
        desk.hotcold(&[command, "empty"]).fails(2, &["empty is not a run"]);
    }
    variant(&desk, "good", 1, labelled("good"));
    variant(&desk, "halted", 2, |it| it["state"] = json!("interrupted"));
    variant(&desk, "short", 3, labelled("short"));
    let trials = desk.read("old/trials.csv");
    desk.write("runs/short/trials.csv", trials.split_inclusive('\n').take(10).collect::<String>());
    fs::remove_file(desk.path("runs/short/latency.csv")).unwrap();
    desk.write("runs/trials.csv", "notes");
    let (_, warnings) = tabulated(&desk, &["runs"]);
    let lacks = "runs/short/trials.csv lacks trials";
    for words in ["runs/halted is unfinished", lacks, "runs has trials.csv but no run.json"] {
        assert!(warnings.contains(words), "{warnings}");
    }
    assert!(flat(&desk.hotcold(&["plot", "runs/short"]).succeeds().stderr).contains(lacks));

    variant(&desk, "torn", 4, |_| ());
    desk.write("runs/torn/run.json", "{\"format\": 1, ");
    let (runs, warnings) = listed(&desk, "runs");
    let states = Vec::from_iter(runs.iter().map(|run| run["state"].as_str().unwrap()));
    assert_eq!(states, ["damaged", "interrupted", "complete"]);
    assert!(warnings.contains("runs/torn/run.json"), "{warnings}");
    desk.hotcold(&["plot", "runs"]).fails(2, &["runs/torn/run.json"]);
    assert!(!desk.path("results").exists());
}

#[test]
fn runs_of_unrelated_experiments_are_refused_and_so_is_output_inside_a_run() {
    let desk = with_stored("plain");
    variant(&desk, "a", 1, labelled("a"));
    let other = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases/9c4946d/real-server");
    for command in ["plot", "report"] {
        desk.hotcold(&[command, "runs/a", other]).fails(2, &["runs/a", "real-server", "common"]);
        let inside = [command, "runs/a", "old", "--out", "old/new/figures"];
        desk.hotcold(&inside).fails(2, &["inside the run"]);
        let roundabout = [command, "runs/a", "old", "--out", "absent/../old"];
        desk.hotcold(&roundabout).fails(2, &["inside the run"]);
        desk.hotcold(&[command, "runs/a", "old", other]).fails(2, &["real-server", "common"]);
    }
    desk.write("estimates.csv", "mine");
    desk.hotcold(&["report", "runs/a", "old", "--out", "."]).fails(2, &["would be overwritten"]);
    assert!(!desk.path("old/new").exists());
}

#[test]
fn the_notes_of_a_table_of_unlike_runs_hold_for_every_row() {
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/../../results/reference");
    let [capacity, quick] = ["capacity", "quick"].map(|name| format!("{reference}/{name}"));
    let table = flat(&Desk::new().hotcold(&["table", &capacity, &quick]).succeeds().stdout);
    for words in ["closed loop", "10 ms (where it applies)"] {
        assert!(table.contains(words), "{table}");
    }
}

#[test]
fn labels_stay_text_in_every_output() {
    let desk = with_stored("plain");
    variant(&desk, "a", 1, labelled("=1+1|<script>*x*"));
    variant(&desk, "b", 2, labelled("red\u{1b}[31m\nline"));
    let printed = |arguments: &[&str]| desk.hotcold(arguments).succeeds().stdout;
    for format in ["text", "markdown", "latex", "csv"] {
        assert!(!printed(&["table", "runs", "--format", format]).contains('\u{1b}'));
    }
    let list = printed(&["runs", "runs"]);
    assert!(!list.contains('\u{1b}') && list.contains("=1+1|<script>*x*"), "{list}");
    let markdown = printed(&["table", "runs", "--format", "markdown"]);
    assert!(markdown.contains(r"1\|\<script\>\*x\*"), "{markdown}");
    assert!(tabulated(&desk, &["runs"]).0[0].text("label").starts_with("'=1+1"));

    printed(&["report", "runs", "--out", "out"]);
    printed(&["plot", "runs", "--out", "figures"]);
    for file in ["out/report.html", "figures/throughput-by-run.svg"] {
        let text = desk.read(file);
        assert!(text.contains("&lt;script&gt;") && !text.contains("<script>*x*"), "{file}");
    }
    let drawn = desk.rows("figures/throughput-by-run.csv");
    assert!(drawn[0].text("series").starts_with("'=1+1"));
}
