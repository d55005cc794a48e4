//! Whose CPU time and memory a server is charged, and when they are read.

use std::io::Write;
use std::process::Command;

use crate::load::{arguments, books, load};
use crate::support::{BRIEF, Desk, HOTCOLD, Running, eventually, flat};

#[test]
fn a_server_that_a_daemon_starts_is_refused() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'mine'\n[server.mine]\ncommand = ['sh', '-c', 'echo {{port}} > port; exec sleep 600']"
    ));
    let runner = desk.spawn(&["run", "e.toml", "--out", "out"]);
    let port = eventually(|| Some(desk.read("port")).filter(|it| it.ends_with('\n')));
    let (mut server, _) = desk.serve_at(port.trim());
    runner.end().fails(3, &["did not start what listens", &format!("process {}", server.pid())]);
}

#[test]
fn only_the_owner_of_the_listener_is_charged_and_it_is_named() {
    let desk = Desk::new();
    let ((mut server, url), (mut other, _)) = (desk.serve(), desk.serve());
    desk.hotcold(&["load", &url, "--pid", &other.pid().to_string()])
        .fails(2, &["not the server behind this URL", &format!("process {}", server.pid())]);
    let row = load(&url, &format!("-d 50ms -T 20s --pid {}", server.pid()));
    assert_eq!(row.text("server_processes"), "hotcold");
}

#[test]
fn only_a_fresh_server_has_a_growth() {
    let desk = Desk::new();
    let (mut server, url) =
        desk.serve_with(&["--listen", "127.0.0.1:0", "--protocol", "websocket"]);
    let (url, pid) = (url.replace("http", "ws"), server.pid());
    let flags = format!("-c 1000 --hot 0 -d 50ms -T 20s --pid {pid}");
    assert!(load(&url, &flags).number("server_memory_bytes_per_connection") > 100.0);
    eventually(|| {
        (std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() < 20).then_some(())
    });
    let ended = desk.hotcold(&arguments(&url, &flags));
    assert!(flat(&ended.stderr).contains("held many connections before"));
    assert_eq!(books(ended).text("server_memory_bytes_per_connection"), "");
}

#[test]
fn memory_is_read_under_the_load_whoever_makes_it() {
    // Each thread touches a page of its stack at the least.
    let tool = format!(
        "{HOTCOLD:?}, 'load', '{{url}}', '-c{{hot_count}}', '-d{{seconds}}', '-T20', '--json'"
    );
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'threads'\ncold = 1\nhot = [1, 400]\n[tool.theirs]\ncommand = [{tool}]"
    ));
    desk.run(&["--set", "repetitions=1", "--set", "duration=500ms"]).succeeds();
    let [few, many] = [0, 1].map(|row| desk.trials()[row].number("server_memory_bytes"));
    assert!(many - few > 399.0 * 4096.0, "{few} and {many}");

    // An echo of 8 MB has to be held whole.
    desk.write("e.toml", format!("{BRIEF}backend = 'native'\nprotocol = 'websocket'\nmessage_bytes = '8MB'\nconnections = 2\nhot = 1"));
    desk.hotcold(&["run", "e.toml", "--out", "large", "--set", "repetitions=1"]).succeeds();
    assert!(desk.rows("large/trials.csv")[0].number("server_memory_bytes") > 8e6);
}

#[test]
fn work_reaches_a_command_that_takes_it_and_the_finding_names_one_that_does_not() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['native', 'told', 'untold']\nconnections = 2\nhot = 2\nwork = '1ms'\n\
         server.told.command = [{HOTCOLD:?}, 'serve', '--listen={{port}}', '--work={{work_ns}}ns']\n\
         server.untold.command = [{HOTCOLD:?}, 'serve', '--listen={{port}}']"
    ));
    let said = flat(&desk.run(&["--set", "repetitions=1"]).succeeds().stdout);
    assert!(said.contains("`work` applied to epoll and told but not to untold"), "{said}");
    let told = desk.trials().into_iter().find(|it| it.text("backend") == "told").unwrap();
    assert!(told.number("work_us") == 1000.0 && told.number("server_cpu_us_per_request") > 750.0);
    assert_eq!(desk.manifest()["processes"]["told"][0], "hotcold");
    for (word, help) in
        [("{work}", "{work_ns}"), ("{hot_count}", "[variable]"), ("{PORT}", "{port}")]
    {
        desk.write(
            "e.toml",
            format!("backend = 'a'\nserver.a.command = ['sh', '{{port}}', '{word}', '${{PATH}}']"),
        );
        desk.run(&["--dry-run"]).fails(2, &[&format!("{word} is not filled"), help]);
    }
}

#[test]
#[ignore = "needs cc"]
fn children_that_nobody_waits_for_leave_the_cpu_time_missing() {
    let desk = Desk::with(
        "backend = 'mine'\nconnections = 2\nhot = 1\nrepetitions = 1\nduration = '1s'\nwatch = '1s'\nserver.mine.command = ['./planted', '{port}', 'unwaited']",
    );
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-pthread", "-x", "c", "-o", "planted", "-"]).current_dir(desk.path(""));
    let mut compiler = Running::start(compiler.stdin(std::process::Stdio::piped()));
    compiler.child().stdin.take().unwrap().write_all(include_bytes!("../planted.c")).unwrap();
    compiler.end().succeeds();
    let shown = flat(&desk.run(&[]).succeeds().stdout);
    assert!(shown.contains("the CPU time of mine could not be counted"), "{shown}");
    assert_eq!(desk.trials()[0].text("server_cpu_us_per_request"), "");
}
