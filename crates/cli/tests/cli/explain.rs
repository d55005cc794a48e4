//! `explain`, on real runs whose times and samples are replaced by known ones.

use hotcold_model::wire::call_tree::{CallTree, Function, Space};
use hotcold_model::wire::name_filter::NameFilter;
use hotcold_model::wire::profile::Profile;
use serde_json::{Value, json};

use crate::support::{BRIEF, Desk, flat};

const HOSTILE: &str = "=1+<script>\u{1b}[2J&";

fn measured() -> Desk {
    let points = "backend = ['select', 'native', 'control']\nconnections = 20\nhot = 2\n";
    Desk::measured(&format!("{BRIEF}{points}"), &["--set", "repetitions=4"])
}

/// Copies the run `out`. A request takes 4 µs in `tcp_sendmsg`, and select's takes `extra` more in
/// a kernel function of that name. One sample is a nanosecond. select's server is this `busy`.
fn forge(desk: &Desk, name: &str, (function, extra_ns): (&str, usize), busy: f64) {
    std::fs::create_dir_all(desk.path(name).join("profiles")).unwrap();
    let mut manifest = desk.manifest();
    (manifest["hosts"][0]["profiling"], manifest["hosts"][0]["irq_time_accounting"]) =
        ("cores".into(), false.into());
    desk.write(&format!("{name}/run.json"), manifest.to_string());
    let kernel = NameFilter::of(["tcp_sendmsg", function].into_iter());
    desk.write(&format!("{name}/profiles/kernel-1.json"), json!(kernel).to_string());

    let mut writer = csv::Writer::from_path(desk.path(name).join("trials.csv")).unwrap();
    let header: Vec<String> = desk.trials()[0].0.keys().cloned().collect();
    writer.write_record(&header).unwrap();
    let mut lines = String::new();
    for row in desk.trials() {
        let (extra_ns, busy) =
            if row.text("backend") == "select" { (extra_ns, busy) } else { (0, 1.0) };
        let (us, busy) = ((4000 + extra_ns) as f64 / 1e3, busy - row.number("repetition") / 1e4);
        let cell = |column: &String| match column.as_str() {
            "server_cpu_us_per_request" => us.to_string(),
            "server_cpu" => busy.to_string(),
            "requests_per_s" => (busy * 1e6 / us).to_string(),
            "verdict" | "relative_verdict" => "ok".into(),
            "steal_cpu" | "other_cpu" => "0".into(),
            other if other.starts_with("yardstick_") || other.starts_with("relative_") => {
                "1".into()
            }
            other => row.text(other).into(),
        };
        writer.write_record(header.iter().map(cell)).unwrap();

        let chains = [("write", "tcp_sendmsg", 4000), ("poll", function, extra_ns)];
        let server =
            CallTree::from_iter(chains.into_iter().flat_map(|(call, function, samples)| {
                vec![
                    vec![
                        Function::new(Space::SystemCall, call),
                        Function::new(Space::Kernel, function)
                    ];
                    samples
                ]
            }));
        let profile = Profile { server, sees_kernel: true, lost: 100, ..Profile::default() };
        let mut points = manifest["experiment"]["points"].as_array().unwrap().iter();
        let point = points.find(|point| point["backend"] == row.text("backend"));
        let line = json!({"point": point, "repetition": row.number("repetition") as u32, "profile": profile});
        lines += &format!("{line}\n");
    }
    desk.write(&format!("{name}/profiles/samples.jsonl"), lines);
}

fn explained(desk: &Desk, arguments: &[&str]) -> String {
    flat(&desk.hotcold(&[&["explain"], arguments].concat()).succeeds().stdout)
}

#[test]
fn a_point_is_explained_against_its_baseline() {
    let desk = measured();
    desk.hotcold(&["explain", "out"]).fails(2, &["no profiles", "run e.toml", "--profile"]);
    forge(&desk, "a", ("scan", 3000), 0.5);
    let text = explained(&desk, &["a"]);
    assert!(text.starts_with("select takes 3 µs more CPU time per request than"), "{text}");
    for words in [
        "mostly in the function scan (+3 µs), under the system call poll.",
        "descriptor scan 0 3,000 +3,000",
        "the rest 4,000 4,000 0 total 4,000 7,000 +3,000",
        "select would have 57% of the throughput",
        "but it has 29%",
        "From 60,000 samples, with 1,200 lost",
        "warning: 1,200 samples were lost",
    ] {
        assert!(text.contains(words), "no `{words}` in: {text}");
    }
    let control = explained(&desk, &["a", "--where", " Backend = control"]);
    assert!(control.contains("nothing in the server differs beyond noise"), "{control}");
    assert!(!control.contains("tcp_sendmsg") && !control.contains("select"), "{control}");

    let json =
        explained(&desk, &["a", "--json", "--where", "backend=select", "--where", "hot=10%"]);
    let rows: Vec<Value> = serde_json::from_str(&json).unwrap();
    let changes =
        rows.iter().map(|it| (it["function"].as_str(), it["change_ns_per_request"].as_f64()));
    assert_eq!(
        Vec::from_iter(changes),
        [(Some("scan"), Some(3e3)), (Some("tcp_sendmsg"), Some(0.0))]
    );
    assert!(rows[0]["ci_low"].as_f64() > Some(0.0) && rows[0]["ci_high"].as_f64() > Some(3e3));
    assert_eq!((&rows[0]["backend"], rows[0]["hot_count"].as_f64()), (&json!("select"), Some(2.0)));

    for (condition, words) in [
        ("backend", "KEY=VALUE"),
        ("bakend=select", "did you mean `backend`"),
        ("hot=7", "--where backend=select"),
    ] {
        desk.hotcold(&["explain", "a", "--where", condition]).fails(2, &[words]);
    }
}

#[test]
fn a_regression_shows_its_explanation_or_how_to_get_one() {
    let desk = measured();
    for (name, function, ns) in [("a", "old", 3000), ("renamed", "new", 3000), ("b", "new", 9000)] {
        forge(&desk, name, (function, ns), 1.0);
    }
    let text = explained(&desk, &["a", "b", "--where", "backend=select"]);
    assert!(text.starts_with("b (select) takes 6 µs more CPU time per request than a"), "{text}");
    assert!(
        text.contains("new (only in b) 0 9,000") && text.contains("old (only in a) 3,000 0"),
        "{text}"
    );
    assert!(!text.contains("does not account"), "{text}");
    let renamed = explained(&desk, &["a", "renamed"]);
    assert_eq!(renamed.matches("nothing in the server differs").count(), 3, "{renamed}");

    let compared = || flat(&desk.hotcold(&["compare", "a", "b", "--out", "c"]).succeeds().stdout);
    assert!(compared().contains("new (only in b) 0 9,000 +9,000"), "{}", compared());
    assert!(desk.read("c/report.html").contains("hotcold explain a b"));
    assert!(desk.path("c/plots/flame-b-select.svg").exists());
    std::fs::remove_dir_all(desk.path("b/profiles")).unwrap();
    let commands = "--profile --out c/profiled2 hotcold explain a c/profiled2";
    assert!(compared().contains(commands), "{}", compared());
    assert!(!desk.path("c/plots/flame-b-select.svg").exists());
}

#[test]
fn a_stub_that_keeps_the_name_of_a_renamed_function_is_no_cause() {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../results/reference/kernels-uring");
    let text = explained(&Desk::new(), &[run]);
    assert!(text.contains("memset_orig 0 512") && !text.contains("function memset"), "{text}");
}

#[test]
fn a_symbol_stays_text_and_a_damaged_file_is_named() {
    let desk = measured();
    forge(&desk, "a", (HOSTILE, 3000), 1.0);
    assert!(explained(&desk, &["a"]).contains("the function =1+<script> [2J&"));
    desk.hotcold(&["report", "a"]).succeeds();
    desk.hotcold(&["plot", "a", "--format", "svg,png,pdf"]).succeeds();
    for file in ["a/report.html", "a/plots/flame-select.svg"] {
        let text = desk.read(file);
        assert!(text.contains("=1+&lt;script&gt;") && !text.contains("+<script>"), "{file}");
    }

    let (file, text) = ("a/profiles/samples.jsonl", explained(&desk, &["a"]));
    let lines = desk.read(file);
    desk.write(file, format!("\u{feff}{}\r\n", lines.replace('\n', "\r\n")));
    assert_eq!(explained(&desk, &["a"]), text);
    for damaged in [lines[..lines.len() - 9].to_owned(), lines.replace("[[0,0,0]", "[[7,0,0]")] {
        desk.write(file, damaged);
        desk.hotcold(&["explain", "a"]).fails(2, &["samples.jsonl:", "delete it"]);
    }
}

#[test]
fn every_run_counts_switches_and_segments() {
    let hotcold = crate::support::HOTCOLD;
    let desk = Desk::with(&format!(
        "{BRIEF}backend = ['native', 'mine']\nconnections = 4\nhot = 1\n\
         [[case]]\n[[case]]\nbackend = 'native'\ntransport = 'unix'\n\
         [server.mine]\ncommand = [{hotcold:?}, 'serve', '--listen', '{{address}}']"
    ));
    desk.run(&[]).succeeds();
    for row in desk.trials() {
        // Other tests add segments, and start processes that could be an external server's.
        if cfg!(target_os = "linux") && row.text("transport") == "tcp" {
            assert!(row.number("segments_per_request") > 1.9, "{row:?}");
        } else {
            assert_eq!(row.text("segments_per_request"), "");
        }
        assert!(row.text("backend") == "mine" || row.number("server_switches_per_request") > 0.0);
        let has_counters = desk.manifest()["hosts"][0]["has_counters"] == true;
        assert!(has_counters || row.text("cycles_per_request").is_empty());
    }
}
