//! External servers and load tools, both the supported ones and those that a user defines.

use crate::support::{BRIEF, Desk, Ended, HOTCOLD, Running, eventually};

const REAL_SERVERS: &str = r#"["nginx", "lighttpd-poll", "lighttpd-epoll", "apache-event", "apache-worker", "apache-prefork"]"#;

fn own_server(name: &str) -> String {
    format!(
        "[server.{name:?}]\ncommand = [{HOTCOLD:?}, \"serve\", \"--listen\", \"{{address}}\", \"--response-bytes\", \"{{response_bytes}}\"]\n"
    )
}

#[test]
fn an_own_server_is_measured_like_the_others_and_its_name_stays_text() {
    let name = "=A1<b>,\"$(x)";
    let parameters = format!(
        "backend = [\"poll\", {name:?}]\nconnections = 30\nhot = 3\nwork = \"1us\"\nresponse_bytes = 5000\n"
    );
    let desk = Desk::with(&format!("{BRIEF}{parameters}{}", own_server(name)));
    let drawn = desk.run(&[]).succeeds().stdout;
    let own: Vec<_> = desk
        .trials()
        .into_iter()
        .filter(|trial| trial.text("backend") == format!("'{name}"))
        .collect();
    assert_eq!(own.len(), 2);
    for trial in own {
        assert_eq!(
            ["work_us", "open_files", "events_per_wait"].map(|column| trial.text(column)),
            ["", "", ""]
        );
        assert!(
            trial.number("server_cpu") >= 0.0
                && trial.number("bytes_per_s") > 5000.0 * trial.number("requests_per_s")
        );
    }
    let figure = desk.read(drawn.lines().find_map(|line| line.strip_prefix("Figures: ")).unwrap());
    assert!(figure.contains("=A1&lt;b&gt;") && !figure.contains("<b>"));
}

#[test]
fn an_own_server_that_cannot_start_shows_its_last_lines() {
    let experiment = |command: &str| {
        Desk::with(&format!(
            "{BRIEF}connections = 5\nbackend = \"mine\"\n[server.mine]\ncommand = {command}"
        ))
    };
    let failing = r#"["sh", "-c", "echo no licence for port $0 >&2; exit 7", "{port}"]"#;
    experiment(failing)
        .run(&[])
        .fails(3, &["mine ended (exit status: 7)", "| no licence for port "]);
    experiment(r#"["./absent", "{port}"]"#)
        .run(&[])
        .fails(3, &["mine is unavailable", "no program `./absent`"]);
}

#[test]
fn what_is_unavailable_is_skipped_only_on_request_and_never_in_silence() {
    let desk = Desk::with(&format!(
        "{BRIEF}connections = 5\nbackend = [\"poll\", \"gone\"]\n[server.gone]\ncommand = [\"./gone\", \"{{port}}\"]"
    ));
    desk.run(&[]).fails(3, &["skip_unavailable"]);
    desk.run(&["--set", "skip_unavailable=true", "--set", "baseline=gone"])
        .fails(3, &["baseline cannot be skipped"]);
    let shown = desk.run(&["--set", "skip_unavailable=true"]).succeeds().stdout;
    assert!(shown.contains("gone was left out") && desk.manifest()["skipped"]["gone"].is_string());
    assert!(
        desk.read(shown.lines().find_map(|line| line.strip_prefix("Figures: ")).unwrap())
            .contains("gone")
    );
    assert!(desk.trials().iter().all(|trial| trial.text("backend") == "poll"));
}

#[test]
fn an_own_generator_makes_the_hot_load_while_hotcold_holds_the_cold_pool() {
    let experiment = |command: &str| {
        Desk::with(&format!(
            "{BRIEF}backend = \"poll\"\ncold = 25\nhot = 3\n[tool.theirs]\ncommand = {command}"
        ))
    };
    let desk = experiment(&format!(
        "[{HOTCOLD:?}, \"load\", \"{{url}}\", \"-c\", \"{{hot_count}}\", \"-d\", \"{{seconds}}\", \"--json\"]"
    ));
    desk.run(&[]).succeeds();
    for trial in desk.trials() {
        trial.assert_books_balance();
        assert_eq!(
            (trial.text("generator"), trial.text("rotation"), trial.number("connections_verified")),
            ("theirs", "never", 25.0)
        );
        assert!(
            trial.number("requests_per_s") > 0.0
                && trial.number("client_cpu") > 0.0
                && trial.number("concurrency") <= 3.0
        );
    }
    experiment(r#"["echo", "fast", "{url}"]"#)
        .run(&[])
        .fails(3, &["reported no usable requests_per_s", "| fast http://127.0.0.1:"]);
}

#[test]
#[ignore = "needs nginx, lighttpd and apache2"]
fn real_servers_hold_the_pool_and_serve_the_body_that_was_asked_for() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = {REAL_SERVERS}\nconnections = 300\nhot = 10\nresponse_bytes = 9000\nrequests_per_connection = [\"unlimited\", 1]"
    ));
    desk.run(&["--set", "duration=200ms", "--set", "repetitions=1"]).succeeds();
    assert_eq!(desk.trials().len(), 12);
    for trial in desk.trials() {
        trial.assert_books_balance();
        assert_eq!(
            ["connections_verified", "cold_lost", "failed"].map(|column| trial.number(column)),
            [300.0, 0.0, 0.0],
            "{trial:?}"
        );
        assert!(
            (9000.0..9400.0)
                .contains(&(trial.number("bytes_per_s") / trial.number("requests_per_s")))
        );
        // The parent process of nginx or Apache serves no requests, so this passes only if the
        // whole process tree is counted.
        assert!(trial.number("server_cpu_us_per_request") > 2.0, "{trial:?}");
        assert!(
            desk.manifest()["programs"][trial.text("backend")]["version"]
                .as_str()
                .unwrap()
                .contains('/')
        );
    }
    assert_eq!(std::fs::read_dir(desk.path("out/servers")).unwrap().count(), 6);
}

#[test]
#[ignore = "needs nginx, lighttpd and apache2"]
fn real_servers_listen_on_other_transports_and_refuse_an_unsafe_directory() {
    let cases = "[[case]]\nbackend = [\"nginx\", \"lighttpd-poll\"]\ntransport = [\"tcp6\", \"unix\"]\n[[case]]\nbackend = \"apache-event\"\ntransport = \"tcp6\"";
    let desk = Desk::with(&format!("{BRIEF}connections = 10\n{cases}"));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    assert_eq!(desk.trials().len(), 5);
    std::fs::create_dir(desk.path("a\"; b")).unwrap();
    let ended: Ended = desk
        .command(&["run", "e.toml"])
        .env("TMPDIR", desk.path("a\"; b"))
        .output()
        .unwrap()
        .into();
    ended.fails(3, &["cannot be named safely", "TMPDIR"]);
}

#[test]
#[ignore = "needs apache2"]
fn apaches_event_module_keeps_a_large_pool_beside_a_small_hot_set() {
    let desk =
        Desk::with(&format!("{BRIEF}backend = \"apache-event\"\nconnections = 2000\nhot = 2"));
    desk.run(&["--set", "repetitions=5"]).succeeds();
    assert!(desk.trials().iter().all(|trial| trial.number("connections_verified") == 2000.0));
}

#[test]
#[ignore = "needs ab and wrk"]
fn ab_and_wrk_report_through_the_same_columns() {
    let sweep = "backend = \"native\"\ncold = 50\nhot = 4\ngenerator = [\"ab\", \"wrk\"]\nrequests_per_connection = [\"unlimited\", 1]";
    let desk = Desk::with(&format!("{BRIEF}{sweep}"));
    assert!(desk.run(&["--set", "repetitions=1"]).succeeds().stdout.contains("whole seconds"));
    for trial in desk.trials() {
        assert_eq!(
            (trial.number("connections_verified"), trial.number("failed"), trial.text("sent")),
            (50.0, 0.0, ""),
            "{trial:?}"
        );
        assert!(
            trial.number("measured_s") >= 1.0
                && trial.number("latency_p99_us") >= trial.number("latency_p50_us")
        );
        assert!(
            (trial.number("completed")
                / trial.number("measured_s")
                / trial.number("requests_per_s")
                - 1.0)
                .abs()
                < 1e-3
        );
    }
}

#[test]
#[ignore = "needs nginx"]
fn completed_requests_agree_with_nginxs_access_log() {
    let desk = Desk::new();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path temp;"))
        .concat();
    let socket = desk.path("socket").display().to_string();
    let server =
        format!("server {{ listen unix:{socket}; access_log access.log; return 200 ok; }}");
    desk.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid pid; events {{}} http {{ {temporary} {server} }}"
        ),
    );
    let mut nginx = std::process::Command::new("nginx");
    nginx
        .env("PATH", "/usr/sbin:/usr/local/sbin:/usr/bin")
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(desk.path(""));
    let _nginx = Running(Some(nginx.spawn().unwrap()));
    eventually(|| std::os::unix::net::UnixStream::connect(&socket).ok());

    // nginx closes each connection after 1,000 requests, so reconnects are in the count too.
    let load = [
        "load",
        "http://localhost/",
        "--unix-socket",
        &socket,
        "-c8",
        "-d1s",
        "--timeout",
        "20",
        "--json",
    ];
    let row = crate::load::books(desk.hotcold(&load));
    let logged = || desk.read("access.log").lines().count() as f64;
    eventually(|| (logged() >= row.number("completed_with_unmeasured")).then_some(()));
    assert_eq!((logged(), row.number("failed")), (row.number("completed_with_unmeasured"), 0.0));
    assert!(row.number("completed") < logged() && row.number("completed") > 0.0);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs nginx, lighttpd, apache2, ab and wrk"]
fn no_server_or_tool_outlives_a_killed_runner() {
    use crate::support::processes::{descendants, is_alive};
    for tool in ["ab", "wrk"] {
        let desk = Desk::with(&format!(
            "duration = \"20s\"\ntimeout = \"20s\"\nbackend = {REAL_SERVERS}\ncold = 5\nhot = 2\ngenerator = \"{tool}\""
        ));
        let mut runner = desk.spawn(&["run", "e.toml"]);
        let has_tool = |family: &Vec<(u32, String)>| {
            // The tool is also run to ask its version, before any server is up.
            family
                .iter()
                .any(|(_, line)| line.contains(&format!("/{tool} ")) && line.contains("http://"))
        };
        let family = eventually(|| Some(descendants(runner.pid())).filter(has_tool));
        assert!(
            ["nginx", "lighttpd", "apache2"]
                .iter()
                .all(|name| family.iter().any(|(_, command)| command.contains(name)))
        );
        drop(runner);
        eventually(|| family.iter().all(|(pid, _)| !is_alive(*pid)).then_some(()));
    }
}
