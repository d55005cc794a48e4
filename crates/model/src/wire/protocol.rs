//! What a pool speaks beyond plain HTTP: TLS, and WebSocket.

use serde::{Deserialize, Serialize};

use crate::choice::{Delivery, MessageKind};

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
#[derive(Clone, Debug, Serialize, Deserialize)]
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
