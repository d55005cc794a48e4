//! A pool to open, the load to put on it, and the windows to measure.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counts::Pauses;
use super::protocol::{Speech, TlsSpec};
use super::server::{Address, ProgramSpec};
use crate::choice::{Arrivals, Engine, Placement, Rotation};
use crate::share;

/// A counted guest rests this long before a slice. Its load starves the kernel's newer workers, and
/// since Linux 6.12 they would catch up on an earlier rig's teardown in the middle of a window.
pub const COUNTED_REST: Duration = Duration::from_millis(100);

/// A stretch of time to measure.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    /// When to open the window, by the client's own clock, so that several clients open theirs
    /// together. `None` opens it at once.
    pub opens_ns: Option<u64>,
    /// The minimum length. In a closed loop the window stays open until the next reply.
    pub length: Duration,
    /// Opens and closes the window at the end of a server pause, so that it holds whole cycles.
    pub pause: Option<PauseEdge>,
    /// In an open loop, opens and closes the window when nothing is in flight. It stays open for at
    /// most this long.
    pub when_drained: Option<Duration>,
    /// The length of each step, if the window keeps a timeline.
    pub interval: Option<Duration>,
}

impl Window {
    /// A window that opens at once.
    pub fn of(length: Duration) -> Self {
        Self { opens_ns: None, length, pause: None, when_drained: None, interval: None }
    }
}

/// The kind of server pause that a window waits for before it opens or closes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PauseEdge {
    /// The shortest gap between replies that counts as a pause.
    pub shortest: Duration,
    /// How long to wait for a pause. After that, any reply will do.
    pub wait_limit: Duration,
}

/// What a client saw while its load settled.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settled {
    /// How long a hot slot takes for one exchange. Missing in an open loop, or if requests time
    /// out.
    pub exchange: Option<Duration>,
    /// The server's pauses so far in this slice.
    pub pauses: Pauses,
}

/// What a client saw of a window.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    /// How long after the planned time the client was ready to open the window.
    pub late: Duration,
    /// How long it really was.
    pub length: Duration,
    /// The server's pauses in the whole slice.
    pub pauses: Pauses,
    /// Whether the window opened and closed at the end of a pause.
    pub on_pauses: bool,
    /// Whether the server answered nothing at all for two timeouts, which ends a window early.
    pub fell_silent: bool,
}

/// What a client saw of a slice that has ended.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stopped {
    /// Whether a request timed out, so that the server may still be busy.
    pub has_timeouts: bool,
    /// Whether the server answered nothing at all for two timeouts.
    pub fell_silent: bool,
    /// How long other programs kept the client from its core, once the load had settled.
    pub preempted: Duration,
}

impl Stopped {
    /// What two clients saw together.
    pub fn worse(self, other: Self) -> Self {
        Self {
            has_timeouts: self.has_timeouts || other.has_timeouts,
            fell_silent: self.fell_silent || other.fell_silent,
            preempted: self.preempted.max(other.preempted),
        }
    }
}

/// A destination and a source address. Each route has a full range of local ports to itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    /// The server.
    pub to: Address,
    /// The address to connect from, unless the kernel chooses.
    pub from: Option<IpAddr>,
    /// Whether it needs more than the half of the local ports that Linux prefers.
    pub is_crowded: bool,
}

impl From<Address> for Route {
    fn from(to: Address) -> Self {
        Self { to, from: None, is_crowded: false }
    }
}

/// Connects in flight for each server, kept below the smallest common accept queue (128).
pub const VERIFY_WIDTH: u32 = 64;

/// How many connections a real server must hold: its pool, and hot ones that are being replaced.
pub fn real_server_capacity(connections: u32, hot: u32) -> u32 {
    connections + 2 * hot.clamp(VERIFY_WIDTH, 512)
}

/// A pool to open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolSpec {
    /// Connections are spread over these routes round-robin. Never empty.
    pub routes: Vec<Route>,
    /// How many connections are opened or verified at once, if the server is slow.
    pub least_width: u32,
    /// The same, if it is fast.
    pub width: u32,
    /// What they say.
    pub speech: Speech,
    /// The most connections that this client opens in a second.
    pub connect_rate: Option<f64>,

    /// Present if the connections use TLS.
    pub tls: Option<TlsSpec>,
    /// How often the connections that are open already send a heartbeat, while the rest are opened.
    pub heartbeat: Option<Duration>,
    /// The pool's size.
    pub connections: u32,
    /// Whether some connections will be cold, so that the server has to keep them open.
    pub holds_cold: bool,
    /// How long a request may take.
    pub timeout: Duration,
    /// Whether the server has only just been started, and so may not let clients in yet.
    pub is_server_new: bool,
    /// The cores that a pinned client may use while it opens, verifies or closes the pool. If there
    /// are none, it stays where it is.
    pub spare_cores: Vec<usize>,
}

/// The load of one point, for one slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    /// Slices with the same id continue the same schedule, and add up to one tally.
    pub id: usize,
    /// The number of hot slots.
    pub hot: u32,
    /// Whether a client measures even without a hot slot, because its cold connections are the load.
    pub measures_cold: bool,
    /// How often each cold connection sends a heartbeat.
    pub heartbeat: Option<Duration>,
    /// How long into a window every cold connection is reset and opened again.
    pub storm: Option<Duration>,
    /// Whether lost connections are opened again, and requests wait for a server that is away.
    pub reconnects: bool,
    /// When a slot moves to another connection.
    pub rotation: Rotation,
    /// The Zipf exponent by which it picks that connection.
    pub skew: f64,
    /// Where the hot set starts.
    pub placement: Placement,
    /// Requests per second and their spacing, in an open loop.
    pub rate: Option<(f64, Arrivals)>,
    /// Delays the first arrival by this fraction of the gap between arrivals, so that the arrivals
    /// of several clients interleave.
    pub phase: f64,
    /// Requests after which a hot connection is replaced.
    pub requests_per_connection: Option<u32>,
    /// Requests sent at once on a hot connection.
    pub pipeline: u32,
    /// Whether to wait for each reply before any other connection may send.
    pub blocking: bool,
    /// Whether the client polls for replies instead of sleeping.
    pub spins: bool,
    /// How the client makes its reads and writes.
    pub engine: Engine,
    /// Seeds the choice of connections and the arrivals.
    pub seed: u64,
    /// The minimum time to settle for.
    pub warmup: Duration,
}

impl Load {
    /// Whether the client with this load takes part in a slice.
    pub fn is_active(&self) -> bool {
        self.hot > 0 || self.measures_cold
    }

    /// One client's part of this load. The rate is divided in proportion to the hot slots.
    pub fn part(&self, clients: usize, client: usize) -> Self {
        let hot = share::of(self.hot, clients, client);
        let sending = if self.hot == 0 { clients } else { clients.min(self.hot as usize) };
        let of_rate = f64::from(hot) / f64::from(self.hot);
        Self {
            hot,
            rate: self.rate.filter(|_| hot > 0).map(|(rate, arrivals)| (rate * of_rate, arrivals)),
            phase: client as f64 / sending as f64,
            seed: self.seed.wrapping_add(client as u64),
            ..self.clone()
        }
    }
}

/// One run of an external load tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generation {
    /// The tool to run.
    pub generator: ProgramSpec,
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

/// Descriptors that a worker needs in addition to its connections. They cover the standard streams,
/// the listener, the poller, and connections whose close by the peer has not been noticed yet.
pub const SPARE_DESCRIPTORS: u64 = 32;
