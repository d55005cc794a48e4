//! `run --profile` with the real sampler, and the counters against known values.

use std::process::Command;

use serde_json::Value;

use crate::support::{BRIEF, Desk, Ended, HOTCOLD, eventually, flat, signal};

const SMALL: &str =
    "repetitions = 3\nduration = '400ms'\nconnections = 40\nhot = 20\ntimeout = '20s'\n";
const RUN: [&str; 4] = ["run", "e.toml", "--out", "out"];

/// Runs hotcold through another program, such as `setpriv`.
fn through(desk: &Desk, wrapper: &[&str], arguments: &[&str]) -> Ended {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(HOTCOLD).args(arguments).current_dir(desk.path(""));
    command.output().unwrap().into()
}

/// A desk with planted.c as a server of each kind. The first is the baseline.
fn with_planted(kinds: &[&str]) -> Desk {
    let server = |kind: &&str| {
        let program = if *kind == "stripped" { "./stripped" } else { "./planted" };
        format!("[server.{kind}]\ncommand = ['{program}', '{{port}}', '{kind}']\n")
    };
    let servers: String = kinds.iter().map(server).collect();
    let desk =
        Desk::with(&format!("{SMALL}backend = {kinds:?}\nbaseline = {:?}\n{servers}", kinds[0]));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planted.c");
    for flags in [&["-o", "planted"][..], &["-s", "-o", "stripped"]] {
        let mut compiler = Command::new("cc");
        compiler.args(["-O2", "-pthread", source]).args(flags).current_dir(desk.path(""));
        assert!(compiler.status().unwrap().success());
    }
    desk
}

/// The name of the function in this space that has grown most at this backend.
fn dearest(desk: &Desk, backend: &str, space: &str) -> String {
    let condition = format!("backend={backend}");
    let json = desk.hotcold(&["explain", "out", "--json", "--where", &condition]).succeeds().stdout;
    let rows: Vec<Value> = serde_json::from_str(&json).unwrap();
    let grown =
        |it: &&Value| it["space"] == space && it["change_ns_per_request"].as_f64() > Some(0.0);
    rows.iter().find(grown).unwrap()["function"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs root and cc"]
fn planted_costs_are_found_by_name_in_threads_children_and_stripped_programs() {
    let desk = with_planted(&["plain", "six", "child", "thread", "stripped", "call", "markup"]);
    desk.run(&["--profile"]).succeeds();
    for backend in ["six", "child", "thread"] {
        assert_eq!(dearest(&desk, backend, "user"), "spin_six");
    }
    let symbols = Command::new("nm").arg(desk.path("planted")).output().unwrap().stdout;
    let symbols = String::from_utf8(symbols).unwrap();
    let address = symbols.lines().find_map(|line| line.strip_suffix(" t spin_six")).unwrap();
    assert_eq!(
        dearest(&desk, "stripped", "user"),
        format!("stripped+0x{}", address.trim_start_matches('0'))
    );

    let rows = desk.rows("out/explanation.csv");
    let row = |backend: &str, section: &str, name: &str| {
        let is_it = |it: &&crate::support::Row| {
            ["backend", "section", "name"].map(|column| it.text(column)) == [backend, section, name]
        };
        rows.iter().find(is_it).unwrap_or_else(|| panic!("{backend} has no {section} {name}"))
    };
    assert_eq!(row("call", "system call", "getppid").number("reference_ns_per_request"), 0.0);
    assert!(row("markup", "function", "'=1+<script>&").number("change_ns_per_request") > 0.0);
    assert!(row("six", "client total", "").number("ns_per_request") > 0.0);
    let folded = desk.read("out/profiles/2-six.folded");
    assert!(
        folded.contains("main;serve;spin_six") && folded.contains(";tcp_sendmsg_[k]"),
        "{folded}"
    );
    assert!(desk.read("out/report.html").contains("Where a request"));
}

#[test]
#[ignore = "needs root, nginx and wrk"]
fn a_real_server_is_sampled_under_a_load_tool() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['epoll', 'nginx']\ngenerator = 'wrk'\ncold = 10\nhot = 4"
    ));
    desk.run(&["--profile"]).succeeds();
    let (server, client) =
        (desk.read("out/profiles/2-nginx.folded"), desk.read("out/profiles/2-nginx.client.folded"));
    assert!(server.contains("ngx_") && client.contains("tcp_v4_rcv_[k]"), "{server}{client}");
    assert!(desk.trials().iter().all(|row| row.number("segments_per_request") > 1.5));
}

#[test]
#[ignore = "needs root"]
fn a_resumed_run_has_a_profile_for_each_trial() {
    let desk = Desk::with(&format!("{SMALL}backend = ['poll', 'epoll']"));
    let mut runner = desk.spawn(&[&RUN[..], &["--profile"]].concat());
    eventually(|| (desk.read("out/trials.csv").lines().count() > 1).then_some(()));
    signal("INT", runner.pid());
    runner.end().fails(130, &["--resume"]);
    let file = "out/profiles/samples.jsonl";
    desk.write(file, desk.read(file) + "{\"point\":");
    desk.hotcold(&["run", "--resume", "--out", "out"]).succeeds();
    assert_eq!((desk.trials().len(), desk.read(file).lines().count()), (6, 6));
}

#[test]
#[ignore = "needs root, cc and setpriv"]
fn without_rights_a_run_is_refused_or_sees_less() {
    let desk = with_planted(&["plain", "thread"]);
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let paranoid: i32 = paranoid.trim().parse().unwrap();
    let run = [&RUN[..], &["--profile"]].concat();
    if paranoid >= 2 {
        let hidden = through(&desk, &["setpriv", "--bounding-set=-syslog"], &run);
        hidden.fails(3, &["hides the kernel's addresses", "kptr_restrict=0"]);
        assert!(!desk.path("out").exists());
    }
    let ended = through(&desk, &["setpriv", "--bounding-set=-perfmon,-sys_admin"], &run);
    // Only some distributions' kernels know a level above 2.
    if paranoid > 2 && ended.status != Some(0) {
        ended.fails(3, &["perf_event_paranoid=0"]);
        return;
    }
    assert_eq!(flat(&ended.succeeds().stderr).contains("only user space"), paranoid >= 2);
    assert_eq!(dearest(&desk, "thread", "user"), "spin_six");
    assert_eq!(desk.read("out/explanation.csv").contains("[kernel]"), paranoid >= 2);
}

/// Software events take the place of the processor's: CPU time for cycles, and switches for
/// instructions.
#[cfg(debug_assertions)]
#[test]
#[ignore = "needs root, cc and iproute2"]
fn counters_match_arithmetic_in_a_network_namespace_of_their_own() {
    let desk = with_planted(&["plain", "child", "thread"]);
    let script = "ip link set lo up && HOTCOLD_TEST_SOFTWARE_EVENTS=1 exec \"$@\"";
    let sets = [
        "backend=plain,child,thread,threads",
        "connections=1",
        "hot=1",
        "rate=2000",
        "arrivals=uniform",
    ];
    let arguments =
        Vec::from_iter(RUN.into_iter().chain(sets.into_iter().flat_map(|it| ["--set", it])));
    through(&desk, &["unshare", "--net", "sh", "-c", script, "sh"], &arguments).succeeds();
    // An external server's switches are left empty when other programs start processes.
    let mut counted = std::collections::BTreeSet::new();
    for row in desk.trials().iter().filter(|it| !it.text("server_switches_per_request").is_empty())
    {
        counted.insert(row.text("backend").to_owned());
        // A request and its reply carry each other's acknowledgement, and the server sleeps once.
        assert!((row.number("segments_per_request") - 2.0).abs() < 0.1, "{row:?}");
        for switches in ["server_switches_per_request", "instructions_per_request"] {
            assert!((0.5..2.0).contains(&row.number(switches)), "{switches} in {row:?}");
        }
        let spun_ns = if ["child", "thread"].contains(&row.text("backend")) { 6000.0 } else { 0.0 };
        assert!(row.number("cycles_per_request") > spun_ns, "{row:?}");
    }
    assert_eq!(counted.len(), 4, "{counted:?}");
}
