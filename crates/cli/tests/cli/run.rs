//! What a run measures, and the files that it writes.

use crate::support::{BRIEF, Desk, Row};

fn measured(parameters: &str) -> Vec<Row> {
    let desk = Desk::with(&format!("{BRIEF}{parameters}"));
    desk.run(&[]).succeeds();
    let trials = desk.trials();
    for trial in &trials {
        trial.assert_books_balance();
        assert_eq!(trial.number("sent"), trial.number("completed"), "{trial:?}");
        assert_eq!(
            (trial.number("connections_verified"), trial.number("cold_lost")),
            (trial.number("connections"), 0.0)
        );
    }
    trials
}

#[test]
fn a_run_leaves_paired_trials_a_summary_and_figures() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = [\"select\", \"poll\", \"control\"]\nconnections = 1100\nwork = \"2us\""
    ));
    let ended =
        desk.run(&["--set", "hot=1%,5%", "--set", "baseline=poll", "--label", "mine"]).succeeds();
    assert!(
        ended.stdout.contains("poll req/s") && ended.stdout.contains("Results: out"),
        "{}",
        ended.stdout
    );
    assert!(
        ended.stderr.contains("12 of 12 trials saved") && !ended.stderr.contains(['\r', '\u{1b}'])
    );

    let trials = desk.trials();
    assert_eq!(trials.len(), 12);
    for trial in &trials {
        trial.assert_books_balance();
        let same = |other: &Row, column| other.text(column) == trial.text(column);
        let baseline = trials.iter().find(|other| {
            other.text("backend") == "poll" && same(other, "hot") && same(other, "repetition")
        });
        let ratio = trial.number("requests_per_s") / baseline.unwrap().number("requests_per_s");
        assert!((trial.number("relative_throughput") / ratio - 1.0).abs() < 1e-6);
        assert_eq!(trial.number("hot_count"), if trial.text("hot") == "1%" { 11.0 } else { 55.0 });
        assert_eq!((trial.number("connections_verified"), trial.number("work_us")), (1100.0, 2.0));
        assert!(trial.number("measured_s") >= 0.06 - 1e-6);
        assert!(
            trial.number("events_per_wait") >= 1.0
                && trial.number("server_cpu_us_per_request") > 2.0
        );
        assert!(trial.number("concurrency") <= trial.number("hot_count") + 1e-6);
        assert_eq!(trial.text("scheduled"), "");
    }

    let summary = desk.rows("out/summary.csv");
    let row = summary.iter().find(|row| row.text("metric") == "requests_per_s").unwrap();
    let rates: Vec<f64> =
        [&trials[0], &trials[6]].map(|trial| trial.number("requests_per_s")).into();
    let half = 12.7062047 * (rates[0] - rates[1]).abs() / 2.0;
    assert_eq!(row.number("n"), 2.0);
    assert!((row.number("ci_high") / ((rates[0] + rates[1]) / 2.0 + half) - 1.0).abs() < 1e-6);

    let manifest = desk.manifest();
    assert_eq!(
        (&manifest["format"], &manifest["state"], &manifest["label"]),
        (&1.into(), &"complete".into(), &"mine".into())
    );
    assert_eq!(manifest["hosts"][0]["kernel"], trials[0].text("kernel"));

    let drawn = desk.hotcold(&["plot", "out", "--out", "again"]).succeeds().stdout;
    for file in drawn.lines() {
        assert!(desk.read(file).contains("<svg"));
        assert_eq!(desk.read(file), desk.read(&file.replace("again", "out/plots")));
    }
    let before = desk.read("out/trials.csv");
    assert!(desk.run(&["--dry-run"]).succeeds().stderr.contains("already holds a run"));
    desk.run(&[]).fails(2, &["already holds a run"]);
    assert_eq!(desk.read("out/trials.csv"), before);
}

#[test]
fn any_parameter_can_be_the_baseline_and_cases_add() {
    let trials = measured(
        "backend = \"native\"\nhot = 2\nbaseline = { cold = 0 }\ncold = [0, 30]\n[[case]]\n[[case]]\nbackend = \"select\"\nopen_files = 9",
    );
    assert_eq!(trials.len(), 8);
    for trial in &trials {
        assert_eq!(trial.number("connections"), trial.number("cold") + 2.0);
        assert!(trial.number("cold") > 0.0 || trial.number("relative_throughput") == 1.0);
        assert!(["epoll", "kqueue", "select"].contains(&trial.text("backend")));
    }
}

#[test]
fn every_rotation_and_placement_keeps_the_pool_whole() {
    let sweep = "backend = \"native\"\nconnections = 40\nhot = 4\nrotation = [\"request\", \"never\", \"5ms\"]\nplacement = [\"first\", \"last\"]";
    assert_eq!(measured(sweep).len(), 12);
}

#[test]
fn every_transport_carries_large_and_pipelined_replies() {
    let sweep = "backend = \"poll\"\nconnections = 30\nhot = 2\nresponse_bytes = 100_000\npipeline = [1, 3]\ntransport = [\"tcp\", \"tcp6\", \"unix\", \"pipe\"]";
    for trial in measured(sweep) {
        let reply_bytes = trial.number("bytes_per_s") / trial.number("requests_per_s");
        assert!((100_000.0..100_100.0).contains(&reply_bytes));
        assert_eq!(trial.number("sent") % trial.number("pipeline"), 0.0);
    }
}

#[test]
fn a_connection_is_replaced_after_its_requests_and_the_cold_ones_stay() {
    for trial in measured(
        "backend = \"native\"\nconnections = 30\nhot = 3\nrotation = [\"never\", \"request\"]\nrequests_per_connection = [1, 5]",
    ) {
        let expected = trial.number("sent") / trial.number("requests_per_connection");
        let slack = if trial.number("requests_per_connection") == 1.0 {
            0.0
        } else {
            3.0 * trial.number("slices")
        };
        assert!((trial.number("reconnects") - expected).abs() <= slack, "{trial:?}");
    }
}

#[test]
fn an_open_loop_is_one_slice_with_the_arrivals_that_were_asked_for() {
    for trial in measured(
        "backend = \"native\"\nconnections = 20\nhot = 5\nrate = 1000\narrivals = \"uniform\"",
    ) {
        assert_eq!(
            (trial.number("slices"), trial.number("scheduled"), trial.number("offered_per_s")),
            (1.0, 60.0, 1000.0)
        );
        assert!(trial.number("send_lag_p99_us") >= 0.0);
    }
}

#[test]
fn a_blocking_client_never_has_two_requests_in_flight() {
    for trial in measured(
        "backend = \"native\"\nconnections = 20\nhot = 20\ngenerator = [\"blocking\", \"hotcold\"]",
    ) {
        assert_eq!(
            trial.number("concurrency") <= 1.0,
            trial.text("generator") == "blocking",
            "{trial:?}"
        );
    }
}

#[test]
fn one_repetition_has_empty_intervals() {
    let desk = Desk::with(&format!("{BRIEF}backend = \"native\"\nconnections = 10"));
    assert!(desk.run(&["--set", "repetitions=1"]).succeeds().stdout.contains("no intervals"));
    assert!(
        desk.rows("out/summary.csv")
            .iter()
            .all(|row| row.text("ci_low").is_empty() && row.text("ci_high").is_empty())
    );
}

#[test]
fn the_soft_descriptor_limit_is_raised_and_the_hard_one_is_checked_first() {
    let desk = Desk::with(&format!("{BRIEF}backend = \"select\"\nconnections = 300"));
    desk.limited("ulimit -n 200", &["run", "e.toml", "--out", "out"])
        .fails(3, &["332 descriptors", "limit is 200", "ulimit"]);
    assert!(!desk.path("out").exists());
    desk.limited("ulimit -Sn 64", &["run", "e.toml", "--out", "out"]).succeeds();
}

#[test]
fn a_busy_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    Desk::new().hotcold(&["serve", "--listen", &address]).fails(3, &[&address, "another port"]);
}

#[test]
fn a_run_that_a_spreadsheet_saved_again_draws_the_same() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = [\"select\", \"native\"]\nconnections = 100\nhot = [\"1%\", \"5%\"]"
    ));
    desk.run(&[]).succeeds();
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer(vec![0xef, 0xbb, 0xbf]);
    for record in csv::ReaderBuilder::new()
        .has_headers(false)
        .from_path(desk.path("out/trials.csv"))
        .unwrap()
        .records()
    {
        let record = record.unwrap();
        writer
            .write_record(record.iter().rev().map(|cell| if cell == "1%" { "0.01" } else { cell }))
            .unwrap();
        writer.write_record(record.iter().map(|_| "")).unwrap();
    }
    desk.write("out/trials.csv", writer.into_inner().unwrap());
    for file in desk.hotcold(&["plot", "out", "--out", "again"]).succeeds().stdout.lines() {
        assert_eq!(desk.read(file), desk.read(&file.replace("again", "out/plots")));
    }
    desk.write("out/trials.csv", desk.read("out/trials.csv").replace(',', "|"));
    desk.hotcold(&["plot", "out"]).fails(2, &["trials.csv:1", "save it as CSV"]);
    desk.write("out/run.json", "{\"format\": 99}");
    desk.hotcold(&["plot", "out"]).fails(2, &["format 99", "update hotcold"]);
}
