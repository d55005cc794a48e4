//! Runs a load on one or more client threads, whose windows open and close together.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use hotcold_client::Client;
use hotcold_experiment::measurement::{Cores, Measurement};
use hotcold_experiment::parameter::Point;
use hotcold_model::wire::activity::Throttling;
use hotcold_model::wire::counts::{PoolReport, Tally};
use hotcold_model::wire::load::{Load, PoolSpec, SPARE_DESCRIPTORS, VERIFY_WIDTH, Window};
use hotcold_model::{Context, Problem, share};
use hotcold_sys::host;
use hotcold_sys::limits::reserve_descriptors;

use crate::target::Target;

/// The descriptors of a client's poller and timer.
const DESCRIPTORS_PER_CLIENT: u64 = 2;

/// What to measure.
pub struct Task<'a> {
    /// The server and the request.
    pub target: &'a Target,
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
    /// All successful replies, measured or not.
    pub replies: u64,
    /// Whether Ctrl-C cut the window short.
    pub is_interrupted: bool,
}

/// What one worker measured.
struct Part {
    tally: Option<Tally>,
    pool: PoolReport,
    throttling: Option<Throttling>,
    longest_pause: Option<Duration>,
    replies: u64,
    is_interrupted: bool,
}

/// Keeps the workers in step.
#[derive(Default)]
struct Steps {
    finished: AtomicUsize,
    has_failed: AtomicBool,
}

impl Task<'_> {
    /// `None` if the user interrupted before the window opened.
    pub fn measure(&self) -> Result<Option<Outcome>, Problem> {
        let own = DESCRIPTORS_PER_CLIENT * (self.workers as u64 - 1);
        reserve_descriptors(u64::from(self.point.connections()) + own + SPARE_DESCRIPTORS)?;
        let steps = &Steps::default();
        let noting = |_: &Problem| steps.has_failed.store(true, Ordering::SeqCst);
        let parts: Vec<Option<Part>> = thread::scope(|scope| {
            let start = |number| {
                let work = move || self.work(number, steps).inspect_err(noting);
                let thread = thread::Builder::new().spawn_scoped(scope, work);
                thread.cannot("start a client thread").inspect_err(noting)
            };
            let others = (1..self.workers).map(start).collect::<Result<Vec<_>, _>>()?;
            let first = self.work(0, steps).inspect_err(noting);
            let others = others.into_iter().map(|it| it.join().expect("a client does not panic"));
            [first].into_iter().chain(others).collect::<Result<_, Problem>>()
        })?;
        Ok(parts.into_iter().collect::<Option<Vec<Part>>>().map(|parts| self.combine(&parts)))
    }

    fn work(&self, number: usize, steps: &Steps) -> Result<Option<Part>, Problem> {
        let load = self.load.part(self.workers, number);
        let mut client = self.open(number, load.hot)?;
        let mut due = 0;
        // Returns whether to go on. Any load stays on while it waits for the others.
        let mut meet = |client: &mut Client| -> Result<bool, Problem> {
            due += self.workers;
            steps.finished.fetch_add(1, Ordering::SeqCst);
            let has_failed = || steps.has_failed.load(Ordering::SeqCst);
            client.wait_until(|| steps.finished.load(Ordering::SeqCst) >= due || has_failed())?;
            Ok(!client.is_interrupted() && !has_failed())
        };
        if !meet(&mut client)? {
            return Ok(None);
        }
        if number == 0 {
            (self.announce)();
        }
        let settled = client.start(&load)?;
        if !meet(&mut client)? {
            return Ok(None);
        }
        let before = host::throttling();
        let measured =
            (load.hot > 0).then(|| client.measure(Window::of(self.duration))).transpose()?;
        // A pause that was over before the window opened does not count.
        let longest_pause = measured
            .and_then(|it| it.pauses.longest)
            .filter(|it| Some(*it) > settled.pauses.longest);
        let throttling = Throttling::between(before, host::throttling());
        meet(&mut client)?;
        if load.hot > 0 {
            client.stop()?;
        }
        meet(&mut client)?;
        let (pool, tally) = (client.verify()?, client.report(load.id));
        let (replies, is_interrupted) = (client.usage().requests, client.is_interrupted());
        Ok(Some(Part { tally, pool, throttling, longest_pause, replies, is_interrupted }))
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
                connections: share::of(self.point.connections(), self.workers, number),
                holds_cold: self.point.cold_count() > 0,
                timeout: self.timeout,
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

    fn combine(&self, parts: &[Part]) -> Outcome {
        let tallies: Vec<Tally> = parts.iter().filter_map(|part| part.tally.clone()).collect();
        let busiest = tallies.iter().filter_map(|tally| tally.usage.busy()).reduce(f64::max);
        // Threads that outnumber the cores share them, and can fill them while each seems to wait.
        let cores = thread::available_parallelism().map_or(1, usize::from) as f64;
        let mean = tallies.iter().filter_map(|tally| tally.usage.cpu()).sum::<f64>() / cores;
        let measurement = Measurement {
            tally: (!tallies.is_empty()).then(|| Tally::together(&tallies)),
            pool: PoolReport::together(&Vec::from_iter(parts.iter().map(|part| part.pool))),
            client_cores: Cores {
                count: None,
                busiest: busiest.map(|it| (it.max(mean), it.max(mean))),
            },
            cold: self.point.cold_count(),
            offered_per_s: self.point.rate,
            throttling: parts[0].throttling,
            stray_pause: parts.iter().filter_map(|part| part.longest_pause).max(),
            ..Measurement::default()
        };
        Outcome {
            measurement,
            replies: parts.iter().map(|part| part.replies).sum(),
            is_interrupted: parts.iter().any(|part| part.is_interrupted),
        }
    }
}
