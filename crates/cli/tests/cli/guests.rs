//! `--kernel`, under real QEMU. It always emulates, so that every machine tests the same thing.

use std::fs;

use crate::support::processes::{descendants, is_alive};
use crate::support::{Desk, Ended, Running, eventually, signal};

const SMALL: &str = "guest_accelerator = 'emulation'\nrepetitions = 2\nduration = '200ms'\nwarmup = '1ms'\nconnections = 20\nhot = 5\n";

const GATE: [&str; 2] = ["--fail-on-regression", "5%"];

/// A desk with Debian's cloud kernels as `6.1` and `6.12`.
fn with_kernels(more: &str) -> Desk {
    add_kernels(Desk::with(&format!("{SMALL}{more}")))
}

pub fn add_kernels(desk: Desk) -> Desk {
    let directory = std::env::var("HOTCOLD_TEST_KERNELS").expect("`.ci/kernels` prints its value");
    for name in ["6.1", "6.12"] {
        fs::copy(format!("{directory}/{name}"), desk.path(name)).unwrap();
    }
    desk
}

/// A fake bzImage of 2 KiB, with a plausible header.
pub fn header() -> Vec<u8> {
    let mut image = vec![0; 2048];
    (image[0x1f1], image[0x1f4]) = (1, 64);
    image[0x202..0x206].copy_from_slice(b"HdrS");
    image
}

fn qemu_of(runner: &mut Running) -> u32 {
    let is_qemu = |(_, line): &(u32, String)| line.contains(" -kernel ");
    eventually(|| descendants(runner.pid()).into_iter().find(is_qemu)).0
}

#[test]
fn mistakes_show_before_anything_boots() {
    let desk = Desk::with(SMALL);
    desk.write("text", "hello");
    desk.write("whole", header());
    desk.write("half", &header()[..1024]);
    for (image, cause) in [
        ("text", "text is no x86 Linux kernel"),
        ("half", "half is cut short"),
        (".", "not a regular file"),
        ("absent", "cannot read absent"),
    ] {
        desk.run(&["--kernel", image]).fails(2, &[cause, "bzImage"]);
        desk.run(&[&GATE[..], &["--kernel", "whole", "--kernel", image]].concat())
            .fails(125, &[cause]);
    }
    desk.run(&["--kernel", "whole", "--set", "backend=nginx"]).fails(2, &["nginx", "in a guest"]);

    let mut without_qemu = desk.command(&["run", "e.toml", "--out", "out"]);
    without_qemu.args(["--kernel", "whole", "--kernel", "whole"]).args(GATE);
    let output = without_qemu.env("PATH", "").env("HOTCOLD_SBIN", "").output().unwrap();
    Ended::from(output).fails(125, &["apt-get install qemu-system-x86"]);
    assert!(!desk.path("out").exists());
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn two_kernels_end_in_a_comparison_that_says_it_is_emulated() {
    let desk = with_kernels("backend = ['select', 'poll', 'epoll', 'uring']\n");
    let ended = desk.run(&["--kernel", "6.1", "--kernel", "6.12"]).succeeds();
    let trials = desk.trials();
    assert_eq!(trials.len(), 16);
    for row in trials {
        row.assert_books_balance();
        assert_eq!(row.number("connections_verified"), 20.0);
        let release = if row.text("guest") == "1" { "6.1." } else { "6.12." };
        assert!(row.text("kernel").starts_with(release), "{row:?}");
    }
    let comparison = desk.rows("out/comparison/comparison.csv");
    assert_eq!(comparison.len(), 4);
    for row in comparison {
        assert!(row.text("kernel").starts_with("6.1."), "{row:?}");
        assert!(row.text("side_kernel").starts_with("6.12."), "{row:?}");
        assert_eq!(row.text("metric"), "requests_per_s");
    }
    assert!(ended.stdout.contains("no KVM"));
    for file in [
        "report.html",
        "plots/cpu.svg",
        "comparison/report.html",
        "comparison/plots/comparison.svg",
    ] {
        assert!(desk.read(&format!("out/{file}")).contains("no guide to real speed"), "{file}");
    }
    for (number, image) in ["6.1", "6.12"].into_iter().enumerate() {
        let guest = &desk.manifest()["hosts"][number]["guest"];
        assert_eq!(desk.manifest()["hosts"][number]["cores"], 2);
        let sum = std::process::Command::new("sha256sum").arg(desk.path(image)).output().unwrap();
        assert_eq!(guest["sha256"].as_str().unwrap().as_bytes(), &sum.stdout[..64]);
        assert!(guest["qemu_arguments"].as_array().unwrap().contains(&guest["command_line"]));
        let console = desk.read(&format!("out/guests/console-{}.log", number + 1));
        assert_eq!(console.matches("Run /hotcold-init").count(), 2, "one boot a repetition");
    }
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn one_release_with_two_command_lines_makes_two_sides() {
    let desk = with_kernels("backend = 'epoll'\n");
    let sides = ["--kernel", "6.1", "--append", "mitigation=off", "--append", "mitigations=off"];
    // One repetition has no interval, so the gate cannot decide.
    let ended =
        desk.run(&[&sides[..], &GATE, &["--set", "repetitions=1"]].concat()).fails(125, &[]);
    assert!(ended.stdout.contains("options: mitigation=off -> mitigations=off"), "{ended:?}");
    assert!(ended.stdout.contains("guest 1 does not know `mitigation=off`"), "{ended:?}");
    assert!(!ended.stdout.contains("guest 2 does not know"), "{ended:?}");
    let trials = desk.trials();
    assert_eq!(trials[0].text("kernel"), trials[1].text("kernel"));
    assert_eq!([trials[0].text("guest"), trials[1].text("guest")], ["1", "2"]);
    let has_it =
        |number| desk.read(&format!("out/guests/console-{number}.log")).contains("mitigations=off");
    assert_eq!([has_it(1), has_it(2)], [false, true]);
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn the_same_image_twice_makes_two_sides_and_no_regression() {
    let desk = with_kernels("backend = 'epoll'\n");
    let ended = desk.run(&["--kernel", "6.1", "--kernel", "6.1", "--fail-on-regression", "50%"]);
    assert!(matches!(ended.status, Some(0 | 125)), "{ended:?}");
    let row = &desk.rows("out/comparison/comparison.csv")[0];
    assert!(
        row.text("reference").ends_with("(guest 1)") && row.text("side").ends_with("(guest 2)")
    );
    assert!(row.number("ci_low") < row.number("ci_high"));
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn a_guest_that_panics_hangs_or_lacks_a_feature_shows_its_console() {
    let desk = with_kernels("backend = 'uring'\n");
    let fails = |append: &str, more: &[&str], words: &[&str]| {
        let sides = ["--kernel", "6.12", "--append", append, "--append", ""];
        let words = [words, &["guest 1", "last lines of its console"]].concat();
        desk.run(&[&sides[..], &GATE, more].concat()).fails(125, &words);
        assert!(desk.read("out/guests/console-1.log").contains(append));
    };
    fails("rdinit=/none", &[], &["Kernel panic", "Unable to mount root"]);
    let limit = ["--set", "boot_timeout=10s"];
    fails("rdinit=/none root=/dev/none rootwait", &limit, &["no answer within 10 s"]);
    fails("initcall_blacklist=serial8250_init", &[], &["CONFIG_SERIAL_8250"]);
    fails("sysctl.kernel.io_uring_disabled=2", &[], &["uring is unavailable", "io_uring_disabled"]);

    fails("idle=poll", &[], &["stays busy"]);

    desk.run(&["--kernel", "/bin/sh"]).fails(3, &["did not come up", "PVH"]);
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn a_lost_guest_keeps_its_trials_and_no_qemu_outlives_the_runner() {
    let desk = with_kernels("backend = 'epoll'\n");
    let mut runner = desk.spawn(&["run", "e.toml", "--out", "out", "--kernel", "6.1"]);
    let first = qemu_of(&mut runner);
    eventually(|| desk.path("out/run.json").exists().then_some(()));
    eventually(|| (!is_alive(first)).then_some(()));
    signal("KILL", qemu_of(&mut runner));
    runner.end().fails(3, &["guest 1", "Kept 1 finished trial"]);

    let resume = ["run", "--resume", "--out", "out"];
    let mut runner = desk.spawn(&resume);
    let qemu = qemu_of(&mut runner);
    let pinned_to = desk.manifest()["hosts"][0]["guest"]["pinned_to"].clone();
    for core in pinned_to.as_array().unwrap() {
        let status = |task: fs::DirEntry| fs::read_to_string(task.path().join("status")).ok();
        let tasks = || fs::read_dir(format!("/proc/{qemu}/task")).unwrap().flatten();
        let line = format!("Cpus_allowed_list:\t{core}\n");
        eventually(|| tasks().filter_map(status).find(|status| status.contains(&line)));
    }
    drop(runner);
    eventually(|| (!is_alive(qemu)).then_some(()));

    desk.hotcold(&resume).succeeds();
    assert_eq!(desk.trials().len(), 2);
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn each_guest_is_profiled_with_its_own_symbols() {
    let desk = with_kernels("backend = 'poll'\nbaseline = 'poll'\n");
    let sets = ["--set", "connections=1000", "--set", "duration=2s", "--set", "repetitions=1"];
    desk.run(&[&sets[..], &["--profile", "--kernel", "6.1", "--kernel", "6.12"]].concat())
        .succeeds();
    let json = desk.hotcold(&["explain", "out", "--json"]).succeeds().stdout;
    let rows: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    let only_in =
        |name: &str| rows.iter().find(|it| it["function"] == name).unwrap()["only_in"].as_str();
    // Linux 6.12 renamed the lookup of a descriptor.
    let marks = ["__fget_light", "fdget", "sock_poll"].map(only_in);
    assert_eq!(marks, [Some("reference"), Some("point"), None]);
}

#[test]
#[ignore = "needs QEMU and Debian's cloud kernels"]
fn a_guest_takes_any_sysctl_and_each_rig_runs_under_its_own_values() {
    let desk = with_kernels(
        "backend = 'epoll'\nserver_threads = 2\n[sysctl]\nvm.swappiness = 7\nnet.core.somaxconn = [1, 'default']",
    );
    desk.run(&["--kernel", "6.1", "--set", "repetitions=1", "--set", "connections=5"]).succeeds();
    let values =
        Vec::from_iter(desk.trials().iter().map(|it| it.number("sysctl.net.core.somaxconn")));
    assert_eq!(values, [1.0, 4096.0]);
    assert_eq!(desk.manifest()["hosts"][0]["swept_sysctls"]["vm.swappiness"]["7"], "7");

    // The server cannot start while this is set, so the error shows that it was.
    let sets = ["--set", "backend=uring", "--set", "sysctl.kernel.io_uring_disabled=0,2"];
    let run = [&["run", "e.toml", "--kernel", "6.12", "--out", "off"][..], &sets].concat();
    desk.hotcold(&run).fails(3, &["cannot use io_uring"]);
}
