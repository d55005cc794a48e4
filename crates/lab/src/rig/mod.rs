//! A rig: running servers, their clients, and the verified pool of connections between them.

/// Applies `unpack!` to each answer from a worker group.
macro_rules! unpack_all {
    ($heard:expr, $($pattern:tt)+) => {
        $heard.and_then(|answers: Vec<Answer>| {
            answers.into_iter().map(|answer| unpack!(Ok(answer), $($pattern)+)).collect::<Result<Vec<_>, _>>()
        })
    };
}

pub mod aside;
mod counting;
mod liveness;
mod memory;
mod opening;
pub mod snapshot;
mod starting;
mod threads;
mod tool;
mod worker_group;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotcold_measurement::{Counters, Growth, Measurement, Opening};
use hotcold_model::Problem;
use hotcold_model::wire::counts::{PoolReport, Tally, Usage};
use hotcold_model::wire::load::{Load, Measured, PoolSpec, Settled, Window};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::profile::Profile;
use hotcold_model::wire::protocol::Negotiated;
use hotcold_model::wire::server::{Behaviour, LoopMode};
use hotcold_model::wire::yardstick::{Reading, YardstickCores};
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::unpack;
use liveness::Losses;
use snapshot::CpuTime;
use worker_group::{Clock, WorkerGroup};

use crate::layout::{self, CoreAssignment};

/// With several clients, a window is scheduled at least this far ahead.
const LEAST_NOTICE: Duration = Duration::from_millis(1);

const YARDSTICK_TRIES: u32 = 5;

/// What the runner knows of one load, summed over its slices.
#[derive(Default)]
struct Account {
    /// The clients that took part.
    active: Vec<usize>,
    servers: Vec<Usage>,
    skew: Duration,
    /// The metrics that an external tool reported.
    reported: BTreeMap<String, f64>,
    tool_duration: Duration,
    /// How many requests that tool made.
    tool_requests: Option<f64>,
    counters: Counters,
    is_counted: bool,
    server_bytes: Option<u64>,
    profile: Option<Arc<Profile>>,
    yardsticks: Vec<Reading>,
    losses: Losses,
}

pub struct Rig {
    // Fields are dropped in this order, and the servers have to outlive their clients.
    generator: WorkerGroup,
    clients: WorkerGroup,
    servers: WorkerGroup,
    is_built_in: bool,
    pub has_event_loop: bool,
    behaviour: Behaviour,
    mode: LoopMode,
    has_namespace: bool,
    /// Whether the server can be sampled during a window without disturbing the measurement. That
    /// is true only of a single, local, built-in server with one thread.
    samples_in_window: bool,
    shares_core: bool,
    oversubscribed: Option<(usize, usize)>,
    yardstick_cores: YardstickCores,
    /// The CPU time that the yardsticks have used on each of those cores.
    yardstick_cpu_ns: u64,
    /// The CPU time that an external server's supervisor has used to read its counters.
    counting_cpu_ns: u64,
    pools: Vec<PoolSpec>,
    /// The configuration that was written for a real server.
    pub configuration: Option<String>,
    /// The names of an external server's processes.
    pub processes: Vec<String>,
    accounts: HashMap<usize, Account>,
    opening: Opening,
    memory_without_pool: Option<u64>,
    memory_with_pool: Option<u64>,
    pub negotiated: Option<Negotiated>,
    report: PoolReport,
    /// Whether the server has stopped answering. Each further slice would only wait out timeouts.
    is_given_up: bool,
    /// Whether some of the server's CPU time could not be counted. Known after [`Self::verify`].
    pub hides_cpu_time: bool,
}

impl Rig {
    /// A load, divided among the clients.
    pub fn parts(&self, load: &Load) -> Vec<Load> {
        (0..self.pools.len()).map(|client| load.part(self.pools.len(), client)).collect()
    }

    /// Starts each client's part of a load and lets it settle. Returns the longest exchange time of
    /// any client, and the pauses of the client that saw the most pause time.
    fn settle(&mut self, parts: &[Load]) -> Result<Settled, Problem> {
        self.set_spinning(true)?;
        let settled = self.clients.ask_all(|number| Order::Start(parts[number].clone()));
        let settled = unpack_all!(settled, Settled(it) => it)?;
        let pauses = settled.iter().map(|it| it.pauses).max_by_key(|pauses| pauses.total_ns);
        let exchange = settled.iter().filter_map(|it| it.exchange).max();
        Ok(Settled { exchange, pauses: pauses.unwrap_or_default() })
    }

    /// Runs a load without measuring it. Returns how long an exchange took, if the server answered.
    pub fn warm(&mut self, parts: &[Load]) -> Result<Option<Duration>, Problem> {
        self.under_load(parts, |_| Ok(()))
    }

    /// Like [`Self::warm`], and takes a step once the load has settled.
    fn under_load(
        &mut self,
        parts: &[Load],
        step: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<Option<Duration>, Problem> {
        if self.is_given_up {
            return Ok(None);
        }
        let settled = self.settle(parts)?;
        step(self)?;
        let has_timeouts = stop(&mut self.clients, &active(parts))?;
        self.set_spinning(false)?;
        if has_timeouts {
            self.await_recovery()?;
        }
        self.servers.sample().map(|_| settled.exchange)
    }

    /// Settles, measures the window that `choose` gives, and drains. Every client keeps its load on
    /// until all windows have closed.
    pub fn slice(
        &mut self,
        parts: &[Load],
        choose: impl FnOnce(Settled) -> Window,
    ) -> Result<Measured, Problem> {
        let active = active(parts);
        let clocks = if active.len() > 1 { self.clients.clocks()? } else { Vec::new() };
        let window = choose(self.settle(parts)?);
        let (before, measured) =
            self.sample_then(|clients| measure(clients, &active, &clocks, window))?;
        let (after, has_timeouts) = self.sample_then(|clients| stop(clients, &active))?;
        self.set_spinning(false)?;

        let account = self.accounts.entry(parts[0].id).or_default();
        account.servers.resize(after.len(), Usage::default());
        for (total, (after, before)) in
            account.servers.iter_mut().zip(after.into_iter().zip(before))
        {
            *total = *total + (after - before);
        }
        (account.active, account.skew) = (active, account.skew + measured.late);
        self.check_liveness(parts[0].id, has_timeouts, measured.fell_silent)?;
        Ok(measured)
    }

    /// Runs the yardsticks on the rig's cores, just after a slice of the load with this id.
    pub fn read_yardsticks(&mut self, testbed: &mut Testbed, id: usize) -> Result<(), Problem> {
        let readings = &mut self.accounts.entry(id).or_default().yardsticks;
        // A stall can spoil a bounce, and a trial of one slice has no other.
        for _ in 0..if readings.is_empty() { YARDSTICK_TRIES } else { 1 } {
            let reading = testbed.machines[0].yardstick(self.yardstick_cores)?;
            self.yardstick_cpu_ns += reading.cpu_ns;
            readings.push(reading);
            if reading.bounce_ns.is_some() || self.yardstick_cores.client.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Suspends all processes of an external server.
    pub fn suspend(&mut self) -> Result<(), Problem> {
        self.servers.ask_all(|_| Order::Suspend).map(drop)
    }

    pub fn resume(&mut self) -> Result<(), Problem> {
        self.servers.ask_all(|_| Order::Resume).map(drop)
    }

    /// The total CPU time of the rig's servers so far. Fails if a server has exited.
    pub fn server_cpu(&mut self) -> Result<Duration, Problem> {
        Ok(Duration::from_nanos(self.servers.sample()?.iter().map(|usage| usage.cpu_ns).sum()))
    }

    /// Samples the servers while the load is on, and runs `step` on the clients.
    ///
    /// With `samples_in_window`, the server answers between two requests. Its answer waits in the
    /// pipe until `step` is over, so the runner can sleep through the window. A supervisor or a
    /// relay would need the server's core to answer, so their answers are collected before `step`.
    fn sample_then<T>(
        &mut self,
        step: impl FnOnce(&mut WorkerGroup) -> Result<T, Problem>,
    ) -> Result<(Vec<Usage>, T), Problem> {
        self.servers.request_samples();
        let early = (!self.samples_in_window).then(|| self.servers.hear_samples()).transpose()?;
        let outcome = step(&mut self.clients)?;
        Ok((early.map_or_else(|| self.servers.hear_samples(), Ok)?, outcome))
    }

    /// The CPU time so far of each thread of the workers, and of the yardsticks.
    pub fn cpu_ns(&mut self) -> Result<Vec<CpuTime>, Problem> {
        let server = self.servers.assignments[0];
        let client =
            self.yardstick_cores.client.map(|it| CoreAssignment { core: Some(it), ..server });
        let pinned = |on: CoreAssignment, ns: u64| CpuTime { on, ns, roams: false };
        let mut all = Vec::from_iter(
            [server].into_iter().chain(client).map(|on| pinned(on, self.yardstick_cpu_ns)),
        );
        all.push(pinned(server, self.counting_cpu_ns));
        // The time of SQPOLL threads is known only as a sum, like that of an external server's.
        let roams = (!self.is_built_in || self.behaviour.spins) && self.behaviour.threads > 1;
        for (group, roams) in
            [(&mut self.generator, false), (&mut self.servers, roams), (&mut self.clients, false)]
        {
            let used = group.sample()?.into_iter().zip(&group.assignments);
            all.extend(used.map(|(usage, on)| CpuTime { on: *on, ns: usage.cpu_ns, roams }));
        }
        Ok(all)
    }

    pub fn verify(&mut self) -> Result<(), Problem> {
        self.report = self.final_report()?;
        self.hides_cpu_time |=
            self.accounts.values().flat_map(|it| &it.servers).any(Usage::is_incomplete);
        // Fail if a server has died. Otherwise it would only seem to have lost its connections.
        self.servers.sample().map(drop)
    }

    /// Collects the measurement of the load with this id, and forgets that load. What became of
    /// the pool is known only after [`Self::verify`].
    pub fn measurement(&mut self, id: usize) -> Result<Measurement, Problem> {
        let Account {
            active,
            servers,
            skew,
            reported,
            tool_duration,
            mut counters,
            profile,
            yardsticks,
            server_bytes,
            ..
        } = self.accounts.remove(&id).unwrap_or_default();
        let tallies =
            unpack_all!(self.clients.ask(&active, |_| Order::Report(id)), Tally(tally) => *tally)?;
        let tally = (!tallies.is_empty()).then(|| Tally::together(&tallies));
        let traffic = active.iter().zip(&tallies).map(|(client, it)| Some((*client, it.traffic?)));
        counters.segments = (counters.segments.filter(|_| self.is_tcp()))
            .or_else(|| self.segments(&traffic.collect::<Option<Vec<_>>>()?));
        let loading = active.iter().map(|number| self.clients.assignments[*number]);
        let assignments: Vec<CoreAssignment> =
            loading.chain(self.generator.assignments.iter().copied()).collect();
        let used: Vec<Usage> = tallies.iter().map(|tally| tally.usage).collect();
        self.hides_cpu_time |= servers.iter().any(Usage::is_incomplete);
        let connections = self.pools.iter().map(|pool| pool.connections).sum();
        let memory = self.memory_without_pool.zip(self.memory_with_pool);
        Ok(Measurement {
            server_bytes,
            server_growth: memory.map(|(before, after)| Growth { before, after, connections }),
            window_skew: tally
                .as_ref()
                .filter(|_| active.len() > 1)
                .map(|tally| skew / tally.slices as u32),
            tally,
            reported,
            tool_duration,
            server: Some(Usage::together(&servers)).filter(|_| !self.hides_cpu_time),
            counters,
            profile,
            pool: self.report.clone(),
            opening: Some(self.opening),
            server_cores: layout::cores(
                &self.servers.assignments,
                if self.hides_cpu_time { &[] } else { &servers },
            ),
            client_cores: layout::cores(&assignments, &used),
            shared_core: self.shares_core,
            oversubscribed: self.oversubscribed,
            thread_requests: self.thread_requests(&servers),
            yardsticks,
            ..Measurement::default()
        })
    }

    /// Tells the clients to exit without waiting for them, so that all rigs can close in parallel.
    /// After a failure the servers need not outlive their clients, and are told too.
    pub fn dismiss(&mut self, has_failed: bool) {
        self.generator.dismiss();
        self.clients.dismiss();
        if has_failed {
            self.servers.dismiss();
        }
    }
}

fn active(parts: &[Load]) -> Vec<usize> {
    (0..parts.len()).filter(|number| parts[*number].is_active()).collect()
}

/// Ends the slice. Returns whether any request timed out in it.
fn stop(clients: &mut WorkerGroup, active: &[usize]) -> Result<bool, Problem> {
    unpack_all!(clients.ask(active, |_| Order::Stop), Stopped(has_timeouts) => has_timeouts)
        .map(|each| each.contains(&true))
}

/// Measures one window. In the result, `late` bounds the skew between the clients' windows.
///
/// Several clients are all told to open the window at the same moment, each in terms of its own
/// clock. To reach them in time, that moment lies ahead by twice the time that a round of messages
/// with all of them takes under this load.
fn measure(
    clients: &mut WorkerGroup,
    active: &[usize],
    clocks: &[Clock],
    window: Window,
) -> Result<Measured, Problem> {
    let began = Instant::now();
    if !clocks.is_empty() {
        clients.ask(active, |_| Order::Sample)?;
    }
    let opens = Instant::now() + began.elapsed() * 2 + LEAST_NOTICE;
    let window = |number: usize| Window {
        opens_ns: clocks.get(number).map(|clock| clock.at(opens)),
        ..window
    };
    let each = unpack_all!(clients.ask(active, |number| Order::Measure(window(number))), Measured(it) => it)?;
    let error = clocks.iter().map(|clock| clock.error).max().unwrap_or_default();
    Ok(Measured {
        late: each.iter().map(|it| it.late).max().unwrap_or_default() + error * 2,
        pauses: each.iter().map(|it| it.pauses).max_by_key(|it| it.total_ns).unwrap_or_default(),
        on_pauses: each.iter().all(|it| it.on_pauses),
        fell_silent: each.iter().any(|it| it.fell_silent),
    })
}
