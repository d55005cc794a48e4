//! A server to start, and where it listens.

use std::collections::BTreeMap;
use std::fmt;
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::protocol::Trust;
use crate::choice::{Delivery, Sharing, Transport};

/// A backend or generator to check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProgramSpec {
    /// Its name in the catalogue.
    pub name: String,
    /// The command line, if it is the user's own program.
    pub command: Option<Vec<String>>,
    /// Present if it is a server that is running already.
    pub running: Option<Running>,
    /// The value of each `[variable]` that the command uses.
    pub variables: BTreeMap<String, String>,
    /// Whether it has to serve over TLS.
    pub tls: bool,
    /// Whether it has to speak WebSocket.
    pub websocket: bool,
}

/// A server that hotcold never starts, stops, signals or pins.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Running {
    /// `HOST:PORT`, or `unix:PATH`.
    pub address: String,
    /// Whose CPU time and memory are the server's.
    pub charge: Charge,
    /// Who may have signed its certificate.
    pub trust: Trust,
}

/// What is charged for a running server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Charge {
    /// The processes that own the listening socket, with their descendants.
    Owners,
    /// These processes, with their descendants.
    Processes(Vec<u32>),
    /// The cgroup in this directory.
    Cgroup(PathBuf),
    /// Nothing.
    Nothing,
}

impl Charge {
    /// The cgroup with this directory, or with this path as /proc/PID/cgroup gives it.
    pub fn cgroup(path: &Path) -> Self {
        const ROOT: &str = "/sys/fs/cgroup";
        let below = path.strip_prefix(ROOT).or(path.strip_prefix("/")).unwrap_or(path);
        Self::Cgroup(Path::new(ROOT).join(below))
    }
}

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    /// A TCP port.
    Tcp(SocketAddr),
    /// A Unix stream socket.
    Unix(PathBuf),
    /// A Unix datagram socket. To connect, a client creates two pipes and sends the server its ends
    /// through this socket.
    Pipe(PathBuf),
}

impl Address {
    /// The transport that reaches this address.
    pub fn transport(&self) -> Transport {
        match self {
            Self::Tcp(SocketAddr::V4(_)) => Transport::Tcp,
            Self::Tcp(SocketAddr::V6(_)) => Transport::Tcp6,
            Self::Unix(_) => Transport::Unix,
            Self::Pipe(_) => Transport::Pipe,
        }
    }

    /// A free address for this server: port 0 on its IP address or on loopback, or a socket in
    /// `directory`.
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listening {
    /// Where it listens. Never empty.
    pub addresses: Vec<Address>,
    /// The path to ask for.
    pub target: String,
    /// The configuration that was written for a real server.
    pub configuration: Option<String>,
    /// The names of an external server's processes, each once.
    pub processes: Vec<String>,
    /// The certificate that was made for it, in PEM.
    pub certificate: Option<String>,
    /// For a user's own server, the SHA-256 of each file that it runs, by its path.
    pub files: BTreeMap<String, String>,
    /// For a running server, the processes that are charged with their descendants.
    pub charged: Vec<u32>,
    /// Whether it has held a pool before, whose memory it may use again.
    pub is_used: bool,
}

/// What a server answers, at what cost, and how it waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Behaviour {
    /// The size of a reply's body.
    pub response_bytes: u32,
    /// Present if it speaks WebSocket, in place of HTTP.
    pub delivery: Option<Delivery>,
    /// CPU time that the server spins for on each request.
    pub work: Duration,
    /// Extra files held open. They take lower descriptor numbers than the connections.
    pub open_files: u32,
    /// How many threads serve.
    pub threads: u32,
    /// How they divide the connections. Missing with one thread.
    pub sharing: Option<Sharing>,
    /// The most events that one wait returns, where the mechanism has such a limit.
    pub max_events: u32,
    /// Whether it polls instead of sleeping.
    pub spins: bool,
    /// How long the kernel polls the network card before a wait sleeps.
    pub busy_poll: Duration,
    /// The core of each thread, and then that of each SQPOLL thread. Empty to pin nothing.
    pub cores: Vec<usize>,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            response_bytes: 0,
            delivery: None,
            work: Duration::ZERO,
            open_files: 0,
            threads: 1,
            sharing: None,
            max_events: 1024,
            spins: false,
            busy_poll: Duration::ZERO,
            cores: Vec::new(),
        }
    }
}

impl Behaviour {
    /// The descriptors that a server needs for its files and for its further threads. Each of those
    /// has a poller, and a listener for each of the `ports` or a pipe.
    pub fn descriptors(&self, ports: u32) -> u64 {
        u64::from(self.open_files) + u64::from(self.threads - 1) * u64::from(3 + ports)
    }
}

/// How the event loops of a built-in server wait just now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopMode {
    /// They poll. A spinning server does so only under load, or it would slow the other rigs.
    pub spins: bool,
    /// They count their wake-ups, which adds two system calls to each wait.
    pub counts_wakeups: bool,
}

/// A server to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerSpec {
    /// The backend to run.
    pub backend: ProgramSpec,
    /// What it answers.
    pub behaviour: Behaviour,
    /// The transport to listen on. The server chooses a free address.
    pub transport: Transport,
    /// The one IP address to listen on, in place of loopback.
    pub ip: Option<IpAddr>,
    /// How many ports to listen on. Only a built-in backend has more than one.
    pub ports: u32,
    /// Present if it serves over TLS: the name on its certificate.
    pub server_name: Option<String>,
    /// The connections that it must hold.
    pub connections: u32,
    /// The most connections that are hot at once.
    pub hot: u32,
}

/// A backend or generator as it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgramInfo {
    /// The version of a real server, a load tool or a library.
    pub version: Option<String>,
    /// The kernel features in use.
    pub features: Vec<String>,
    /// The underlying mechanism, if the backend is an emulation: `epoll` for libkqueue.
    pub emulated_over: Option<String>,
    /// For a user's own program, the SHA-256 of its executable and of each script that it is given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<String>,
}
