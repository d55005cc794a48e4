//! Threads, and the clients that they get.

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_model::catalogue::TestbedLimits;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Wait;

use super::{plan, plan_on};

#[test]
fn each_thread_gets_a_client_while_there_are_cores() {
    let on = |cores: u32, shares_cores: bool| {
        let limits = TestbedLimits {
            client_cores: cores,
            server_cores: cores,
            shares_cores,
            ..TestbedLimits::default()
        };
        let points =
            plan_on(limits, "backend = 'epoll'\nserver_threads = '1..cores'", &[]).unwrap().points;
        assert!(points.iter().all(|it| it.point.client_wait == Some(Wait::Spin)));
        Vec::from_iter(points.iter().map(|it| (it.point.threads(), it.point.clients())))
    };
    assert_eq!(on(2, true), [(1, 1), (2, 1)]);
    assert_eq!(on(12, true), [(1, 1), (2, 2), (4, 4), (8, 4), (12, 1)]);
    assert_eq!(on(4, false), [(1, 1), (2, 2), (4, 4)]);
}

#[test]
fn a_system_may_lack_a_kind_of_sharing() {
    let on = |system: &str, sharing: &str| {
        let limits = TestbedLimits { system: system.into(), ..TestbedLimits::default() };
        plan_on(limits, "backend = 'epoll'\nserver_threads = 2", &[&format!("sharing={sharing}")])
            .is_ok()
    };
    assert!(on("FreeBSD", "reuseport") && on("Darwin", "listener"));
    assert!(!on("FreeBSD", "exclusive") && !on("Darwin", "reuseport"));
}

#[test]
fn a_point_of_an_older_run_matches_where_the_new_parameters_do_not_apply() {
    let at = Coordinates::new(&plan("backend = 'nginx'", &[]).unwrap().points[0].point);
    assert_eq!(*at.get(Param::MaxEvents), Cell::Missing);
    let mut stored = std::collections::BTreeMap::from(at.clone());
    stored.retain(|key, _| {
        !["server_threads", "sharing", "max_events", "server_wait", "busy_poll_us"]
            .contains(&&**key)
    });
    assert_eq!(Coordinates::from(stored).workload(), at.workload());
}
