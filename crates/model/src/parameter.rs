//! The parameters, each defined once. Sweeps, `--set`, CSV columns and plot axes follow.

use std::time::Duration;

use crate::Problem;
use crate::coordinates::Cell;
use crate::value::{
    self, Arrivals, Hot, MAX_CONNECTIONS, Placement, Rotation, Transport, Wait, unless,
};

/// The largest body that a server is asked for.
pub const MAX_RESPONSE_BYTES: u32 = 64 << 20;

/// The most processes on either side of one rig.
pub const MAX_WORKERS: u32 = 1024;

/// The parameters that some backends lack, so that their cells for them are empty.
pub const OF_SOME_BACKENDS: [&str; 3] = ["work", "open_files", "response_bytes"];

/// One key of an experiment that can be swept.
#[derive(Debug)]
pub struct Parameter {
    /// The key in experiment files.
    pub key: &'static str,
    /// The column in CSV files, which names the unit.
    pub column: &'static str,
    /// The title of an axis.
    pub label: &'static str,
    /// The default as a user would type it.
    pub default: &'static str,
    /// What it means.
    pub help: &'static str,
    /// Reads a typed value into a point.
    pub set: fn(&mut Point, &str) -> Result<(), Problem>,
    /// The value in a point.
    pub cell: fn(&Point) -> Cell,
}

/// How a point states its pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// All connections, hot ones included.
    Connections(u32),
    /// The idle connections, to which the hot count is added.
    Cold(u32),
}

macro_rules! parameters {
    ($(#[doc = $help:literal] $field:ident: $type:ty = $default:literal, $column:literal, $label:literal, $parse:expr;)+) => {
        /// One value for every parameter.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Point {
            /// Set by `connections` or by `cold`.
            pub pool: Pool,
            $(#[doc = $help] pub $field: $type,)+
        }

        impl Default for Point {
            fn default() -> Self {
                Self {
                    pool: Pool::Connections(2000),
                    $($field: ($parse)($default).expect("a default is a valid value"),)+
                }
            }
        }

        /// Every parameter.
        pub static PARAMETERS: &[Parameter] = &[
            $(Parameter {
                key: stringify!($field),
                column: $column,
                label: $label,
                default: $default,
                help: $help.trim_ascii(),
                set: |point, typed| ($parse)(typed).map(|value| point.$field = value),
                cell: |point| point.$field.clone().into(),
            },)+
            CONNECTIONS,
            COLD,
        ];
    };
}

parameters! {
    /// The server: an event mechanism, a real server, or a `[server.NAME]`.
    backend: String = "native", "backend", "Backend", name;
    /// The connections that issue requests: a share such as `"1%"`, or a count.
    hot: Hot = "1%", "hot", "Hot connections", Hot::parse;
    /// When a random cold connection takes over: after each `"request"`, `"never"`, or after a duration.
    rotation: Rotation = "request", "rotation", "Rotation", Rotation::parse;
    /// Where the hot set starts, in order of opening: `"scattered"`, `"first"` or `"last"`.
    placement: Placement = "scattered", "placement", "Placement", Placement::parse;
    /// The size of a reply's body.
    response_bytes: Option<u32> = "1024", "response_bytes", "Body size (bytes)",
        |typed| value::bytes(typed, 0..=MAX_RESPONSE_BYTES).map(Some);
    /// CPU time spun for each request. Built-in backends only.
    work: Option<Duration> = "0", "work_us", "Work per request (µs)",
        |typed| value::duration(typed, Duration::ZERO..=Duration::from_secs(1)).map(Some);
    /// Files that the server holds open, which widen select's set. Built-in backends only.
    open_files: Option<u32> = "0", "open_files", "Open files",
        |typed| value::count(typed, 0..=MAX_CONNECTIONS).map(Some);
    /// Requests offered each second, with `hot` as the cap on those in flight; or `"closed"` for a closed loop.
    rate: Option<f64> = "closed", "rate_per_s", "Offered rate (requests/s)",
        |typed| unless("closed", typed, value::rate);
    /// How a `rate` spaces its requests: `"poisson"` or `"uniform"`.
    arrivals: Option<Arrivals> = "poisson", "arrivals", "Arrivals", |typed| Arrivals::parse(typed).map(Some);
    /// Requests after which a hot connection is replaced, or `"unlimited"`. The connect counts in the latency.
    requests_per_connection: Option<u32> = "unlimited", "requests_per_connection", "Requests per connection",
        |typed| unless("unlimited", typed, |typed| value::count(typed, 1..=u32::MAX));
    /// Requests that a hot connection sends at once, before it waits for their replies.
    pipeline: u32 = "1", "pipeline", "Pipeline depth", |typed| value::count(typed, 1..=1024);
    /// What carries the bytes: `"tcp"`, `"tcp6"`, `"unix"` or `"pipe"`.
    transport: Transport = "tcp", "transport", "Transport", Transport::parse;
    /// What makes the hot load: `"hotcold"`, `"blocking"`, `"ab"`, `"wrk"` or a `[generator.NAME]`.
    generator: String = "hotcold", "generator", "Generator", name;
    /// Server processes. Each has its own address and an even share of the pool.
    server_workers: u32 = "1", "server_workers", "Server workers", |typed| value::count(typed, 1..=MAX_WORKERS);
    /// Client processes, or `"auto"` for as many as the descriptor limit and the client hosts call for.
    client_workers: Option<u32> = "auto", "client_workers", "Client workers",
        |typed| unless("auto", typed, |typed| value::count(typed, 1..=MAX_WORKERS));
    /// How hotcold's client waits for replies: `"sleep"`, `"spin"`, or `"auto"` to spin where it has a core to itself.
    client_wait: Option<Wait> = "auto", "client_wait", "Client's wait", |typed| unless("auto", typed, Wait::parse);
}

const CONNECTIONS: Parameter = Parameter {
    key: "connections",
    column: "connections",
    label: "Connections",
    default: "2000",
    help: "The pool's size, hot connections included.",
    set: |point, typed| {
        value::count(typed, 1..=MAX_CONNECTIONS).map(|count| point.pool = Pool::Connections(count))
    },
    cell: |point| point.connections().into(),
};

const COLD: Parameter = Parameter {
    key: "cold",
    column: "cold",
    label: "Cold connections",
    default: "",
    help: "In place of `connections`: the idle count, to which a hot count is added.",
    set: |point, typed| {
        value::count(typed, 0..=MAX_CONNECTIONS).map(|count| point.pool = Pool::Cold(count))
    },
    cell: |point| point.cold_count().into(),
};

/// Names are checked when planning, against the catalogue.
fn name(typed: &str) -> Result<String, Problem> {
    Ok(typed.trim().to_owned())
}

impl Parameter {
    /// The parameter with this key.
    pub fn find(key: &str) -> Option<&'static Self> {
        PARAMETERS.iter().find(|parameter| parameter.key == key)
    }

    /// Whether a value for one replaces a value for the other, as `cold` does `connections`.
    pub fn replaces(&self, other: &Self) -> bool {
        let sizes_pool = |key: &str| key == CONNECTIONS.key || key == COLD.key;
        self.key == other.key || (sizes_pool(self.key) && sizes_pool(other.key))
    }
}

impl Point {
    /// The pool's size.
    pub fn connections(&self) -> u32 {
        match self.pool {
            Pool::Connections(count) => count,
            Pool::Cold(count) => count + self.hot.of(count),
        }
    }

    /// The connections that issue requests at any moment.
    pub fn hot_count(&self) -> u32 {
        match self.pool {
            Pool::Connections(count) | Pool::Cold(count) => self.hot.of(count),
        }
    }

    /// The connections that are idle at any moment.
    pub fn cold_count(&self) -> u32 {
        self.connections().saturating_sub(self.hot_count())
    }

    /// The client processes, which a plan has settled.
    pub fn clients(&self) -> u32 {
        self.client_workers.unwrap_or(1)
    }

    /// Refuses a hot set that does not fit its pool.
    pub fn check_pool(&self) -> Result<(), Problem> {
        match (self.pool, self.hot) {
            (Pool::Cold(_), Hot::Percent(_)) => Err(Problem::new(
                format!("`cold` needs a hot count, but `hot` is the share {}", self.hot),
                "write a count such as `hot = 20`, or size the pool with `connections`",
            )),
            (Pool::Connections(pool), Hot::Count(hot)) if hot > pool => Err(Problem::new(
                format!("{hot} hot connections do not fit in a pool of {pool}"),
                "lower `hot` or raise `connections`",
            )),
            _ => Ok(()),
        }
    }
}
