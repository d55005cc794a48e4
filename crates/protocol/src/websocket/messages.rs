//! The payloads that a client sends.

use hotcold_model::wire::protocol::{Messages, STAMP_BYTES};

/// The payload of the client's pings.
pub const PING: &[u8] = b"hotcold";

/// Which broadcast a message belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The hot slot that sent it.
    pub slot: u32,
    /// Counts the client's broadcasts.
    pub sequence: u32,
}

impl Stamp {
    /// The stamp at the start of a message, if it is one.
    pub fn read(bytes: &[u8; STAMP_BYTES as usize]) -> Option<Self> {
        let number = u64::from_str_radix(str::from_utf8(bytes).ok()?, 16).ok()?;
        Some(Self { slot: (number >> 32) as u32, sequence: number as u32 })
    }
}

/// The content of each message.
pub fn payload(messages: &Messages) -> Vec<u8> {
    match &messages.content {
        Some(content) => content.clone().into(),
        None => (b'a'..=b'z').cycle().take(messages.bytes as usize).collect(),
    }
}
