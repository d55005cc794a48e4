//! What the runner and its workers say to each other, one JSON value a line.
//!
//! A worker opens with [`Answer::Hello`], gives one answer to each order, and exits when its
//! input ends. Any order may get [`Answer::Failed`] instead.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::manifest::Program;
use crate::measurement::{Activity, Pauses, PoolReport, Resources, Tally, Usage};
use crate::value::{Arrivals, Placement, Rotation, Transport, words};
use crate::{Problem, share};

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
        /// Starts the others on a far machine, and speaks [`crate::relay`] for them.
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
    Check(Subject),
    /// To a host: what have you been doing? Answered by [`Answer::Activity`].
    Activity,
    /// To a host: what is in use, and what is left? Answered by [`Answer::Resources`].
    Resources,
    /// To a host: which address has this name? Answered by [`Answer::Resolved`].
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
    Available(Result<Program, Problem>),
    /// The host's running totals.
    Activity(Activity),
    /// The host's memory and system-wide limits.
    Resources(Resources),
    /// The address of a name.
    Resolved(IpAddr),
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

/// A stretch of time to measure.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    /// When it opens by the client's own clock, so that several open together; or else at once.
    pub opens_ns: Option<u64>,
    /// Its least length. In a closed loop it lasts until the next reply.
    pub length: Duration,
    /// Makes it open and close at the end of a pause, so that it holds whole cycles.
    pub pause: Option<PauseEdge>,
}

impl Window {
    /// A window that opens at once.
    pub fn of(length: Duration) -> Self {
        Self { opens_ns: None, length, pause: None }
    }
}

/// The kind of pause that a window's ends wait for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PauseEdge {
    /// The shortest gap between replies that counts.
    pub shortest: Duration,
    /// How long to wait for one. After that, any reply will do.
    pub wait_limit: Duration,
}

/// What a client saw while its load settled.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settled {
    /// How long a hot slot takes for one exchange. Missing in an open loop, or if requests time out.
    pub exchange: Option<Duration>,
    /// The server's pauses so far in this slice.
    pub pauses: Pauses,
}

/// What a client saw of a window.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    /// How long after the planned moment the client was ready to open it.
    pub late: Duration,
    /// The server's pauses in the whole slice.
    pub pauses: Pauses,
    /// Whether it opened and closed at the end of a pause.
    pub on_pauses: bool,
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
    /// What carries the bytes to it.
    pub fn transport(&self) -> Transport {
        match self {
            Self::Tcp(SocketAddr::V4(_)) => Transport::Tcp,
            Self::Tcp(SocketAddr::V6(_)) => Transport::Tcp6,
            Self::Unix(_) => Transport::Unix,
            Self::Pipe(_) => Transport::Pipe,
        }
    }

    /// Where to start this server: port 0 of its address or of loopback, or a socket in `directory`.
    pub fn free(spec: &ServerSpec, directory: &Path) -> Self {
        let any_port = |loopback: IpAddr| Self::Tcp((spec.ip.unwrap_or(loopback), 0).into());
        match spec.transport {
            Transport::Tcp => any_port(Ipv4Addr::LOCALHOST.into()),
            Transport::Tcp6 => any_port(Ipv6Addr::LOCALHOST.into()),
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
    /// Where it listens. Never empty.
    pub addresses: Vec<Address>,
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

/// A server to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerSpec {
    /// Which one.
    pub backend: Subject,
    /// What it answers.
    pub behaviour: Behaviour,
    /// What it listens on, at a free address of its choice.
    pub transport: Transport,
    /// The one IP address to listen on, in place of loopback.
    pub ip: Option<IpAddr>,
    /// How many ports to listen on. Only a built-in backend has more than one.
    pub ports: u32,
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

/// One way to a server, which has a range of local ports to itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    /// The server.
    pub to: Address,
    /// The address to connect from, unless the kernel chooses.
    pub from: Option<IpAddr>,
}

impl From<Address> for Route {
    fn from(to: Address) -> Self {
        Self { to, from: None }
    }
}

/// Connects in flight for each server, kept below the smallest common accept queue (128).
pub const PROOF_WIDTH: u32 = 64;

/// A pool to open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolSpec {
    /// The connections take these in turn. Never empty.
    pub routes: Vec<Route>,
    /// How many connections are proven at once.
    pub width: u32,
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
    /// The share of a gap by which arrivals begin late, so that those of several clients interleave.
    pub phase: f64,
    /// Requests after which a hot connection is replaced.
    pub requests_per_connection: Option<u32>,
    /// Requests sent at once on a hot connection.
    pub pipeline: u32,
    /// Whether to wait for each reply before any other connection may send.
    pub blocking: bool,
    /// Whether the client polls for replies instead of sleeping.
    pub spins: bool,
    /// Seeds the choice of connections and the arrivals.
    pub seed: u64,
    /// The least time to settle for.
    pub warmup: Duration,
}

impl Load {
    /// The clients that get a hot slot, out of so many. They are the first ones.
    pub fn active(&self, clients: usize) -> usize {
        clients.min(self.hot as usize)
    }

    /// The part of this load that falls to one of several clients. The rate follows the hot slots.
    pub fn part(&self, clients: usize, client: usize) -> Self {
        let (hot, active) = (share::of(self.hot, clients, client), self.active(clients) as f64);
        let of_rate = f64::from(hot) / f64::from(self.hot);
        Self {
            hot,
            rate: self.rate.filter(|_| hot > 0).map(|(rate, arrivals)| (rate * of_rate, arrivals)),
            phase: client as f64 / active,
            seed: self.seed.wrapping_add(client as u64),
            ..self.clone()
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
