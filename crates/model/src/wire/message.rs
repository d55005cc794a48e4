//! The messages between the runner and its workers, one JSON value per line.
//!
//! A worker opens with [`Answer::Hello`] and [`Answer::Pid`], gives one answer to each order, and
//! exits when its input ends. Any order may get [`Answer::Failed`] instead.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::activity::{Activity, Resources};
use super::counters::{ProcessorCounts, ServerCounts};
use super::counts::{PoolReport, Tally, Usage};
use super::host::Host;
use super::load::{Generation, Load, Measured, PoolSpec, Settled, Stopped, Window};
use super::name_filter::NameFilter;
use super::profile::{Profile, ProfileSpec, Reach, Subjects};
use super::protocol::Negotiated;
use super::server::{Listening, LoopMode, ProgramInfo, ProgramSpec, ServerSpec};
use super::sysctl::{Namespace, Sysctls};
use super::timeline::{Gauge, StepCounts};
use super::yardstick::{Reading, YardstickCores};
use crate::{Problem, words};

words! {
    /// What a worker is for: the word after `hotcold worker`.
    Role "role" {
        /// Reports on its machine.
        Host = "host",
        /// Runs a built-in server, or supervises an external one.
        Server = "server",
        /// Holds a pool and generates load.
        Client = "client",
        /// Supervises an external load tool.
        Generator = "generator",
        /// Starts workers on a remote machine, and forwards their messages. See
        /// [`crate::wire::relay`].
        Relay = "relay",
    }
}

/// From the runner to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// To any worker, before all other orders: move into this network namespace. Answered by
    /// [`Answer::Sysctls`].
    Enter(Namespace),
    /// To a host: read these sysctls. Answered by [`Answer::Sysctls`].
    ReadSysctls(Vec<String>),
    /// To the host worker of a guest: set these sysctls. Answered by [`Answer::Sysctls`].
    WriteSysctls(Sysctls),
    /// To a host: describe yourself. Answered by [`Answer::Host`].
    Describe,
    /// To a host: could this backend or generator run here? Answered by [`Answer::Available`].
    Check(ProgramSpec),
    /// To a host: build this runtime's server, unless that has been done. Answered by
    /// [`Answer::Available`].
    Build(ProgramSpec),
    /// To a host: how much memory have these servers? Answered by [`Answer::Memory`].
    Weigh(Subjects),
    /// To a host: report your running totals. Answered by [`Answer::Activity`].
    Activity,
    /// To a host: report your memory and limits. Answered by [`Answer::Resources`].
    Resources,
    /// To a host: resolve this name to an IP address. Answered by [`Answer::Address`].
    Resolve(String),
    /// To a host: run the yardsticks. Answered by [`Answer::Yardstick`].
    Yardstick(YardstickCores),
    /// To a host: could you take profiles? Answered by [`Answer::Profiling`].
    CheckProfiling,
    /// To a host: sample these processes. Answered at once, by [`Answer::Started`].
    StartProfile(ProfileSpec),
    /// To a host: name the samples. Answered by [`Answer::Profile`].
    EndProfile,
    /// To a host: attach the processor's counters to the servers. Answered by [`Answer::Started`].
    StartCounters(Subjects),
    /// To a host: read those counters, and remove them. Answered by [`Answer::Counters`].
    EndCounters,
    /// To a server, first: start. Answered by [`Answer::Listening`].
    Serve(ServerSpec),
    /// To a server or a client: your totals so far. Answered by [`Answer::Usage`], or by
    /// [`Answer::Threads`] if several threads work.
    Sample,
    /// To a server, within a window: a quick reading. Answered by [`Answer::Gauge`].
    Gauge,
    /// To a running server's worker: which processes serve now? Answered by [`Answer::Processes`].
    Processes,
    /// To a built-in server: wait in this way from now on. Answered like [`Order::Sample`].
    Mode(LoopMode),
    /// To an idle server: the totals that take too long for a sample. Answered by
    /// [`Answer::Counted`].
    Count,

    /// To a client, first: open a pool and verify each connection. Answered by [`Answer::Opened`].
    Open(PoolSpec),
    /// To a client: begin a slice. Answered by [`Answer::Settled`], with the load still on.
    Start(Load),
    /// To a client: open a window. Answered by any [`Answer::Step`], and then by [`Answer::Measured`]
    /// with the load still on.
    Measure(Window),
    /// To a client, even within a window: close that, and wait for the server no more. Answered by
    /// [`Answer::Started`], after the window's own answer.
    Cut,
    /// To a client: end the slice and drain. Answered by [`Answer::Stopped`].
    Stop,
    /// To a client: a whole slice. Answered by [`Answer::Stopped`].
    Turn {
        /// Its load.
        load: Load,
        /// The length of its window.
        length: Duration,
        /// If not, a discard takes it back together with the slices before it.
        is_first: bool,
    },
    /// To the client of a counted guest: a whole slice. Answered by [`Answer::Stopped`].
    Rounds {
        /// Its load.
        load: Load,
        /// The length of its window.
        length: Duration,
        /// Whether to spin while the guest would be idle, which tells how long that was.
        fills: bool,
    },
    /// To a client: take back the latest slice of the load with this id. Answered by [`Answer::Started`].
    Discard(usize),
    /// To a client: verify each connection again. Answered by [`Answer::Verified`].
    Verify,
    /// To a client: send one request on a new connection. Answered by [`Answer::Probed`].
    Probe,
    /// To a client: sum the slices of the load with this id. Answered by [`Answer::Tally`].
    Report(usize),
    /// To a generator: run an external load tool once. Answered by [`Answer::Generated`].
    Generate(Generation),
}

/// From a worker to the runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Identifies the worker's build.
    Hello(String),
    /// The worker's process id on its own machine.
    Pid(u32),
    /// A heartbeat, sent about once a second during a long order. The real answer follows.
    Working,
    /// The worker cannot go on.
    Failed(Problem),
    /// The facts of the worker's machine.
    Host(Box<Host>),
    /// What would run, or why it cannot.
    Available(Result<ProgramInfo, Problem>),
    /// The host's running totals.
    Activity(Activity),
    /// The host's memory and system-wide limits.
    Resources(Resources),
    /// The address of a name.
    Address(IpAddr),
    /// How long the yardsticks took.
    Yardstick(Reading),
    /// What can be sampled and which functions the kernel has, or why nothing can be sampled.
    Profiling(Result<(Reach, Option<NameFilter>), Problem>),
    /// The order has taken effect.
    Started,
    /// The named samples.
    Profile(Box<Profile>),
    /// What the processor counted.
    Counters(ProcessorCounts),
    /// A server's totals since it started.
    Counted(ServerCounts),
    /// The server accepts connections.
    Listening(Listening),
    /// Totals since the worker started.
    Usage(Usage),
    /// Those totals for each thread, in the order of the threads' cores.
    Threads(Vec<Usage>),
    /// The values that the kernel now reports, or why it refused one.
    Sysctls(Result<Sysctls, Problem>),
    /// The memory of a rig's servers in bytes, if the system says.
    Memory(Option<u64>),
    /// Every connection has answered a request. Over TLS, this is what the first agreed on.
    Opened(Option<Negotiated>),
    /// The load is steady.
    Settled(Settled),
    /// A step of the window's timeline has ended.
    Step(StepCounts),
    /// A quick reading of a server.
    Gauge(Gauge),
    /// The ids of the processes that are charged, and their names.
    Processes((Vec<u32>, Vec<String>)),
    /// The window has closed.
    Measured(Measured),
    /// No request is in flight.
    Stopped(Stopped),
    /// How many of the pool's connections survived.
    Verified(PoolReport),
    /// Whether the server responded within the timeout.
    Probed(bool),
    /// The sum of one load's slices.
    Tally(Box<Tally>),
    /// What an external load tool reported, by metric name.
    Generated(BTreeMap<String, f64>),
}
