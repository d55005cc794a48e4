//! `--count`, under real QEMU. These are counts, so the host's speed plays no part in them.

use std::process::Command;

use crate::guests::{add_kernels, header};
use crate::support::{Desk, flat};

const COUNT: &str = "guest_instructions_per_request";
const SMALL: &str =
    "repetitions = 2\nduration = '100ms'\nconnections = 200\nhot = 10\nrotation = 'never'\n";

/// A desk with Debian's kernels, and with planted.c as a server of each of its kinds.
fn with_planted(more: &str) -> Desk {
    let server = |kind| format!("server.{kind}.command = ['./planted', '{{port}}', '{kind}']\n");
    let servers = ["plain", "loop", "doze", "nap", "endless"].map(server).concat();
    let desk = add_kernels(Desk::with(&format!("{SMALL}{more}\n{servers}")));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planted.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-pthread", source, "-o", "planted"]).current_dir(desk.path(""));
    assert!(compiler.status().unwrap().success());
    desk
}

#[test]
fn what_cannot_be_counted_is_refused_before_any_boot() {
    let desk = Desk::with(&format!("{SMALL}backend = 'epoll'\n"));
    desk.write("image", header());
    for (set, cause) in [
        ("rate=100", "idle between requests"),
        ("hot=0", "nothing hot"),
        ("heartbeat=1s", "goes by the clock"),
        ("server_wait=spin", "a server that spins"),
        ("client_wait=spin", "a client that spins"),
        ("server_threads=2", "one CPU"),
        ("guest_cores=2", "several `guest_cores`"),
        ("schedule=alone", "`schedule`"),
        ("metric=latency_p99_us", "has no latency_p99_us"),
        ("backend=nginx", "cannot run in a guest"),
    ] {
        desk.run(&["--kernel", "image", "--count", "--set", set]).fails(2, &[cause]);
    }
    desk.run(&["--set", "guest_accelerator=count"]).fails(2, &["--kernel"]);
    assert!(!desk.path("out").exists());
}

#[test]
#[ignore = "needs QEMU, Debian's cloud kernels and a C compiler"]
fn a_count_finds_a_planted_loop_and_a_dearer_allocator() {
    let desk = with_planted("backend = ['plain', 'loop', 'doze', 'poll']\nbaseline = 'plain'");
    let guests =
        ["--kernel", "6.1", "--append", "", "--append", "nokaslr", "--append", "slub_debug=FZ"];
    let ended =
        desk.run(&[&guests[..], &["--count", "--fail-on-regression", "2%"]].concat()).fails(1, &[]);
    assert!(flat(&ended.stdout).contains("cannot see cache misses"), "{ended:?}");

    let trials = desk.trials();
    let count = |guest: &str, backend: &str| {
        let own =
            trials.iter().filter(|it| (it.text("guest"), it.text("backend")) == (guest, backend));
        own.map(|it| it.number(COUNT)).sum::<f64>() / 2.0
    };
    let planted = count("1", "loop") - count("1", "plain");
    assert!((900.0..1100.0).contains(&planted), "{planted}");
    // Counting its naps would add 10,000 to each request.
    let dozing = count("1", "doze") - count("1", "plain");
    assert!((-200.0..1000.0).contains(&dozing), "{dozing}");
    for row in &trials {
        assert_eq!(row.text("verdict"), "ok", "{row:?}");
        assert!(row.number("instructions_per_request") < row.number(COUNT));
        let times = ["requests_per_s", "latency_p50_us", "server_cpu_us_per_request", "measured_s"];
        assert_eq!(times.map(|it| row.text(it)), [""; 4]);
        assert!(
            row.text("backend") != "poll" || (row.number("events_per_wait") - 10.0).abs() < 0.1
        );
    }
    for row in desk.rows("out/comparison/comparison.csv") {
        let is_dearer = row.text("side").contains("slub_debug");
        assert_eq!(row.text("metric"), COUNT);
        assert_eq!(row.text("result") == "regression", is_dearer, "{row:?}");
    }
    for file in ["report.html", "plots/instructions.svg", "comparison/report.html"] {
        let text = desk.read(&format!("out/{file}"));
        assert!(text.contains("cannot see") && !text.contains("req/s"), "{file}");
    }
}

#[test]
#[ignore = "needs QEMU, Debian's cloud kernels and a C compiler"]
fn a_server_that_sleeps_spins_or_is_a_script_gets_no_count() {
    let desk = with_planted("backend = 'nap'\nserver.script.command = ['./script', '{port}']");
    let run = |out: &str, backend: &str| {
        let sets = ["--set", "repetitions=1", "--set", &format!("backend={backend}")];
        desk.hotcold(
            &[&["run", "e.toml", "--kernel", "6.1", "--count", "--out", out][..], &sets].concat(),
        )
    };
    run("out", "nap").fails(3, &["invalid"]);
    let trial = &desk.trials()[0];
    assert!(
        trial.text("reason").contains("guest was idle") && trial.text(COUNT).is_empty(),
        "{trial:?}"
    );
    run("endless", "endless").fails(3, &["a server that spins cannot be counted"]);
    desk.write("script", "#!/bin/sh\n");
    assert!(Command::new("chmod").arg("+x").arg(desk.path("script")).status().unwrap().success());
    run("scripted", "script").fails(3, &["not a native program"]);
}
