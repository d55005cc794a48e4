//! A rig: running servers, their clients, and the verified pool of connections between them.

mod counting;
mod duet;
mod inspection;
mod liveness;
mod measurement;
mod memory;
mod opening;
mod rounds;
mod slice;
mod starting;
mod threads;
mod timeline;
mod tool;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use hotcold_experiment::plan::Planned;
use hotcold_measurement::timeline::Step;
use hotcold_measurement::{Count, Counters, Opening};
use hotcold_model::Problem;
use hotcold_model::wire::counts::{PoolReport, Usage};
use hotcold_model::wire::load::PoolSpec;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::profile::Profile;
use hotcold_model::wire::server::{Listening, LoopMode};
use hotcold_model::wire::yardstick::Reading;
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::unpack;

use self::liveness::Losses;
use super::snapshot::CpuTime;
use super::worker_group::WorkerGroup;
use crate::layout::{CoreAssignment, Layout};

const YARDSTICK_TRIES: u32 = 5;

/// What the runner knows of one load, summed over its slices.
#[derive(Default)]
struct Account {
    /// The clients that took part.
    active: Vec<usize>,
    servers: Vec<Usage>,
    skew: Duration,
    /// What the latest slice added to those two.
    latest: (Vec<Usage>, Duration),
    /// In a duet, all replies that the servers' usage covers.
    duet_replies: Option<u64>,
    /// The metrics that an external tool reported.
    reported: BTreeMap<String, f64>,
    tool_duration: Duration,
    /// How many requests that tool made.
    tool_requests: Option<f64>,
    counters: Counters,
    count: Option<Count>,
    /// How many slices have been kept, and how many there were when the counters were read.
    slices: u32,
    counted_at: Option<u32>,
    server_bytes: Option<u64>,
    profile: Option<Arc<Profile>>,
    yardsticks: Vec<Reading>,
    losses: Losses,
    /// The steps of the latest slice.
    timeline: Vec<Step>,
}

impl Account {
    fn charge(&mut self, used: &[Usage]) {
        self.servers.resize(used.len(), Usage::default());
        self.servers.iter_mut().zip(used).for_each(|(total, used)| *total = *total + *used);
    }
}

/// What is known of the pool as a whole.
#[derive(Default)]
struct Pool {
    opening: Opening,
    /// The memory of a fresh server, before the pool was opened and after.
    bytes_before: Option<u64>,
    bytes_after: Option<u64>,
    /// What a gauge lacked of that. It counts shared pages differently.
    ungauged_bytes: i64,
    report: PoolReport,
}

pub struct Rig {
    // Fields are dropped in this order, and the servers have to outlive their clients.
    generator: WorkerGroup,
    clients: WorkerGroup,
    servers: WorkerGroup,
    /// One of its points.
    pub planned: Planned,
    layout: Layout,
    /// What its first server said on starting.
    pub listening: Listening,
    /// Each client's part of the pool.
    pools: Vec<PoolSpec>,
    pool: Pool,
    has_namespace: bool,
    mode: LoopMode,
    accounts: HashMap<usize, Account>,
    /// The CPU time that the yardsticks have used on each of their cores.
    yardstick_cpu_ns: u64,
    /// Whether the server has stopped answering. Each further slice would only wait out timeouts.
    is_given_up: bool,
    /// Whether some of the server's CPU time could not be counted.
    pub hides_cpu_time: bool,
}

impl Rig {
    /// Whether the user has pressed Ctrl-C since a window opened, and wants no more load.
    pub fn is_cut(&self) -> bool {
        self.clients.is_cut
    }

    fn is_sound(&self) -> bool {
        !self.is_given_up && !self.is_cut()
    }

    /// Whether the server's processes are known.
    pub fn is_charged(&self) -> bool {
        self.planned.server.address.is_none() || !self.listening.charged.is_empty()
    }

    /// Asks which processes a running server has now. Returns whether they are others than before.
    pub fn follow_server(&mut self) -> Result<bool, Problem> {
        if self.listening.charged.is_empty() {
            return Ok(false);
        }
        let (pids, names) =
            unpack!(self.servers.workers[0].ask(&Order::Processes), Processes(it) => it)?;
        let is_new = pids.first().is_some_and(|head| {
            *head != self.listening.charged[0]
                || !pids.iter().all(|it| self.listening.charged.contains(it))
        });
        if is_new {
            (self.listening.charged, self.listening.processes) = (pids, names);
        }
        Ok(is_new)
    }

    /// The rig's cores, if each worker has one to itself. Otherwise they keep each other waiting, and
    /// that is no stall.
    pub fn own_cores(&self) -> Option<Vec<CoreAssignment>> {
        let all = [&self.layout.servers[..], &self.layout.clients].concat();
        let distinct =
            BTreeSet::from_iter(all.iter().filter_map(|it| Some((it.kernel_id, it.core?))));
        (distinct.len() == all.len()).then_some(all)
    }

    /// Runs the yardsticks on the rig's cores, just after a slice of the load with this id.
    pub fn read_yardsticks(&mut self, testbed: &mut Testbed, id: usize) -> Result<(), Problem> {
        let (cores, readings) =
            (self.layout.yardstick_cores(), &mut self.accounts.entry(id).or_default().yardsticks);
        // A stall can spoil a bounce, and a trial of one slice has no other.
        for _ in 0..if readings.is_empty() { YARDSTICK_TRIES } else { 1 } {
            let reading = testbed.machines[0].yardstick(cores)?;
            self.yardstick_cpu_ns += reading.cpu_ns;
            readings.push(reading);
            if reading.bounce_ns.is_some() || cores.client.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// The total CPU time of the rig's servers so far. Fails if a server has exited.
    pub fn server_cpu(&mut self) -> Result<Duration, Problem> {
        Ok(Duration::from_nanos(self.servers.sample()?.iter().map(|usage| usage.cpu_ns).sum()))
    }

    /// The CPU time so far of each thread of the workers, and of the yardsticks.
    pub fn cpu_ns(&mut self) -> Result<Vec<CpuTime>, Problem> {
        let server = self.servers.assignments[0];
        let client = self
            .layout
            .yardstick_cores()
            .client
            .map(|it| CoreAssignment { core: Some(it), ..server });
        let is_unknown = !self.is_charged();
        let pinned = |on: CoreAssignment, ns: u64| CpuTime { on, ns, roams: false, is_unknown };
        let mut all = Vec::from_iter(
            [server].into_iter().chain(client).map(|on| pinned(on, self.yardstick_cpu_ns)),
        );
        // The time of SQPOLL threads is known only as a sum, like that of an external server's.
        let behaviour = self.planned.point.behaviour();
        let roams = (!self.planned.server.built_in || behaviour.spins) && behaviour.threads > 1;
        for (group, roams) in
            [(&mut self.generator, false), (&mut self.servers, roams), (&mut self.clients, false)]
        {
            let used = group.sample()?.into_iter().zip(&group.assignments);
            all.extend(used.flat_map(|(usage, on)| {
                [
                    CpuTime { roams, ..pinned(*on, usage.cpu_ns) },
                    pinned(*on, usage.supervisor_cpu_ns),
                ]
            }));
        }
        Ok(all)
    }

    pub fn verify(&mut self) -> Result<(), Problem> {
        self.pool.report = self.final_report()?;
        self.hides_cpu_time |=
            self.accounts.values().flat_map(|it| &it.servers).any(Usage::is_incomplete);
        // Fail if a server has died. Otherwise it would only seem to have lost its connections.
        self.servers.sample().map(drop)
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
