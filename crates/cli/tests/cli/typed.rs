//! What people really type, paste and save.

use crate::load::books;
use crate::support::{BRIEF, Desk, Ended, HOTCOLD, flat};

const SMALL: &str = "backend = ['select', 'native']\nconnections = 10\nhot = 2\nwork = '1.5us'\n";

#[test]
fn a_pasted_wrk_line_runs_or_is_refused_by_name() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    let wrk = |flags: &str| {
        desk.hotcold(&[&["load", &url], &Vec::from_iter(flags.split(' '))[..]].concat())
    };
    let shown = wrk("-t2 -c10 -d100ms --latency -T 20s").succeeds().stdout;
    assert!(shown.contains("10 verified at the end") && shown.contains("99.99%"), "{shown}");
    let row = books(wrk("-t3 -c11 --hot 2 -d300ms -R200 --json --timeout 20s"));
    assert!(row.number("connections_verified") == 11.0 && row.number("completed") > 0.0, "{row:?}");
    wrk("-t12 -c10").fails(2, &["--threads", "from 1 to 10"]);
    wrk("-s post.lua -- 16").fails(2, &["--script", "Lua"]);
    wrk("-R100 -U").fails(2, &["--u_latency"]);
}

#[test]
fn a_rate_may_be_a_count_over_any_time_and_5m_warns() {
    for (typed, per_s) in [
        ("6/m", 0.1),
        ("1200/min", 20.0),
        ("1k / 10s", 100.0),
        ("5/s", 5.0),
        ("100/0.5s", 200.0),
        ("100/.5s", 200.0),
        ("5m", 5e6),
    ] {
        assert_eq!(hotcold_model::value::rate(typed), Ok(per_s));
    }

    let stderr = |rate| Desk::with(SMALL).run(&["--dry-run", "--set", rate]).succeeds().stderr;
    assert!(stderr("rate=5m").contains("5 million") && !stderr("rate=50/m").contains("million"));
}

#[test]
fn an_empty_file_warns_and_a_no_break_space_is_named() {
    let warned = Desk::with("# later\n").run(&["--dry-run"]).succeeds().stderr;
    assert!(warned.contains("sets nothing"), "{warned}");
    Desk::with("hot =\u{a0}5").run(&["--dry-run"]).fails(2, &["no-break space"]);
}

#[test]
fn a_tool_stands_beside_generator_and_its_output_is_read_as_programs_print_it() {
    let tool = r#"printf '50%%\r{"requests_per_s": 100000, "failed": 1, "latency_p99_us": NaN}\n'"#;
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'native'\nconnections = 5\nhot = 1\ngenerator = ['hotcold', 'theirs']\n\
         [tool.theirs]\ncommand = ['sh', 'tool.sh', '{{url}}']"
    ));
    desk.write("tool.sh", tool);
    desk.run(&[]).succeeds();
    let trials = desk.trials();
    let theirs = trials.iter().find(|trial| trial.text("generator") == "theirs").unwrap();
    assert!(trials.len() == 4 && theirs.number("requests_per_s") == 1e5);
    assert_ne!(theirs.text("verdict"), "overloaded");
}

#[test]
fn names_that_look_like_equal_numbers_stay_apart() {
    let server = |name| {
        format!("[server.'{name}']\ncommand = [{HOTCOLD:?}, 'serve', '--listen', '{{address}}']\n")
    };
    let servers = ["1.1", "1.10"].map(server).concat();
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['1.1', '1.10']\nconnections = 5\nhot = 1\n{servers}"
    ));
    desk.run(&[]).succeeds();
    assert_eq!(hotcold_store::read_run(&desk.path("out")).unwrap().summary.len(), 2);
}

/// Saves trials.csv again, with this delimiter and each cell passed through `edit`.
fn save(desk: &Desk, whole: &str, delimiter: u8, edit: impl Fn(&str, &str) -> String) {
    let mut reader = csv::Reader::from_reader(whole.as_bytes());
    let header = reader.headers().unwrap().clone();
    let mut writer = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .from_path(desk.path("out/trials.csv"))
        .unwrap();
    writer.write_record(&header).unwrap();
    for row in reader.records().flatten() {
        writer.write_record(header.iter().zip(&row).map(|(name, cell)| edit(name, cell))).unwrap();
    }
}

#[test]
fn a_spreadsheets_semicolons_and_decimal_commas_are_read_and_no_cell_panics() {
    let desk = Desk::with(&format!("{BRIEF}{SMALL}"));
    desk.run(&[]).succeeds();
    let (whole, report) = (desk.read("out/trials.csv"), desk.read("out/report.html"));
    let german = |_: &str, cell: &str| match cell.parse::<f64>() {
        Ok(_) => cell.replace('.', ","),
        Err(_) => cell.into(),
    };
    for delimiter in [b';', b',', b'\t'] {
        save(&desk, &whole, delimiter, german);
        desk.hotcold(&["report", "out"]).succeeds();
        assert!(desk.read("out/report.html") == report);
    }
    save(
        &desk,
        &whole,
        b';',
        |name, cell| if name == "sent" { "1.234".into() } else { german(name, cell) },
    );
    desk.hotcold(&["report", "out"]).fails(2, &["`1.234`", "thousands"]);

    let noted = whole.lines().enumerate().map(|(number, line)| {
        format!("{line},{}\n", if number == 0 { "cores" } else { "\"0,1\"" })
    });
    desk.write("out/trials.csv", String::from_iter(noted));
    desk.hotcold(&["report", "out"]).succeeds();
    assert!(desk.read("out/report.html") == report);

    for extreme in ["1e30", "1e29", "1.7e308", "0", "1e-30", "1e-320"] {
        let is_metric = |name: &str| hotcold_measurement::metric::Metric::parse(name).is_ok();
        let spared = |name: &str| extreme == "1e30" && name != "window_skew_us";
        save(&desk, &whole, b',', |name, cell| {
            if is_metric(name) && !spared(name) { extreme } else { cell }.into()
        });
        for command in [&["report", "out"][..], &["compare", "out", "out", "--out", "c"]] {
            let Ended { status, stderr, .. } = desk.hotcold(command);
            assert!(status != Some(101) && !stderr.contains("panicked"), "{extreme}: {stderr}");
        }
    }
}

#[test]
fn a_right_to_left_title_is_drawn_in_every_format() {
    let desk = Desk::with(&format!(
        "{BRIEF}{SMALL}title = 'עברית'\n[[figure]]\ntitle = 'abc العربية 12'\n[[figure]]\ntitle = 'עברית'"
    ));
    desk.run(&[]).succeeds();
    desk.hotcold(&["plot", "out", "--format", "pdf"]).succeeds();
}

#[test]
fn nothing_of_the_users_is_lost_in_silence() {
    let desk = Desk::with(&format!("{BRIEF}{SMALL}precision = '50%'\nmax_repetitions = 5"));
    let shown = desk.run(&["--set", "repetitions=1"]).succeeds().stdout;
    assert!(!flat(&shown).contains("gives no intervals"), "{shown}");

    let whole = desk.read("out/trials.csv");
    let noted = whole.lines().take(5).enumerate().map(|(row, line)| format!("note {row},{line}\n"));
    desk.write("out/trials.csv", String::from_iter(noted));
    desk.write("out/run.json", desk.read("out/run.json").replace("\"complete\"", "\"running\""));
    desk.hotcold(&["run", "--resume", "--out", "out"]).succeeds();
    let notes = Vec::from_iter(desk.trials().iter().map(|it| it.text("note 0").to_owned()));
    assert_eq!(notes[3..], ["note 4", "", "", "", "", "", ""]);

    let compare = ["compare", "out", "out", "--out", "c"];
    desk.hotcold(&compare).succeeds();
    desk.write("c/plots/comparison-2.svg", "stale");
    desk.hotcold(&compare).succeeds();
    assert!(!desk.path("c/plots/comparison-2.svg").exists());

    std::fs::remove_file(desk.path("c/comparison.csv")).unwrap();
    desk.hotcold(&compare).fails(2, &["report.html would be overwritten"]);
    desk.hotcold(&["run", "e.toml", "--out", "c"]).fails(2, &["report.html would be overwritten"]);

    let together = [(); 3].map(|()| desk.spawn(&["compare", "out", "out"]));
    together.into_iter().for_each(|it| _ = it.end().succeeds());
    assert_eq!(std::fs::read_dir(desk.path("results")).unwrap().count(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let desk = Desk::new();
    let (_server, url) = desk.serve();
    for command in
        [&["load", &url, "--json", "-d50ms"][..], &["list"], &["man"], &["completions", "bash"]]
    {
        desk.limited("exec >/dev/full", command).fails(3, &["stdout"]);
    }
    // Under the gate, 3 would make `git bisect run` call a good commit bad.
    let desk = Desk::with(&format!("{BRIEF}{SMALL}"));
    desk.run(&["--set", "repetitions=3"]).succeeds();
    let gated = ["compare", "out", "out", "--out", "c", "--fail-on-regression", "99%"];
    desk.limited("exec >/dev/full", &gated).fails(125, &[]);
}
