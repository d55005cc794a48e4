//! Starts a rig's workers, each on its cores and in the rig's network namespace.

use std::collections::HashMap;
use std::time::Duration;

use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::Planned;
use hotcold_model::wire::load::{PoolSpec, VERIFY_WIDTH};
use hotcold_model::wire::message::{Answer, Order, Role};
use hotcold_model::wire::protocol::{TlsSpec, Trust};
use hotcold_model::wire::server::{Behaviour, Listening, LoopMode, ServerSpec};
use hotcold_model::{Problem, share};
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::unpack;

use super::{Pool, Rig};
use crate::layout::{CoreAssignment, Layout};
use crate::live::worker_group::WorkerGroup;

/// The least pool that is worth opening in wider steps, and the widest step.
const LARGE_POOL: u32 = 5_000;
const WIDEST: u32 = 1024;

/// What a rig's workers are told.
struct Specs<'a> {
    testbed: &'a Testbed,
    experiment: &'a Experiment,
    planned: &'a Planned,
    layout: Layout,
    /// The most connections that are hot at one of its points.
    hot: u32,
    holds_cold: bool,
}

/// A supervisor shares a core with its server, in which thousands of processes may be exiting at once.
const SUPERVISOR_GRACE: Duration = Duration::from_secs(20);

impl Rig {
    /// Starts the workers for points that share a rig. The pool is not open yet.
    pub fn start(
        testbed: &Testbed,
        experiment: &Experiment,
        points: &[&Planned],
    ) -> Result<Self, Problem> {
        let (planned, point) = (points[0], &points[0].point);
        let specs = Specs {
            testbed,
            experiment,
            planned,
            layout: Layout::on(testbed, planned),
            hot: points.iter().map(|planned| planned.point.hot_count()).max().unwrap_or(1),
            holds_cold: points.iter().any(|planned| planned.point.cold_count() > 0),
        };
        let mut namespace = testbed.namespace_for(point.sysctls());
        let has_namespace = namespace.is_some();
        let mut start = |role: Role, assignments: &[CoreAssignment], threads: usize| {
            let mut group =
                WorkerGroup::start(testbed, role, assignments, threads, &point.backend)?;
            // The errors about a running server give its address.
            group.workers.iter_mut().for_each(|it| it.is_named = planned.server.address.is_none());
            namespace.iter_mut().try_for_each(|it| group.enter(it)).map(|()| group)
        };
        let mut servers =
            start(Role::Server, &specs.layout.servers, planned.cores_wanted() as usize)?;
        // A server reads orders only between requests, so allow for the time that requests take.
        let patience = experiment.settings.timeout + point.behaviour().work * specs.hot;
        servers.workers.iter_mut().for_each(|server| server.silence_timeout += patience);
        if planned.server.address.is_none() && !planned.server.built_in {
            servers.workers.iter_mut().for_each(|supervisor| supervisor.grace = SUPERVISOR_GRACE);
        }
        let mut listening =
            unpack_all!(servers.ask_all(|it| Order::Serve(specs.server(it))), Listening(it) => it)?;
        let clients = &specs.layout.clients;
        Ok(Self {
            generator: start(Role::Generator, &clients[..usize::from(planned.external)], 1)?,
            clients: start(Role::Client, clients, 1)?,
            servers,
            planned: planned.clone(),
            pools: (0..clients.len()).map(|client| specs.pool(client, &listening)).collect(),
            listening: listening.swap_remove(0),
            layout: specs.layout,
            pool: Pool::default(),
            has_namespace,
            mode: LoopMode::default(),
            accounts: HashMap::new(),
            yardstick_cpu_ns: 0,
            is_given_up: false,
            hides_cpu_time: false,
        })
    }
}

impl Specs<'_> {
    fn tls_name(&self) -> Option<String> {
        self.planned.point.tls_name(&self.planned.request(""))
    }

    fn server(&self, number: usize) -> ServerSpec {
        let (point, threads) = (&self.planned.point, self.planned.cores_wanted() as usize);
        let cores =
            self.layout.servers[number * threads..][..threads].iter().filter_map(|it| it.core);
        ServerSpec {
            backend: self.planned.server_spec(self.experiment),
            behaviour: Behaviour { cores: cores.collect(), ..point.behaviour() },
            transport: point.transport,
            ip: self.testbed.address,
            ports: self.layout.ports,
            server_name: self.tls_name(),
            connections: share::of(point.connections(), point.server_workers as usize, number),
            hot: self.hot,
        }
    }

    fn pool(&self, client: usize, servers: &[Listening]) -> PoolSpec {
        let (Planned { point, server, .. }, size) = (self.planned, self.planned.pool_size());
        let addresses = Vec::from_iter(servers.iter().map(|server| &server.addresses[..]));
        let clients = self.layout.clients.len();
        let per_client =
            |queue: u32| (queue * point.server_workers / point.clients()).clamp(1, queue);
        let trust = match self.experiment.running.get(&server.name) {
            Some(running) => running.spec.trust.clone(),
            None => {
                Trust::Only(servers.iter().filter_map(|it| it.certificate.as_deref()).collect())
            }
        };
        PoolSpec {
            routes: self.layout.routes(&addresses, size, client),
            // An open loop may never have all its hot connections in flight, so the widest steps
            // wait until the server has shown that it is fast.
            least_width: share::of(self.hot, clients, client).min(per_client(VERIFY_WIDTH)),
            width: per_client(verify_width(self.testbed, self.planned)),
            spare_cores: self.layout.spare_cores(self.testbed, client),
            speech: self.planned.speech(self.experiment, &servers[0].target, client),
            // A built-in server closes nothing, and its count of requests has to equal its pool.
            heartbeat: point.heartbeat.filter(|_| !server.built_in).map(|period| period.0),

            connect_rate: point.connect_rate_of_client(),
            tls: self.tls_name().map(|name| TlsSpec { name, trust }),
            connections: share::of(size, clients, client),
            holds_cold: self.holds_cold,
            is_server_new: server.address.is_none(),
            timeout: self.experiment.settings.timeout,
        }
    }
}

/// The connects that may be in flight for each server. select and poll scan the whole pool in each
/// call, so they open it sooner if each call finds more to do. Only a built-in server's accept
/// queue is known to have room for that.
fn verify_width(testbed: &Testbed, planned: &Planned) -> u32 {
    let is_known = planned.server.built_in && !planned.point.transport.has_path();
    let is_large = planned.pool_size() >= LARGE_POOL && planned.point.sysctls().is_empty();
    let backlog = testbed.server().sysctls.get("net.core.somaxconn").and_then(|it| it.parse().ok());
    let room = backlog.filter(|_| is_known && is_large).map_or(0, |backlog: u32| backlog / 2);
    room.clamp(VERIFY_WIDTH, WIDEST)
}
