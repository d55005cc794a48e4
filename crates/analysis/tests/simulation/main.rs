//! Simulates runs with known true values, to check that intervals cover those values and that false
//! alarms stay rare.

mod amounts;
mod nightly;
mod yardsticks;

use std::collections::BTreeMap;

use hotcold_analysis::comparison::{Comparison, Decision, Side};
use hotcold_analysis::contrast::Contrast;
use hotcold_analysis::manifest::{Build, FORMAT, METHOD, Manifest, State};
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::summarise;
use hotcold_analysis::summary::Run;
use hotcold_analysis::trial::Trial;
use hotcold_analysis::{catch_up, cost, precision};
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::parameter::Param;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::catalogue::{Catalogue, GeneratorKind, ServerKind};
use hotcold_model::choice::Transport;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(1))
    }

    /// A log-normal factor around 1.
    fn noise(&mut self, spread: f64) -> f64 {
        let (radius, turn): (f64, f64) = (self.0.random(), self.0.random());
        (spread * (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * turn).cos()).exp()
    }

    fn sample(&mut self, count: usize, spread: f64) -> Vec<f64> {
        (0..count).map(|_| self.noise(spread)).collect()
    }
}

fn catalogue() -> Catalogue {
    let server = |name: &str| ServerKind {
        name: name.into(),
        built_in: name != "nginx",
        takes_work: name != "nginx",
        takes_host: true,
        sizes_replies: true,
        transports: Transport::ALL.to_vec(),
        ..ServerKind::default()
    };
    let generator = GeneratorKind {
        name: "hotcold".into(),
        external: false,
        rate: true,
        pipeline: true,
        requests_per_connection: u32::MAX,
        transports: Transport::ALL.to_vec(),
    };
    Catalogue {
        servers: ["select", "poll", "epoll", "nginx"].map(server).into(),
        generators: vec![generator],
        native: "epoll".into(),
        limits: Default::default(),
    }
}

fn resolved(text: &str) -> ExperimentRecord {
    let source =
        Source { name: "e".into(), path: String::new(), text: text.into(), overrides: Vec::new() };
    let experiment = Experiment::parse(text, &[]).unwrap();
    let plan = Plan::new(&experiment, &catalogue()).unwrap();
    ExperimentRecord::new(source, &experiment, &plan, &[&Default::default()])
}

fn trial(at: &Coordinates, repetition: u32, metrics: &[(Metric, f64)]) -> Trial {
    let mut values = vec![None; Metric::ALL.len()];
    metrics.iter().for_each(|(metric, value)| values[*metric as usize] = Some(*value));
    Trial {
        at: at.clone(),
        repetition,
        values,
        verdict: Verdict::Ok,
        reason: String::new(),
        relative_verdict: Verdict::Ok,
        latency: None,
        profile: None,
        timeline: Default::default(),
        line: None,
    }
}

fn run_of(experiment: &ExperimentRecord, label: &str, trials: Vec<Trial>) -> Run {
    let manifest = Manifest {
        format: FORMAT,
        method: METHOD,
        isolated: BTreeMap::new(),
        watches: BTreeMap::new(),
        schedules: BTreeMap::new(),
        files: BTreeMap::new(),
        tls: Default::default(),
        processes: Default::default(),
        repetitions: None,
        gate: Default::default(),
        experiment_path: None,
        state: State::Complete,
        label: Some(label.into()),
        seed: 1,
        started: String::new(),
        build: Build {
            version: String::new(),
            source: String::new(),
            sha256: String::new(),
            optimised: true,
        },
        testbed_flags: Default::default(),
        hypervisor: None,
        hosts: Vec::new(),
        programs: BTreeMap::new(),
        skipped: BTreeMap::new(),
        experiment: experiment.clone(),
    };
    Run { summary: summarise(&manifest, trials).unwrap(), manifest }
}

/// A run against epoll in which each trial's throughput is what `rate` says for its backend.
fn run(experiment: &ExperimentRecord, label: &str, mut rate: impl FnMut(&str) -> f64) -> Run {
    let mut trials = Vec::new();
    for repetition in 1..=experiment.settings.repetitions {
        let mut baselines = BTreeMap::new();
        for at in &experiment.points {
            let backend = at.get(Param::Backend).to_string();
            let baseline =
                *baselines.entry(at.get(Param::Hot).to_string()).or_insert_with(|| rate("epoll"));
            let own = if backend == "epoll" { baseline } else { rate(&backend) };
            trials.push(trial(
                at,
                repetition,
                &[(Metric::RequestsPerS, own), (Metric::RelativeThroughput, own / baseline)],
            ));
        }
    }
    run_of(experiment, label, trials)
}

fn compare(runs: &[Run], metric: Option<Metric>, threshold: f64) -> Comparison {
    let sides = Side::group(runs.iter().map(|run| (String::new(), run)));
    Comparison::new(&sides, metric, threshold).unwrap()
}

#[track_caller]
fn assert_covers(truth: f64, mut estimate: impl FnMut() -> Estimate) {
    let covered = (0..2000)
        .filter(|_| estimate().interval.is_some_and(|(low, high)| (low..=high).contains(&truth)))
        .count();
    assert!((1860..=1940).contains(&covered), "{covered} of 2000");
}

#[test]
fn intervals_cover_the_truth_93_to_97_percent_of_the_time() {
    let mut dice = Dice::new();
    for count in [3, 5, 20] {
        assert_covers((0.1f64 * 0.1 / 2.0).exp(), || {
            Estimate::mean(&dice.sample(count, 0.1)).unwrap()
        });
        assert_covers(1.0, || Estimate::geometric_mean(&dice.sample(count, 0.1)).unwrap());
        assert_covers(1.0, || {
            Contrast::between(&dice.sample(count + 2, 0.03), &dice.sample(6, 0.08))
                .unwrap()
                .estimate()
        });
    }
}

#[test]
fn they_still_do_when_a_precision_chooses_the_repetitions() {
    let (mut dice, experiment) = (Dice::new(), resolved("precision = '2%'\nmax_repetitions = 60"));
    for spread in [0.01, 0.02, 0.03, 0.06] {
        let mut tight = 0;
        assert_covers(1.0, || {
            let mut ratios = dice.sample(precision::pilot(&experiment.settings) as usize, spread);
            let pilot: Vec<Trial> = ratios
                .iter()
                .zip(1..)
                .map(|(ratio, n)| {
                    trial(&experiment.points[0], n, &[(Metric::RelativeThroughput, *ratio)])
                })
                .collect();
            let needed = precision::needed(&experiment.settings, &pilot, &Default::default());
            let repetitions = precision::allowed(&experiment.settings, needed) as usize;
            assert!(repetitions <= 60);
            ratios.extend(dice.sample(repetitions - ratios.len(), spread));
            let estimate = Estimate::geometric_mean(&ratios).unwrap();
            tight += usize::from(estimate.interval.unwrap().1 / estimate.value <= 1.02);
            estimate
        });
        assert!(tight > 1300, "{tight} of 2000 at {spread}");
    }
}

#[test]
fn like_sides_raise_a_false_alarm_in_at_most_5_percent_however_many_points() {
    let mut dice = Dice::new();
    for hot in [1, 4, 20] {
        let experiment = resolved(&format!("hot = {:?}", Vec::from_iter(1..=hot)));
        // With a threshold of next to nothing, the correction alone has to hold the rate down.
        let alarm = |_: &i32| {
            let runs = ["old", "new"].map(|label| run(&experiment, label, |_| dice.noise(0.1)));
            compare(&runs, None, 1e-9).outcome() == Decision::Regression
        };
        let alarms = (0..300).filter(alarm).count();
        assert!(alarms <= 15, "{alarms} of 300 with {hot} settings");
    }
}

/// A comparison after `backend` has changed speed by `factor`, and the machine has sped up by 20 %.
fn after(backend: &str, factor: f64, spread: f64, dice: &mut Dice) -> Comparison {
    let experiment = resolved("backend = ['select', 'poll', 'epoll', 'control']\nrepetitions = 8");
    let old = run(&experiment, "old", |_| dice.noise(spread));
    let copies = |name: &str| name == backend || (name == "control" && backend == "epoll");
    let new = run(&experiment, "new", |name| {
        1.2 * dice.noise(spread) * if copies(name) { factor } else { 1.0 }
    });
    compare(&[old, new], None, 0.05)
}

#[test]
fn ratios_see_through_drift() {
    let outcomes = |comparison: Comparison| (comparison.changes[0].outcome, comparison.outcome());
    let mut dice = Dice::new();
    assert_eq!(
        outcomes(after("select", 1.0, 0.005, &mut dice)),
        (Decision::Clean, Decision::Clean)
    );
    assert_eq!(
        outcomes(after("select", 0.9, 0.005, &mut dice)),
        (Decision::Regression, Decision::Regression)
    );
    assert_eq!(outcomes(after("select", 1.1, 0.005, &mut dice)).0, Decision::Improvement);
    let close = after("select", 0.93, 0.05, &mut dice);
    assert_eq!(outcomes(close.clone()), (Decision::Undecided, Decision::Undecided));
    assert!(close.changes[0].needed.is_none_or(|needed| needed > 8));
}

#[test]
fn a_baseline_that_fell_while_the_other_ratios_rose_is_never_called_clean() {
    let mut dice = Dice::new();
    for backends in ["'select', 'epoll'", "'select', 'poll', 'epoll'"] {
        let experiment = resolved(&format!("backend = [{backends}]\nrepetitions = 8"));
        for spread in [0.002, 0.02, 0.04].repeat(50) {
            let runs = [("old", 1.0), ("new", 0.85)].map(|(label, speed)| {
                run(&experiment, label, |name| {
                    dice.noise(spread) * if name == "epoll" { speed } else { 1.0 }
                })
            });
            assert_eq!(compare(&runs, None, 0.05).outcome(), Decision::Undecided);
        }
    }
    // Drift can hide the fall, and then the ratios are all that hints at it.
    assert!(!after("epoll", 0.88, 0.002, &mut dice).suspect_baselines.is_empty());
}

#[test]
fn backends_that_are_built_on_the_baseline_do_not_hide_its_slowdown() {
    let (mut dice, experiment) =
        (Dice::new(), resolved("backend = ['select', 'poll', 'epoll', 'nginx']"));
    let runs = [("old", 1.0), ("new", 0.8)].map(|(label, speed)| {
        run(&experiment, label, |name| {
            dice.noise(0.002) * if ["epoll", "nginx"].contains(&name) { speed } else { 1.0 }
        })
    });
    assert_eq!(compare(&runs, None, 0.05).outcome(), Decision::Undecided);
}

#[test]
fn absolute_metrics_decide_only_with_several_runs_a_side() {
    let (mut dice, experiment) = (Dice::new(), resolved(""));
    let runs =
        [("old", 1.0), ("new", 0.8), ("old", 1.01), ("new", 0.81), ("old", 0.99), ("new", 0.79)];
    let runs = runs.map(|(label, speed)| run(&experiment, label, |_| speed * dice.noise(0.005)));
    assert_eq!(
        compare(&runs[..2], Some(Metric::RequestsPerS), 0.05).outcome(),
        Decision::Undecided
    );
    let pooled = compare(&runs, None, 0.05);
    assert_eq!(
        (pooled.outcome(), pooled.metric, pooled.changes[0].deciding().unwrap().estimate().n),
        (Decision::Regression, Metric::RequestsPerS, 3)
    );
}

#[test]
fn an_invalid_point_is_undecided_a_client_bound_one_never_clean_and_a_noisy_one_only_warns() {
    let (mut dice, experiment) = (Dice::new(), resolved("backend = ['select', 'epoll']"));
    let mut outcome = |verdict, speed: f64| {
        let mut runs = [("old", 1.0), ("new", speed)].map(|(label, speed)| {
            run(&experiment, label, |name| {
                dice.noise(0.002) * if name == "select" { speed } else { 1.0 }
            })
        });
        runs[1].summary[0].trials[0].relative_verdict = verdict;
        compare(&runs, None, 0.05).outcome()
    };
    assert_eq!(outcome(Verdict::Invalid, 0.5), Decision::Undecided);
    assert_eq!(outcome(Verdict::ClientBound, 1.0), Decision::Undecided);
    assert_eq!(outcome(Verdict::ClientBound, 0.5), Decision::Regression);
    assert_eq!(outcome(Verdict::Noisy, 1.0), Decision::Clean);
}

#[test]
fn the_cost_model_finds_a_planted_cost_and_where_it_stops_mattering() {
    let (mut dice, experiment) =
        (Dice::new(), resolved("backend = ['select', 'epoll']\nhot = [20, 40, 100, 300, 1000]"));
    let mut trials = Vec::new();
    for (repetition, at) in
        (1..=5).flat_map(|repetition| experiment.points.iter().map(move |at| (repetition, at)))
    {
        let [cold, hot] = [Param::Cold, Param::HotCount].map(|key| at.get(key).number().unwrap());
        let planted_us = if at.get(Param::Backend).to_string() == "select" { 0.08 } else { 0.0 };
        let cpu_us = (10.0 + planted_us * cold / hot) * dice.noise(0.005);
        let metrics = [
            (Metric::ServerCpu, 1.0),
            (Metric::ServerCpuUsPerRequest, cpu_us),
            (Metric::WaitsPerS, 1e6 / cpu_us / hot),
            (Metric::WaitUs, 3.0 + planted_us * cold),
        ];
        trials.push(trial(
            at,
            repetition,
            &[
                &metrics[..],
                &[
                    (Metric::RequestsPerS, 1e6 / cpu_us),
                    (Metric::RelativeThroughput, 10.0 / cpu_us),
                ],
            ]
            .concat(),
        ));
    }
    let run = run_of(&experiment, "", trials);
    let costs = cost::costs(&run);
    assert!((costs[0].ns_per_cold_per_wait.unwrap().value - 80.0).abs() < 2.0);
    assert!(costs[0].r_squared > Some(0.99));
    assert_eq!(costs[1].ns_per_cold_per_wait, Err(cost::NoCost::NoScan));
    // 10 / (10 + 0.08 cold / hot) is 0.9 at 6.7 % hot.
    assert!((0.06..0.08).contains(&catch_up::catch_ups(&run)[0].hot_ratio.unwrap()));
}

#[test]
fn a_switch_between_servers_does_not_pass_for_a_scan() {
    let experiment = resolved(
        "backend = 'epoll'\nconnections = 200000\nserver_workers = 10\nhot = [20, 100, 1000]",
    );
    let fitted = |wait_us: f64| {
        let trials = experiment.points.iter().map(|at| {
            let events = at.get(Param::HotCount).number().unwrap() / 10.0;
            let cpu_us = 25.0 + wait_us / events;
            let metrics = [
                (Metric::ServerCpu, 1.0),
                (Metric::ServerCpuUsPerRequest, cpu_us),
                (Metric::RequestsPerS, 1e6 / cpu_us),
                (Metric::WaitsPerS, 1e6 / cpu_us / events),
                (Metric::WaitUs, 5000.0),
            ];
            trial(at, 1, &metrics)
        });
        let costs = cost::costs(&run_of(&experiment, "", trials.collect()));
        costs[0].ns_per_cold_per_wait.map(|cost| cost.value.round())
    };
    assert_eq!(fitted(30.0), Err(cost::NoCost::NoScan));
    assert_eq!(fitted(400.0), Ok(20.0));
}

#[test]
fn a_closed_loop_is_its_own_baseline_where_the_baseline_names_a_kind_of_arrivals() {
    let experiment = resolved(
        "backend = 'epoll'\nrate = ['closed', 1000]\narrivals = ['poisson', 'uniform']\nbaseline = { arrivals = 'uniform' }",
    );
    assert_eq!(experiment.baselines, [Some(0), Some(2), Some(2)]);
    let summary = run(&experiment, "", |_| 1.0).summary;
    assert_eq!(
        summary.iter().map(|point| point.is_baseline()).collect::<Vec<_>>(),
        [true, false, true]
    );
}
