//! Measuring in slices gives the result that each rig has alone under steady load, or the run says
//! why it cannot.

use crate::promises::with_stored;
use crate::support::{BRIEF, Desk, HOTCOLD, eventually, flat, take_turn};

/// An experiment that compares the native backend with a `hotcold serve` that `script` controls.
fn beside(script: &str) -> Desk {
    let script = format!("\"$0\" serve --listen \"$1\" & server=$!; {script}");
    Desk::with(&format!(
        "{BRIEF}backend = ['native', 'mine']\nconnections = 20\nhot = 4\n\
         [server.mine]\ncommand = ['sh', '-c', {script:?}, {HOTCOLD:?}, '{{address}}']"
    ))
}

#[test]
fn a_server_with_work_on_a_timer_gets_one_window_of_whole_seconds() {
    let desk = beside("while sleep 0.3; do i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; done");
    assert!(
        flat(&desk.run(&["--set", "schedule=auto", "--set", "repetitions=1"]).succeeds().stdout)
            .contains("mine was measured alone")
    );
    for trial in desk.trials().iter().filter(|trial| trial.text("backend") == "mine") {
        assert!(trial.number("slices") == 1.0 && trial.number("measured_s") >= 1.0, "{trial:?}");
        assert!(trial.number("relative_throughput") > 0.0);
    }
}

#[test]
fn a_server_that_is_busy_between_the_turns_that_it_was_given_is_unsteady() {
    let desk = beside("while :; do :; done");
    desk.run(&["--set", "duration=300ms"]).succeeds();
    for trial in desk.trials() {
        assert!(trial.text("verdict") == "client-bound" || trial.text("verdict") == "unsteady");
        assert!(trial.text("reason").contains("set `schedule = \"alone\"`"), "{trial:?}");
    }
}

#[test]
fn a_killed_run_resumes_with_its_trials_and_its_schedule() {
    // The server has lost its habit when the run resumes, so a second watch would choose otherwise.
    let desk = beside("[ -e calm ] || while :; do :; done; wait");
    let runner = desk.spawn(&["run", "e.toml", "--out", "out", "--set", "schedule=auto"]);
    eventually(|| (desk.read("out/trials.csv").lines().count() > 2).then_some(()));
    drop(runner);
    let saved = desk.trials();
    assert_eq!((saved.len(), &desk.manifest()["schedules"]["mine"]), (2, &"alone".into()));
    desk.write("calm", "");
    desk.hotcold(&["run", "--resume", "--out", "out"]).succeeds();
    assert_eq!(desk.trials()[..2], saved);
    assert_eq!(
        (desk.trials()[3].text("backend"), desk.trials()[3].number("slices")),
        ("mine", 1.0)
    );
    assert!(desk.trials()[3].number("measured_s") >= 1.0);
}

#[test]
fn a_window_shorter_than_a_request_is_lengthened_and_counts_no_more_than_fits() {
    let desk = Desk::with(&format!("{BRIEF}backend = 'native'\nconnections = 1\nwork = '90ms'"));
    let shown = flat(&desk.run(&["--set", "repetitions=1"]).succeeds().stdout);
    assert!(shown.contains("the window was lengthened"), "{shown}");
    let trial = &desk.trials()[0];
    assert!(trial.number("requests_per_s") <= 1.01 / 0.09 && trial.number("completed") >= 2.0);
}

#[test]
fn a_slice_too_short_for_the_pool_is_lengthened_and_a_rate_too_low_for_the_window_is_unsteady() {
    let desk = Desk::with(&format!("{BRIEF}backend = 'native'\nconnections = 10\nslice = '1ms'"));
    assert!(flat(&desk.run(&[]).succeeds().stdout).contains("the slices were lengthened"));

    let sparse = "rate = 10\narrivals = 'uniform'\nbackend = 'native'\nconnections = 10";
    let desk = Desk::with(&format!("{BRIEF}{sparse}"));
    desk.run(&["--set", "duration=250ms"]).succeeds();
    assert!(desk.trials().iter().all(|trial| trial.text("verdict") != "ok"));
    for row in desk.rows("out/summary.csv") {
        assert_eq!(row.number("n_not_ok"), 2.0);
    }
}

#[test]
fn the_clients_wait_is_stored_as_what_it_came_to_and_efficiency_is_paired() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['select', 'native']\nconnections = 20\nhot = 2\nclient_wait = ['auto', 'spin', 'sleep']"
    ));
    desk.run(&[]).succeeds();
    let trials = desk.trials();
    assert_eq!(trials.len(), 8);
    for trial in &trials {
        assert!(["spin", "sleep"].contains(&trial.text("client_wait")));
        let baseline = trials.iter().find(|other| {
            let same = |column| other.text(column) == trial.text(column);
            other.text("backend") != "select" && same("client_wait") && same("repetition")
        });
        let cpu = "server_cpu_us_per_request";
        let ratio = baseline.unwrap().number(cpu) / trial.number(cpu);
        assert!((trial.number("relative_efficiency") / ratio - 1.0).abs() < 1e-6);
    }
}

#[test]
fn at_a_fixed_rate_the_closing_table_shows_efficiency() {
    let desk = Desk::with(&format!("{BRIEF}connections = 20\nhot = 20\nrate = 1000"));
    let shown = desk.run(&["--set", "duration=200ms"]).succeeds().stdout;
    assert!(shown.contains("µs CPU") && flat(&shown).contains("compare efficiency"), "{shown}");
}

#[test]
fn runs_of_different_methods_show_their_changes_but_cannot_pass_a_gate() {
    take_turn();
    let desk = with_stored("plain");
    let gated = ["run", "--against", "old", "--out", "out", "--fail-on-regression", "99%"];
    let shown = flat(&desk.hotcold(&gated).fails(125, &[]).stdout);
    assert!(shown.contains("method: 1 -> 3") && shown.contains("the method differs"), "{shown}");
    let rows = desk.rows("out/comparison/comparison.csv");
    for row in rows.iter().filter(|row| row.text("backend") == "select") {
        assert!(row.text("result") == "undecided" && row.number("change").is_finite());
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root, to make a cgroup"]
fn under_a_cpu_quota_no_trial_is_ok_and_every_command_names_the_quota() {
    struct Cgroup(String);
    impl Drop for Cgroup {
        fn drop(&mut self) {
            crate::support::eventually(|| std::fs::remove_dir(&self.0).ok());
        }
    }
    let is_version_1 = std::path::Path::new("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists();
    let (root, file) = if is_version_1 { ("/cpu", "cpu.cfs_quota_us") } else { ("", "cpu.max") };
    let path = format!("/sys/fs/cgroup{root}/hotcold-test-{}", std::process::id());
    std::fs::create_dir(&path).unwrap();
    let cgroup = Cgroup(path);
    std::fs::write(format!("{}/{file}", cgroup.0), "25000").unwrap();

    let desk = Desk::with(&format!("{BRIEF}backend = 'native'\nconnections = 20\nhot = 10"));
    let enter = format!("echo $$ > {}/cgroup.procs", cgroup.0);
    let run = ["run", "e.toml", "--out", "out", "--set", "duration=500ms"];
    for command in [&["doctor"][..], &[&run[..], &["--dry-run"]].concat(), &run] {
        let shown = flat(&desk.limited(&enter, command).succeeds().stdout);
        assert!(shown.contains("0.25 cores") && shown.contains("--cpus"), "{shown}");
    }
    for trial in desk.trials() {
        assert_eq!((trial.text("verdict"), trial.text("client_wait")), ("throttled", "sleep"));
        assert!(trial.number("throttled_share") > 0.0 && trial.text("reason").contains("quota"));
    }
}
