//! What a pool speaks: its request, its messages, and TLS.

use serde::{Deserialize, Serialize};

use super::script::{Heartbeat, Script};
use crate::choice::{Delivery, MessageKind};
use crate::status::Statuses;
use crate::template::Template;

/// What the connections of one client say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Speech {
    /// The request, or the one that upgrades a WebSocket.
    pub request: Request,
    /// The HTTP statuses that count as success.
    pub statuses: Statuses,
    /// What a request is.
    pub subject: Subject,
    /// Which `{n}` and `{id}` are this client's.
    pub numbering: Numbering,
}

/// What a request is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    /// An HTTP request.
    Http {
        /// Its body.
        body: Option<Template>,
        /// Present if the cold connections wait in a reply.
        streams: Option<ColdPath>,
    },
    /// A message on a WebSocket.
    Messages(Messages),
    /// A step of a script.
    Script(Script),
}

/// The event streams or long polls of one client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColdPath {
    /// Their path and query.
    pub target: String,
    /// How many they are. They come first in the pool.
    pub connections: u32,
}

/// A client's place among those of its rig.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Numbering {
    /// From 0.
    pub client: u32,
    /// How many there are.
    pub clients: u32,
}

impl Speech {
    /// One client's plain HTTP.
    pub fn http(request: Request) -> Self {
        let (subject, numbering) =
            (Subject::Http { body: None, streams: None }, Numbering { client: 0, clients: 1 });
        Self { request, statuses: Statuses::default(), subject, numbering }
    }

    /// Its plain WebSocket messages.
    pub fn messages(&self) -> Option<&Messages> {
        if let Subject::Messages(messages) = &self.subject { Some(messages) } else { None }
    }

    /// Its script.
    pub fn script(&self) -> Option<&Script> {
        if let Subject::Script(script) = &self.subject { Some(script) } else { None }
    }

    /// Whether each request is an HTTP request.
    pub fn is_http(&self) -> bool {
        matches!(self.subject, Subject::Http { .. })
    }

    /// Whether the connections are WebSockets.
    pub fn is_websocket(&self) -> bool {
        self.messages().is_some() || self.script().is_some_and(|it| it.is_over_websocket)
    }

    /// Whether a heartbeat is a WebSocket ping.
    pub fn pings(&self) -> bool {
        self.messages().is_some() || self.script().is_some_and(|it| it.heartbeat == Heartbeat::Ping)
    }

    /// How many connections are event streams or long polls.
    pub fn streams(&self) -> u32 {
        if let Subject::Http { streams: Some(it), .. } = &self.subject { it.connections } else { 0 }
    }
}

/// A header's name and value.
pub type Header = (String, String);

/// The request that a client repeats, or with which it asks for a WebSocket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The method, such as `GET`.
    pub method: String,
    /// The path and query.
    pub target: String,
    /// The header fields, `Host` among them.
    pub headers: Vec<Header>,
}

impl Request {
    /// A minimal request that any server accepts.
    pub fn get(target: String) -> Self {
        Self { method: "GET".into(), target, headers: Vec::new() }.or_header("Host", "localhost")
    }

    /// The request with this header too, unless it has one of that name.
    pub fn or_header(mut self, name: &str, value: &str) -> Self {
        if !self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
            self.headers.insert(0, (name.into(), value.into()));
        }
        self
    }

    /// The name in its `Host` header, without any port.
    pub fn host(&self) -> Option<&str> {
        let (_, host) = self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("host"))?;
        match host.strip_prefix('[') {
            Some(address) => address.split(']').next(),
            None => host.split(':').next(),
        }
    }
}

/// A broadcast message begins with this many bytes that name its request.
pub const STAMP_BYTES: u32 = 12;

/// The messages of a pool of WebSockets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Messages {
    /// Binary or text.
    pub kind: MessageKind,
    /// The size of each.
    pub bytes: u32,
    /// Their exact content, if the user gave it.
    pub content: Option<String>,
    /// Text that the reply to that content holds. Without it, the next message is the reply.
    pub reply: Option<String>,
    /// Who gets the reply.
    pub delivery: Delivery,
}

/// How a client checks its server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TlsSpec {
    /// The name or IP address that the certificate must be for.
    pub name: String,
    /// Who may have signed the certificate.
    pub trust: Trust,
}

/// Whose certificates a client accepts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Trust {
    /// Those that the system's roots have signed.
    System,
    /// These, in PEM, and those that they have signed.
    Only(String),
    /// Any.
    Anyone,
}

/// What a TLS handshake agreed on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Negotiated {
    /// Such as `TLSv1.3`.
    pub version: String,
    /// Such as `TLS13_AES_256_GCM_SHA384`.
    pub cipher: String,
}

impl std::fmt::Display for Negotiated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with {}", self.version, self.cipher)
    }
}
