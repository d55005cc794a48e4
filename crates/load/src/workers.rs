//! Runs a load on one or more client threads, whose windows open and close together.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use hotcold_analysis::search::Search;
use hotcold_client::Client;
use hotcold_experiment::parameter::Point;
use hotcold_measurement::{Cores, Growth, Measurement};
use hotcold_model::wire::activity::Throttling;
use hotcold_model::wire::counts::{PoolReport, Tally, Usage};
use hotcold_model::wire::load::{Load, PoolSpec, SPARE_DESCRIPTORS, VERIFY_WIDTH, Window};
use hotcold_model::wire::protocol::{Negotiated, TlsSpec};
use hotcold_model::{Context, Problem, share};
use hotcold_sys::host;
use hotcold_sys::limits::reserve_descriptors;

use crate::process::ServerProcess;
use crate::target::Target;

/// The descriptors of a client's poller and timer.
const DESCRIPTORS_PER_CLIENT: u64 = 2;

/// What to measure.
pub struct Task<'a> {
    /// The server and the request.
    pub target: &'a Target,
    /// The server's process, if the user named it.
    pub process: Option<&'a ServerProcess>,
    /// The pool.
    pub point: &'a Point,
    /// The load of all threads together.
    pub load: Load,
    /// The length of the window.
    pub duration: Duration,
    /// How long a request may take.
    pub timeout: Duration,
    /// The number of client threads.
    pub workers: usize,
    /// Called once the whole pool is verified.
    pub announce: &'a (dyn Fn() + Sync),
    /// Readable on Ctrl-C.
    pub signals: &'a UnixStream,
}

/// What the workers measured together.
pub struct Outcome {
    /// The counts of the window, and what became of the pool.
    pub measurement: Measurement,
    /// What the first TLS handshake agreed on.
    pub negotiated: Option<Negotiated>,
    /// All successful replies, measured or not.
    pub replies: u64,
    /// Whether Ctrl-C cut the window short.
    pub is_interrupted: bool,
}

/// What one worker measured in one window.
#[derive(Default)]
struct Part {
    tally: Option<Tally>,
    throttling: Option<Throttling>,
    longest_pause: Option<Duration>,
    /// The first worker reads the server's process, if there is one: its usage, and its memory.
    server: Option<(Usage, Option<u64>)>,
}

/// What one worker knows at the end.
struct End {
    /// Empty after a search.
    part: Part,
    pool: PoolReport,
    /// The server's memory before any load. Only the first worker reads it.
    bytes_with_pool: Option<u64>,
    negotiated: Option<Negotiated>,
    replies: u64,
    is_interrupted: bool,
}

/// What the workers share, to keep in step.
#[derive(Default)]
struct Team {
    finished: AtomicUsize,
    has_failed: AtomicBool,
    /// The search, if there is one, and the parts of its current probe that have come in.
    search: Mutex<Option<(Search, Vec<Part>)>>,
}

impl Team {
    fn search(&self) -> MutexGuard<'_, Option<(Search, Vec<Part>)>> {
        self.search.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Worker<'a> {
    task: &'a Task<'a>,
    team: &'a Team,
    number: usize,
    client: Client,
    /// How many steps all workers together have finished when they next meet.
    due: usize,
}

impl Worker<'_> {
    /// Waits for the others, with any load on. Returns whether to go on.
    fn meet(&mut self) -> Result<bool, Problem> {
        let Team { finished, has_failed, .. } = self.team;
        self.due += self.task.workers;
        finished.fetch_add(1, Ordering::SeqCst);
        let has_failed = || has_failed.load(Ordering::SeqCst);
        self.client.wait_until(|| finished.load(Ordering::SeqCst) >= self.due || has_failed())?;
        Ok(!self.client.is_interrupted() && !has_failed())
    }

    fn work(mut self) -> Result<Option<End>, Problem> {
        let end = self.measure();
        self.client.close();
        end
    }

    fn measure(&mut self) -> Result<Option<End>, Problem> {
        if !self.meet()? {
            return Ok(None);
        }
        if self.number == 0 {
            (self.task.announce)();
        }
        let bytes_with_pool = self.read_server(|it| Ok(it.memory_bytes()))?.flatten();
        if self.task.process.is_some() && !self.meet()? {
            return Ok(None);
        }
        let is_search = self.team.search().is_some();
        let part = if is_search {
            self.search()?
        } else {
            self.window(&self.task.load, self.task.duration)?
        };
        let Some(part) = part else { return Ok(None) };
        Ok(Some(End {
            part,
            bytes_with_pool,
            pool: self.client.verify()?,
            negotiated: self.client.negotiated(),
            replies: self.client.usage().requests,
            is_interrupted: self.client.is_interrupted(),
        }))
    }

    /// `None` if the search was cut short.
    fn search(&mut self) -> Result<Option<Part>, Problem> {
        let Self { task, team, .. } = *self;
        let next_probe = || team.search().as_ref()?.0.next_probe();
        while let Some(probe) = next_probe() {
            let load = probe.applied_to(task.load.clone(), task.point);
            let Some(part) = self.window(&load, probe.length)? else { return Ok(None) };
            if let Some((search, parts)) = &mut *team.search() {
                parts.push(part);
                if parts.len() == task.workers {
                    search.record(task.combine(&std::mem::take(parts), &load));
                }
            }
            if !self.meet()? {
                return Ok(None);
            }
        }
        Ok(Some(Part::default()))
    }

    /// Measures this worker's part of a load. `None` if the window never opened.
    fn window(&mut self, whole: &Load, length: Duration) -> Result<Option<Part>, Problem> {
        let load = whole.part(self.task.workers, self.number);
        let settled = self.client.start(&load)?;
        let server_before = self.read_server(ServerProcess::usage)?;
        if !self.meet()? {
            return Ok(None);
        }
        let (before, window) = (host::throttling(), Window::of(length));
        let measured = load.is_active().then(|| self.client.measure(window)).transpose()?;
        // A pause that was over before the window opened does not count.
        let longest_pause = measured
            .and_then(|it| it.pauses.longest)
            .filter(|it| Some(*it) > settled.pauses.longest);
        let throttling = Throttling::between(before, host::throttling());
        self.meet()?;
        let server_after = self.read_server(ServerProcess::usage)?;
        let memory = self.read_server(|it| Ok(it.memory_bytes()))?.flatten();
        if self.task.process.is_some() {
            self.meet()?;
        }
        if load.is_active() {
            self.client.stop()?;
        }
        self.meet()?;
        let server =
            server_after.zip(server_before).map(|(after, before)| (after - before, memory));
        Ok(Some(Part { tally: self.client.report(load.id), throttling, longest_pause, server }))
    }

    /// Reading /proc takes a while, so another thread does it while this one keeps up the load.
    fn read_server<T: Send>(
        &mut self,
        read: impl FnOnce(&ServerProcess) -> Result<T, Problem> + Send,
    ) -> Result<Option<T>, Problem> {
        let Some(process) = self.task.process.filter(|_| self.number == 0) else { return Ok(None) };
        thread::scope(|scope| {
            let reader = thread::Builder::new().spawn_scoped(scope, || read(process));
            let reader = reader.cannot("start a thread")?;
            self.client.wait_until(|| reader.is_finished())?;
            reader.join().expect("reading does not panic").map(Some)
        })
    }
}

impl Task<'_> {
    /// `None` if the user interrupted before the window opened, or during a search.
    pub fn measure(&self) -> Result<Option<Outcome>, Problem> {
        let own = DESCRIPTORS_PER_CLIENT * (self.workers as u64 - 1);
        reserve_descriptors(u64::from(self.point.connections()) + own + SPARE_DESCRIPTORS)?;
        let search = Search::of(self.point, self.duration).map(|it| (it, Vec::new())).into();
        let team = &Team { search, ..Team::default() };
        let noting = |_: &Problem| team.has_failed.store(true, Ordering::SeqCst);
        let work = |number| {
            let client = self.open(number, self.load.part(self.workers, number).hot);
            let worker = client.map(|client| Worker { task: self, team, number, client, due: 0 });
            worker.and_then(Worker::work).inspect_err(noting)
        };
        let ends: Vec<Option<End>> = thread::scope(|scope| {
            let start = |number| {
                let thread = thread::Builder::new().spawn_scoped(scope, move || work(number));
                thread.cannot("start a client thread").inspect_err(noting)
            };
            let others = (1..self.workers).map(start).collect::<Result<Vec<_>, _>>()?;
            let first = work(0);
            let others = others.into_iter().map(|it| it.join().expect("a client does not panic"));
            [first].into_iter().chain(others).collect::<Result<_, Problem>>()
        })?;
        let Some(mut ends) = ends.into_iter().collect::<Option<Vec<End>>>() else {
            return Ok(None);
        };
        let parts = Vec::from_iter(ends.iter_mut().map(|end| std::mem::take(&mut end.part)));
        let found = team.search().take().and_then(|(search, _)| search.finish());
        let measurement = found.unwrap_or_else(|| self.combine(&parts, &self.load));
        let before = self.process.and_then(ServerProcess::bytes_when_fresh);
        // An idle server has settled by the end of its window.
        let after =
            if self.load.hot == 0 { measurement.server_bytes } else { ends[0].bytes_with_pool };
        let connections = self.point.connections();
        Ok(Some(Outcome {
            measurement: Measurement {
                pool: PoolReport::together(&Vec::from_iter(
                    ends.iter().map(|end| end.pool.clone()),
                )),
                server_growth: before.zip(after).map(|(before, after)| Growth {
                    before,
                    after,
                    connections,
                }),
                ..measurement
            },
            negotiated: ends[0].negotiated.clone(),
            replies: ends.iter().map(|end| end.replies).sum(),
            is_interrupted: ends.iter().any(|end| end.is_interrupted),
        }))
    }

    /// Opens one worker's pool, trying each address of the target's host in turn.
    fn open(&self, number: usize, hot: u32) -> Result<Client, Problem> {
        let mut problems: Vec<Problem> = Vec::new();
        for address in self.target.addresses()? {
            let spec = PoolSpec {
                routes: vec![address.into()],
                least_width: hot,
                width: (VERIFY_WIDTH / self.workers as u32).max(1),
                request: self.target.request.clone(),
                messages: self.point.messages(),
                heartbeat: self.load.heartbeat,
                statuses: self.point.status.unwrap_or_default(),
                connect_rate: self.point.connect_rate_of_client(),
                tls: self
                    .point
                    .tls_name(&self.target.request)
                    .zip(self.target.trust.clone())
                    .map(|(name, trust)| TlsSpec { name, trust }),
                connections: share::of(self.point.connections(), self.workers, number),
                holds_cold: self.point.cold_count() > 0,
                timeout: self.timeout,
                spare_cores: Vec::new(),
            };
            match Client::open(spec, self.signals.as_fd(), || ()) {
                Ok(client) => return Ok(client),
                Err(problem) if problems.contains(&problem) => {}
                Err(problem) => problems.push(problem),
            }
        }
        let (causes, mut remedies): (Vec<String>, Vec<String>) =
            problems.into_iter().map(|each| (each.cause, each.remedy)).unzip();
        remedies.dedup();
        Err(Problem::new(causes.join("; "), remedies.join("; or ")))
    }

    fn combine(&self, parts: &[Part], load: &Load) -> Measurement {
        let tallies: Vec<Tally> = parts.iter().filter_map(|part| part.tally.clone()).collect();
        let busiest = tallies.iter().filter_map(|tally| tally.usage.busy()).reduce(f64::max);
        // Threads that outnumber the cores share them, and can fill them while each seems to wait.
        let cores = thread::available_parallelism().map_or(1, usize::from) as f64;
        let mean = tallies.iter().filter_map(|tally| tally.usage.cpu()).sum::<f64>() / cores;
        let (server, bytes) = parts.iter().find_map(|part| part.server).unzip();
        Measurement {
            tally: (!tallies.is_empty()).then(|| Tally::together(&tallies)),
            client_cores: Cores {
                count: None,
                busiest: busiest.map(|it| (it.max(mean), it.max(mean))),
            },
            server: server.filter(|it| !it.is_incomplete()),
            is_server_placement_unknown: true,
            server_bytes: bytes.flatten(),
            cold: self.point.cold_count(),
            is_idle: load.hot == 0,
            offered_per_s: load.rate.map(|(rate, _)| rate),
            throttling: parts.iter().find_map(|part| part.throttling),
            stray_pause: parts.iter().filter_map(|part| part.longest_pause).max(),
            ..Measurement::default()
        }
    }
}
