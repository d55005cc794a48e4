//! A folder of nightly runs, and the parts of a paper that are made from stored runs.

use serde_json::Value;

use crate::compare::copy;
use crate::promises::with_stored;
use crate::support::{Desk, flat};

/// Six runs in `folder`, whose names are against their order. From night `from` on, select is 20 % slower.
fn nights(desk: &Desk, folder: &str, from: u32) {
    std::fs::create_dir(desk.path(folder)).unwrap();
    for night in 1..=6 {
        let (name, noise) = (format!("{folder}/{}", 9 - night), 0.002 * f64::from(night % 3));
        copy(desk, &name, &format!("night-{night}"), |backend| match backend {
            "select" if night >= from => 0.8 + noise,
            "native" | "poll" => 1.0,
            _ => 1.0 + noise,
        });
        let file = format!("{name}/run.json");
        let mut manifest: Value = serde_json::from_str(&desk.read(&file)).unwrap();
        manifest["started"] = format!("2026-03-0{night}T02:00:00Z").into();
        desk.write(&file, manifest.to_string());
    }
}

#[test]
fn a_folder_of_nights_opens_with_where_the_change_came_and_is_drawn_by_date() {
    let desk = with_stored("plain");
    std::fs::rename(desk.path("old"), desk.path("out")).unwrap();
    nights(&desk, "stepped", 4);
    nights(&desk, "level", 7);
    let compared =
        |folder| flat(&desk.hotcold(&["compare", folder, "--out", "c"]).succeeds().stdout);
    let stepped = compared("stepped");
    assert!(stepped.starts_with("A change came between night-3 and night-4"), "{stepped}");
    assert!(compared("level").starts_with("No step"));
    let json = desk.hotcold(&["compare", "stepped", "--out", "c", "--json"]).succeeds().stdout;
    let step = &serde_json::from_str::<Value>(&json).unwrap()["step"];
    assert!((step["change"].as_f64().unwrap() + 0.2).abs() < 0.005, "{step}");
    let near = ["compare", "stepped", "--out", "c", "--fail-on-regression", "19.9%"];
    let open = desk.hotcold(&near).fails(125, &[]).stdout;
    let again = Vec::from_iter(open.lines().filter(|line| line.contains("/again/side")));
    assert!(again.len() == 2 && again[0].contains("night-3"), "{open}");

    let gate = |folder| desk.hotcold(&["compare", folder, "--out", "c", "--fail-on-regression"]);
    desk.write(
        "level/3/run.json",
        desk.read("level/3/run.json").replace("\"complete\"", "\"failed\""),
    );
    gate("level").fails(2, &["level/3", "--resume"]);
    std::fs::create_dir(desk.path("first")).unwrap();
    std::fs::rename(desk.path("level/8"), desk.path("first/8")).unwrap();
    gate("first").fails(2, &["fewer than two"]);

    let figure = "[[figure]]\nname = 'f'\nx = 'started'\ny = 'relative_throughput'\n\
                  where = { backend = 'select', hot = '1%' }";
    desk.write("f.toml", figure);
    desk.hotcold(&["plot", "stepped", "--figures", "f.toml", "--out", "p"]).succeeds();
    let drawn = desk.rows("p/f.csv");
    assert!(drawn.is_sorted_by_key(|row| row.text("x")) && drawn[0].text("x").contains("03-01"));
    let is_slow = Vec::from_iter(drawn.iter().map(|row| row.number("estimate") < 0.9));
    assert_eq!(is_slow, [false, false, false, true, true, true]);
}

#[test]
fn a_table_and_an_axis_follow_the_authors_names_and_a_shared_colour_is_pointed_out() {
    let desk = with_stored("plain");
    desk.write(
        "f.toml",
        "[[figure]]\nname = 'f'\nx = 'hot'\ny = 'relative_throughput'\n\
         names = { poll = 'the list', select = 'the scan' }\ncolours = { select = 'red', poll = 'red' }",
    );
    let table = flat(&desk.hotcold(&["table", "old", "--figures", "f.toml"]).succeeds().stdout);
    assert!(table.contains("the scan") && table.contains("Ratios are to the list"), "{table}");
    assert!(!table.contains("select") && !table.contains("poll"), "{table}");
    let plotted = desk.hotcold(&["plot", "old", "--figures", "f.toml", "--out", "p"]).succeeds();
    assert!(flat(&plotted.stderr).contains("have the same colour"), "{plotted:?}");
    assert!(!desk.read("p/f.svg").contains("to poll"));
}

#[test]
fn the_2003_result_stands_beside_its_model_and_the_method_can_be_pasted() {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../results/reference/ruan-2003");
    let desk = Desk::new();
    desk.hotcold(&["report", run, "--out", "r"]).succeeds();
    let page = flat(&desk.read("r/report.html"));
    // 20 % at 1 % hot: 99 c = 4. At 15 %, 1 / (1 + 85 c / 15) = 81.4 %.
    let model = ["cost 1/25 there", "and 81% at 15% hot", "and 90% was published", "Dotted curves"];
    let method = [
        "over loopback",
        "pinned to separate cores",
        "short turns",
        "took the place of",
        "doubtful",
    ];
    for words in model.iter().chain(&method) {
        assert!(page.contains(words), "no `{words}`");
    }
}
