//! `doctor`, and what users expect of any command.

use std::process::Stdio;

use crate::support::{BRIEF, Desk, Ended};

#[test]
fn doctor_names_a_lowered_limit_and_a_missing_server_and_changes_nothing() {
    let desk = Desk::with("");
    let shown = desk
        .limited("ulimit -n 300 && export PATH=/nowhere HOTCOLD_SBIN=/nowhere", &["doctor"])
        .succeeds()
        .stdout;
    let findings = [
        "!! descriptors     300",
        "268 TCP connections",
        "!! nginx",
        "apt-get install nginx-light",
        "ok select",
        "against itself",
    ];
    for finding in findings {
        assert!(shown.contains(finding), "no `{finding}` in:\n{shown}");
    }
    assert_eq!(std::fs::read_dir(desk.path("")).unwrap().count(), 1);
}

#[test]
fn quiet_leaves_the_results_alone_and_colour_follows_the_environment() {
    let desk = Desk::with(&format!("{BRIEF}backend = \"native\"\nconnections = 10"));
    let quiet = desk.run(&["--quiet"]).succeeds();
    assert!(quiet.stderr.is_empty() && quiet.stdout.contains("req/s"));
    let is_coloured = |no_color: &str| {
        let output = desk
            .command(&["list"])
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color)
            .output()
            .unwrap();
        output.stdout.contains(&0x1b)
    };
    assert_eq!([is_coloured(""), is_coloured("1")], [true, false]);
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let desk = Desk::new();
    for arguments in [
        &["list"][..],
        &["show", "quick"],
        &["man"],
        &["schema"],
        &["completions", "bash"],
        &["run", "--dry-run"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended: Ended =
            desk.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap().into();
        assert_eq!(ended.succeeds().stderr, "");
    }
}

#[test]
fn generated_files_know_the_flags_and_the_keys() {
    let desk = Desk::new();
    assert!(
        desk.hotcold(&["completions", "zsh"]).succeeds().stdout.contains("--fail-on-regression")
    );
    assert!(desk.hotcold(&["man"]).succeeds().stdout.contains("HOTCOLD LOAD"));
    let schema: serde_json::Value =
        serde_json::from_str(&desk.hotcold(&["schema"]).succeeds().stdout).unwrap();
    for key in ["hot", "cold", "precision", "baseline", "case", "figure", "server"] {
        assert!(schema["properties"][key].is_object(), "{key}");
    }
    assert!(schema["properties"]["backend"].to_string().contains("epoll-oneshot"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs taskset"]
fn on_a_single_core_it_runs_and_says_what_that_does() {
    let desk = Desk::with(&format!("{BRIEF}backend = \"native\"\nconnections = 10"));
    let core = hotcold_sys::affinity::allowed_cores()[0];
    let shown = desk
        .limited(&format!("taskset -pc {core} $$"), &["run", "e.toml", "--out", "out"])
        .succeeds()
        .stdout;
    assert!(
        shown.contains("client-bound")
            && desk.trials().iter().all(|trial| trial.text("reason").contains("shared one core"))
    );
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs strace"]
fn a_request_costs_the_client_one_send_and_one_receive() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    let flags = "-c200 --hot=20 --client-engine=poller -d1s --timeout=20s";
    let ended = crate::load::traced(&desk, &["-ff"], &url, flags);
    let requests = crate::load::books(ended).number("completed_with_unmeasured") as usize;
    let traces = std::fs::read_dir(desk.path(""))
        .unwrap()
        .map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap());
    let calls = traces.max_by_key(|it| it.matches("GET /").count()).unwrap();
    let count = |name: &str| calls.lines().filter(|line| line.starts_with(name)).count();
    assert_eq!(calls.lines().filter(|line| line.contains("GET /")).count(), requests);
    assert!(count("sendto(") < requests + 10);
    // A reply can be read on the previous reply's event. Its own event then causes an empty read.
    assert!((requests..requests + 200).contains(&count("recvfrom(")));
    // Opening and closing a connection takes seven calls, and start-up takes some more.
    let others = calls.lines().count()
        - count("sendto(")
        - count("recvfrom(")
        - count("epoll_wait(")
        - count("epoll_pwait(");
    assert!(others < 200 * 8 + 300 && count("epoll_ctl(") <= 202, "{others}");
}
