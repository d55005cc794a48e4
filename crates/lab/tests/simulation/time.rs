//! What shows only over time, under default settings.

use hotcold_measurement::metric::Metric::{ServerCpu, ServerMemoryGrowthBytesPerS};

use super::*;

#[test]
fn slow_sweeps_of_an_idle_pool_are_measured_over_whole_periods_in_under_five_minutes() {
    for period_ms in [5_000, 7_300, 20_000, 25_000, 30_000] {
        let sets = &["backend=mine", "hot=0", "connections=[1000,2000]"];
        let run = run(Setup { sets, ..with(Habit::Timer(period_ms, period_ms / 50)) });
        for trial in &run.trials {
            assert!(
                (trial.value(ServerCpu).unwrap() / 0.02 - 1.0).abs() < 0.02,
                "{period_ms}: {trial:?}"
            );
        }
        assert_eq!(run.starts, [2; 5]);
        assert!(run.time < Duration::from_secs(270), "{:?}", run.time);
    }
}

#[test]
fn idle_servers_that_would_disturb_each_other_are_not_side_by_side() {
    let sets = &["backend=mine", "hot=0", "connections=[1000,2000]", "repetitions=1", "watch=3s"];
    assert_eq!(run(Setup { sets, ..with(Habit::Spins) }).starts, [1, 1]);
}

#[test]
fn rare_stalls_count_in_full_even_on_a_machine_that_has_its_own() {
    let habits = [
        (Habit::Timer(5000, 500), 5),
        (Habit::Pauses(4500, 500), 5),
        (Habit::Pauses(9000, 1000), 10),
    ];
    for (habit, period_s) in habits {
        let run = run(with(habit));
        assert_eq!(run.choice.isolated["mine"], Isolation::Timer(Duration::from_secs(period_s)));
        run.assert_near("mine", RelativeThroughput, 0.9, 0.003);
        run.assert_near("mine", MeasuredS, period_s as f64, 0.01);
        assert_eq!(run.verdicts("mine"), [Verdict::Ok; 5]);

        let machine = Machine { stalls: 0.005, ..QUIET };
        let busy = super::run(Setup { machine, sets: &["repetitions=1"], ..with(habit) });
        assert!(matches!(busy.choice.isolated["mine"], Isolation::Timer(_)));
    }
}

#[test]
fn a_server_that_keeps_slowing_down_is_unsteady_and_one_that_warms_up_is_warmed() {
    for ns in [10.0, 0.01] {
        let run = run(with(Habit::Slows(ns)));
        assert_eq!(run.verdicts("mine"), [Verdict::Unsteady; 5]);
        assert!(run.of("mine").all(|it| it.reason.contains("Trend(0.")));
    }
    let run = run(with(Habit::WarmsUp(3000)));
    run.assert_near("mine", RelativeThroughput, 1.0, 0.01);
    assert_eq!((run.verdicts("mine"), run.starts), (vec![Verdict::Ok; 5], vec![2; 5]));
}

#[test]
fn a_leak_is_found_and_a_fast_one_shortens_the_watch() {
    for (bytes, longest_watch_s) in [(100.0, 12), (10_000.0, 3)] {
        let run = run(with(Habit::Leaks(bytes)));
        run.assert_near("mine", ServerMemoryGrowthBytesPerS, bytes * 50_000.0, 0.01);
        assert_eq!(run.choice.watches["mine"].loaded.as_secs_f64().round() as u64, longest_watch_s);
    }
}

#[test]
fn drift_is_rarely_taken_for_a_habit() {
    let drifting = |seed| {
        run(Setup {
            machine: Machine { drift: 0.1, ..QUIET },
            seed,
            sets: &["repetitions=1"],
            ..SETUP
        })
    };
    assert!((0..40).map(drifting).all(|run| run.choice.isolated.is_empty()));
}
