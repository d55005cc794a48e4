//! The values of parameters and settings that are not plain numbers.

use std::fmt;
use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::value::{
    MAX_CONNECTIONS, MAX_DURATION, count, duration, duration_text, percentage, rate, squeezed,
    unless, word,
};
use crate::{Problem, text, words};

words! {
    /// How the rigs of a batch share the machine.
    ScheduleKind "schedule" {
        /// They take short turns, so that drift cancels.
        Turns = "turns",
                /// Nearly alike servers take turns of about a millisecond.
        Duet = "duet",
        /// Each gets unbroken load while no other exists.
        Alone = "alone",
    }
}

words! {
    /// Which connections are hot at first, by the order in which they were opened.
    Placement "placement" {
        /// Anywhere, at random.
        Scattered = "scattered",
        /// The connections opened first.
        First = "first",
        /// The connections opened last.
        Last = "last",
    }
}

words! {
    /// How an open loop spaces its requests.
    Arrivals "kind of arrivals" {
        /// Independent, with exponential gaps.
        Poisson = "poisson",
        /// Evenly.
        Uniform = "uniform",
    }
}

words! {
    /// What a process does while it has nothing to do.
    Wait "way of waiting" {
        /// It sleeps in the kernel, and has to be woken.
        Sleep = "sleep",
        /// It polls.
        Spin = "spin",
    }
}

words! {
    /// How the client makes its reads and writes.
    Engine "client engine" {
        /// With a system call for each.
        Poller = "poller",
        /// In batches, through io_uring.
        Uring = "uring",
    }
}

words! {
    /// How the threads of a server divide its connections.
    Sharing "kind of sharing" {
        /// Each thread has a listener of its own, and the kernel picks one by a hash.
        Reuseport = "reuseport",
        /// All threads watch one listener.
        Listener = "listener",
        /// The same with EPOLLEXCLUSIVE, so that a new connection wakes only one.
        Exclusive = "exclusive",
        /// The first thread accepts, and deals the connections to the others in turn.
        Handoff = "handoff",
        /// All threads wait on one epoll or kqueue, and any of them serves any connection.
        Queue = "queue",
    }
}

/// What a connection speaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// A request is an HTTP request.
    Http,
    /// A request is a message.
    WebSocket,
    /// The script with this name. Planning checks that there is one.
    Script(String),
}

impl Protocol {
    /// Reads a name in any case.
    pub fn named(typed: &str) -> Self {
        match word(typed).as_str() {
            "http" => Self::Http,
            "websocket" => Self::WebSocket,
            name => Self::Script(name.into()),
        }
    }
}

impl Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Http => "http",
            Self::WebSocket => "websocket",
            Self::Script(name) => name,
        })
    }
}

words! {
    /// The type of a WebSocket message.
    MessageKind "kind of message" {
        /// Any bytes.
        Binary = "binary",
        /// UTF-8.
        Text = "text",
    }
}

words! {
    /// To whom a server sends a WebSocket message that it gets.
    Delivery "delivery" {
        /// To its sender.
        Echo = "echo",
        /// To every connection, the sender included.
        Broadcast = "broadcast",
    }
}

words! {
    /// What runs a guest's instructions.
    Accelerator "accelerator" {
        /// KVM if this user has access to it. Otherwise a count, or emulation for what cannot be counted.
        Auto = "auto",
        /// KVM, or an error.
        Kvm = "kvm",
        /// QEMU's software emulation.
        Emulation = "emulation",
        /// Emulation with a clock that advances by a nanosecond for each instruction.
        Count = "count",
    }
}

words! {
    /// How client and server are connected.
    Transport "transport" {
        /// TCP over IPv4.
        Tcp = "tcp",
        /// TCP over IPv6.
        Tcp6 = "tcp6",
        /// Unix stream sockets.
        Unix = "unix",
        /// Two pipes per connection.
        Pipe = "pipe",
    }
}

impl Transport {
    /// Whether its address is a path in the file system.
    pub fn has_path(self) -> bool {
        matches!(self, Self::Unix | Self::Pipe)
    }

    /// The descriptors that each side needs for one connection.
    pub fn descriptors(self) -> u64 {
        if self == Self::Pipe { 2 } else { 1 }
    }
}

/// How many connections are hot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hot {
    /// A percentage of the pool.
    Percent(f64),
    /// A fixed number of connections.
    Count(u32),
}

impl Hot {
    /// Reads `1%` or `20`.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        let plain = squeezed(typed);
        if plain.trim_end_matches('%').parse() == Ok(0.0) {
            return Ok(Self::Count(0));
        }
        if plain.ends_with('%') {
            return percentage(typed).map(Self::Percent);
        }
        match plain.parse::<f64>() {
            Ok(number)
                if plain.contains('.')
                    && number > 0.0
                    && (number <= 1.0 || number.fract() > 0.0) =>
            {
                let readings = if number <= 1.0 {
                    format!("\"{}\" or \"{}%\"", text::percent(number), text::rounded(number))
                } else {
                    format!("\"{plain}%\"")
                };
                Err(Problem::new(
                    format!("`{plain}` could be a fraction, a percentage or a count"),
                    format!("write a share as {readings}, or a count as a whole number"),
                ))
            }
            _ => count(typed, 0..=MAX_CONNECTIONS).map(Self::Count).map_err(|problem| {
                Problem::new(problem.cause, "write a share such as \"1%\", or a count from 0 up")
            }),
        }
    }

    /// The hot count in a pool of this size. A share is rounded to the nearest connection, and is at
    /// least one.
    pub fn of(self, connections: u32) -> u32 {
        match self {
            Self::Percent(percent) => {
                ((f64::from(connections) * percent / 100.0).round() as u32).max(1)
            }
            Self::Count(count) => count,
        }
    }
}

impl Display for Hot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

/// When a random cold connection replaces a hot one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rotation {
    /// After each reply.
    Request,
    /// The hot set is fixed.
    Never,
    /// After the first reply in each period of load.
    Every(Duration),
}

impl Rotation {
    /// Reads `request`, `never` or a duration.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        match word(typed).as_str() {
            "request" => Ok(Self::Request),
            "never" => Ok(Self::Never),
            other if other.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
                duration(typed, Duration::from_micros(1)..=MAX_DURATION).map(Self::Every)
            }
            _ => Err(Problem::unknown(
                "rotation",
                typed,
                ["request", "never", "a duration such as 100ms"],
            )),
        }
    }
}

impl Display for Rotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => f.write_str("request"),
            Self::Never => f.write_str("never"),
            Self::Every(period) => f.write_str(&duration_text(*period)),
        }
    }
}

/// The rate of an open loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// So many requests each second.
    PerSecond(f64),
    /// The highest that keeps within a latency limit, which a search finds.
    Max,
}

impl Rate {
    /// Reads `max`, or requests per second.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        Ok(unless("max", typed, rate)?.map_or(Self::Max, Self::PerSecond))
    }
}

impl From<Rate> for Cell {
    fn from(rate: Rate) -> Self {
        if let Rate::PerSecond(rate) = rate { rate.into() } else { "max".into() }
    }
}

/// A time that is stored in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period(pub Duration);

impl From<Period> for Cell {
    fn from(period: Period) -> Self {
        period.0.as_secs_f64().into()
    }
}

macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl From<$type> for Cell {
            fn from(value: $type) -> Self {
                Self::Text(value.to_string())
            }
        }
    )+};
}
stored_as_text!(Hot, Protocol, Rotation);
