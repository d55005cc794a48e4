//! What each kind of server and generator supports, so that a plan can refuse combinations that
//! cannot work.

use crate::choice::{Sharing, Transport};
use crate::{Problem, text, value};

/// The backend name that stands for the system's native event mechanism.
pub const NATIVE: &str = "native";

/// The backend that is a second copy of the baseline.
pub const CONTROL: &str = "control";

/// The generator that waits for each reply before any other connection may send.
pub const BLOCKING: &str = "blocking";

/// The backend that spins with the help of a kernel thread, SQPOLL, beside each of its own.
pub const SQPOLL_BACKEND: &str = "uring";

/// The slow timers of a server that hotcold ships. Without them, it rests between its turns and runs
/// evenly in them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timers {
    /// How often it pings every WebSocket.
    pub pings: Option<std::time::Duration>,
}

/// A backend that an experiment can name.
#[derive(Clone, Debug, Default)]
pub struct ServerKind {
    /// Its name.
    pub name: String,
    /// Whether the server is built in.
    pub built_in: bool,
    /// Whether it can be told how long to work on each request.
    pub takes_work: bool,
    /// Whether it can be told the size of its replies.
    pub sizes_replies: bool,
    /// Whether it can be told which IP address to listen on.
    pub takes_host: bool,
    /// Whether it serves a file of hotcold's making, and so has no other path to ask for.
    pub serves_file: bool,
    /// Whether it is one of the small servers that hotcold ships for other languages and libraries.
    pub is_runtime: bool,
    /// Whether it can be given a certificate.
    pub tls: bool,
    /// Whether it can speak WebSocket.
    pub websocket: bool,
    /// What it listens on.
    pub transports: Vec<Transport>,
    /// How it can be told to serve and to wait.
    pub abilities: Abilities,
    /// What it takes of the machine.
    pub needs: Needs,
    /// Its periodic work. A server of which that is not known has to be watched.
    pub timers: Option<Timers>,
    /// Where it listens, if it is running already.
    pub address: Option<String>,
}

/// What a server takes of the machine, to size batches and to forecast a run.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// The memory for a connection, apart from its socket.
    pub bytes: u64,
    /// What a WebSocket adds to that.
    pub websocket_bytes: u64,
    /// What TLS adds to that, beyond what it usually takes.
    pub tls_bytes: u64,
    /// The threads of one process.
    pub threads: Threads,
    /// If it takes several descriptors for a connection: how many, and the most that it can count.
    pub descriptors: Option<(u64, u64)>,
    /// The most descriptors that its wait call takes on macOS.
    pub most_on_macos: u64,
    /// About how many times as long as a built-in server it takes for a request.
    pub request_cost: f64,
    /// Whether each wait scans the whole pool.
    pub scans: bool,
}

impl Needs {
    /// Those of a small event loop.
    pub const LEAN: Self = Self {
        bytes: 0,
        websocket_bytes: 0,
        tls_bytes: 0,
        threads: Threads::Few,
        descriptors: None,
        most_on_macos: u64::MAX,
        request_cost: 1.0,
        scans: false,
    };
}

/// Those of a server that hotcold knows nothing about.
impl Default for Needs {
    fn default() -> Self {
        Self { request_cost: 1.5, ..Self::LEAN }
    }
}

/// How many threads a server's process has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Too few to meet a limit.
    Few,
    /// One for each connection.
    ForEach,
    /// In each of its workers, enough for the whole pool and for connections that are being replaced.
    ForAll,
}

/// Which of the parameters on threads and waiting a server follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// Whether it can be told how many threads to use.
    pub threads: bool,
    /// How those can divide the connections. Empty if hotcold has no say in that.
    pub sharing: &'static [Sharing],
    /// Whether its wait call takes a limit on events.
    pub max_events: bool,
    /// Whether it can poll instead of sleeping.
    pub spins: bool,
    /// Whether its mechanism can have the kernel poll the network card.
    pub busy_poll: bool,
}

impl ServerKind {
    /// Whether it comes from a `[server.NAME]`.
    pub fn is_own(&self) -> bool {
        !(self.built_in || self.serves_file || self.is_runtime)
    }

    /// The kinds of sharing that it has over this transport on this system.
    pub fn sharing_on(&self, transport: Transport, system: &str) -> Vec<Sharing> {
        let exists = |kind: &Sharing| lack_of(*kind, transport, system).is_none();
        self.abilities.sharing.iter().copied().filter(exists).collect()
    }

    /// Refuses a kind of sharing that it lacks over this transport on this system.
    pub fn check_sharing(
        &self,
        kind: Sharing,
        transport: Transport,
        system: &str,
    ) -> Result<(), Problem> {
        let cause = match lack_of(kind, transport, system) {
            _ if !self.abilities.sharing.contains(&kind) => {
                format!("{} has no `{kind}` sharing", self.name)
            }
            Some(lack) => format!("`{kind}` sharing {lack}"),
            None => return Ok(()),
        };
        let others = self.sharing_on(transport, system);
        let remedy = match Vec::from_iter(others.iter().map(|it| format!("`{it}`"))) {
            others if others.is_empty() => "use one thread".into(),
            others => {
                format!("set `sharing` to a kind that it has here: {}", text::listed(&others))
            }
        };
        Err(Problem::new(cause, remedy))
    }

    /// The refusal of several threads for a server that cannot be told their number.
    pub fn lacks_threads(&self) -> Problem {
        match self.built_in {
            true => Problem::new(
                format!("the backend `{}` has a thread for each connection", self.name),
                "leave the number of threads at 1, or use another backend",
            ),
            false if self.address.is_some() => Problem::new(
                format!("{} is running already, with the threads that it has", self.name),
                "give it a [[case]] with one thread",
            ),
            false if self.is_runtime => Problem::new(
                format!("{} serves from one thread", self.name),
                "give it a [[case]] with one thread, or raise `server_workers` instead",
            ),
            false => Problem::new(
                format!("{} is not told how many threads to use", self.name),
                "put {threads} in its command, or give it a [[case]] with one thread",
            ),
        }
    }
}

fn lack_of(kind: Sharing, transport: Transport, system: &str) -> Option<&'static str> {
    match kind {
        Sharing::Reuseport if transport.has_path() => Some("needs TCP"),
        Sharing::Reuseport if system == "Darwin" => {
            Some("would give one thread all connections on macOS")
        }
        Sharing::Exclusive if system != "Linux" => Some("needs Linux"),
        _ => None,
    }
}

/// A generator that an experiment can name.
#[derive(Clone, Debug)]
pub struct GeneratorKind {
    /// Its name.
    pub name: String,
    /// Whether it is an external load tool, which opens the hot connections itself.
    pub external: bool,
    /// Whether it can offer a rate.
    pub rate: bool,
    /// Whether it can pipeline.
    pub pipeline: bool,
    /// The highest `requests_per_connection` that it supports, other than unlimited.
    pub requests_per_connection: u32,
    /// What it connects over.
    pub transports: Vec<Transport>,
}

/// Every known backend and generator, whether or not this machine can run it.
#[derive(Clone, Debug)]
pub struct Catalogue {
    /// The backends.
    pub servers: Vec<ServerKind>,
    /// The generators.
    pub generators: Vec<GeneratorKind>,
    /// What [`NATIVE`] means on the server's system.
    pub native: String,
    /// The limits of the testbed that they will run on.
    pub limits: TestbedLimits,
}

/// What a plan has to know about the testbed.
#[derive(Clone, Debug)]
pub struct TestbedLimits {
    /// The number of hosts that generate load.
    pub client_hosts: u32,
    /// The descriptor limit of one process on a client host.
    pub client_descriptors: u64,
    /// The number of cores that clients can be pinned to, over all client hosts.
    pub client_cores: u32,
    /// Whether the servers are pinned to those cores too.
    pub shares_cores: bool,
    /// Under `--hosts`, the only transport that connects the hosts.
    pub network: Option<Transport>,
    /// Whether the workers run in guests.
    pub is_guest: bool,
    /// Whether the servers listen on a loopback address.
    pub is_loopback: bool,
    /// The system of the server's host: `Linux`, `FreeBSD` or `Darwin`.
    pub system: String,
    /// The physical cores of the server's host.
    pub server_cores: u32,
}

/// One machine with no limits.
impl Default for TestbedLimits {
    fn default() -> Self {
        Self {
            client_hosts: 1,
            client_descriptors: u64::MAX,
            client_cores: u32::MAX,
            shares_cores: true,
            network: None,
            is_guest: false,
            is_loopback: true,
            system: "Linux".into(),
            server_cores: 2,
        }
    }
}

impl Catalogue {
    /// Finds a backend by name, ignoring case and resolving [`NATIVE`].
    pub fn server(&self, typed: &str) -> Result<&ServerKind, Problem> {
        let word = value::key(typed);
        let wanted = if word == NATIVE { value::key(&self.native) } else { word };
        self.servers.iter().find(|kind| value::key(&kind.name) == wanted).ok_or_else(|| {
            let names = self.servers.iter().map(|kind| kind.name.as_str());
            Problem::unknown("backend", typed, names.chain([NATIVE, CONTROL]))
        })
    }

    /// Finds a generator by name, ignoring case.
    pub fn generator(&self, typed: &str) -> Result<&GeneratorKind, Problem> {
        let names = self.generators.iter().map(|kind| kind.name.as_str());
        let found = self.generators.iter().find(|kind| value::key(&kind.name) == value::key(typed));
        found.ok_or_else(|| Problem::unknown("generator", typed, names))
    }
}
