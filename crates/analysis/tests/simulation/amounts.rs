//! The gate on idle pools and on searches.

use super::*;

/// Decides between two servers: their fixed bytes, their bytes for a connection, and the share of a
/// core for the heartbeats of 1,000.
fn idle(pools: &str, servers: [(f64, f64, f64); 2], metric: Option<Metric>) -> Decision {
    let (experiment, mut dice) =
        (resolved(&format!("backend = 'epoll'\nhot = 0\nconnections = {pools}")), Dice::new());
    let side = |((fixed, each, cpu), label): ((f64, f64, f64), &str)| {
        let places =
            (1..=5).flat_map(|repetition| experiment.points.iter().map(move |at| (at, repetition)));
        let trials = places.map(|(at, repetition)| {
            let pool = at.get(Param::Connections).number().unwrap();
            trial(
                at,
                repetition,
                &[
                    (Metric::RequestsPerS, 0.0),
                    (Metric::ServerMemoryBytes, (fixed + each * pool) * dice.noise(0.001)),
                    (Metric::ServerMemoryBytesPerConnection, each * dice.noise(0.01)),
                    (Metric::ServerCpu, (1e-6 + cpu * pool / 1000.0) * dice.noise(0.01)),
                    (Metric::YardstickCodeNs, dice.noise(0.01)),
                ],
            )
        });
        run_of(&experiment, label, trials.collect())
    };
    compare(&Vec::from_iter(servers.into_iter().zip(["old", "new"]).map(side)), metric, 0.1)
        .outcome()
}

#[test]
fn an_idle_pool_is_judged_by_what_a_connection_costs() {
    let old = (80e6, 9840.0, 0.10);
    for pools in ["[1000, 2000]", "2000"] {
        assert_eq!(idle(pools, [old, (80e6, 12300.0, 0.10)], None), Decision::Regression);
        assert_eq!(idle(pools, [old, (80e6, 9840.0, 0.37)], None), Decision::Regression);
        assert_eq!(idle(pools, [old, (100e6, 9840.0, 0.10)], None), Decision::Clean);
        assert_eq!(idle(pools, [(80e6, 9840.0, 0.0); 2], None), Decision::Clean);
        assert_eq!(idle(pools, [(80e6, 9840.0, 0.0), old], None), Decision::Regression);
        let memory = Some(Metric::BytesPerConnection);
        assert_eq!(idle(pools, [old, (80e6, 9840.0, 0.37)], memory), Decision::Clean);
    }
}

#[test]
fn a_search_that_found_nothing_is_a_regression() {
    let experiment = resolved("backend = 'epoll'\nrate = 'max'\nlatency_limit = '10ms'");
    let side = |label: &str, rate: f64, has_found: bool| {
        let metrics = [
            (Metric::RequestsPerS, rate),
            (Metric::LatencyMeanUs, 1e5 / rate),
            (Metric::MaxRatePerS, rate),
        ];
        let trials = (1..=5)
            .map(|it| trial(&experiment.points[0], it, &metrics[..2 + usize::from(has_found)]));
        run_of(&experiment, label, trials.collect())
    };
    let runs = [side("old", 53.0, true), side("new", 75.0, false)];
    assert_eq!(compare(&runs, None, 0.05).outcome(), Decision::Regression);
    assert_eq!(compare(&runs, Some(Metric::LatencyMeanUs), 0.05).outcome(), Decision::Undecided);
}
