//! The client's end of a WebSocket (RFC 6455): the upgrade, and what arrives after it.

use std::io::{self, ErrorKind};

use super::frames::{self as websocket, Found, Frames, Opcode, Piece};
use crate::http::MAX_HEAD_BYTES;
use hotcold_model::Problem;
use hotcold_model::choice::Delivery;
use hotcold_model::wire::protocol::Request;
use hotcold_model::wire::protocol::{Messages, STAMP_BYTES};
use httparse::{EMPTY_HEADER, Response, Status};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::messages::{self, PING, Stamp};
use super::needle::Needle;
use crate::http::{described, not_http};

const STAMP: usize = STAMP_BYTES as usize;

/// The headers that the client sets itself.
const OWN_HEADERS: [&str; 4] =
    ["upgrade", "connection", "sec-websocket-key", "sec-websocket-version"];

/// What a server has sent.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// The answer to one of the client's pings.
    Pong,
    /// A message that may answer a request, with its size and any stamp.
    Reply(u64, Option<Stamp>),
    /// A message that cannot be a reply.
    Push,
}

/// What the WebSockets of one pool share.
pub struct WebSocketClient {
    head: String,
    /// The payload of a reply, if that is an echo.
    expected: Option<Vec<u8>>,
    /// What a reply contains, if the user said.
    needle: Option<Needle>,
    /// How many bytes at the start of that payload are a stamp.
    stamped: usize,
    rng: Xoshiro256PlusPlus,
    /// The bytes that one connection is about to send.
    pub output: Vec<u8>,
}

impl WebSocketClient {
    /// `seed` gives the keys and the masks.
    pub fn new(request: &Request, messages: &Messages, seed: u64) -> Self {
        let mut request = request.clone();
        request.headers.retain(|(name, _)| !OWN_HEADERS.contains(&name.to_lowercase().as_str()));
        let expected = messages.content.is_none().then(|| messages::payload(messages));
        let is_stamped = messages.delivery == Delivery::Broadcast && expected.is_some();
        Self {
            head: crate::request::head(&request),
            expected,
            needle: messages.reply.as_ref().map(|it| Needle::new(it.as_bytes())),
            stamped: if is_stamped { STAMP } else { 0 },
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            output: Vec::new(),
        }
    }

    /// A new WebSocket, whose upgrade request is in [`Self::output`].
    pub fn connect(&mut self) -> WebSocket {
        let key = websocket::key(self.rng.random());
        let fields = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13";
        self.output
            .extend(format!("{}{fields}\r\nSec-WebSocket-Key: {key}\r\n\r\n", self.head).bytes());
        let accept = websocket::accept(key.as_bytes()).unwrap_or_default();
        WebSocket {
            upgrade: Some(Upgrade { accept, head: Vec::new() }.into()),
            frames: Frames::from_server(),
            is_like: true,
            matched: 0,
            stamp: [0; STAMP],
        }
    }

    /// Adds a frame to [`Self::output`].
    pub fn write(&mut self, opcode: Opcode, payload: &[u8]) {
        websocket::write(&mut self.output, opcode, payload, Some(self.rng.random()));
    }
}

struct Upgrade {
    accept: String,
    head: Vec<u8>,
}

/// The state of one connection.
pub struct WebSocket {
    upgrade: Option<Box<Upgrade>>,
    frames: Frames,
    /// Whether the message under way is the expected one so far.
    is_like: bool,
    /// How much of the needle it has matched.
    matched: u32,
    stamp: [u8; STAMP],
}

impl WebSocket {
    /// Whether the server has accepted the upgrade.
    pub fn is_upgraded(&self) -> bool {
        self.upgrade.is_none()
    }

    /// Reads from the front of `input`, up to the next arrival. It answers pings through `client`.
    /// The error is `InvalidData` if the server broke the protocol.
    pub fn read(
        &mut self,
        client: &mut WebSocketClient,
        input: &mut &[u8],
    ) -> io::Result<Option<Arrival>> {
        if let Some(upgrade) = &mut self.upgrade {
            if !upgrade.read(input).map_err(|it| io::Error::new(ErrorKind::InvalidData, it))? {
                return Ok(None);
            }
            self.upgrade = None;
        }
        loop {
            let found = self.frames.read(input).map_err(|violation| {
                let cause = format!("the server sent {}", violation.phrase());
                io::Error::new(
                    ErrorKind::InvalidData,
                    Problem::new(cause, "check its WebSocket code"),
                )
            });
            match found? {
                None => return Ok(None),
                Some(Found::Control(Opcode::Ping, payload)) => client.write(Opcode::Pong, payload),
                Some(Found::Control(Opcode::Pong, PING)) => return Ok(Some(Arrival::Pong)),
                Some(Found::Control(Opcode::Close, payload)) => {
                    client.write(Opcode::Close, payload.get(..2).unwrap_or_default());
                    return Err(closed(payload));
                }
                Some(Found::Control(..)) => {}
                Some(Found::Piece(piece)) => {
                    self.is_like = match (&client.needle, &client.expected) {
                        (Some(needle), _) => {
                            let earlier = if piece.offset == 0 { 0 } else { self.matched };
                            self.matched = needle.advance(earlier, piece.bytes);
                            needle.is_found(self.matched)
                        }
                        (None, Some(expected)) => {
                            (self.is_like || piece.offset == 0)
                                && matches(&piece, expected, &mut self.stamp[..client.stamped])
                        }
                        (None, None) => true,
                    };
                    if piece.is_last && self.is_like {
                        let stamp =
                            (client.stamped > 0).then(|| Stamp::read(&self.stamp)).flatten();
                        return Ok(Some(Arrival::Reply(
                            (piece.offset + piece.bytes.len()) as u64,
                            stamp,
                        )));
                    } else if piece.is_last {
                        return Ok(Some(Arrival::Push));
                    }
                }
            }
        }
    }
}

/// Whether the piece is the same as that part of `expected`. Bytes of the stamp are kept instead.
fn matches(piece: &Piece<'_>, expected: &[u8], stamp: &mut [u8]) -> bool {
    let stamp = stamp.get_mut(piece.offset..).unwrap_or_default();
    let (of_stamp, rest) = piece.bytes.split_at(stamp.len().min(piece.bytes.len()));
    stamp[..of_stamp.len()].copy_from_slice(of_stamp);
    let end = piece.offset + piece.bytes.len();
    expected.get(end - rest.len()..end) == Some(rest) && (!piece.is_last || end == expected.len())
}

fn closed(payload: &[u8]) -> io::Error {
    let about = payload.split_first_chunk().map(|(status, reason)| {
        let status = u16::from_be_bytes(*status);
        format!(" (status {status}, reason {:?})", String::from_utf8_lossy(reason))
    });
    let cause = format!("the server sent a close frame{}", about.unwrap_or_default());
    let remedy = "check its log, and the path, headers and message that it expects";
    io::Error::new(ErrorKind::ConnectionAborted, Problem::new(cause, remedy))
}

impl Upgrade {
    /// Takes the reply's head from the front of `input`. Returns whether it is whole.
    fn read(&mut self, input: &mut &[u8]) -> Result<bool, Problem> {
        let earlier = self.head.len();
        self.head.extend_from_slice(&input[..input.len().min(MAX_HEAD_BYTES - earlier)]);
        let mut fields = vec![EMPTY_HEADER; self.head.iter().filter(|it| **it == b'\n').count()];
        let mut reply = Response::new(&mut fields);
        let length = match reply.parse(&self.head) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) if self.head.len() < MAX_HEAD_BYTES => {
                *input = &[];
                return Ok(false);
            }
            _ => return Err(not_http(&self.head)),
        };
        *input = &input[length - earlier..];
        let value = |name: &str| {
            let field = reply.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            field.map(|it| it.value.trim_ascii())
        };
        let cause = match reply.code.unwrap_or_default() {
            101 if !value("upgrade").is_some_and(|it| it.eq_ignore_ascii_case(b"websocket")) => {
                "the server's upgrade does not name the protocol `websocket`"
            }
            101 if value("sec-websocket-accept") != Some(self.accept.as_bytes()) => {
                "the server's Sec-WebSocket-Accept key is wrong"
            }
            101 => return Ok(true),
            status => {
                return Err(Problem::new(
                    format!(
                        "the server refused the WebSocket upgrade, with {}",
                        described(status, &self.head[..length])
                    ),
                    match status {
                        429 | 503 => "if it limits the rate of new connections, set `connect_rate`",
                        400 => "check the path and the headers, and whether this port wants wss://",
                        _ => "check the path and the headers",
                    },
                ));
            }
        };
        Err(Problem::new(cause, "check its WebSocket code, and any proxy in front of it"))
    }
}
