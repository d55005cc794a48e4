//! What the runner and its workers say to each other, one JSON value a line.
//!
//! A worker opens with [`Answer::Hello`], gives one answer to each order, and exits when its
//! input ends. Any order may get [`Answer::Failed`] instead.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::catalogue::BLOCKING;
use crate::manifest::{Host, Program};
use crate::measurement::{Activity, PoolReport, Tally, Usage};
use crate::parameter::Point;
use crate::value::{Arrivals, Placement, Rotation, Transport};

/// From the runner to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// To a host: describe yourself. Answered by [`Answer::Host`].
    Describe,
    /// To a host: could this backend or generator run here? Answered by [`Answer::Available`].
    Check(Subject),
    /// To a host: what have you been doing? Answered by [`Answer::Activity`].
    Activity,
    /// To a server, first: start. Answered by [`Answer::Listening`].
    Serve(ServerSpec),
    /// To a server or a client: your totals so far. Answered by [`Answer::Usage`].
    Sample,
    /// To a client, first: open and prove a pool. Answered by [`Answer::Opened`].
    Open(PoolSpec),
    /// To a client: begin a slice. Answered by [`Answer::Settled`], with the load still on.
    Start(Load),
    /// To a client: open a window this long. Answered by [`Answer::Measured`], with the load still on.
    Measure(Duration),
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
    /// The worker's version.
    Hello(String),
    /// Not yet the answer: the worker is still at a long order. It says so about once a second.
    Working,
    /// The worker cannot go on.
    Failed(Problem),
    /// The facts of the worker's machine.
    Host(Box<Host>),
    /// What would run, or why it cannot.
    Available(Result<Program, Problem>),
    /// The host's running totals.
    Activity(Activity),
    /// The server accepts connections.
    Listening(Listening),
    /// Totals since the worker started.
    Usage(Usage),
    /// Every connection has answered a request.
    Opened,
    /// The load is steady, and a hot slot takes about this long for one exchange.
    Settled(Duration),
    /// The window has closed.
    Measured,
    /// No request is in flight.
    Stopped,
    /// What became of the pool.
    Verified(PoolReport),
    /// The sum of one load's slices.
    Tally(Box<Tally>),
    /// What an outside load tool reported, by metric name.
    Generated(BTreeMap<String, f64>),
}

/// A backend or generator to check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// Its name in the catalogue.
    pub name: String,
    /// The command line, if it is the user's own program.
    pub command: Option<Vec<String>>,
}

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    /// A TCP port.
    Tcp(SocketAddr),
    /// A Unix stream socket.
    Unix(PathBuf),
    /// A Unix datagram socket, to which a client hands the server's ends of two pipes.
    Pipe(PathBuf),
}

impl Address {
    /// The address of a server on this machine: loopback with port 0, or a socket in `directory`.
    pub fn local(transport: Transport, directory: &Path) -> Self {
        match transport {
            Transport::Tcp => Self::Tcp((Ipv4Addr::LOCALHOST, 0).into()),
            Transport::Tcp6 => Self::Tcp((Ipv6Addr::LOCALHOST, 0).into()),
            Transport::Unix => Self::Unix(directory.join("socket")),
            Transport::Pipe => Self::Pipe(directory.join("socket")),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(f, "{address}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Pipe(path) => write!(f, "pipe:{}", path.display()),
        }
    }
}

/// A server that has started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listening {
    /// Where it listens.
    pub address: Address,
    /// The path to ask for.
    pub target: String,
    /// The configuration that was written for a real server.
    pub configuration: Option<String>,
}

/// What a server answers, and at what cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Behaviour {
    /// The size of a reply's body.
    pub response_bytes: u32,
    /// CPU time spun for each request.
    pub work: Duration,
    /// Files held open, below the connections' descriptors.
    pub open_files: u32,
}

impl Behaviour {
    /// What a point asks of its server.
    pub fn of(point: &Point) -> Self {
        Self {
            response_bytes: point.response_bytes.unwrap_or(0),
            work: point.work.unwrap_or_default(),
            open_files: point.open_files.unwrap_or(0),
        }
    }
}

/// A server to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerSpec {
    /// Which one.
    pub backend: Subject,
    /// What it answers.
    pub behaviour: Behaviour,
    /// What it listens on, at a free address of its choice.
    pub transport: Transport,
    /// The connections that it must hold.
    pub connections: u32,
    /// The most of them that are hot at once.
    pub hot: u32,
}

/// The request that a client repeats.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The method, such as `GET`.
    pub method: String,
    /// The path and query.
    pub target: String,
    /// The header fields, `Host` among them.
    pub headers: Vec<(String, String)>,
}

impl Request {
    /// The plainest request that any server takes.
    pub fn get(target: String) -> Self {
        Self { method: "GET".into(), target, headers: vec![("Host".into(), "localhost".into())] }
    }
}

/// A pool to open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolSpec {
    /// The server.
    pub address: Address,
    /// The request.
    pub request: Request,
    /// The pool's size.
    pub connections: u32,
    /// Whether some connections will be cold, so that the server has to keep them open.
    pub holds_cold: bool,
    /// How long a request may take.
    pub timeout: Duration,
}

/// The load of one point, for one slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    /// Slices with one id continue one schedule and add up to one tally.
    pub id: usize,
    /// The hot slots.
    pub hot: u32,
    /// When a slot moves to another connection.
    pub rotation: Rotation,
    /// Where the hot set starts.
    pub placement: Placement,
    /// Requests a second and their spacing, in an open loop.
    pub rate: Option<(f64, Arrivals)>,
    /// Requests after which a hot connection is replaced.
    pub requests_per_connection: Option<u32>,
    /// Requests sent at once on a hot connection.
    pub pipeline: u32,
    /// Whether to wait for each reply before any other connection may send.
    pub blocking: bool,
    /// Seeds the choice of connections and the arrivals.
    pub seed: u64,
    /// The least time to settle for.
    pub warmup: Duration,
}

impl Load {
    /// The load of a point.
    pub fn new(point: &Point, id: usize, seed: u64, warmup: Duration) -> Self {
        Self {
            id,
            hot: point.hot_count(),
            rotation: point.rotation,
            placement: point.placement,
            rate: point.rate.zip(point.arrivals),
            requests_per_connection: point.requests_per_connection,
            pipeline: point.pipeline,
            blocking: point.generator == BLOCKING,
            seed,
            warmup,
        }
    }
}

/// One run of an outside load tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generation {
    /// Which one.
    pub generator: Subject,
    /// The server.
    pub address: Address,
    /// The path to ask for.
    pub target: String,
    /// The load to make.
    pub load: Load,
    /// For how long.
    pub duration: Duration,
    /// How long a request may take.
    pub timeout: Duration,
}
