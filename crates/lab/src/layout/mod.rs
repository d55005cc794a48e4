//! Which machine and core each worker of a rig runs on, and which routes the connections take.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use hotcold_experiment::plan::Planned;
use hotcold_measurement::Cores;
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
    /// One for each thread, with the threads of each server process in a row.
    pub servers: Vec<CoreAssignment>,
    pub clients: Vec<CoreAssignment>,
    /// How many ports each server listens on.
    pub ports: u32,
    /// Whether the pool needs more routes than it can have.
    is_crowded: bool,
    /// How many loopback addresses the clients connect from.
    pub sources: u32,
    /// Whether a server and a client have to share a core.
    pub shares_core: bool,
    /// The server's threads and the cores that they have, if there are fewer cores.
    pub oversubscribed: Option<(usize, usize)>,
    /// Whether the servers are on another host or in a guest.
    pub is_far: bool,
    /// The cores of the clients' machines.
    client_machine_cores: usize,
}

impl Layout {
    /// The layout of a point's rig on this testbed.
    pub fn on(testbed: &Testbed, planned: &Planned) -> Self {
        let hosts =
            testbed.machines.iter().map(|machine| (&machine.host, machine.kernel_id)).collect();
        let topology =
            Topology { hosts, clients: &testbed.clients, is_networked: testbed.address.is_some() };
        Self { is_far: testbed.machines[0].launcher.is_far(), ..Self::new(&topology, planned) }
    }

    /// Assigns cores to server threads and clients alternately. Each gets the core with the fewest
    /// workers of the other side, and among those the core with the fewest of its own side. Nobody
    /// knows which cores a running server uses, so beside one nothing is pinned.
    fn new(topology: &Topology<'_>, planned: &Planned) -> Self {
        let pins = planned.server.address.is_none();
        let counts =
            [planned.point.server_workers * planned.cores_wanted(), planned.point.clients()]
                .map(|count| count as usize);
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
                let core = host.core_order.iter().copied().min_by_key(crowd).filter(|_| pins);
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
            || (pins && unpinned > 0 && unpinned + servers.len() > topology.hosts[0].0.cores);
        let cores = match taken.values().filter(|workers| workers[0] > 0).count() {
            0 => topology.hosts[0].0.cores,
            pinned => pinned,
        };
        let oversubscribed =
            (planned.cores_wanted() > 1 && servers.len() > cores).then_some((servers.len(), cores));
        let kernels = BTreeSet::from_iter(clients.iter().map(|it| it.kernel_id));
        let mut layout = Self {
            client_machine_cores: kernels.into_iter().map(|it| topology.hosts[it].0.cores).sum(),
            servers,
            clients,
            ports: 1,
            is_crowded: false,
            sources: 1,
            shares_core,
            oversubscribed,
            is_far: false,
        };
        layout.multiply_routes(topology, planned);
        layout
    }

    /// The cores that a client may use for work that is not measured. Opening a pool is mostly the
    /// clients' work, so if they share a core, they also take the servers' spare time. They stay on
    /// their NUMA node, where their sockets' memory would be anyway.
    pub fn spare_cores(&self, testbed: &Testbed, client: usize) -> Vec<usize> {
        let own = self.clients[client];
        let is_crowded = self.clients.iter().filter(|other| **other == own).count() > 1;
        let Some(home) = own.core.filter(|_| is_crowded) else { return Vec::new() };
        let mut nodes = testbed.machines[own.machine].host.numa_nodes.values();
        let node = nodes.find(|cores| cores.contains(&home));
        let near = self.servers.iter().chain(&self.clients).filter(|it| it.machine == own.machine);
        let near =
            near.filter_map(|it| it.core).filter(|core| node.is_none_or(|it| it.contains(core)));
        BTreeSet::from_iter(near).into_iter().collect()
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
            // A running server may take connections only from the usual address.
            _ if planned.server.address.is_some() => self.is_crowded = wanted > 1,
            Transport::Unix | Transport::Pipe => {}
            Transport::Tcp if !topology.is_networked && topology.hosts[0].0.system == "Linux" => {
                self.sources = wanted
            }
            _ if planned.server.built_in => self.ports = wanted,
            _ => self.is_crowded = wanted > 1,
        }
    }

    /// How busy these clients kept their cores. Unpinned ones that outnumber the cores share them, and
    /// can fill them while each seems to wait.
    pub fn client_cores(&self, assignments: &[CoreAssignment], used: &[Usage]) -> Cores {
        let mean =
            used.iter().filter_map(Usage::cpu).sum::<f64>() / self.client_machine_cores as f64;
        let Cores { count, busiest } = cores(assignments, used);
        Cores { count, busiest: busiest.map(|(least, most)| (least.max(mean), most.max(mean))) }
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
                is_crowded: self.is_crowded,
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
mod tests;
