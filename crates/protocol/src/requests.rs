//! What a connection sends, built once.

use std::io::Write;
use std::ops::Range;

use crate::websocket::{Opcode, PING, Stamp, payload};
use hotcold_model::choice::MessageKind;
use hotcold_model::wire::load::PoolSpec;
use hotcold_model::wire::protocol::Request;

/// Over HTTP, a pipeline of requests, followed by one that asks the server to close. On a WebSocket,
/// one payload, which is framed and masked anew each time.
pub struct Requests {
    bytes: Vec<u8>,
    each: usize,
    depth: usize,
    /// The kind of frame. Missing over HTTP.
    pub opcode: Option<Opcode>,
}

impl Requests {
    /// The requests of a hot connection.
    pub fn hot(spec: &PoolSpec, depth: u32) -> Self {
        match &spec.messages {
            Some(it) if it.kind == MessageKind::Text => Self::frame(Opcode::Text, payload(it)),
            Some(it) => Self::frame(Opcode::Binary, payload(it)),
            None => Self::http(&spec.request, depth as usize),
        }
    }

    /// A WebSocket ping.
    pub fn ping() -> Self {
        Self::frame(Opcode::Ping, PING.into())
    }

    fn frame(opcode: Opcode, bytes: Vec<u8>) -> Self {
        Self { bytes, each: 1, depth: 0, opcode: Some(opcode) }
    }

    fn http(request: &Request, depth: usize) -> Self {
        let head = crate::request::head(request);
        let plain = format!("{head}\r\n");
        let bytes = format!("{}{head}Connection: close\r\n\r\n", plain.repeat(depth)).into_bytes();
        Self { bytes, each: plain.len(), depth, opcode: None }
    }

    /// The byte range of `count` HTTP requests, of which the last asks to close if `closing`. For
    /// frames, the range only counts them.
    pub fn batch(&self, count: u32, closing: bool) -> Range<usize> {
        let count = count as usize;
        if closing && self.opcode.is_none() {
            (self.depth + 1 - count) * self.each..self.bytes.len()
        } else {
            0..count * self.each
        }
    }

    /// The bytes of a batch of HTTP requests.
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }

    /// The payload of each frame.
    pub fn payload(&self) -> &[u8] {
        &self.bytes
    }

    /// Overwrites the start of the payload, in hexadecimal digits so that text stays text.
    pub fn stamp(&mut self, Stamp { slot, sequence }: Stamp) {
        write!(&mut self.bytes[..], "{slot:04x}{sequence:08x}").expect("the plan left room for it");
    }
}
