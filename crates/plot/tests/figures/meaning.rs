//! What figures say, and that they never mix or lose points.

use hotcold_analysis::manifest::State;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::wire::server::ProgramInfo;
use proptest::prelude::*;

use crate::run::Run;

const QUICK: &str = r#"
    title = "What 2,000 mostly idle connections cost"
    backend = ["select", "poll", "native", "control"]
    hot = ["1%", "2%", "5%", "15%", "100%"]
    work = "2us"
"#;
const SELECT: &str = "#d55e00";

fn quick(more: &str) -> Run {
    Run::of(&format!("{QUICK}\n{more}"))
}

#[test]
fn the_defaults_show_throughput_its_cost_and_the_conditions() {
    let pages = quick("").pages();
    assert_eq!(pages.iter().map(|p| &p.name).collect::<Vec<_>>(), ["throughput", "cpu", "latency"]);
    pages[0].says(&[
        "Throughput (1,000 requests/s)",
        "Throughput relative to epoll (%)",
        "Hot share of 2,000 connections (%)",
        "2 µs of work, 1,024 B bodies",
        "Linux 6.12.9, Example Processor @ 2.60GHz, 2 cores, virtual machine (kvm)",
        "5 repetitions × 400 ms; whiskers are 95%",
        "Faint dots",
    ]);
    assert!(["1", "2", "5", "15", "100"].iter().all(|tick| pages[0].has_line(tick)));
    assert_eq!(pages[0].tooltips.len(), 2 * 4 * 5);
    pages[1].says(&["Server CPU (% of a core)", "Client CPU"]);
}

#[test]
fn reasons_for_doubt_are_on_the_page() {
    let mut run = quick("[[figure]]\ny = 'relative_throughput'");
    run.judge("epoll, 100% hot", Verdict::ClientBound);
    run.judge("poll, 2% hot", Verdict::Noisy);
    run.judge("select, 5% hot", Verdict::Invalid);
    run.manifest.state = State::Interrupted;
    run.manifest.build.optimised = false;
    run.manifest.label = Some("mitigations off".into());
    run.manifest.skipped.insert("uring".into(), "disabled".into());
    let emulated = ProgramInfo { emulated_over: Some("smoke".into()), ..ProgramInfo::default() };
    run.manifest.programs.insert("poll".into(), emulated);
    let page = &run.pages()[0];
    page.says(&[
        "Hollow: invalid, noisy, client-bound",
        "not complete (interrupted)",
        "not optimised",
        "mitigations off",
        "Skipped as unavailable: uring",
        "poll (emulated over smoke)",
    ]);
    assert_eq!(page.curves(SELECT), [2, 2, 2], "no line runs through the invalid point");
    let tooltip = page.tooltips.iter().find(|t| t.starts_with("epoll, 100% hot")).unwrap();
    assert!(tooltip.contains("95% interval") && tooltip.ends_with("Verdict: client-bound"));
}

#[test]
fn a_missing_value_breaks_the_line_and_a_huge_interval_does_not_flatten_the_rest() {
    let mut run = quick("repetitions = 2\n[[figure]]\ny = 'relative_throughput'");
    let index = Metric::RelativeThroughput as usize;
    run.change("select, 2% hot", |trial| trial.values[index] = None);
    run.change("poll, 5% hot", |trial| {
        trial.values[index] = Some(0.1f64.powi(trial.repetition as i32))
    });
    let page = &run.pages()[0];
    assert_eq!(page.curves(SELECT), [3, 2]);
    assert_eq!(page.tooltips.len(), 19);
    assert!(page.has_line("50") || page.has_line("40"), "{:?}", page.lines);
}

#[test]
fn where_takes_values_as_they_were_typed() {
    let run = quick(
        "[[figure]]\nx = 'hot'\nwhere = { backend = ['Native', 'SELECT'], hot = [20, '5 %'] }",
    );
    let page = &run.pages()[0];
    let names: Vec<_> = page.tooltips.iter().map(|t| t.lines().next().unwrap()).collect();
    assert_eq!(names, ["select, 1% hot", "select, 5% hot", "epoll, 1% hot", "epoll, 5% hot"]);
}

#[test]
fn what_cannot_be_drawn_gets_a_note() {
    let figures = "[[figure]]\nwhere = { backend = 'uring' }\n[[figure]]\ny = 'unsent'\n[[figure]]\nx = 'percentile'\nwhere = { hot = '1%' }";
    let drawn = quick(figures).draw();
    assert!(drawn.drawings.is_empty());
    let expected = ["matches no point", "no point has `unsent`", "latency histogram"];
    assert!(drawn.notes.iter().zip(expected).all(|(note, part)| note.contains(part)));
    assert_eq!(drawn.notes.len(), 3);
}

#[test]
fn unforeseen_sweeps_become_facets_and_then_files() {
    let run =
        quick("pipeline = [1, 4]\nconnections = [1000, 2000]\n[[figure]]\nname = 'a'\nx = 'hot'");
    let pages = run.pages();
    let names: Vec<_> = pages.iter().map(|page| &page.name).collect();
    assert_eq!(names, ["a-1000-connections", "a-2000-connections"]);
    pages[1].says(&["pipeline 1", "pipeline 4", "Hot share of 2,000"]);
    assert_eq!(pages[1].curves(SELECT), [5, 5, 2]);
}

#[test]
fn a_setting_that_a_server_lacks_splits_nothing() {
    let run = Run::of(
        "backend = ['epoll', 'nginx']\nhot = [10, 100]\nwork = '2us'\n[[figure]]\nwhere = { work = '2us' }",
    );
    let pages = run.pages();
    assert_eq!((pages.len(), pages[0].tooltips.len()), (1, 4));
    pages[0].says(&["2 µs of work (where the server can be told)", "Hot connections"]);
}

#[test]
fn a_ratio_to_another_workload_says_so() {
    let sweeps = "backend = ['epoll', 'nginx']\nwork = ['1us', '2us']";
    let figure = "[[figure]]\ny = 'relative_throughput'\nwhere = { work = '2us' }";
    Run::of(&format!("{sweeps}\n{figure}")).pages()[0].says(&["baseline at its first value"]);
}

#[test]
fn the_pools_columns_stand_in_for_each_other() {
    for (x, facet) in [("hot_ratio", "1,000 connections"), ("cold", "5% hot")] {
        let sweeps = "hot = ['1%', '5%']\nconnections = [1000, 2000]";
        let pages = Run::of(&format!("{sweeps}\n[[figure]]\nx = '{x}'")).pages();
        assert!(pages.len() == 1 && pages[0].has_line(facet));
        assert_eq!(pages[0].curves(SELECT), [2, 2, 2]);
    }
}

#[test]
fn cases_that_differ_along_x_are_not_joined() {
    let cases = "[[case]]\nhot = '1%'\nwork = '1us'\n[[case]]\nhot = '5%'\nwork = '9us'";
    let page = &Run::of(&format!("{cases}\n[[figure]]\nx = 'hot'")).pages()[0];
    assert_eq!(page.curves(SELECT), [2]);
    page.says(&["1 µs of work", "9 µs of work"]);
}

const SWEEPS: [&str; 7] = [
    "backend = ['epoll', 'nginx']",
    "hot = [5, '10%']",
    "connections = [50, 200]",
    "work = ['1us', '3us']",
    "rate = ['closed', 1000]",
    "transport = ['tcp', 'unix']",
    "generator = ['hotcold', 'ab']",
];
const COLUMNS: [&str; 7] = ["hot", "cold", "hot_count", "hot_ratio", "backend", "rate", "work"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_point_is_drawn_once_under_a_name_of_its_own(
        sweeps in prop::sample::subsequence(&SWEEPS, 0..=4),
        columns in prop::sample::subsequence(&COLUMNS, 3).prop_shuffle(),
        roles in prop::sample::subsequence(&["x", "series", "facet"], 0..=3),
    ) {
        let roles = roles.iter().zip(columns).map(|(role, key)| format!("{role} = '{key}'\n"));
        let (sweeps, roles) = (sweeps.join("\n"), roles.collect::<String>());
        let run = Run::of(&format!("repetitions = 1\n{sweeps}\n[[figure]]\n{roles}"));
        let tooltips: Vec<String> = run.pages().into_iter().flat_map(|page| page.tooltips).collect();
        let names: std::collections::HashSet<_> = tooltips.iter().map(|t| t.lines().next()).collect();
        prop_assert_eq!(names.len(), run.trials.len(), "{:?}", run.draw().notes);
    }
}

#[test]
fn a_published_source_in_two_panels_is_one_entry_of_the_legend() {
    let source = |y: &str| {
        format!("[[figure.published]]\nlabel = \"Theirs\"\ny = \"{y}\"\npoints = [[\"1%\", 0.5]]\n")
    };
    let figure = "[[figure]]\nx = \"hot\"\ny = [\"server_cpu\", \"client_cpu\"]\n";
    let drawn = quick(&[figure, &source("server_cpu"), &source("client_cpu")].concat()).draw();
    let svg = drawn.drawings[0].encode(hotcold_chart::Format::Svg).unwrap();
    assert_eq!(String::from_utf8(svg).unwrap().matches(">Theirs</text>").count(), 1);
}
