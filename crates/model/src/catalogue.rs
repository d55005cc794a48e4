//! What each kind of server and generator supports, so that a plan can refuse combinations that
//! cannot work.

use crate::choice::Transport;
use crate::{Problem, value};

/// The backend name that stands for the system's native event mechanism.
pub const NATIVE: &str = "native";

/// The backend that is a second copy of the baseline.
pub const CONTROL: &str = "control";

/// The generator that waits for each reply before any other connection may send.
pub const BLOCKING: &str = "blocking";

/// A backend that an experiment can name.
#[derive(Clone, Debug)]
pub struct ServerKind {
    /// Its name.
    pub name: String,
    /// Whether the server is built in. Only built-in servers have `work` and `open_files`.
    pub built_in: bool,
    /// Whether it can be told the size of its replies.
    pub sizes_replies: bool,
    /// Whether it can be told which IP address to listen on.
    pub takes_host: bool,
    /// What it listens on.
    pub transports: Vec<Transport>,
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
