//! From an experiment's text to its points.

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::source::{Mistake, Origin};
use proptest::prelude::*;

use crate::plan;

/// Each point as `point / baseline`, both named by their swept values.
fn pairs(source: &str, overrides: &[&str]) -> Vec<String> {
    let plan = plan(source, overrides).unwrap();
    let name = |index: usize| Coordinates::new(&plan.points[index].point).phrase(&plan.swept);
    (0..plan.points.len())
        .map(|index| format!("{} / {}", name(index), name(plan.points[index].baseline)))
        .collect()
}

#[test]
fn the_default_baseline_is_native_if_listed_and_else_the_first() {
    assert_eq!(pairs("", &[]), ["select / epoll", "poll / epoll", "epoll / epoll"]);
    assert_eq!(
        pairs("backend = ['control', 'poll', 'select']", &[]),
        ["control / poll", "poll / poll", "select / poll"]
    );
}

#[test]
fn control_copies_the_baseline_point_whatever_parameter_defines_it() {
    let source = "backend = ['poll', 'control']\nhot = 1\ncold = [0, 9]\nbaseline = { cold = 0 }";
    let expected = [
        "poll, 0 cold / poll, 0 cold",
        "poll, 9 cold / poll, 0 cold",
        "control, 0 cold / poll, 0 cold",
    ];
    assert_eq!(pairs(source, &[]), expected);
    assert_eq!(plan(source, &[]).unwrap().points[2].server.name, "poll");
}

#[test]
fn points_that_come_out_equal_are_measured_once() {
    assert_eq!(
        plan("backend = ['native', 'EPOLL']\nconnections = 20\nhot = ['1%', '2%', 1]", &[])
            .unwrap()
            .points
            .len(),
        1
    );
    let source = "backend = ['nginx', 'epoll']\nbaseline = 'nginx'\nwork = ['1us', '2us']";
    assert_eq!(plan(source, &[]).unwrap().points.len(), 3);
}

#[test]
fn an_override_wins_in_the_cases_too() {
    let source = "backend = 'poll'\nhot = 1\n[[case]]\ncold = [1, 2]\n[[case]]\nhot = 2";
    assert_eq!(plan(source, &[]).unwrap().points.len(), 3);
    let pools: Vec<u32> = plan(source, &["connections=[50]"])
        .unwrap()
        .points
        .iter()
        .map(|each| each.point.connections())
        .collect();
    assert_eq!(pools, [50, 50]);
    assert_eq!(
        pairs("backend = 'poll'\nhot = 1", &["cold=0,5", "baseline=cold=0"])[1],
        "5 cold / 0 cold"
    );
}

fn line() -> impl Strategy<Value = String> {
    let keys = "backend|hot|cold|connections|work|rate|pipeline|baseline|duration|x|y|where|points|command|slice";
    let value = "'(poll|control|nginx|hot|1%|0%|2us|closed|cold=0|é)'|-?[0-9]{1,3}|1e[0-9]{1,3}|nan|true|\\{ ?(cold = 0|hot = \\[\\])? ?\\}";
    let pattern = format!(
        "({keys}) = (({value})|\\[(({value}),){{0,3}}\\])|\\[\\[(case|figure|figure.published)\\]\\]|\\[server.a\\]|\\PC{{0,4}}"
    );
    prop::string::string_regex(&pattern).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_gives_a_sound_plan_or_a_placed_mistake(lines in prop::collection::vec(line(), 0..4)) {
        let source = lines.join("\n");
        match plan(&source, &[]) {
            Ok(plan) => for planned in &plan.points {
                prop_assert!((1..=planned.point.connections()).contains(&planned.point.hot_count()));
                prop_assert_eq!(plan.points[planned.baseline].baseline, planned.baseline);
            },
            Err(Mistake { problem, origin }) => {
                prop_assert!(!problem.remedy.is_empty());
                if let Origin::File(span) = origin {
                    prop_assert!(source.get(span).is_some());
                }
            }
        }
    }
}
