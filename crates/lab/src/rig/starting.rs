//! Starts a rig's workers, each on its cores and in the rig's network namespace.

use std::collections::HashMap;

use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::Planned;
use hotcold_measurement::Opening;
use hotcold_model::wire::counts::PoolReport;
use hotcold_model::wire::load::{PoolSpec, VERIFY_WIDTH};
use hotcold_model::wire::message::{Answer, Order, Role};
use hotcold_model::wire::protocol::{TlsSpec, Trust};
use hotcold_model::wire::server::{Address, Behaviour, Listening, LoopMode, ServerSpec};
use hotcold_model::{Problem, share};
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::unpack;

use super::Rig;
use super::worker_group::WorkerGroup;
use crate::layout::{CoreAssignment, Layout};

/// The least pool that is worth opening in wider steps, and the widest step.
const LARGE_POOL: u32 = 5_000;
const WIDEST: u32 = 1024;

impl Rig {
    /// Starts the workers for points that share a rig. The pool is not open yet.
    pub fn start(
        testbed: &Testbed,
        experiment: &Experiment,
        points: &[&Planned],
    ) -> Result<Self, Problem> {
        let (planned, point, timeout) = (points[0], &points[0].point, experiment.settings.timeout);
        let (layout, behaviour) = (Layout::on(testbed, planned), point.behaviour());
        let hot = points.iter().map(|planned| planned.point.hot_count()).max().unwrap_or(1);
        let (each, mut namespace) =
            (planned.cores_wanted() as usize, testbed.namespace_for(point.sysctls()));
        let has_namespace = namespace.is_some();
        let mut start = |role: Role, assignments: &[CoreAssignment], threads: usize| {
            let mut group =
                WorkerGroup::start(testbed, role, assignments, threads, &point.backend)?;
            namespace.iter_mut().try_for_each(|it| group.enter(it)).map(|()| group)
        };
        let mut servers = start(Role::Server, &layout.servers, each)?;
        // A server reads orders only between requests, so allow for the time that requests take.
        servers
            .workers
            .iter_mut()
            .for_each(|server| server.silence_timeout += timeout + behaviour.work * hot);
        let server_name = point.tls_name(&point.request(""));
        let spec = |number: usize| ServerSpec {
            server_name: server_name.clone(),
            backend: planned.server_spec(experiment),
            behaviour: Behaviour {
                cores: layout.servers[number * each..][..each]
                    .iter()
                    .filter_map(|it| it.core)
                    .collect(),
                ..behaviour.clone()
            },
            transport: point.transport,
            ip: testbed.address,
            ports: layout.ports,
            connections: share::of(point.connections(), point.server_workers as usize, number),
            hot,
        };
        let listening: Vec<Listening> =
            unpack_all!(servers.ask_all(|number| Order::Serve(spec(number))), Listening(it) => it)?;

        let addresses: Vec<&[Address]> =
            listening.iter().map(|server| &server.addresses[..]).collect();
        let certificates: Option<String> =
            listening.iter().map(|it| it.certificate.clone()).collect();
        let (size, clients) = (planned.pool_size(), layout.clients.len());
        let per_client =
            |queue: u32| (queue * point.server_workers / point.clients()).clamp(1, queue);
        let pool = |number: usize| PoolSpec {
            routes: layout.routes(&addresses, size, number),
            // An open loop may never have all its hot connections in flight, so the widest steps
            // wait until the server has shown that it is fast.
            least_width: share::of(hot, clients, number).min(per_client(VERIFY_WIDTH)),
            width: per_client(verify_width(testbed, planned)),
            spare_cores: layout.spare_cores(testbed, number),
            request: point.request(&listening[0].target),
            messages: point.messages(),
            // A built-in server closes nothing, and its count of requests has to equal its pool.
            heartbeat: point.heartbeat.filter(|_| !planned.built_in).map(|period| period.0),
            statuses: point.status.unwrap_or_default(),
            connect_rate: point.connect_rate_of_client(),
            tls: certificates
                .clone()
                .zip(server_name.clone())
                .map(|(pem, name)| TlsSpec { name, trust: Trust::Only(pem) }),
            connections: share::of(size, clients, number),
            holds_cold: points.iter().any(|planned| planned.point.cold_count() > 0),
            timeout,
        };
        let beside_first_client = &layout.clients[..usize::from(planned.external)];
        Ok(Self {
            generator: start(Role::Generator, beside_first_client, 1)?,
            clients: start(Role::Client, &layout.clients, 1)?,
            servers,
            is_built_in: planned.built_in,
            samples_in_window: planned.built_in
                && layout.servers.len() == 1
                && !testbed.machines[0].launcher.is_far(),
            shares_core: layout.shares_core,
            oversubscribed: layout.oversubscribed,
            has_namespace,
            has_event_loop: point.server_wait.is_some(),
            behaviour: behaviour.clone(),
            mode: LoopMode::default(),
            yardstick_cores: layout.yardstick_cores(),
            yardstick_cpu_ns: 0,
            counting_cpu_ns: 0,
            pools: (0..clients).map(pool).collect(),
            configuration: listening[0].configuration.clone(),
            processes: listening[0].processes.clone(),
            accounts: HashMap::new(),
            opening: Opening::default(),
            memory_without_pool: None,
            memory_with_pool: None,
            negotiated: None,
            report: PoolReport::default(),
            is_given_up: false,
            hides_cpu_time: false,
        })
    }
}

/// The connects that may be in flight for each server. select and poll scan the whole pool in each
/// call, so they open it sooner if each call finds more to do. Only a built-in server's accept
/// queue is known to have room for that.
fn verify_width(testbed: &Testbed, planned: &Planned) -> u32 {
    let is_known = planned.built_in && !planned.point.transport.has_path();
    let is_large = planned.pool_size() >= LARGE_POOL && planned.point.sysctls().is_empty();
    let backlog = testbed.server().sysctls.get("net.core.somaxconn").and_then(|it| it.parse().ok());
    let room = backlog.filter(|_| is_known && is_large).map_or(0, |backlog: u32| backlog / 2);
    room.clamp(VERIFY_WIDTH, WIDEST)
}
