//! Which machine and core each worker of a rig runs on, and which routes the connections take.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use hotcold_experiment::measurement::Cores;
use hotcold_experiment::plan::Planned;
use hotcold_model::choice::Transport;
use hotcold_model::share;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::Route;
use hotcold_model::wire::server::Address;
use hotcold_model::wire::yardstick::YardstickCores;
use hotcold_testbed::testbed::Testbed;

/// The share of the local ports that one route may use. Linux tries every second port first. Once
/// those are taken, each connect searches them all in vain before it finds a free port.
const PORT_SHARE: f64 = 0.4;

/// The facts about a testbed's machines that core assignment needs. The first machine runs the
/// servers.
struct Topology<'a> {
    /// Each machine's facts, and its `kernel_id`.
    pub hosts: Vec<(&'a Host, usize)>,
    /// The indices of the machines that run clients.
    pub clients: &'a [usize],
    /// Whether the connections cross a network.
    pub is_networked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreAssignment {
    pub machine: usize,
    /// Equal for machines that run on the same kernel, and therefore share cores and memory.
    pub kernel_id: usize,
    pub core: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub servers: Vec<CoreAssignment>,
    pub clients: Vec<CoreAssignment>,
    /// How many ports each server listens on.
    pub ports: u32,
    /// How many loopback addresses the clients connect from.
    pub sources: u32,
    /// Whether a server and a client have to share a core.
    pub shares_core: bool,
}

impl Layout {
    /// The layout of a point's rig on this testbed.
    pub fn on(testbed: &Testbed, planned: &Planned) -> Self {
        let hosts =
            testbed.machines.iter().map(|machine| (&machine.host, machine.kernel_id)).collect();
        Self::new(
            &Topology { hosts, clients: &testbed.clients, is_networked: testbed.address.is_some() },
            planned,
        )
    }
    /// Assigns cores to servers and clients alternately. Each worker gets the core with the fewest
    /// workers of the other side, and among those the core with the fewest of its own side.
    fn new(topology: &Topology<'_>, planned: &Planned) -> Self {
        let counts =
            [planned.point.server_workers, planned.point.clients()].map(|count| count as usize);
        let (mut assignments, mut taken) =
            ([Vec::new(), Vec::new()], BTreeMap::<(usize, usize), [usize; 2]>::new());
        for number in 0..counts[0].max(counts[1]) {
            for side in [0, 1].into_iter().filter(|side| number < counts[*side]) {
                let machine =
                    if side == 0 { 0 } else { topology.clients[number % topology.clients.len()] };
                let (host, kernel_id) = topology.hosts[machine];
                let crowd = |core: &usize| {
                    taken
                        .get(&(kernel_id, *core))
                        .map_or((0, 0), |workers| (workers[1 - side], workers[side]))
                };
                let core = host.core_order.iter().copied().min_by_key(crowd);
                core.iter()
                    .for_each(|core| taken.entry((kernel_id, *core)).or_default()[side] += 1);
                assignments[side].push(CoreAssignment { machine, kernel_id, core });
            }
        }
        let [servers, clients] = assignments;
        let unpinned = clients
            .iter()
            .filter(|assignment| assignment.core.is_none() && assignment.kernel_id == 0)
            .count();
        let shares_core = taken.values().any(|workers| workers[0] > 0 && workers[1] > 0)
            || (unpinned > 0 && unpinned + servers.len() > topology.hosts[0].0.cores);
        let mut layout = Self { servers, clients, ports: 1, sources: 1, shares_core };
        layout.multiply_routes(topology, planned);
        layout
    }

    /// Adds routes until none needs more than its share of the local ports. Over Linux's loopback,
    /// clients connect from more addresses in 127/8. Elsewhere a built-in server listens on more
    /// ports.
    fn multiply_routes(&mut self, topology: &Topology<'_>, planned: &Planned) {
        let point = &planned.point;
        let routes = |(machine, connections): (usize, u64)| {
            let roomy = (topology.hosts[machine].0.limit("ports") as f64 * PORT_SHARE).max(1.0);
            (connections.div_ceil(point.server_workers.into()) as f64 / roomy).ceil() as u32
        };
        let wanted = self
            .connections_by_machine(point.connections())
            .into_iter()
            .map(routes)
            .max()
            .unwrap_or(1)
            .max(1);
        match point.transport {
            Transport::Unix | Transport::Pipe => {}
            Transport::Tcp if !topology.is_networked && topology.hosts[0].0.system == "Linux" => {
                self.sources = wanted
            }
            _ if planned.is_built_in() => self.ports = wanted,
            _ => {}
        }
    }

    /// The cores on which the yardsticks run.
    pub fn yardstick_cores(&self) -> YardstickCores {
        let (server, client) = (self.servers[0], self.clients[0]);
        let is_neighbour = client.kernel_id == server.kernel_id && client.core != server.core;
        YardstickCores { server: server.core, client: client.core.filter(|_| is_neighbour) }
    }

    /// How many of the pool's connections each client machine holds.
    pub fn connections_by_machine(&self, pool: u32) -> BTreeMap<usize, u64> {
        let mut held = BTreeMap::new();
        for (number, assignment) in self.clients.iter().enumerate() {
            *held.entry(assignment.machine).or_default() +=
                u64::from(share::of(pool, self.clients.len(), number));
        }
        held
    }

    /// The routes of one client. Its connections use them round-robin.
    ///
    /// The pool's connections are dealt round-robin to the clients and also to the servers, so a
    /// hot set at the start of the pool is spread as evenly as the whole pool. If the numbers of
    /// clients and routes have a common factor, each client would reach only some of the servers.
    /// To prevent that, the round-robin over the routes slips by one at regular intervals.
    pub fn routes(&self, addresses: &[&[Address]], pool: u32, client: usize) -> Vec<Route> {
        let (count, clients) =
            (addresses.len() * (self.ports * self.sources) as usize, self.clients.len());
        let common = (1..=clients).rfind(|n| clients % n == 0 && count % n == 0).unwrap_or(1);
        let slip = |connection: usize| connection / (clients * count / common) % common;
        // Make the slip zero at the end of the pool, so that the first servers get the remainder.
        let turn = |connection: usize| connection + count + slip(connection) - slip(pool as usize);
        let route = |connection: usize| {
            let (server, path) =
                (addresses[connection % addresses.len()], connection % count / addresses.len());
            let source =
                IpAddr::V4(Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + path as u32));
            Route {
                to: server[path % server.len()].clone(),
                from: (self.sources > 1).then_some(source),
            }
        };
        (client..).step_by(clients).take(count).map(turn).map(route).collect()
    }
}

/// How busy the workers kept their cores, given each worker's core assignment and usage.
pub fn cores(assignments: &[CoreAssignment], used: &[Usage]) -> Cores {
    let mut by_core: BTreeMap<(usize, Result<usize, usize>), Vec<Usage>> = BTreeMap::new();
    for (number, (assignment, usage)) in assignments.iter().zip(used).enumerate() {
        by_core
            .entry((assignment.kernel_id, assignment.core.ok_or(number)))
            .or_default()
            .push(*usage);
    }
    let pinned: Option<BTreeSet<(usize, usize)>> = assignments
        .iter()
        .map(|assignment| Some((assignment.kernel_id, assignment.core?)))
        .collect();
    Cores {
        count: pinned.map(|cores| cores.len()),
        busiest: by_core
            .values()
            .filter_map(|workers| Usage::busy_together(workers))
            .max_by(|a, b| a.0.total_cmp(&b.0)),
    }
}

#[cfg(test)]
mod tests {
    use hotcold_experiment::parameter::{Point, Pool};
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
        Planned { point, server: "epoll".into(), external: false, baseline: 0 }
    }

    fn assigned_cores(
        topology: &Topology<'_>,
        servers: u32,
        clients: u32,
    ) -> ([Vec<usize>; 2], bool) {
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
}
