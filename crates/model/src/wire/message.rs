//! What the runner and its workers say to each other, one JSON value a line.
//!
//! A worker opens with [`Answer::Hello`], gives one answer to each order, and exits when its
//! input ends. Any order may get [`Answer::Failed`] instead.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::activity::{Activity, Resources};
use super::counts::{PoolReport, Tally, Usage};
use super::host::Host;
use super::load::{Generation, Load, Measured, PoolSpec, Settled, Window};
use super::server::{Listening, ProgramInfo, ProgramSpec, ServerSpec};
use crate::{Problem, words};

words! {
    /// What a worker is for: the word after `hotcold worker`.
    Role "role" {
        /// Tells about its machine.
        Host = "host",
        /// Is a built-in server, or supervises another.
        Server = "server",
        /// Holds a pool and makes load.
        Client = "client",
        /// Supervises an outside load tool.
        Generator = "generator",
        /// Starts the others on a far machine, and speaks [`crate::wire::relay`] for them.
        Relay = "relay",
    }
}

/// From the runner to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// To a host: describe yourself. Answered by [`Answer::Host`].
    Describe,
    /// To a host: could this backend or generator run here? Answered by [`Answer::Available`].
    Check(ProgramSpec),
    /// To a host: what have you been doing? Answered by [`Answer::Activity`].
    Activity,
    /// To a host: what is in use, and what is left? Answered by [`Answer::Resources`].
    Resources,
    /// To a host: which address has this name? Answered by [`Answer::Address`].
    Resolve(String),
    /// To a server, first: start. Answered by [`Answer::Listening`].
    Serve(ServerSpec),
    /// To a server or a client: your totals so far. Answered by [`Answer::Usage`].
    Sample,
    /// To the supervisor of a server: stop all its processes. Answered by [`Answer::Usage`].
    Suspend,
    /// To the supervisor of a server: let them go on. Answered by [`Answer::Usage`].
    Resume,
    /// To a client, first: open and prove a pool. Answered by [`Answer::Opened`].
    Open(PoolSpec),
    /// To a client: begin a slice. Answered by [`Answer::Settled`], with the load still on.
    Start(Load),
    /// To a client: open a window. Answered by [`Answer::Measured`], with the load still on.
    Measure(Window),
    /// To a client: end the slice and drain. Answered by [`Answer::Stopped`].
    Stop,
    /// To a client: prove the pool again. Answered by [`Answer::Verified`].
    Verify,
    /// To a client: the sum of this load's slices. Answered by [`Answer::Tally`].
    Report(usize),
    /// To a generator: run an outside load tool once. Answered by [`Answer::Generated`].
    Generate(Generation),
}

/// From a worker to the runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The stamp of the worker's build.
    Hello(String),
    /// Not yet the answer: the worker is still at a long order. It says so about once a second.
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
    /// The server accepts connections.
    Listening(Listening),
    /// Totals since the worker started.
    Usage(Usage),
    /// Every connection has answered a request.
    Opened,
    /// The load is steady.
    Settled(Settled),
    /// The window has closed.
    Measured(Measured),
    /// No request is in flight.
    Stopped,
    /// What became of the pool.
    Verified(PoolReport),
    /// The sum of one load's slices.
    Tally(Box<Tally>),
    /// What an outside load tool reported, by metric name.
    Generated(BTreeMap<String, f64>),
}
