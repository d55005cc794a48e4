//! Simulated runs on a machine whose drift the yardsticks feel.

use hotcold_analysis::comparison::{ALLOWANCE, Decision, Doubt, Unadjusted};
use hotcold_analysis::precision;
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summary::Run;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Point;
use hotcold_measurement::metric::Metric;
use hotcold_model::wire::host::{Guest, Host};

use crate::{Dice, assert_covers, compare, resolved, run_of, trial};

/// How a request's time grows with each yardstick's. These are not the slopes that the fit expects.
const SLOPES: [f64; 2] = [0.35, 0.3];

#[derive(Clone, Copy)]
struct Side {
    /// The server's true speed.
    speed: f64,
    /// The spread of the yardsticks between runs, and between the trials of a run.
    drift: [f64; 2],
    /// How much the kernel slows the code yardstick.
    yardstick: f64,
    /// The share of a core that other processes take.
    load: f64,
}

const NOISY: Side = Side { speed: 1.0, drift: [0.05, 0.1], yardstick: 1.0, load: 0.0 };
const QUIET: Side = Side { drift: [0.0, 0.001], ..NOISY };

fn slowness(yardsticks: [f64; 2]) -> f64 {
    yardsticks[0].powf(SLOPES[0]) * yardsticks[1].powf(SLOPES[1])
}

fn run(experiment: &ExperimentRecord, label: &str, side: Side, dice: &mut Dice) -> Run {
    let of_run = [side.yardstick, 1.0].map(|level| level * dice.noise(side.drift[0]));
    let speed = side.speed * dice.noise(ALLOWANCE) * (1.0 - side.load);
    let trials = (1..=experiment.settings.repetitions).map(|repetition| {
        let yardsticks = of_run.map(|level| level * dice.noise(side.drift[1]));
        let rate = speed * dice.noise(0.03) / slowness(yardsticks);
        let metrics = [
            (Metric::RequestsPerS, rate),
            (Metric::ServerCpuUsPerRequest, (1.0 - side.load) / rate),
            (Metric::YardstickCodeNs, yardsticks[0]),
            (Metric::YardstickBounceNs, yardsticks[1]),
            (Metric::OtherCpu, side.load),
        ];
        trial(&experiment.points[0], repetition, &metrics)
    });
    run_of(experiment, label, trials.collect())
}

fn pair(experiment: &ExperimentRecord, sides: [Side; 2], dice: &mut Dice) -> [Run; 2] {
    [run(experiment, "old", sides[0], dice), run(experiment, "new", sides[1], dice)]
}

fn alone(repetitions: u32) -> ExperimentRecord {
    resolved(&format!("backend = 'epoll'\nrepetitions = {repetitions}"))
}

#[test]
fn adjusted_changes_cover_the_truth_with_drift_and_without() {
    let mut dice = Dice::new();
    let (rate, cpu) = ((Metric::RequestsPerS, 0.85), (Metric::ServerCpuUsPerRequest, 1.0 / 0.85));
    for (machine, repetitions, runs, (metric, truth)) in [
        (NOISY, 20, 1, rate),
        (QUIET, 20, 1, cpu),
        (NOISY, 8, 1, cpu),
        (QUIET, 5, 1, rate),
        (NOISY, 8, 3, rate),
    ] {
        let (experiment, sides) = (alone(repetitions), [machine, Side { speed: 0.85, ..machine }]);
        assert_covers(truth, || {
            let runs = Vec::from_iter((0..runs).flat_map(|_| pair(&experiment, sides, &mut dice)));
            compare(&runs, Some(metric), 0.05).changes[0].adjusted.unwrap().contrast.estimate()
        });
    }
}

#[test]
fn a_runs_adjusted_estimate_is_tighter_than_its_raw_one() {
    let run = run(&alone(20), "", NOISY, &mut Dice::new());
    let point = &run.summary[0];
    let [raw, adjusted] =
        [point.estimate(Metric::RequestsPerS), point.adjusted(Metric::RequestsPerS)]
            .map(Option::unwrap);
    assert!(
        !raw.excludes(adjusted.value) && adjusted.interval.unwrap().1 < raw.interval.unwrap().1
    );
    assert_eq!(point.adjusted(Metric::OtherCpu), None);
}

/// How many of 200 comparisons are clean, and how many are a regression.
fn decisions(sides: [Side; 2], threshold: f64) -> [usize; 2] {
    let (mut dice, experiment) = (Dice::new(), alone(20));
    let decide = |_| compare(&pair(&experiment, sides, &mut dice), None, threshold).outcome();
    let all: Vec<Decision> = (0..200).map(decide).collect();
    [Decision::Clean, Decision::Regression].map(|it| all.iter().filter(|each| **each == it).count())
}

#[test]
fn one_run_a_side_decides_for_a_single_backend() {
    for machine in [NOISY, QUIET] {
        let slower = decisions([machine, Side { speed: 0.85, ..machine }], 0.05);
        assert!(slower[0] == 0 && slower[1] > 180, "{slower:?}");
        let same = decisions([machine; 2], 0.1);
        assert!(same[0] > 180 && same[1] == 0, "{same:?}");
    }
}

#[test]
fn load_on_one_side_gives_no_wrong_answer() {
    let loaded = Side { load: 0.2, ..NOISY };
    assert_eq!(decisions([loaded, Side { speed: 0.85, ..NOISY }], 0.05)[0], 0);
    assert_eq!(decisions([NOISY, loaded], 0.1)[1], 0);
    let runs = pair(&alone(20), [NOISY, loaded], &mut Dice::new());
    assert_eq!(compare(&runs, None, 0.05).changes[0].doubt, Some(Doubt::Load));
}

#[test]
fn load_on_one_side_gives_no_wrong_answer_when_several_raw_runs_decide() {
    let (mut dice, experiment) = (Dice::new(), alone(10));
    let sides = [Side { load: 0.4, ..QUIET }, Side { speed: 0.85, ..QUIET }];
    let runs = Vec::from_iter((0..3).flat_map(|_| pair(&experiment, sides, &mut dice)));
    let comparison = compare(&runs, None, 0.05);
    assert_eq!((comparison.is_adjusted(), comparison.changes[0].doubt), (false, Some(Doubt::Load)));
}

#[test]
fn a_rate_that_both_sides_met_is_not_adjusted() {
    let experiment = resolved("backend = 'epoll'\nrate = 0.2");
    let comparison = compare(&pair(&experiment, [NOISY; 2], &mut Dice::new()), None, 0.05);
    assert!(comparison.changes[0].is_paced && comparison.changes[0].adjusted.is_none());
}

#[test]
fn a_kernel_that_slows_a_yardstick_is_not_clean_and_alternating_runs_convict_it() {
    let (mut dice, experiment) = (Dice::new(), alone(20));
    let steady = Side { drift: [0.01, 0.05], ..NOISY };
    let sides = [steady, Side { yardstick: 1.6, ..steady }];
    assert_eq!(decisions(sides, 0.1)[0], 0);
    assert_eq!(decisions([QUIET, Side { yardstick: 1.6, ..QUIET }], 0.1)[0], 0);
    let runs = Vec::from_iter((0..4).flat_map(|_| pair(&experiment, sides, &mut dice)));
    assert_eq!(compare(&runs[..2], None, 0.1).changes[0].doubt, Some(Doubt::Yardstick));
    let pooled = compare(&runs, None, 0.05);
    assert_eq!((pooled.outcome(), pooled.is_adjusted()), (Decision::Regression, false));
}

#[test]
fn nothing_is_adjusted_across_versions_or_machines() {
    let why = |new: Host| {
        let mut runs = pair(&alone(5), [NOISY; 2], &mut Dice::new());
        (runs[0].manifest.hosts, runs[1].manifest.hosts) = (vec![Host::default()], vec![new]);
        let comparison = compare(&runs, None, 0.5);
        (comparison.outcome(), comparison.drifts.err())
    };
    assert_eq!(why(Host::default()), (Decision::Clean, None));
    let others = [
        Host { yardstick: Some("2".into()), ..Host::default() },
        Host { cpu: Some("other".into()), ..Host::default() },
    ];
    assert_eq!(
        others.map(why),
        [Unadjusted::Versions, Unadjusted::Machines].map(|it| (Decision::Undecided, Some(it)))
    );
}

#[test]
fn cpu_time_decides_nothing_between_kernels_that_count_it_differently() {
    let doubt = |metric: Metric, kernels: [Option<bool>; 2]| {
        let mut runs = pair(&alone(20), [QUIET; 2], &mut Dice::new());
        for (run, irq_time_accounting) in runs.iter_mut().zip(kernels) {
            run.manifest.hosts = vec![Host { irq_time_accounting, ..Host::default() }];
        }
        compare(&runs, Some(metric), 0.5).changes[0].doubt
    };
    let (cpu, differing) = (Metric::ServerCpuUsPerRequest, [Some(false), Some(true)]);
    assert_eq!(doubt(cpu, differing), Some(Doubt::Accounting));
    assert_eq!(doubt(Metric::RequestsPerS, differing), None);
    assert_eq!(doubt(cpu, [Some(true); 2]), None);
    assert_eq!(doubt(cpu, [None, Some(true)]), None);
}

#[test]
fn a_precision_also_tightens_the_change_between_guests() {
    let (mut dice, experiment) = (Dice::new(), resolved("backend = 'epoll'\nprecision = '2%'"));
    let mut repetitions = |between_guests: f64| {
        let mut trials = Vec::new();
        for repetition in 1..=5 {
            let speed = dice.noise(0.2);
            for guest in [1u32, 2] {
                let host = Host {
                    guest: Some(Guest { number: guest, ..Guest::default() }),
                    ..Host::default()
                };
                let at = Coordinates::on(&Point::default(), &host);
                let rate = speed * dice.noise(between_guests);
                trials.push(trial(&at, repetition, &[(Metric::RequestsPerS, rate)]));
            }
        }
        precision::needed(&experiment.settings, &trials, &Default::default())
    };
    assert_eq!(repetitions(0.001), 10);
    assert!(repetitions(0.1) > 30);
}
