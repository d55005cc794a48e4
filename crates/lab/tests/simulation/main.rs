//! The runner on simulated rigs, whose true results are known.

mod time;
mod world;

use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::trial::Trial;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::parameter::Param;
use hotcold_experiment::plan::{Plan, add_own};
use hotcold_lab::rigs::Rigs;
use hotcold_lab::{Choice, Runner};
use hotcold_measurement::metric::Metric::{
    self, DiscardedS, MeasuredS, RelativeThroughput, RequestsPerS, Slices,
};
use hotcold_measurement::verdict::Verdict;
use hotcold_model::Problem;
use hotcold_model::catalogue::{Catalogue, GeneratorKind, ServerKind, TestbedLimits};
use hotcold_model::choice::{ScheduleKind, Transport};
use world::{Habit, Machine, Server, World};

/// It answers 50,000 requests a second.
const PLAIN: Server =
    Server { request_us: 20.0, scan_us: 0.0, habit: Habit::None, from_repetition: 0 };
const QUIET: Machine = Machine { drift: 0.0, stalls: 0.0, has_books: false, suspension_ms: None };

/// `plain` is built in. `mine` is the user's own, and hotcold knows nothing about it.
const USUAL: &str = "backend = ['plain', 'mine']\nconnections = 200\nhot = 20\n";

struct Run {
    choice: Choice,
    trials: Vec<Trial>,
    failure: Option<Problem>,
    /// How many rigs were up, for each start after the watch.
    starts: Vec<usize>,
    time: Duration,
    forecast: Duration,
}

struct Setup<'a> {
    sets: &'a [&'a str],
    tables: &'a str,
    mine: Server,
    machine: Machine,
    seed: u64,
    is_profiled: bool,
    resumes: Option<&'a Run>,
}

const SETUP: Setup<'_> = Setup {
    sets: &[],
    tables: "server.mine.command = ['mine', '{port}']",
    mine: PLAIN,
    machine: QUIET,
    seed: 1,
    is_profiled: false,
    resumes: None,
};

fn plan(setup: &Setup<'_>) -> (Experiment, Plan) {
    let transports = vec![Transport::Tcp];
    let plain = ServerKind {
        name: "plain".into(),
        built_in: true,
        timers: Some(Default::default()),
        transports: transports.clone(),
        ..ServerKind::default()
    };
    let client = GeneratorKind {
        name: "hotcold".into(),
        external: false,
        rate: true,
        pipeline: true,
        requests_per_connection: 0,
        transports,
    };
    let mut catalogue = Catalogue {
        servers: vec![plain],
        generators: vec![client],
        native: "plain".into(),
        limits: TestbedLimits::default(),
    };
    let sets = setup.sets.iter().map(|it| it.to_string()).chain([format!("seed={}", setup.seed)]);
    let experiment =
        Experiment::parse(&format!("{USUAL}{}", setup.tables), &Vec::from_iter(sets)).unwrap();
    add_own(&mut catalogue, &experiment).unwrap();
    let plan = Plan::new(&experiment, &catalogue).unwrap();
    (experiment, plan)
}

fn run(setup: Setup<'_>) -> Run {
    let (experiment, plan) = plan(&setup);
    let mut world =
        World::new(&plan, &[("plain", PLAIN), ("mine", setup.mine)], setup.machine, setup.seed);
    world.host.profiling = setup.is_profiled.then_some(hotcold_model::wire::profile::Reach::Cores);
    let stored = setup.resumes.map_or(Vec::new(), |it| it.trials.clone());
    let explain = |reasons: &[_]| format!("{reasons:?}");
    let mut runner =
        Runner::new((&experiment.settings, &plan), (world.servers(), u64::MAX), stored, explain);
    let choice =
        setup.resumes.map_or_else(|| runner.choose(&mut world).unwrap(), |it| it.choice.clone());
    (world.is_measuring, world.starts) = (true, Vec::new());
    let forecast = runner.expected_time();
    let batches =
        std::iter::from_fn(|| runner.next_batch(&mut world, &choice, &mut |_| ()).transpose());
    let failure = batches.filter_map(Result::err).next();
    Run {
        trials: runner.trials().into(),
        choice,
        failure,
        time: world.now(),
        starts: world.starts,
        forecast,
    }
}

fn with(habit: Habit) -> Setup<'static> {
    Setup { mine: Server { habit, ..PLAIN }, ..SETUP }
}

impl Run {
    fn of(&self, backend: &str) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |trial| *trial.at.get(Param::Backend) == backend.into())
    }

    fn estimate(&self, backend: &str, metric: Metric) -> Estimate {
        Estimate::geometric_mean(&Vec::from_iter(
            self.of(backend).filter_map(|it| it.value(metric)),
        ))
        .unwrap()
    }

    #[track_caller]
    fn assert_near(&self, backend: &str, metric: Metric, truth: f64, tolerance: f64) {
        let value = self.estimate(backend, metric).value;
        assert!((value / truth - 1.0).abs() <= tolerance, "{value} for {truth}");
    }

    fn verdicts(&self, backend: &str) -> Vec<Verdict> {
        self.of(backend).map(|trial| trial.verdict).collect()
    }
}

#[test]
fn turns_cancel_drift_and_their_intervals_cover_the_truth() {
    let (machine, mine) = (Machine { drift: 0.1, ..QUIET }, Server { request_us: 25.0, ..PLAIN });
    let ratios = |sets: &[&str], count: u64| {
        Vec::from_iter((0..count).map(|seed| {
            run(Setup { sets, machine, mine, seed, ..SETUP }).estimate("mine", RelativeThroughput)
        }))
    };
    let error = |all: &[Estimate]| {
        (all.iter().map(|it| (it.value / 0.8).ln().powi(2)).sum::<f64>() / all.len() as f64).sqrt()
    };
    let (turns, alone) = (ratios(&["schedule=turns"], 60), ratios(&["schedule=alone"], 20));
    assert!(turns.iter().filter(|it| !it.excludes(0.8)).count() >= 54);
    assert!(alone.iter().filter(|it| !it.excludes(0.8)).count() >= 17);
    assert!(
        error(&turns) < 0.005 && error(&turns) < error(&alone) / 5.0,
        "{} {}",
        error(&turns),
        error(&alone)
    );
}

#[test]
fn a_rig_is_warm_before_its_window_whatever_its_pool_and_its_last_load() {
    for pool in ["connections=20", "connections=200", "connections=5000"] {
        run(Setup { sets: &[pool], ..SETUP }).assert_near("mine", RequestsPerS, 50_000.0, 0.002);
    }
    let run =
        run(Setup { sets: &["hot=[2,100]"], mine: Server { scan_us: 200.0, ..PLAIN }, ..SETUP });
    for trial in run.of("mine") {
        let truth = 1e6 / (20.0 + 200.0 / trial.at.get(Param::HotCount).number().unwrap());
        assert!((trial.value(RequestsPerS).unwrap() / truth - 1.0).abs() < 0.002);
    }
}

#[test]
fn a_turn_measures_about_as_long_as_it_warms_up_and_holds_four_exchanges() {
    run(SETUP).assert_near("mine", Slices, 8.0, 1e-9);
    run(Setup { sets: &["slice=1ms"], ..SETUP }).assert_near("mine", Slices, 64.0, 1e-9);
    // The yardsticks run between the slices of a built-in server's turn.
    run(Setup { sets: &["backend=plain"], ..SETUP }).assert_near("plain", Slices, 24.0, 1e-9);
    let slow =
        run(Setup { sets: &["hot=1"], mine: Server { request_us: 300_000.0, ..PLAIN }, ..SETUP });
    slow.assert_near("mine", MeasuredS, 1.2, 0.01);
}

#[test]
fn a_server_that_pauses_is_measured_alone_over_whole_cycles() {
    for (habit, truth) in
        [(Habit::Pauses(60, 50), 60.0 / 110.0), (Habit::Pauses(700, 150), 700.0 / 850.0)]
    {
        let run = run(with(habit));
        assert!(matches!(run.choice.isolated["mine"], Isolation::Pauses(_)));
        run.assert_near("mine", RelativeThroughput, truth, 0.003);
        assert_eq!((run.verdicts("mine"), run.starts), (vec![Verdict::Ok; 5], vec![1; 10]));
    }
}

#[test]
fn a_server_that_is_busy_without_load_is_measured_alone_and_disturbs_nobody() {
    for (habit, truth) in
        [(Habit::Timer(250, 75), 0.7), (Habit::Timer(1000, 40), 0.96), (Habit::Spins, 1.0)]
    {
        let run = run(with(habit));
        assert_eq!(run.choice.isolated["mine"], Isolation::BackgroundWork);
        run.assert_near("mine", RelativeThroughput, truth, 0.003);
        run.assert_near("plain", RequestsPerS, 50_000.0, 0.002);
    }
}

#[test]
fn neither_a_blip_nor_the_machines_stalls_send_a_server_off_alone() {
    let blip = run(with(Habit::Timer(1000, 8)));
    assert_eq!(blip.choice.schedules["mine"], ScheduleKind::Turns);
    blip.assert_near("mine", RelativeThroughput, 0.992, 0.02);
    for seed in 0..10 {
        let run = run(Setup { machine: Machine { stalls: 0.002, ..QUIET }, seed, ..SETUP });
        assert_eq!((run.verdicts("mine"), run.starts), (vec![Verdict::Ok; 5], vec![2; 5]));
    }
}

#[test]
fn a_habit_that_shows_later_makes_trials_unsteady_and_changes_no_schedule() {
    let late = |habit| run(Setup { mine: Server { habit, from_repetition: 4, ..PLAIN }, ..SETUP });
    let expected = [vec![Verdict::Ok; 3], vec![Verdict::Unsteady; 2]].concat();
    let (pausing, spinning) = (late(Habit::Pauses(30, 25)), late(Habit::Spins));
    assert_eq!(
        (pausing.verdicts("mine"), pausing.verdicts("plain")),
        (expected.clone(), vec![Verdict::Ok; 5])
    );
    assert_eq!(
        (spinning.verdicts("mine"), spinning.verdicts("plain")),
        (expected.clone(), expected)
    );
    assert!(
        pausing.trials[9].reason.contains("Pauses") && spinning.trials[9].reason.contains("Busy")
    );
    assert_eq!(spinning.starts, [2; 5]);
}

#[test]
fn a_server_that_hangs_is_invalid_and_costs_one_slice() {
    let run =
        run(Setup { mine: Server { habit: Habit::Hangs, from_repetition: 5, ..PLAIN }, ..SETUP });
    assert_eq!(run.verdicts("mine")[3..], [Verdict::Ok, Verdict::Invalid]);
    assert_eq!(run.trials[9].value(Slices), Some(1.0));
}

#[test]
fn a_run_whose_server_dies_keeps_its_trials_and_resumes_with_them() {
    let failed =
        run(Setup { mine: Server { habit: Habit::Dies, from_repetition: 3, ..PLAIN }, ..SETUP });
    assert!(failed.failure.is_some() && failed.trials.len() == 4);
    // Half a batch is measured again in full.
    let failed = Run { trials: failed.trials[..3].into(), ..failed };
    let resumed =
        run(Setup { resumes: Some(&failed), mine: Server { request_us: 40.0, ..PLAIN }, ..SETUP });
    let ratios =
        resumed.of("mine").map(|it| (it.value(RelativeThroughput).unwrap() * 10.0).round());
    assert_eq!((Vec::from_iter(ratios), resumed.starts.len()), (vec![10.0, 5.0, 5.0, 5.0, 5.0], 4));
}

#[test]
fn what_was_measured_across_a_suspension_is_measured_again() {
    let run = run(Setup {
        sets: &["schedule=turns"],
        machine: Machine { suspension_ms: Some(2500), ..QUIET },
        ..SETUP
    });
    assert_eq!((run.trials.len(), run.starts.len()), (10, 6));
    run.assert_near("mine", RequestsPerS, 50_000.0, 0.002);
    run.assert_near("plain", RequestsPerS, 50_000.0, 0.002);
}

#[test]
fn windows_with_a_stall_are_measured_again() {
    for schedule in ["schedule=turns", "schedule=duet"] {
        let with = |has_books| {
            let machine = Machine { stalls: 0.002, has_books, ..QUIET };
            run(Setup { sets: &[schedule, "repetitions=10"], machine, ..SETUP })
        };
        let (seen, unseen) = (with(true), with(false));
        let width = |run: &Run| {
            run.estimate("mine", RelativeThroughput).interval.map(|it| it.1 / it.0 - 1.0).unwrap()
        };
        assert!(
            width(&seen) < 0.01 && width(&seen) < width(&unseen) / 2.0,
            "{schedule}: {} and {}",
            width(&seen),
            width(&unseen)
        );
        seen.assert_near("mine", RelativeThroughput, 1.0, 0.005);
        seen.assert_near("mine", MeasuredS, unseen.estimate("mine", MeasuredS).value, 0.01);
        assert!(seen.trials.iter().any(|it| it.value(DiscardedS) > Some(0.0)));
    }
}

#[test]
fn a_machine_that_always_stalls_is_noisy_and_takes_at_most_twice_as_long() {
    let run = run(Setup {
        sets: &["schedule=turns"],
        machine: Machine { stalls: 0.05, has_books: true, ..QUIET },
        ..SETUP
    });
    assert_eq!(run.verdicts("plain"), [Verdict::Noisy; 5]);
    assert!(run.trials.iter().all(|it| it.value(DiscardedS) <= Some(0.4)));
}

#[test]
fn a_long_open_loop_loses_only_the_short_windows_that_stalled() {
    let machine = Machine { stalls: 0.0005, has_books: true, ..QUIET };
    let run =
        run(Setup { sets: &["schedule=turns", "rate=1000", "duration=10s"], machine, ..SETUP });
    assert_eq!(run.verdicts("plain"), [Verdict::Ok; 5]);
    run.assert_near("plain", MeasuredS, 10.0, 0.001);
    // Five stalls are to be expected in 10 s.
    assert!((1.0..4.0).contains(&run.estimate("plain", DiscardedS).value));
}

#[test]
fn rigs_that_are_never_compared_take_no_turns_with_each_other() {
    let run = run(Setup {
        sets: &["schedule=turns", "connections=[200,300,400]", "repetitions=1"],
        ..SETUP
    });
    assert_eq!(run.starts, [2, 2, 2]);
}

#[test]
fn a_servers_own_pauses_are_no_stalls() {
    let run = run(Setup {
        machine: Machine { has_books: true, ..QUIET },
        ..with(Habit::Pauses(150, 50))
    });
    run.assert_near("mine", RelativeThroughput, 0.75, 0.01);
    assert!(run.trials.iter().all(|it| it.value(DiscardedS) == Some(0.0)));
}

#[test]
fn a_duet_finds_one_percent_on_a_machine_that_drifts_by_twenty() {
    let (mine, machine) = (Server { request_us: 20.2, ..PLAIN }, Machine { drift: 0.2, ..QUIET });
    let run = run(Setup { sets: &["schedule=duet", "repetitions=10"], mine, machine, ..SETUP });
    let (low, high) = run.estimate("mine", RelativeThroughput).interval.unwrap();
    assert!(low < 1.0 / 1.01 && 1.0 / 1.01 < high && high < 0.995, "{low} to {high}");
}

#[test]
fn a_duet_refuses_a_server_that_does_not_rest() {
    for (habit, cause) in [(Habit::Spins, "without load"), (Habit::Pauses(150, 50), "pauses")] {
        let setup = Setup { sets: &["schedule=duet"], ..with(habit) };
        let (experiment, plan) = plan(&setup);
        let mut world = World::new(&plan, &[("plain", PLAIN), ("mine", setup.mine)], QUIET, 1);
        let runner = Runner::new(
            (&experiment.settings, &plan),
            (world.servers(), u64::MAX),
            Vec::new(),
            |_| String::new(),
        );
        assert!(runner.choose(&mut world).unwrap_err().cause.contains(cause));
    }
}

#[test]
fn a_running_server_never_holds_the_pools_of_two_rigs() {
    let tables = "server.mine.address = '127.0.0.1:1'";
    assert_eq!(run(Setup { tables, ..SETUP }).starts, [2; 5]);
    let swept = run(Setup {
        tables,
        sets: &["backend=mine", "connections=[50,200]", "schedule=turns"],
        ..SETUP
    });
    assert_eq!((swept.choice.schedules["mine"], swept.starts), (ScheduleKind::Alone, vec![1; 10]));
}

#[test]
fn a_precision_adds_repetitions_until_it_is_reached() {
    let machine = Machine { stalls: 0.002, ..QUIET };
    let run = run(Setup { sets: &["precision=3%", "schedule=turns"], machine, ..SETUP });
    let (low, high) = run.estimate("mine", RelativeThroughput).interval.unwrap();
    assert!(run.trials.len() >= 20 && high / low < 1.09, "{low} to {high}");
}

#[test]
fn the_forecast_follows_the_schedule_and_profiles_add_a_third() {
    for sets in [
        &["backend=plain"][..],
        &["backend=plain", "schedule=alone"],
        &["backend=plain", "duration=20s", "repetitions=1"],
    ] {
        let run = run(Setup { sets, ..SETUP });
        // The forecast allows for the messages between slices, which take no time here.
        assert!(
            (0.9..1.3).contains(&run.forecast.div_duration_f64(run.time)),
            "{:?} for {:?}",
            run.forecast,
            run.time
        );
    }
    let time = |is_profiled| run(Setup { sets: &["schedule=turns"], is_profiled, ..SETUP }).time;
    assert!((1.25..1.4).contains(&time(true).div_duration_f64(time(false))));
}
