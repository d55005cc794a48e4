//! A server that is running already, in an experiment and under `load`.

use crate::load::{arguments, books, load};
use crate::mock::{OK, mock};
use crate::support::processes::is_stopped;
use crate::support::{BRIEF, Desk, flat};

fn address(url: &str) -> &str {
    url.trim_start_matches("http://").trim_end_matches('/')
}

fn affinity(pid: u32) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap().into()
}

#[test]
fn it_is_charged_from_its_address_alone_and_left_as_it_was() {
    let desk = Desk::with("");
    let (mut server, url) = desk.serve_with(&["--listen", "127.0.0.1:0", "--work", "2ms"]);
    let before = affinity(server.pid());
    let table = format!("server.up.address = '{}'", address(&url));
    desk.write(
        "e.toml",
        format!("{BRIEF}backend = ['native', 'up']\nconnections = 20\nhot = 2\n{table}"),
    );
    desk.run(&["--set", "schedule=auto", "--set", "duration=200ms"]).succeeds();
    assert_eq!(desk.manifest()["processes"]["up"][0], "hotcold");
    assert_eq!(desk.manifest()["experiment"]["running"]["up"], address(&url));
    let trials = Vec::from_iter(desk.trials().into_iter().filter(|it| it.text("backend") == "up"));
    assert_eq!(trials.len(), 2);
    for trial in trials {
        assert!(trial.number("server_cpu_us_per_request") > 1500.0, "{trial:?}");
        assert!(
            trial.number("server_memory_bytes") > 0.0
                && trial.number("connections_verified") == 20.0
        );
    }
    assert!(server.child().try_wait().unwrap().is_none() && !is_stopped(server.pid()));
    assert_eq!(affinity(server.pid()), before);
    desk.hotcold(&["run", "--against", "out", "--out", "again"]).succeeds();
}

#[test]
fn a_pid_replaces_the_owner_and_one_that_does_no_work_is_invalid() {
    let desk = Desk::with("");
    let ((_server, url), (mut other, _)) = (desk.serve(), desk.serve());
    let experiment = |pid| {
        let table = format!("[server.up]\naddress = '{}'\npid = {pid}", address(&url));
        desk.write("e.toml", format!("{BRIEF}backend = 'up'\nconnections = 4\n{table}"));
    };
    experiment(i32::MAX as u32);
    desk.run(&[]).fails(3, &["no process with the id"]);
    experiment(other.pid());
    desk.run(&[]).fails(3, &["some trials are invalid"]);
    assert!(desk.trials()[0].text("reason").contains("next to no CPU time"));
}

#[test]
fn its_address_is_the_host_of_each_request() {
    let server = mock(None, |exchange| exchange.send(OK));
    let table = format!("server.up.address = '{}'", address(&server.url));
    let desk =
        Desk::with(&format!("{BRIEF}backend = 'up'\nconnections = 3\nmethod = 'put'\n{table}"));
    desk.run(&[]).succeeds();
    let expected =
        format!("PUT / HTTP/1.1\r\nHost: {}\r\nContent-Length: 0\r\n\r\n", address(&server.url));
    assert!(server.requests.lock().unwrap().iter().all(|(_, head)| *head == expected));
}

#[test]
fn mistakes_name_their_line() {
    for (table, more, words) in [
        ("address = 'http://a/'", "", "not a host and a port"),
        ("address = 80\ncommand = ['a']", "", "both `address` and `command`"),
        ("address = 80\npid = 1\ncgroup = 'a'", "", "both `pid` and `cgroup`"),
        ("pid = 1", "", "running already"),
        ("adress = 80", "", "did you mean `address`?"),
        ("address = 80\nca = 'missing.pem'", "tls = true", "read missing.pem"),
        ("address = 80", "server_workers = 2", "at one address"),
        ("address = 80", "sysctl.net.core.somaxconn = 9", "a running server is not in"),
    ] {
        let desk = Desk::with(&format!("backend = 'up'\n{more}\n[server.up]\n{table}"));
        desk.run(&["--dry-run"]).fails(2, &["e.toml:", words]);
    }
}

#[test]
fn load_charges_several_processes_and_stores_a_run_without_secrets() {
    let desk = Desk::with("");
    let ((mut server, url), (mut other, _)) = (desk.serve(), desk.serve());
    let one = load(&url, &format!("-d 50ms -T 20s --pid {}", server.pid()));
    let flags = format!(
        "-d 50ms -T 20s --pid {} --pid {} -H A:hunter2 --out out",
        other.pid(),
        server.pid()
    );
    let url = format!("{url}?token=hunter2");
    let both = books(desk.hotcold(&arguments(&url, &flags)));
    assert!(both.number("server_memory_bytes") > 1.5 * one.number("server_memory_bytes"));
    assert_eq!(desk.trials()[0].number("completed"), both.number("completed"));
    assert_eq!(crate::keeping::files_with(&desk.path("out"), "hunter2"), [""; 0]);
    assert!(flat(&desk.hotcold(&["runs", "."]).succeeds().stdout).contains("complete"));
    desk.hotcold(&arguments(&url, &flags)).fails(2, &["already holds a run"]);
    desk.hotcold(&["load", &url, "--cgroup", "no/such/group"])
        .fails(2, &["is not a cgroup", "`--cgroup`"]);
}

#[test]
#[ignore = "needs root, to make a cgroup"]
fn a_cgroup_is_charged_as_the_kernel_counts_it() {
    let has_version_1 = std::path::Path::new("/sys/fs/cgroup/cpuacct").exists();
    let group = format!(
        "{}/hotcold-charged-{}",
        if has_version_1 { "/cpuacct" } else { "" },
        std::process::id()
    );
    let (directory, desk) = (format!("/sys/fs/cgroup{group}"), Desk::with(""));
    std::fs::create_dir(&directory).unwrap();
    let (mut server, url) = desk.serve_with(&["--listen", "127.0.0.1:0", "--work", "2ms"]);
    std::fs::write(format!("{directory}/cgroup.procs"), server.pid().to_string()).unwrap();
    let ended = desk.hotcold(&arguments(&url, &format!("-c 2 -d 500ms -T 20s --cgroup {group}")));
    drop(server);
    crate::support::eventually(|| std::fs::remove_dir(&directory).ok());
    let row = books(ended);
    assert!(
        row.number("server_cpu_us_per_request") > 1500.0
            && row.text("server_processes") == "hotcold",
        "{row:?}"
    );
}
