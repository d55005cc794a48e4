//! What a connection sends, prepared once.

use std::io::Write;
use std::ops::Range;

use hotcold_model::choice::MessageKind;
use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::protocol::{Speech, Subject};

use super::Output;
use crate::websocket::{Opcode, PING, Stamp, payload};

/// An HTTP request, which may have placeholders.
pub(super) struct Http {
    /// Without its last lines.
    head: Template,
    body: Option<Template>,
}

impl Http {
    fn of(speech: &Speech) -> Self {
        let body =
            if let Subject::Http { body, .. } = &speech.subject { body.clone() } else { None };
        let mut request = speech.request.clone();
        request
            .headers
            .retain(|(name, _)| body.is_none() || !name.eq_ignore_ascii_case("content-length"));
        Self { head: Template::text(&crate::request::head(&request)), body }
    }

    fn write_one(&self, numbers: Numbers, closing: bool, output: &mut Vec<u8>) {
        self.head.fill(numbers, output);
        if let Some(body) = &self.body {
            write!(output, "Content-Length: {}\r\n", body.length(numbers))
                .expect("a vector takes any bytes");
        }
        output.extend_from_slice(if closing { b"Connection: close\r\n\r\n" } else { b"\r\n" });
        self.body.iter().for_each(|body| body.fill(numbers, output));
    }

    /// Writes a [`Requests::batch`] for the connection with this number.
    pub(super) fn write(&self, batch: Range<usize>, n: u64, output: &mut Output) {
        for position in batch.clone() {
            let closing = batch.start > 0 && position + 1 == batch.end;
            self.write_one(Numbers { n, id: output.next_id() }, closing, &mut output.bytes);
        }
    }
}

pub(super) enum Kind {
    /// The bytes are a pipeline of HTTP requests, and then one that asks the server to close.
    Fixed,
    Numbered(Http),
    /// The bytes are a payload, which is framed and masked anew each time.
    Frame(Opcode),
    /// The steps of a script.
    Request,
    Heartbeat,
}

/// The requests of one load.
pub struct Requests {
    bytes: Vec<u8>,
    each: usize,
    depth: usize,
    pub(super) kind: Kind,
    /// Whether nothing comes back.
    pub is_one_way: bool,
}

impl Requests {
    /// The requests of a hot connection.
    pub fn hot(speech: &Speech, depth: u32) -> Self {
        match &speech.subject {
            Subject::Messages(it) if it.kind == MessageKind::Text => {
                Self::of(Kind::Frame(Opcode::Text), payload(it))
            }
            Subject::Messages(it) => Self::of(Kind::Frame(Opcode::Binary), payload(it)),
            Subject::Script(_) => Self::of(Kind::Request, Vec::new()),
            Subject::Http { .. } if Self::are_numbered(speech) => {
                Self::of(Kind::Numbered(Http::of(speech)), Vec::new())
            }
            Subject::Http { .. } => Self::fixed(&Http::of(speech), depth as usize),
        }
    }

    /// What a cold connection sends, unless it `pings`.
    pub fn heartbeat(speech: &Speech, pings: bool) -> Self {
        match &speech.subject {
            _ if pings => Self::of(Kind::Frame(Opcode::Ping), PING.into()),
            Subject::Script(script) => {
                let is_one_way = script.heartbeat_step().expect.is_none();
                Self { is_one_way, ..Self::of(Kind::Heartbeat, Vec::new()) }
            }
            _ => Self::hot(speech, 1),
        }
    }

    /// Whether HTTP requests have placeholders.
    pub(super) fn are_numbered(speech: &Speech) -> bool {
        let has_in_body =
            matches!(&speech.subject, Subject::Http { body: Some(it), .. } if it.fixed().is_none());
        has_in_body || Template::text(&crate::request::head(&speech.request)).fixed().is_none()
    }

    fn of(kind: Kind, bytes: Vec<u8>) -> Self {
        Self { bytes, each: 1, depth: 0, kind, is_one_way: false }
    }

    fn fixed(http: &Http, depth: usize) -> Self {
        let mut bytes = Vec::new();
        (0..depth).for_each(|_| http.write_one(Numbers::default(), false, &mut bytes));
        let each = bytes.len() / depth;
        http.write_one(Numbers::default(), true, &mut bytes);
        Self { each, depth, ..Self::of(Kind::Fixed, bytes) }
    }

    /// Whether they are WebSocket pings.
    pub fn are_pings(&self) -> bool {
        matches!(self.kind, Kind::Frame(Opcode::Ping))
    }

    /// Whether a push could pass for the reply to one of them.
    #[inline]
    pub fn may_be_mistaken(&self) -> bool {
        matches!(self.kind, Kind::Frame(Opcode::Text | Opcode::Binary) | Kind::Request)
    }

    /// The byte range of `count` fixed HTTP requests, of which the last asks to close if `closing`.
    /// For other requests the range only counts them, from 1 if `closing`.
    #[inline]
    pub fn batch(&self, count: u32, closing: bool) -> Range<usize> {
        let count = count as usize;
        match closing {
            false => 0..count * self.each,
            true if matches!(self.kind, Kind::Fixed) => {
                (self.depth + 1 - count) * self.each..self.bytes.len()
            }
            true => 1..count + 1,
        }
    }

    /// The bytes of a batch of fixed HTTP requests.
    #[inline]
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.bytes
    }

    /// Overwrites the start of the payload, in hexadecimal digits so that text stays text.
    pub fn stamp(&mut self, Stamp { slot, sequence }: Stamp) {
        write!(&mut self.bytes[..], "{slot:04x}{sequence:08x}").expect("the plan left room for it");
    }
}
