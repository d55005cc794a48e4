//! What a declaration can say about a parameter.

use hotcold_model::Problem;
use hotcold_model::catalogue::ServerKind;
use hotcold_model::cell::Cell;

/// What a parameter belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The running processes and their pool. Each value needs a rig of its own.
    Rig,
    /// The load. Points that differ only in such parameters share a rig.
    Load,
    /// Not set by the user. The value follows from other parameters, or from the machine.
    Derived,
}

/// What a point must have for a parameter to apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// One of hotcold's own servers.
    BuiltInServer,
    /// A server that can be told how long to work on a request.
    Work,
    /// `protocol = "http"`.
    Http,
    /// `tls = true`.
    Tls,
    /// A `message` on a WebSocket.
    OwnMessage,
    /// A server that can be told the size of its replies.
    SizedReplies,
    /// A `rate`.
    OpenLoop,
    /// hotcold's own client.
    OwnClient,
    /// A server that can be told how many threads to use.
    Threads,
    /// More than one thread, in a server whose sharing hotcold chooses.
    SeveralThreads,
    /// A wait call with a limit on events.
    EventLimit,
    /// A built-in event loop.
    EventLoop,
    /// A mechanism that can have the kernel poll the network card.
    BusyPolling,
    /// A command that has the variable's placeholder.
    UsedByCommand,
    /// A server that does not just serve one file.
    AnyPath,
    /// `protocol = "websocket"`.
    WebSocket,
    /// `rate = "max"`.
    Search,
}

impl Requirement {
    /// Whether this server, with so many threads, does its part in meeting the requirement.
    pub fn is_met_by(self, server: &ServerKind, threads: u32) -> bool {
        match self {
            Self::BuiltInServer => server.built_in,
            Self::Work => server.takes_work,
            Self::SizedReplies => server.sizes_replies,
            Self::Threads => server.abilities.threads,
            Self::SeveralThreads => threads > 1 && !server.abilities.sharing.is_empty(),
            Self::EventLimit => server.abilities.max_events,
            Self::EventLoop => server.abilities.spins,
            Self::BusyPolling => server.abilities.busy_poll,
            Self::AnyPath => !server.serves_file,
            Self::OpenLoop
            | Self::OwnClient
            | Self::UsedByCommand
            | Self::Http
            | Self::Tls
            | Self::OwnMessage
            | Self::WebSocket
            | Self::Search => true,
        }
    }

    /// Whether it depends on the load alone, whatever the server.
    pub fn is_of_load(self) -> bool {
        matches!(
            self,
            Self::OpenLoop
                | Self::OwnClient
                | Self::WebSocket
                | Self::Search
                | Self::Http
                | Self::Tls
                | Self::OwnMessage
        )
    }

    /// What a user has to add to an experiment to meet the requirement.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::BuiltInServer => "a built-in backend such as \"epoll\"",
            Self::SizedReplies => "HTTP, and a server whose command takes {response_bytes}",
            Self::Work => "a built-in backend, or a server whose command takes {work_ns}",
            Self::Http => "the `protocol` \"http\"",
            Self::Tls => "`tls = true`",
            Self::OwnMessage => "a WebSocket `message`",
            Self::OpenLoop => "a `rate`",
            Self::OwnClient => "hotcold's own client as the `generator`",
            Self::Threads => "a server that can be told its threads",
            Self::SeveralThreads => {
                "`server_threads` above 1, in a built-in backend or a real server"
            }
            Self::EventLimit => "a backend on epoll or kqueue",
            Self::EventLoop => "a built-in backend other than \"threads\"",
            Self::BusyPolling => "a backend on epoll or io_uring",
            Self::UsedByCommand => "a command that uses it",
            Self::AnyPath => "HTTP or WebSocket, and a server other than nginx, lighttpd or Apache",
            Self::WebSocket => "the `protocol` \"websocket\"",
            Self::Search => "the `rate` \"max\"",
        }
    }
}

/// Parses a derived value. A figure's `where` can filter on such a value, though it cannot be set.
type Reader = fn(&str) -> Result<Cell, Problem>;

/// How a value is put into words.
#[derive(Clone, Copy)]
pub(super) enum Wording {
    KeyThenValue,
    /// The value takes the place of `{}`.
    Template(&'static str),
    Function(fn(&Cell) -> String),
}

/// The methods of `Param` say what each field means.
#[derive(Clone, Copy)]
pub(super) struct Description {
    pub key: &'static str,
    pub column: Option<&'static str>,
    pub label: &'static str,
    pub help: &'static str,
    pub default: &'static str,
    pub former_default: Option<&'static str>,
    pub scope: Scope,
    pub requirement: Option<Requirement>,
    pub derived_reader: Option<Reader>,
    pub wording: Wording,
    pub when_empty: Option<&'static str>,
    pub describes_pool: bool,
    pub sizes_pool: bool,
    pub is_restated: bool,
    pub is_of_method: bool,
    pub is_default_if_empty: bool,
    pub caption_rank: Option<u8>,
    pub axis_rank: Option<u8>,
}

/// A parameter of the rig. `label` is the title of its axis.
pub(super) const fn rig(label: &'static str) -> Description {
    Description { scope: Scope::Rig, ..load(label) }
}

/// A parameter of the load. `label` is the title of its axis.
pub(super) const fn load(label: &'static str) -> Description {
    Description {
        key: "",
        column: None,
        label,
        help: "",
        default: "",
        former_default: None,
        scope: Scope::Load,
        requirement: None,
        derived_reader: None,
        wording: Wording::KeyThenValue,
        when_empty: None,
        describes_pool: false,
        sizes_pool: false,
        is_restated: false,
        is_of_method: false,
        is_default_if_empty: false,
        caption_rank: None,
        axis_rank: None,
    }
}

/// A value that follows from other parameters. `label` is the title of its axis.
pub(super) const fn derived(label: &'static str, reader: Reader) -> Description {
    Description { scope: Scope::Derived, derived_reader: Some(reader), ..load(label) }
}

impl Description {
    /// Names the CSV column differently from the key, to state the unit.
    pub const fn column(self, name: &'static str) -> Self {
        Self { column: Some(name), ..self }
    }

    /// The value to assume in runs stored before the parameter existed, if not the default. Empty
    /// text stands for an empty cell.
    pub const fn formerly(self, typed: &'static str) -> Self {
        Self { former_default: Some(typed), ..self }
    }

    /// The template that puts a value into words, with `{}` for the value.
    pub const fn phrase(self, template: &'static str) -> Self {
        Self { wording: Wording::Template(template), ..self }
    }

    pub const fn phrase_by(self, function: fn(&Cell) -> String) -> Self {
        Self { wording: Wording::Function(function), ..self }
    }

    /// The words for an empty cell.
    pub const fn when_empty(self, phrase: &'static str) -> Self {
        Self { when_empty: Some(phrase), ..self }
    }

    /// Marks the parameter as one of the pool's counts or shares.
    pub const fn of_pool(self) -> Self {
        Self { describes_pool: true, ..self }
    }

    /// Marks the parameter as setting the size of the pool.
    pub const fn sizes_pool(self) -> Self {
        Self { sizes_pool: true, ..self.of_pool() }
    }

    /// Marks the parameter as redundant with `hot_count`, so it is ignored when matching workloads.
    pub const fn restated(self) -> Self {
        Self { is_restated: true, ..self }
    }

    /// Marks the parameter as saying how the load is made or checked, and not what it is.
    pub const fn of_method(self) -> Self {
        Self { is_of_method: true, ..self }
    }

    /// When workloads are matched, an empty cell equals the default. Runs that were stored before
    /// the parameter existed have the default even where it does not apply.
    pub const fn default_if_empty(self) -> Self {
        Self { is_default_if_empty: true, ..self }
    }

    /// Every caption states this parameter, even at its default. Lower ranks come first.
    pub const fn in_captions(self, rank: u8) -> Self {
        Self { caption_rank: Some(rank), ..self }
    }

    /// Marks the parameter as a good x axis. Lower ranks are preferred.
    pub const fn as_axis(self, rank: u8) -> Self {
        Self { axis_rank: Some(rank), ..self }
    }
}
