//! How the testbed's limits shape a plan, and what they rule out.

use hotcold_model::catalogue::TestbedLimits;
use hotcold_model::choice::Transport;

use crate::plan_on;

#[test]
fn clients_are_enough_for_the_limit_and_equally_many_on_each_host() {
    let clients = |client_hosts, source: &str| {
        let limits =
            TestbedLimits { client_hosts, client_descriptors: 20_000, ..TestbedLimits::default() };
        plan_on(limits, source, &[]).unwrap().points[0].point.clients()
    };
    assert_eq!(clients(1, "connections = 19_968"), 1);
    assert_eq!(clients(1, "connections = 19_969"), 2);
    assert_eq!(clients(1, "connections = 10_000\ntransport = 'pipe'"), 2);
    assert_eq!(clients(4, "connections = 100_000"), 8);
    assert_eq!(clients(4, "connections = 3"), 3);
    assert_eq!(clients(4, "client_workers = 1"), 1);
}

#[test]
fn what_cannot_run_there_is_refused_when_planning() {
    let guest = || TestbedLimits { is_guest: true, ..TestbedLimits::default() };
    let cluster = || TestbedLimits { network: Some(Transport::Tcp), ..TestbedLimits::default() };
    for (limits, source, cause) in [
        (guest(), "backend = ['epoll', 'nginx']", "nginx cannot run in a guest"),
        (cluster(), "transport = 'unix'", "takes tcp, not unix"),
        (cluster(), "connections = 3\nserver_workers = 4", "4 workers cannot share 3"),
        (cluster(), "connections = 3\nclient_workers = 4", "4 workers cannot share 3"),
    ] {
        let mistake = plan_on(limits, source, &[]).unwrap_err();
        assert!(mistake.problem.cause.contains(cause), "{mistake:?}");
    }
}
