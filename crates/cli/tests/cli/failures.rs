//! However a run ends, its finished trials are kept, its workers exit, and `--resume` completes it.

use std::collections::HashSet;

use crate::support::processes::{descendants, is_alive};
use crate::support::{Desk, Running, eventually, signal};

const EXPERIMENT: &str = "repetitions = 5\nduration = \"100ms\"\nbackend = [\"select\", \"native\"]\nconnections = 50\nhot = [1, 5]\n";

/// A run that has saved its first trials and is far from done.
fn under_way(desk: &Desk, more: &[&str]) -> Running {
    let runner = desk.spawn(&[&["run", "e.toml", "--out", "out"], more].concat());
    eventually(|| (desk.read("out/trials.csv").lines().count() > 4).then_some(()));
    runner
}

fn assert_resumes_to_each_trial_once(desk: &Desk, kept: usize) {
    let first: Vec<String> =
        desk.read("out/trials.csv").lines().take(1 + kept).map(String::from).collect();
    desk.hotcold(&["run", "--resume", "--out", "out"]).succeeds();
    assert!(desk.read("out/trials.csv").lines().take(1 + kept).eq(&first));
    for rows in [desk.trials(), desk.rows("out/latency.csv")] {
        let distinct: HashSet<_> = rows
            .iter()
            .map(|row| ["backend", "hot", "repetition"].map(|column| row.text(column)))
            .collect();
        assert_eq!((rows.len(), distinct.len()), (20, 20));
    }
    assert_eq!(desk.manifest()["state"], "complete");
}

#[test]
fn a_killed_runner_leaves_no_worker_and_a_torn_row_is_measured_again() {
    let desk = Desk::with(EXPERIMENT);
    let mut runner = under_way(&desk, &[]);
    let workers =
        eventually(|| Some(descendants(runner.pid())).filter(|workers| workers.len() == 5));
    signal("STOP", runner.pid());
    desk.hotcold(&["run", "--resume", "--out", "out"]).fails(2, &["still going"]);
    drop(runner);
    eventually(|| workers.iter().all(|(pid, _)| !is_alive(*pid)).then_some(()));

    // One whole batch, then one and a half rows of the next.
    let saved = desk.read("out/trials.csv");
    let lines: Vec<&str> = saved.lines().take(5).collect();
    let of_next = |line: &str| line.replacen(",0.02,1,", ",0.02,2,", 1);
    assert_ne!(of_next(lines[1]), lines[1]);
    desk.write(
        "out/trials.csv",
        format!("{}\n{}\n{}", lines.join("\n"), of_next(lines[1]), &lines[2][..150]),
    );
    assert_resumes_to_each_trial_once(&desk, 4);
}

#[test]
fn ctrl_c_keeps_the_trials_and_resume_refuses_any_change() {
    let desk = Desk::with(EXPERIMENT);
    let mut runner = under_way(&desk, &[]);
    signal("INT", runner.pid());
    runner.end().fails(130, &["Kept", "--resume --out out"]);
    assert_eq!(desk.manifest()["state"], "interrupted");
    assert!(!desk.rows("out/summary.csv").is_empty());

    desk.run(&["--resume", "--set", "duration=50ms"]).fails(2, &["has changed", "duration"]);
    desk.run(&["--resume", "--set", "hot=1,6"]).fails(2, &["has changed", "points"]);
    let stored = desk.manifest();
    for (field, words) in
        [("/hosts/0/kernel", "began on the kernel other"), ("/build/sha256", "another build")]
    {
        let mut changed = stored.clone();
        *changed.pointer_mut(field).unwrap() = "other".into();
        desk.write("out/run.json", changed.to_string());
        desk.run(&["--resume"]).fails(2, &[words]);
    }
    desk.write("out/run.json", stored.to_string());
    assert_resumes_to_each_trial_once(&desk, desk.trials().len());
}

#[test]
fn a_worker_that_dies_or_hangs_is_named_and_the_trials_are_kept() {
    let harm = |desk: Desk, role: &str, name: &str, words: &str| {
        let mut runner = under_way(
            &desk,
            &["--set", "repetitions=100", "--set", "duration=500ms", "--set", "timeout=300ms"],
        );
        let workers =
            eventually(|| Some(descendants(runner.pid())).filter(|workers| workers.len() == 5));
        let is_wanted = |(_, command): &(u32, String)| command.contains(&format!("worker {role}"));
        signal(name, eventually(|| descendants(runner.pid()).into_iter().find(is_wanted)).0);
        runner.end().fails(3, &[&format!("the {role} worker for "), words, "while ", "--resume"]);
        assert!(desk.trials().len() >= 4 && workers.iter().all(|(pid, _)| !is_alive(*pid)));
        assert_eq!(desk.manifest()["state"], "failed");
    };
    std::thread::scope(|scope| {
        for role in ["server", "client"] {
            let (first, second) = (Desk::with(EXPERIMENT), Desk::with(EXPERIMENT));
            scope.spawn(move || harm(first, role, "KILL", "SIGKILL"));
            scope.spawn(move || harm(second, role, "STOP", "hung"));
        }
    });
}

#[test]
fn a_write_that_fails_leaves_whole_rows() {
    // In blocks of 512 bytes: enough for run.json, and too little for all trials.
    let desk = Desk::with(EXPERIMENT);
    let arguments =
        ["run", "e.toml", "--out", "out", "--set", "repetitions=50", "--set", "duration=5ms"];
    desk.limited("ulimit -f 24", &arguments).fails(3, &["cannot write out/", "Kept"]);
    let kept = desk.trials().len();
    assert!(kept > 0 && kept.is_multiple_of(4));
}
