//! Duets, and the gate that holds each point against its baseline.

use crate::support::{BRIEF, Desk, HOTCOLD, flat};

const POOL: &str = "connections = 20\nhot = 2\n";

/// Two builds of a server. The new one works three times as long as the old.
fn builds() -> Desk {
    let server = |name, work| {
        format!(
            "server.{name}.command = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}', '--work', '{work}']\n"
        )
    };
    Desk::with(&format!(
        "{BRIEF}{POOL}backend = ['old', 'new']\n{}{}",
        server("old", "1ms"),
        server("new", "3ms")
    ))
}

#[test]
fn a_duet_charges_all_cpu_time_to_all_replies_and_says_when_the_sides_are_unlike() {
    let desk = Desk::with(&format!(
        "{BRIEF}{POOL}backend = 'native'\nwork = ['1ms', '3ms']\nbaseline.work = '1ms'"
    ));
    let said = flat(&desk.run(&["--set", "schedule=duet"]).succeeds().stdout);
    assert!(
        said.contains("requests per CPU second") && said.contains("too unlike for a duet"),
        "{said}"
    );
    for trial in desk.trials() {
        trial.assert_books_balance();
        let (work, charged) = (trial.number("work_us"), trial.number("server_cpu_us_per_request"));
        assert!(work <= charged && charged < work * 2.0, "{trial:?}");
        assert!(
            trial.number("discarded_s") >= 0.0 && trial.text("wait_us").is_empty(),
            "{trial:?}"
        );
    }
}

#[test]
fn a_duet_refuses_what_it_cannot_measure() {
    let desk = Desk::with(&format!("{POOL}schedule = 'duet'\nbackend = ['native', 'control']"));
    for (set, need) in [
        ("backend=native", "two servers"),
        ("rate=100", "a closed loop"),
        ("heartbeat=1s", "no heartbeats"),
        ("server_wait=spin", "servers that rest"),
    ] {
        desk.run(&["--set", set]).fails(2, &["a duet needs", need]);
    }
    desk.run(&["--set", "backend=native", "--set", "hot=[1,2]", "--set", "baseline=hot=1"])
        .fails(2, &["only in the load"]);
}

#[test]
fn a_gate_without_a_reference_holds_each_point_against_its_baseline() {
    let desk = builds();
    desk.run(&["--fail-on-regression", "5%", "--set", "backend=old"])
        .fails(2, &["nothing to compare with"]);
    let flags = [
        "--fail-on-regression",
        "7%",
        "--set",
        "repetitions=4",
        "--metric",
        "server_cpu_us_per_request",
    ];
    let said =
        flat(&desk.run(&[&flags[..], &["--set", "duration=200ms"]].concat()).fails(1, &[]).stdout);
    assert!(said.contains("of old's server CPU per request"), "{said}");
    assert!(said.contains("Regression: against old, the CPU time per request of new"), "{said}");
    let rows = desk.rows("out/comparison/comparison.csv");
    assert!(rows.len() == 1 && rows[0].number("change") > 1.0, "{rows:?}");
    // The stored run remembers its metric and threshold, and gives the same answer.
    let again = flat(&desk.hotcold(&["compare", "out", "--out", "again"]).succeeds().stdout);
    assert!(again.contains("Regression: against old, the CPU time per request of new"), "{again}");
    assert!(again.contains("threshold 7%"), "{again}");
}

#[test]
fn the_metric_chooses_the_finding_and_has_to_have_a_direction() {
    let desk = builds();
    desk.run(&["--set", "metric=slices"]).fails(2, &["neither better nor worse"]);
    let said = flat(
        &desk.run(&["--set", "metric=latency_p50_us", "--set", "duration=200ms"]).succeeds().stdout,
    );
    assert!(said.contains("latency_p50_us") && said.contains("median latency"), "{said}");
}
