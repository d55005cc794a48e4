//! A running server and its verified pool.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::experiment::Experiment;
use hotcold_model::measurement::{Measurement, PoolReport, Usage};
use hotcold_model::message::{
    Behaviour, Generation, Listening, Load, Order, PoolSpec, Request, ServerSpec, Subject,
};
use hotcold_model::plan::Planned;

use crate::batch::pool_size;
use crate::site::server_of;
use crate::worker::{Worker, unpack};
use crate::{Role, Site};

/// An outside tool warms a server up by a run of its own, which is not worth it for less.
const LEAST_TOOL_WARMUP: Duration = Duration::from_millis(500);

pub struct Rig {
    // The fields drop in this order, and the server has to outlast its clients.
    generator: Option<Worker>,
    client: Worker,
    server: Worker,
    /// Whether the server is another program, whose supervisor shares its core.
    supervised: bool,
    pool: PoolSpec,
    /// The configuration that was written for a real server.
    pub configuration: Option<String>,
    server_usage: HashMap<usize, Usage>,
    reported: HashMap<usize, BTreeMap<String, f64>>,
    report: PoolReport,
}

impl Rig {
    /// Starts the workers for points that share a rig. The pool is not open yet.
    pub fn start(
        site: &Site,
        experiment: &Experiment,
        points: &[&Planned],
    ) -> Result<Self, Problem> {
        let (planned, cores) = (points[0], site.host.pinning);
        let (point, of) = (&planned.point, format!(" for {}", planned.point.backend));
        let hot = points.iter().map(|planned| planned.point.hot_count()).max().unwrap_or(1);
        let behaviour = Behaviour::of(point);
        let mut server =
            Worker::start(&site.launcher, Role::Server, cores.map(|cores| cores.server), &of)?;
        // The server reads an order only between requests.
        server.patience += experiment.settings.timeout + behaviour.work * hot;
        let (backend, connections) = (server_of(planned, experiment), point.connections());
        let spec = ServerSpec { backend, behaviour, transport: point.transport, connections, hot };
        let supervised = point.work.is_none();
        let Listening { address, target, configuration } =
            unpack!(server.ask(&Order::Serve(spec)), Listening(it) => it)?;

        let beside_client =
            |role: Role| Worker::start(&site.launcher, role, cores.map(|cores| cores.client), &of);
        let pool = PoolSpec {
            address,
            request: Request::get(target),
            connections: pool_size(planned),
            holds_cold: points.iter().any(|planned| planned.point.cold_count() > 0),
            timeout: experiment.settings.timeout,
        };
        Ok(Self {
            generator: planned.external.then(|| beside_client(Role::Generator)).transpose()?,
            client: beside_client(Role::Client)?,
            server,
            supervised,
            pool,
            configuration,
            server_usage: HashMap::new(),
            reported: HashMap::new(),
            report: PoolReport::default(),
        })
    }

    pub fn open(&mut self) -> Result<(), Problem> {
        let opened = unpack!(self.client.ask(&Order::Open(self.pool.clone())), Opened => ());
        // If the server is gone, that is the cause, and the client's trouble only follows from it.
        opened.or_else(|problem| self.server.ask(&Order::Sample).and(Err(problem)))
    }

    /// Unmeasured load. Returns how long a hot slot takes for one exchange.
    pub fn warm(&mut self, load: Load) -> Result<Duration, Problem> {
        let exchange =
            unpack!(self.client.ask(&Order::Start(load)), Settled(exchange) => exchange)?;
        unpack!(self.client.ask(&Order::Stop), Stopped => ())?;
        self.server.ask(&Order::Sample).map(|_| exchange)
    }

    /// Settle, measure, drain.
    ///
    /// The server is sampled at both ends of the window, while the load is on. A built-in one
    /// answers between two requests, and its answer waits in the pipe, so that the runner sleeps
    /// through the window. A supervisor takes the server's core, so it has to answer outside the window.
    pub fn slice(&mut self, load: Load, window: Duration) -> Result<(), Problem> {
        let id = load.id;
        unpack!(self.client.ask(&Order::Start(load)), Settled(_) => ())?;
        let before = self.sample_then(&Order::Measure(window))?;
        let after = self.sample_then(&Order::Stop)?;
        let total = self.server_usage.entry(id).or_default();
        *total = *total + (after - before);
        Ok(())
    }

    fn sample_then(&mut self, order: &Order) -> Result<Usage, Problem> {
        self.server.tell(&Order::Sample);
        let early = self.supervised.then(|| self.server.hear()).transpose()?;
        self.client.ask(order)?;
        unpack!(early.map_or_else(|| self.server.hear(), Ok), Usage(usage) => usage)
    }

    /// One whole trial under an outside load tool, while the client holds the cold pool.
    pub fn generate(
        &mut self,
        generator: Subject,
        load: Load,
        duration: Duration,
    ) -> Result<(), Problem> {
        let worker =
            self.generator.as_mut().expect("the points of an outside tool have a rig of their own");
        let (id, address, timeout) = (load.id, self.pool.address.clone(), self.pool.timeout);
        let (target, warmup) = (self.pool.request.target.clone(), load.warmup);
        let generation = Generation { generator, address, target, load, duration, timeout };
        if warmup >= LEAST_TOOL_WARMUP {
            worker.ask(&Order::Generate(Generation { duration: warmup, ..generation.clone() }))?;
        }
        let before = sample(&mut self.server)?;
        let generated = worker.ask(&Order::Generate(generation));
        let mut used = sample(&mut self.server)? - before;
        let metrics = unpack!(generated, Generated(metrics) => metrics)?;
        // The server was idle while the tool started and wrote its report.
        if let Some(seconds) = metrics.get("measured_s").filter(|seconds| **seconds > 0.0) {
            let idle_ns = used.wall_ns.saturating_sub((seconds * 1e9) as u64);
            (used.wall_ns, used.wait_ns) =
                (used.wall_ns - idle_ns, used.wait_ns.saturating_sub(idle_ns));
        }
        self.server_usage.insert(id, used);
        self.reported.insert(id, metrics);
        Ok(())
    }

    /// The CPU time so far on the server's core and on the client's.
    pub fn cpu_ns(&mut self) -> Result<[u64; 2], Problem> {
        let generator = self.generator.as_mut().map(sample).transpose()?.unwrap_or_default();
        Ok([sample(&mut self.server)?.cpu_ns, sample(&mut self.client)?.cpu_ns + generator.cpu_ns])
    }

    pub fn verify(&mut self) -> Result<(), Problem> {
        self.report = unpack!(self.client.ask(&Order::Verify), Verified(report) => report)?;
        // A server that died must end the run, not pass for one that lost its connections.
        sample(&mut self.server).map(drop)
    }

    /// What this rig knows about the load with this id, once it is verified.
    pub fn measurement(&mut self, id: usize) -> Result<Measurement, Problem> {
        let (tally, reported) = match self.reported.remove(&id) {
            Some(reported) => (None, reported),
            None => (
                Some(unpack!(self.client.ask(&Order::Report(id)), Tally(tally) => *tally)?),
                BTreeMap::new(),
            ),
        };
        Ok(Measurement {
            tally,
            reported,
            server: self.server_usage.remove(&id),
            pool: self.report,
            ..Measurement::default()
        })
    }

    /// Tells the clients to exit, so that all rigs close at once.
    pub fn dismiss(&mut self) {
        self.generator.iter_mut().chain([&mut self.client]).for_each(Worker::dismiss);
    }
}

fn sample(worker: &mut Worker) -> Result<Usage, Problem> {
    unpack!(worker.ask(&Order::Sample), Usage(usage) => usage)
}
