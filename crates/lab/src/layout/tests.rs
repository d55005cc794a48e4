use hotcold_experiment::parameter::{Point, Pool};
use hotcold_model::catalogue::ServerKind;
use proptest::prelude::*;

use super::*;

fn host(cores: usize) -> Host {
    let limits = [("ports".to_owned(), 100)].into();
    Host {
        system: "Linux".into(),
        cores,
        core_order: (0..cores).rev().collect(),
        limits,
        ..Host::default()
    }
}

fn planned(pool: u32, servers: u32, clients: u32) -> Planned {
    let point = Point {
        pool: Pool::Connections(pool),
        server_workers: servers,
        client_workers: Some(clients),
        ..Point::default()
    };
    Planned::new(point, ServerKind { built_in: true, ..ServerKind::default() })
}

fn assigned_cores(topology: &Topology<'_>, servers: u32, clients: u32) -> ([Vec<usize>; 2], bool) {
    let layout = Layout::new(topology, &planned(100, servers, clients));
    let cores = |assignments: Vec<CoreAssignment>| {
        assignments.iter().map(|assignment| assignment.core.unwrap()).collect()
    };
    ([layout.servers, layout.clients].map(cores), layout.shares_core)
}

#[test]
fn the_sides_keep_apart_and_spread_over_the_cores() {
    let on = |cores, servers, clients| {
        assigned_cores(
            &Topology { hosts: vec![(&host(cores), 0)], clients: &[0], is_networked: false },
            servers,
            clients,
        )
    };
    assert_eq!(on(2, 3, 2), ([vec![1, 1, 1], vec![0, 0]], false));
    assert_eq!(on(4, 4, 1), ([vec![3, 1, 0, 3], vec![2]], false));
    assert_eq!(on(1, 1, 1), ([vec![0], vec![0]], true));
}

#[test]
fn hosts_on_one_kernel_share_its_cores() {
    let host = host(2);
    let on = |kernels: [usize; 3]| {
        assigned_cores(
            &Topology {
                hosts: kernels.map(|kernel_id| (&host, kernel_id)).into(),
                clients: &[1, 2],
                is_networked: true,
            },
            1,
            2,
        )
    };
    assert_eq!(on([0, 1, 2]), ([vec![1], vec![1, 1]], false));
    assert_eq!(on([0, 0, 0]), ([vec![1], vec![0, 0]], false));
}

#[test]
fn workers_that_share_a_core_fill_it_together() {
    let half = Usage { wall_ns: 100, cpu_ns: 48, waits: 1, wait_ns: 45, ..Usage::default() };
    let busiest = |pinned: [usize; 2]| {
        cores(
            &pinned.map(|core| CoreAssignment { machine: 0, kernel_id: 0, core: Some(core) }),
            &[half; 2],
        )
        .busiest
    };
    assert_eq!((busiest([0, 0]), busiest([0, 1])), (Some((0.96, 1.0)), Some((0.55, 0.55))));
}

proptest! {
    #[test]
    fn a_pool_spreads_evenly_over_the_servers_and_crowds_no_route(
        pool in 9u32..3000, servers in 1u32..9, clients in 1u32..9, hot_count in 1u32..40, is_networked: bool,
    ) {
        let host = host(2);
        let topology = Topology { hosts: vec![(&host, 0)], clients: &[0], is_networked };
        let layout = Layout::new(&topology, &planned(pool, servers, clients));
        let address = |server: u32, port: u32| Address::Tcp(([10, 0, 0, server as u8], port as u16).into());
        let addresses: Vec<Vec<Address>> = (0..servers).map(|server| (0..layout.ports).map(|port| address(server, port)).collect()).collect();
        let addresses: Vec<&[Address]> = addresses.iter().map(Vec::as_slice).collect();
        let (mut by_route, mut hot) = (BTreeMap::<String, u32>::new(), vec![0; servers as usize]);
        for client in 0..clients as usize {
            let routes = layout.routes(&addresses, pool, client);
            let server_of = |route: &Route| addresses.iter().position(|own| own.contains(&route.to)).unwrap();
            prop_assert_eq!(routes.iter().map(server_of).collect::<BTreeSet<_>>().len(), servers as usize);
            let first = routes.iter().cycle().take(share::of(hot_count, clients as usize, client) as usize);
            first.for_each(|route| hot[server_of(route)] += 1);
            for route in routes.iter().cycle().take(share::of(pool, clients as usize, client) as usize) {
                *by_route.entry(format!("{} {:?}", route.to, route.from)).or_default() += 1;
            }
        }
        prop_assert!(hot.iter().max().unwrap() - hot.iter().min().unwrap() <= 1, "{hot:?}");
        prop_assert!(by_route.values().all(|count| *count <= 40));
        for server in 0..servers as usize {
            let to_it = by_route.iter().filter(|(route, _)| route.starts_with(&format!("10.0.0.{server}:")));
            prop_assert_eq!(to_it.map(|(_, count)| count).sum::<u32>(), share::of(pool, servers as usize, server));
        }
    }
}

/// A machine whose /sys gives each logical core this physical core, package and NUMA node.
#[cfg(target_os = "linux")]
fn recorded(cores: usize, place: fn(usize) -> [usize; 3]) -> Host {
    let root = tempfile::tempdir().unwrap();
    for core in 0..cores {
        let (directory, [physical, package, node]) =
            (root.path().join(format!("sys/devices/system/cpu/cpu{core}")), place(core));
        let siblings = (0..cores).filter(|it| place(*it)[0] == physical).map(|it| it.to_string());
        for name in ["topology".into(), format!("node{node}")] {
            std::fs::create_dir_all(directory.join(name)).unwrap();
        }
        std::fs::write(
            directory.join("topology/thread_siblings_list"),
            Vec::from_iter(siblings).join(","),
        )
        .unwrap();
        std::fs::write(directory.join("topology/physical_package_id"), package.to_string())
            .unwrap();
    }
    Host { cores, ..hotcold_sys::host::topology(root.path(), &Vec::from_iter(0..cores)) }
}

/// The topologies are those that util-linux has recorded for its tests of lscpu: two EPYC 7451
/// with eight nodes, four Xeon X7550 whose cores are numbered in turn, and a POWER7 partition with
/// four threads to a core. The Xeons' record lacks some nodes, so each package stands for one.
#[cfg(target_os = "linux")]
#[test]
fn threads_get_physical_cores_and_fill_one_node_before_the_next() {
    let epyc: fn(usize) -> [usize; 3] = |it| [it % 48, it % 48 / 24, it % 48 / 6];
    let xeon: fn(usize) -> [usize; 3] = |it| [it % 32, it % 4, it % 4];
    let power: fn(usize) -> [usize; 3] = |it| [it / 4, it / 4, 0];
    for (cores, place, physical, nodes) in
        [(96, epyc, 48, 8), (64, xeon, 32, 4), (64, power, 16, 1)]
    {
        let host = recorded(cores, place);
        assert_eq!((host.physical_cores, host.numa_nodes.len()), (Some(physical), nodes));
        let topology = Topology { hosts: vec![(&host, 0)], clients: &[0], is_networked: false };
        let with = |threads: usize, clients: usize| {
            let mut planned = planned(100, 1, clients as u32);
            planned.point.server_threads = Some(threads as u32);
            Layout::new(&topology, &planned)
        };
        for threads in 1..=physical / 2 {
            let layout = with(threads, threads);
            let used =
                layout.servers.iter().chain(&layout.clients).map(|it| place(it.core.unwrap()));
            let distinct = |part: usize| BTreeSet::from_iter(used.clone().map(|it| it[part])).len();
            assert_eq!((distinct(0), layout.oversubscribed), (2 * threads, None));
            assert_eq!(distinct(2), (2 * threads).div_ceil(physical / nodes));
        }
        assert_eq!(with(physical, 1).oversubscribed, Some((physical, physical - 1)));
    }
}

#[test]
fn a_server_with_one_busy_thread_is_not_idle() {
    let on = |core| CoreAssignment { machine: 0, kernel_id: 0, core: Some(core) };
    let thread = |cpu_ns| Usage { wall_ns: 100, cpu_ns, ..Usage::default() };
    assert_eq!(
        cores(&[0, 1, 2, 3].map(on), &[0, 99, 0, 0].map(thread)).busiest,
        Some((0.99, 0.99))
    );
}
