//! The processes of a user's own server: their CPU time, their output and their end.

use std::os::unix::fs::PermissionsExt;

use crate::support::processes::{descendants, is_alive, is_stopped};
use crate::support::{BRIEF, Desk, HOTCOLD, eventually, flat, signal};

/// A desk whose server is a script, which runs `before` and then serves.
fn with_script(settings: &str, before: &str) -> Desk {
    let desk = Desk::with(&format!(
        "{settings}\nbackend = 'mine'\nconnections = 10\nhot = 2\n[server.mine]\ncommand = ['sh', 'server.sh', '{{address}}']"
    ));
    desk.write("server.sh", format!("{before}\nexec $WRAPPER {HOTCOLD:?} serve --listen \"$1\""));
    desk
}

const ENDLESS: &str = "schedule = 'turns'\nrepetitions = 1\nduration = '1h'\nrate = 100";

#[test]
fn a_changed_script_cannot_resume_a_run_but_can_be_compared_with_it() {
    // A script that the wrapper writes anew each time is no part of the build.
    let desk = with_script(BRIEF, "echo \": $1\" > made.sh; sh made.sh");
    desk.write("made.sh", "");
    desk.run(&[]).succeeds();
    desk.write("server.sh", desk.read("server.sh") + "\n# rebuilt");
    desk.run(&["--resume"]).fails(2, &["script of mine has changed"]);
    let shown = desk.hotcold(&["run", "--against", "out", "--out", "new"]).succeeds().stdout;
    assert!(shown.contains("build of mine: "), "{shown}");
}

#[test]
fn a_program_that_a_wrapper_starts_may_not_change_during_a_run() {
    // The second start of the server gets another build.
    let before =
        "[ -e started ] && echo >> built\ntouch started\nexec ./built serve --listen \"$1\"";
    let desk = with_script(BRIEF, before);
    std::fs::copy(HOTCOLD, desk.path("built")).unwrap();
    for flags in [&[][..], &["--resume"]] {
        desk.run(flags).fails(3, &["script of mine changed during the run", "built"]);
        assert_eq!(desk.trials().len(), 1);
    }
}

#[test]
fn nothing_outlives_a_run_whose_processes_all_get_sigterm() {
    let desk = with_script(ENDLESS, "(trap '' TERM; exec setsid sleep 600) &");
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    let has = |all: &[(u32, String)], word| all.iter().any(|it| it.1.contains(word));
    let all = eventually(|| {
        Some(descendants(runner.pid())).filter(|it| has(it, "sleep 600") && has(it, "client"))
    });
    signal("TERM", runner.pid());
    // A worker may have exited already.
    let workers = all.iter().filter(|(_, command)| command.contains(" worker "));
    let workers = String::from_iter(workers.map(|(pid, _)| format!(" {pid}")));
    std::process::Command::new("sh")
        .args(["-c", &format!("kill {workers} 2>/dev/null")])
        .status()
        .unwrap();
    runner.end().fails(130, &[]);
    eventually(|| all.iter().all(|(pid, _)| !is_alive(*pid)).then_some(()));
}

#[test]
fn nothing_outlives_a_supervisor_that_hangs() {
    let settings = format!("{ENDLESS}\nslice = '100ms'\ntimeout = '1s'").replace("rate = 100", "");
    let desk = with_script(&settings, "sleep 600 &");
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    let has = |all: &[(u32, String)], word| all.iter().any(|it| it.1.contains(word));
    let all = eventually(|| {
        Some(descendants(runner.pid())).filter(|it| has(it, "sleep 600") && has(it, "client"))
    });
    signal("STOP", all.iter().find(|it| it.1.contains("worker server")).unwrap().0);
    runner.end().fails(3, &["hung"]);
    eventually(|| all.iter().all(|(pid, _)| !is_alive(*pid)).then_some(()));
}

#[test]
fn nothing_outlives_a_run_that_is_killed_after_ctrl_z() {
    let desk = with_script(ENDLESS, "(trap '' TERM; exec setsid sleep 600) &");
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    let (pid, has) =
        (runner.pid(), |all: &[(u32, String)], word| all.iter().any(|it| it.1.contains(word)));
    let all = eventually(|| {
        Some(descendants(pid)).filter(|it| has(it, "sleep 600") && has(it, "client"))
    });
    signal("TSTP", pid);
    eventually(|| is_stopped(pid).then_some(()));
    drop(runner);
    eventually(|| all.iter().all(|(pid, _)| !is_alive(*pid)).then_some(()));
}

#[test]
fn adopted_orphans_are_reaped_and_output_is_trimmed_while_the_server_runs() {
    let before =
        "(sleep 2; for n in $(seq 30); do (true &); done; head -c 5000000 /dev/zero; touch done) &";
    let desk = with_script(ENDLESS, before);
    std::fs::create_dir(desk.path("temporary")).unwrap();
    let mut command = desk.command(&["run", "e.toml", "--out", "out"]);
    let mut runner = crate::support::Running::start(command.env("TMPDIR", desk.path("temporary")));
    eventually(|| desk.path("done").exists().then_some(()));
    // The subshell is the server's own child, and stays a zombie.
    eventually(|| {
        (descendants(runner.pid()).iter().filter(|it| !is_alive(it.0)).count() <= 1).then_some(())
    });
    let bytes = || -> u64 {
        let directories = std::fs::read_dir(desk.path("temporary")).unwrap().flatten();
        directories
            .filter_map(|it| it.path().join("stdout").metadata().ok())
            .map(|it| it.len())
            .sum()
    };
    eventually(|| (bytes() <= 1 << 20).then_some(()));
    signal("INT", runner.pid());
    runner.end().fails(130, &[]);
}

#[test]
#[ignore = "needs perl"]
fn cpu_time_that_the_kernel_discards_is_missing_and_not_too_low() {
    // Many children that are too brief to be seen, and a few that live longer.
    for (life, gap) in [(0.0, 0.005), (0.3, 0.2)] {
        let before = format!(
            "perl -e '$SIG{{CHLD}} = \"IGNORE\"; sub nap {{ select undef, undef, undef, shift }}\n\
             while (1) {{ fork or do {{ nap({life}); exit }}; nap({gap}) }}' &"
        );
        let desk = with_script("repetitions = 1\nduration = '1s'", &before);
        let shown = flat(&desk.run(&[]).succeeds().stdout);
        assert!(shown.contains("the CPU time of mine could not be counted"), "{shown}");
        let trial = &desk.trials()[0];
        assert_eq!((trial.text("server_cpu_us_per_request"), trial.text("other_cpu")), ("", ""));
    }
}

#[test]
#[ignore = "needs perl"]
fn the_forks_of_other_programs_do_not_cost_a_server_its_cpu_time() {
    let before = "perl -e '$SIG{CHLD} = \"IGNORE\"; sleep 600' &\nsleep 0.3";
    let desk = with_script("repetitions = 1\nduration = '1s'", before);
    let mut forker = std::process::Command::new("sh");
    let _forker =
        crate::support::Running::start(forker.args(["-c", "while sleep 0.005; do :; done"]));
    desk.run(&[]).succeeds();
    assert!(desk.trials()[0].number("server_cpu_us_per_request") > 0.0);
}

#[test]
#[ignore = "needs nginx"]
fn a_temporary_directory_that_a_real_server_cannot_enter_is_named() {
    let desk = Desk::with(&format!("{BRIEF}backend = 'nginx'\nconnections = 5\nhot = 1"));
    std::fs::set_permissions(desk.path(""), std::fs::Permissions::from_mode(0o700)).unwrap();
    let ended = desk.limited("export TMPDIR=$PWD", &["run", "e.toml", "--out", "out"]);
    match hotcold_sys::process_tree::is_root() {
        true => ended.fails(3, &["cannot enter", "TMPDIR"]),
        false => ended.succeeds(),
    };
}

#[test]
#[ignore = "needs lighttpd"]
fn lighttpds_descriptors_are_checked_when_planning() {
    let desk = Desk::with("backend = 'lighttpd-poll'\nconnections = 600\nhot = 1");
    desk.limited("ulimit -n 1000", &["run", "e.toml", "--dry-run"]).fails(3, &["2 descriptors"]);
}
