//! The client's end of a WebSocket (RFC 6455): the upgrade, and the frames after it.

use std::io::{self, ErrorKind};

use hotcold_model::Problem;
use hotcold_model::wire::protocol::Request;
use httparse::{EMPTY_HEADER, Response, Status};

use super::Output;
use crate::http::{MAX_HEAD_BYTES, described, not_http};
use crate::websocket::{self, Found, Frames, Opcode, PING, Piece};

/// The headers that the client sets itself.
const OWN_HEADERS: [&str; 4] =
    ["upgrade", "connection", "sec-websocket-key", "sec-websocket-version"];

/// The request for a WebSocket, up to the value of its key.
pub fn upgrade_head(request: &Request) -> String {
    let mut request = request.clone();
    request.headers.retain(|(name, _)| !OWN_HEADERS.contains(&name.to_lowercase().as_str()));
    let fields = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13";
    format!("{}{fields}\r\nSec-WebSocket-Key: ", crate::request::head(&request))
}

/// What a server has sent, apart from its pings.
pub enum Incoming<'a> {
    /// It has accepted the upgrade.
    Upgrade,
    /// The answer to one of the client's pings.
    Pong,
    /// Some bytes of a message.
    Piece(Piece<'a>),
}

struct Upgrade {
    accept: String,
    head: Vec<u8>,
}

/// The state of one connection.
pub struct WebSocket {
    upgrade: Option<Box<Upgrade>>,
    frames: Frames,
}

impl WebSocket {
    /// A new WebSocket. It ends the [`upgrade_head`] that is in `output`.
    pub fn ask(output: &mut Output) -> Self {
        let key = websocket::key(output.random_key());
        output.bytes.extend(key.bytes().chain(*b"\r\n\r\n"));
        let accept = websocket::accept(key.as_bytes()).unwrap_or_default();
        Self {
            upgrade: Some(Upgrade { accept, head: Vec::new() }.into()),
            frames: Frames::from_server(),
        }
    }

    /// Whether the server has accepted the upgrade.
    pub fn is_upgraded(&self) -> bool {
        self.upgrade.is_none()
    }

    /// Reads from the front of `input` until `take` returns something, and answers pings. The error
    /// is `InvalidData` if the server broke the protocol.
    pub fn read<T>(
        &mut self,
        input: &mut &[u8],
        output: &mut Output,
        mut take: impl FnMut(Incoming<'_>, &mut Output) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let invalid = |problem| io::Error::new(ErrorKind::InvalidData, problem);
        if let Some(upgrade) = &mut self.upgrade {
            if !upgrade.read(input).map_err(invalid)? {
                return Ok(None);
            }
            self.upgrade = None;
            take(Incoming::Upgrade, output);
        }
        loop {
            let found = self.frames.read(input).map_err(|violation| {
                invalid(Problem::new(
                    format!("the server sent {}", violation.phrase()),
                    "check its WebSocket code",
                ))
            });
            let incoming = match found? {
                None => return Ok(None),
                Some(Found::Piece(piece)) => Incoming::Piece(piece),
                Some(Found::Control(Opcode::Pong, PING)) => Incoming::Pong,
                Some(Found::Control(Opcode::Ping, payload)) => {
                    output.frame(Opcode::Pong, payload);
                    continue;
                }
                Some(Found::Control(Opcode::Close, payload)) => {
                    output.frame(Opcode::Close, payload.get(..2).unwrap_or_default());
                    return Err(closed(payload));
                }
                Some(Found::Control(..)) => continue,
            };
            if let Some(taken) = take(incoming, output) {
                return Ok(Some(taken));
            }
        }
    }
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
