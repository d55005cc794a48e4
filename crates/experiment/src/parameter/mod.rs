//! The parameters, each declared once. Sweeps, `--set`, rigs, CSV columns, figures, the schema and
//! the reference page all follow from the declarations.

mod description;
pub mod named;
mod param;
mod point;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use description::{Description, derived, load, rig};
pub use description::{Requirement, Scope};
use hotcold_model::cell::Cell;
use hotcold_model::choice::{
    Arrivals, Delivery, Engine, Hot, MessageKind, Period, Placement, Protocol, Rate, Rotation,
    Sharing, Transport, Wait,
};
use hotcold_model::status::Statuses;
use hotcold_model::value::{MAX_CONNECTIONS, unless};
use hotcold_model::wire::script::Script;
use hotcold_model::{Problem, value};
use hotcold_protocol::request;
use hotcold_protocol::websocket::MAX_MESSAGE_BYTES;
pub use values::Headers;
use values::*;

/// The largest body that a server is asked for.
pub const MAX_RESPONSE_BYTES: u32 = 64 << 20;

/// The largest body of a request.
pub const MAX_BODY_BYTES: usize = 16 << 20;

/// The most processes on either side of one rig.
pub const MAX_WORKERS: u32 = 1024;

/// The most events that one wait may be allowed to return.
const MAX_EVENTS: u32 = 1 << 20;

/// How a point states the size of its pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// All connections, hot ones included.
    Connections(u32),
    /// The idle connections, to which the hot count is added.
    Cold(u32),
}

/// Generates [`Param`] and [`Point`].
///
/// A declaration under `fields` gives the help text, the variant, the key with its type and
/// default, the parser, and a description. A declaration that ends in `where REQUIREMENT` must have
/// an `Option` as its type. Its value is `None` at points that do not meet the requirement.
///
/// Parameters under `pool` and `derived` have no field of their own in `Point`, so each declaration
/// says how to get the value from a point. Those under `pool` also give a default and a setter.
macro_rules! parameters {
    (
        fields { $(
            #[doc = $help:literal] $variant:ident, $field:ident: $type:ty = $default:literal,
            $parse:expr, $description:expr $(, where $requirement:ident)?;
        )+ }
        pool { $(
            #[doc = $pool_help:literal] $pool:ident, $pool_key:literal = $pool_default:literal,
            $set:expr, $pool_cell:expr, $pool_description:expr;
        )+ }
        derived { $(
            #[doc = $derived_help:literal] $derived:ident, $derived_key:literal,
            $derived_cell:expr, $derived_description:expr;
        )+ }
    ) => {
        /// A parameter of a point. Users set most of them, and the last few are derived.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Param {
            $(#[doc = $help] $variant,)+
            $(#[doc = $pool_help] $pool,)+
            $(#[doc = $derived_help] $derived,)+
            /// A setting of the kernel. It holds its whole key, `sysctl.NAME`.
            Sysctl(&'static str),
            /// A value for a placeholder in the user's commands. It holds its key, `variable.NAME`.
            Variable(&'static str),
        }

        /// Numbers the parameters that every experiment has.
        enum Index { $($variant,)+ $($pool,)+ $($derived,)+ }

        impl Param {
            /// The parameters that every experiment has, in the order of the CSV columns.
            pub const ALL: &[Self] = &[$(Self::$variant,)+ $(Self::$pool,)+ $(Self::$derived,)+];

            /// Its place in [`Self::ALL`]. A sysctl or a variable has none.
            pub(crate) fn index(self) -> Option<usize> {
                match self {
                    $(Self::$variant => Some(Index::$variant as usize),)+
                    $(Self::$pool => Some(Index::$pool as usize),)+
                    $(Self::$derived => Some(Index::$derived as usize),)+
                    Self::Sysctl(_) | Self::Variable(_) => None,
                }
            }

            /// Reads a typed value into a point.
            pub fn set(self, point: &mut Point, typed: &str) -> Result<(), Problem> {
                match self {
                    $(Self::$variant => ($parse)(typed).map(|value| point.$field = value),)+
                    $(Self::$pool => $set(point, typed),)+
                    $(Self::$derived)|+ => Err(Problem::new(format!("`{self}` cannot be set"), "")),
                    Self::Sysctl(_) | Self::Variable(_) => {
                        named::read(self, typed).map(|value| _ = point.named.insert(self, value))
                    }
                }
            }

            /// Its value in a point, with any secrets.
fn open_cell(self, point: &Point) -> Cell {
                match self {
                    $(Self::$variant => point.$field.clone().into(),)+
                    $(Self::$pool => $pool_cell(point).into(),)+
                    $(Self::$derived => $derived_cell(point).into(),)+
                    Self::Sysctl(_) | Self::Variable(_) => {
                        point.named.get(&self).map_or(Cell::Missing, |value| named::cell(value))
                    }
                }
            }
        }

        static DESCRIPTIONS: &[Description] = &[
            $(Description {
                key: stringify!($field),
                help: $help.trim_ascii(),
                default: $default,
                $(requirement: Some(Requirement::$requirement),)?
                ..$description
            },)+
            $(Description { key: $pool_key, help: $pool_help.trim_ascii(), default: $pool_default, ..$pool_description },)+
            $(Description { key: $derived_key, help: $derived_help.trim_ascii(), ..$derived_description },)+
        ];

        /// One value for every parameter.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Point {
            /// Set by `connections` or by `cold`.
            pub pool: Pool,
            /// The sysctls and variables that it sets.
            pub named: BTreeMap<Param, String>,
/// The cells of its values that have secrets, as its experiment tells them apart.
pub aliases: BTreeMap<Param, String>,
            /// The script that its `protocol` names. Planning sets it.
            pub script: Option<Arc<Script>>,
            $(#[doc = $help] pub $field: $type,)+
        }

        impl Default for Point {
            fn default() -> Self {
                Self {
                    pool: Pool::Connections(2000),
                    named: BTreeMap::new(),
aliases: BTreeMap::new(),
                    script: None,
                    $($field: ($parse)($default).expect("a default is a valid value"),)+
                }
            }
        }

        impl Point {
            /// Empties each parameter whose requirement is not met.
            pub(crate) fn keep_applicable(&mut self, is_met: impl Fn(Requirement) -> bool) {
                $($(if !is_met(Requirement::$requirement) { self.$field = None; })?)+
            }
        }
    };
}

parameters! {
    fields {
        /// The server: an event mechanism, a real server, or a `[server.NAME]`.
        Backend, backend: String = "native", name, rig("Backend").phrase("{}");
        /// The connections that issue requests: a share such as `"1%"`, or a count. With 0, all are idle.
        Hot, hot: Hot = "1%", Hot::parse,
            load("Hot connections").phrase("{} hot").of_pool().restated().in_captions(2).as_axis(1);
        /// When a random cold connection replaces a hot one: after each `"request"`, `"never"`, or after a duration.
        Rotation, rotation: Rotation = "request", Rotation::parse, load("Rotation");
        /// Where the hot set starts, in order of opening: `"scattered"`, `"first"` or `"last"`.
        Placement, placement: Placement = "scattered", Placement::parse, load("Placement");
        /// The size of a reply's body.
        ResponseBytes, response_bytes: Option<u32> = "1024",
            |typed| value::bytes(typed, 0..=MAX_RESPONSE_BYTES).map(Some),
            rig("Body size (bytes)").phrase("{} B bodies").in_captions(4), where SizedReplies;
        /// CPU time spun for each request. For built-in backends, and a command that takes `{work_ns}`.
        Work, work: Option<Duration> = "0",
            |typed| value::duration(typed, Duration::ZERO..=Duration::from_secs(1)).map(Some),
            rig("Work per request (µs)").column("work_us").phrase("{} µs of work").in_captions(3),
            where Work;
        /// Files that the server holds open, which widen select's set. Built-in backends only.
        OpenFiles, open_files: Option<u32> = "0", |typed| value::count(typed, 0..=MAX_CONNECTIONS).map(Some),
            rig("Open files").phrase("{} open files").as_axis(5), where BuiltInServer;
        /// Requests offered each second, with `hot` as the cap on those in flight; `"closed"` for a closed loop; or `"max"` to search for the highest within `latency_limit`.
        Rate, rate: Option<Rate> = "closed", |typed| unless("closed", typed, Rate::parse),
            load("Offered rate (requests/s)").column("rate_per_s")
                .phrase_by(offered).when_empty("closed loop").in_captions(5).as_axis(2);
        /// How a `rate` spaces its requests: `"poisson"` or `"uniform"`.
        Arrivals, arrivals: Option<Arrivals> = "poisson", |typed| Arrivals::parse(typed).map(Some),
            load("Arrivals").phrase("{} arrivals"), where OpenLoop;
        /// Requests after which a hot connection is replaced, or `"unlimited"`. The connect counts in the latency.
        RequestsPerConnection, requests_per_connection: Option<u32> = "unlimited",
            |typed| unless("unlimited", typed, |typed| value::count(typed, 1..=u32::MAX)),
            load("Requests per connection")
                .phrase_by(|cell| counted(cell, "request") + " per connection").when_empty("keep-alive");
        /// Requests that a hot connection sends at once, before it waits for their replies.
        Pipeline, pipeline: u32 = "1", |typed| value::count(typed, 1..=1024), load("Pipeline depth");
        /// What carries the bytes: `"tcp"`, `"tcp6"`, `"unix"` or `"pipe"`.
        Transport, transport: Transport = "tcp", Transport::parse, rig("Transport").phrase("{}");
        /// What makes the hot load: `"hotcold"`, `"blocking"`, `"ab"`, `"wrk"` or a `[tool.NAME]`.
        Generator, generator: String = "hotcold", name, load("Generator").phrase("{} client");
        /// Server processes. Each has its own address and an even share of the pool.
        ServerWorkers, server_workers: u32 = "1", |typed| value::count(typed, 1..=MAX_WORKERS),
            rig("Server workers").phrase_by(|cell| counted(cell, "server worker"));
        /// Client processes, or `"auto"` for enough to fit the descriptor limit and to keep the server's threads busy, with the same number on each client host.
        ClientWorkers, client_workers: Option<u32> = "auto",
            |typed| unless("auto", typed, |typed| value::count(typed, 1..=MAX_WORKERS)),
            rig("Client workers").phrase_by(|cell| counted(cell, "client worker")).formerly("1").of_method();
        /// How hotcold's client waits for replies: `"sleep"`, `"spin"`, or `"auto"` to spin where it has a core to itself.
        ClientWait, client_wait: Option<Wait> = "auto", Wait::parse_or_auto,
            load("Client's wait").phrase_by(|cell| waiting(cell, "client")).formerly("sleep").of_method(), where OwnClient;
        /// Threads of one server process, or the workers of a real server. `"1..cores"` sweeps up to the cores of the server's machine.
        ServerThreads, server_threads: Option<u32> = "1", |typed| threads(typed).map(Some),
            rig("Server threads").phrase_by(|cell| counted(cell, "thread")).default_if_empty().as_axis(6), where Threads;
        /// How several threads divide the connections: `"reuseport"`, `"listener"`, `"exclusive"`, `"handoff"` or `"queue"`.
        Sharing, sharing: Option<Sharing> = "reuseport", |typed| Sharing::parse(typed).map(Some),
            rig("Sharing").phrase("{} sharing").when_empty("no sharing").formerly(""), where SeveralThreads;
        /// The most events that one wait returns. Backends on epoll and kqueue only.
        MaxEvents, max_events: Option<u32> = "1024", |typed| value::count(typed, 1..=MAX_EVENTS).map(Some),
            rig("Most events per wait").phrase_by(|cell| format!("up to {} per wait", counted(cell, "event")))
                .default_if_empty(), where EventLimit;
        /// How a built-in event loop waits: `"sleep"`, or `"spin"` with a zero timeout. `uring` then also has an SQPOLL thread.
        ServerWait, server_wait: Option<Wait> = "sleep", |typed| Wait::parse(typed).map(Some),
            rig("Server's wait").phrase_by(|cell| waiting(cell, "server")).default_if_empty(), where EventLoop;
        /// How long the kernel polls the network card before a wait sleeps. Backends on epoll and io_uring, under `--hosts`.
        BusyPoll, busy_poll: Option<Duration> = "0", |typed| busy_poll(typed).map(Some),
            rig("Busy polling (µs)").column("busy_poll_us").phrase("{} µs of busy polling").default_if_empty(),
            where BusyPolling;
        /// How often each cold connection sends a request, or a WebSocket ping; or `"never"`.
        Heartbeat, heartbeat: Option<Period> = "never", |typed| unless("never", typed, span).map(|it| it.map(Period)),
            rig("Time between heartbeats (s)").column("heartbeat_s").phrase("a heartbeat every {} s").when_empty("no heartbeat");
        /// The Zipf exponent by which rotation picks the next connection. With 0, all are equally likely.
        Skew, skew: f64 = "0", skew, load("Skew (Zipf exponent)");
        /// `"http"`; `"websocket"`, where a request is a message; `"redis"`, `"memcached"`, `"postgres"`, `"mqtt"` or `"socket.io"`; or a `[script.NAME]`.
        Protocol, protocol: Protocol = "http", |typed| name(typed).map(|it| Protocol::named(&it)), rig("Protocol").phrase("{}");
        /// The path and query of each request, or of the WebSocket upgrade. Not for real servers.
        Path, path: Option<String> = "/", |typed| request::path(typed).map(Some), rig("Path").default_if_empty(), where AnyPath;
        /// More headers for it, as one table or one list of `"Name: value"`. Only their names are stored.
        Headers, headers: Option<Headers> = "", Headers::parse, rig("Headers");
        /// The size of a WebSocket message.
        MessageBytes, message_bytes: Option<u32> = "64", |typed| value::bytes(typed, 0..=MAX_MESSAGE_BYTES).map(Some),
            rig("Message size (bytes)").phrase("{} B messages").formerly(""), where WebSocket;
        /// Its type: `"binary"` or `"text"`.
        MessageKind, message_kind: Option<MessageKind> = "binary", |typed| MessageKind::parse(typed).map(Some),
            rig("Kind of message").phrase("{} frames").formerly(""), where WebSocket;
        /// Its exact content, in place of `message_bytes`. If the server also sends other messages, set `reply`.
        Message, message: Option<String> = "", message, rig("Message"), where WebSocket;
        /// Who gets a message back: its sender with `"echo"`, or every connection with `"broadcast"`.
        Delivery, delivery: Option<Delivery> = "echo", |typed| Delivery::parse(typed).map(Some),
            rig("Delivery").phrase("{}").formerly(""), where WebSocket;
        /// Whether connections use TLS. For real servers, runtimes and your own.
        Tls, tls: bool = "false", value::flag, rig("TLS").phrase_by(encryption);
        /// Under `rate = "max"`, the latency that `latency_percentile` of the requests must keep within.
        LatencyLimit, latency_limit: Option<Duration> = "none", |typed| unless("none", typed, latency_limit),
            load("Latency limit (µs)").column("latency_limit_us").phrase_by(limit), where Search;
        /// The percentile that `latency_limit` applies to.
        LatencyPercentile, latency_percentile: Option<f64> = "99", |typed| percentile(typed).map(Some),
            load("Latency percentile").phrase("p{}").formerly(""), where Search;
        /// How hotcold's client reads and writes: `"poller"` with a system call for each, or `"uring"` in batches. In an experiment, `"auto"` is the poller.
        ClientEngine, client_engine: Option<Engine> = "auto", Engine::parse_or_auto,
            load("Client engine").phrase("{} engine").formerly("poller").of_method(), where OwnClient;
        /// The HTTP statuses that count as success, such as `"200 302"`.
        Status, status: Option<Statuses> = "2xx 304", |typed| Statuses::parse(typed).map(Some),
            rig("Statuses").formerly("2xx 3xx").of_method(), where Http;
        /// Text that the reply to a WebSocket `message` contains. All other messages are pushes.
        Reply, reply: Option<String> = "", message, rig("Reply").of_method(), where OwnMessage;
        /// The name that the client sends and checks in TLS. By default it is that in the `Host` header.
        ServerName, server_name: Option<String> = "", server_name, rig("Server name"), where Tls;
        /// The most connections that are opened in a second for a new pool and in a storm; or `"unlimited"`.
        ConnectRate, connect_rate: Option<f64> = "unlimited", |typed| unless("unlimited", typed, value::rate),
            rig("Connections opened per second").column("connect_rate_per_s")
                .phrase("opened at {} a second").when_empty("opened at once").of_method();
        /// The method of each HTTP request. With a body, the default is `"POST"`.
        Method, method: String = "GET", request::method, rig("Request method").column("request_method").phrase("{} requests");
        /// The body of each HTTP request. `{n}` and `{id}` work here, in the path and in the headers.
        Body, body: Option<String> = "", text_if_any, rig("Body"), where Http;
        /// In place of `body`: a file of up to 16 MiB. Its placeholders are filled only if it is UTF-8.
        BodyFile, body_file: Option<String> = "", |typed: &str| text_if_any(typed.trim()), rig("Body file"), where Http;
        /// Makes each cold connection send a GET for this path, and wait in the reply: an event stream or a long poll.
        ColdPath, cold_path: Option<String> = "", |typed| unless("", typed, request::path), rig("Cold path"), where Http;
        /// This long into the window, every cold connection is reset and opened again; or `"never"`.
        Storm, storm: Option<Period> = "never",
            |typed| unless("never", typed, |it| value::duration(it, Duration::ZERO..=value::MAX_DURATION)).map(|it| it.map(Period)),
            rig("Time before the storm (s)").column("storm_s").phrase("a storm after {} s").when_empty("no storm");
        /// Whether lost connections are opened again, and requests wait for a server that is away.
        Reconnect, reconnect: bool = "false", value::flag, rig("Reconnecting").phrase_by(reconnecting);
    }
    pool {
        /// The pool's size, hot connections included.
        Connections, "connections" = "2000", set_connections, Point::connections,
            rig("Connections").phrase("{} connections").sizes_pool().in_captions(1).as_axis(4);
        /// In place of `connections`: the idle count, to which a hot count is added.
        Cold, "cold" = "", set_cold, Point::cold_count,
            load("Cold connections").phrase("{} cold").sizes_pool().as_axis(3);
    }
    derived {
        /// Under `--kernel`, the number of the guest that measured the point.
        Guest, "guest", |_| Cell::Missing, derived("Guest", read_count);
        /// The number of hot connections.
        HotCount, "hot_count", Point::hot_count,
            derived("Hot connections", read_count).phrase("{} hot").of_pool();
        /// The share of the pool that is hot.
        HotRatio, "hot_ratio", Point::hot_ratio,
            derived("Hot share of the pool", read_share).phrase_by(hot_share).of_pool().restated();
    }
}
