//! The client's side of a connection on which the server may send at any time, or on which no two
//! requests are alike. A dialogue opens the connection, writes its requests, and says of what
//! arrives whether it is a reply, a push or a fault.

mod echo;
mod output;
mod requests;
mod script;
mod stream;
#[cfg(test)]
mod tests;
mod websocket;

use std::io;
use std::ops::Range;

use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::protocol::{Speech, Subject};
use hotcold_model::wire::script::Script;

use self::echo::{Echo, Echoes};
pub use self::output::Output;
use self::requests::Kind;
pub use self::requests::Requests;
use self::script::Progress;
use self::stream::{Stream, Streams};
use self::websocket::{Incoming, WebSocket, upgrade_head};
use crate::websocket::Stamp;

/// What a server has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// The answer to one of the client's pings.
    Pong,
    /// What may answer a request, with its size and any stamp.
    Reply(u64, Option<Stamp>),
    /// So many messages or events that cannot be replies.
    Pushes(u64),
}

/// What a dialogue is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The WebSocket upgrade.
    Upgrade,
    /// A step of a script's `open`, or the head of a stream.
    Opening,
    /// Nothing, or a reply.
    Open,
}

enum Rules {
    /// Its first connections may be streams.
    Http {
        streams: Option<Streams>,
        is_numbered: bool,
    },
    Echo(Echoes),
    Script(Script),
}

/// What the dialogues of one pool share.
pub struct Speaker {
    rules: Rules,
    /// The request for a WebSocket, without its key.
    upgrade: Option<Template>,
    /// The bytes that one connection is about to send.
    pub output: Output,
}

enum State {
    Http,
    Stream(Box<Stream>),
    Echo(Echo),
    Script(Box<Progress>),
}

/// The state of one connection.
pub struct Dialogue {
    n: u64,
    websocket: Option<WebSocket>,
    state: State,
}

impl Speaker {
    /// `seed` gives the keys and the masks of WebSockets.
    pub fn new(speech: &Speech, seed: u64) -> Self {
        let rules = match &speech.subject {
            Subject::Http { streams, .. } => Rules::Http {
                streams: streams.as_ref().map(|it| Streams::new(&speech.request, it)),
                is_numbered: Requests::are_numbered(speech),
            },
            Subject::Messages(messages) => Rules::Echo(Echoes::new(messages)),
            Subject::Script(script) => Rules::Script(script.clone()),
        };
        let upgrade = speech.is_websocket().then(|| Template::text(&upgrade_head(&speech.request)));
        Self { rules, output: Output::new(upgrade.is_some(), speech.numbering, seed), upgrade }
    }

    /// The dialogue of a new connection, whose first bytes are then in [`Self::output`]. Plain
    /// HTTP needs none.
    pub fn connect(&mut self, index: u32) -> Option<Dialogue> {
        let (n, output) = (self.output.number_of(index.into()), &mut self.output);
        let mut state = match &self.rules {
            Rules::Http { streams: Some(streams), .. } if index < streams.count => {
                State::Stream(Stream::ask(streams, n, output).into())
            }
            Rules::Http { is_numbered: false, .. } => return None,
            Rules::Http { .. } => State::Http,
            Rules::Echo(_) => State::Echo(Echo::default()),
            Rules::Script(_) => State::Script(Progress::new(n).into()),
        };
        let websocket = self.upgrade.as_ref().map(|head| {
            head.fill(Numbers { n, id: output.next_id() }, &mut output.bytes);
            WebSocket::ask(output)
        });
        if let (State::Script(progress), Rules::Script(script), None) =
            (&mut state, &self.rules, &websocket)
        {
            progress.open(script, output);
        }
        Some(Dialogue { n, websocket, state })
    }
}

impl Dialogue {
    /// What it is waiting for.
    #[inline]
    pub fn phase(&self) -> Phase {
        match (&self.websocket, &self.state) {
            (Some(websocket), _) if !websocket.is_upgraded() => Phase::Upgrade,
            (_, State::Script(progress)) if !progress.is_open() => Phase::Opening,
            (_, State::Stream(stream)) if !stream.has_begun => Phase::Opening,
            _ => Phase::Open,
        }
    }

    /// Whether it is on a WebSocket.
    pub fn is_websocket(&self) -> bool {
        self.websocket.is_some()
    }

    /// Adds a batch of requests to the speaker's output.
    pub fn send(&mut self, speaker: &mut Speaker, requests: &Requests, batch: Range<usize>) {
        let output = &mut speaker.output;
        match (&requests.kind, &mut self.state, &speaker.rules) {
            (Kind::Frame(opcode), ..) => {
                batch.for_each(|_| output.frame(*opcode, requests.payload()))
            }
            (Kind::Numbered(http), ..) => http.write(batch, self.n, output),
            (kind, State::Script(progress), Rules::Script(script)) => {
                progress.ask(script, matches!(kind, Kind::Heartbeat), batch.len() as u32, output)
            }
            _ => output.bytes.extend_from_slice(requests.bytes(batch)),
        }
    }

    /// Reads from the front of `input`, up to the next arrival. What the server is owed goes to the
    /// speaker's output. The error is `InvalidData` if the server broke the protocol.
    pub fn read(
        &mut self,
        speaker: &mut Speaker,
        input: &mut &[u8],
        now_ns: u64,
    ) -> io::Result<Option<Arrival>> {
        let Speaker { rules, output, .. } = speaker;
        let Some(websocket) = &mut self.websocket else {
            return match (&mut self.state, rules) {
                (State::Script(progress), Rules::Script(script)) => {
                    Ok(progress.read_bytes(script, input, output))
                }
                (State::Stream(stream), Rules::Http { streams: Some(streams), .. }) => {
                    stream.read(streams, (self.n, now_ns), input, output)
                }
                _ => Ok(None),
            };
        };
        websocket.read(input, output, |incoming, output| {
            match (incoming, &mut self.state, &*rules) {
                (Incoming::Pong, ..) => Some(Arrival::Pong),
                (Incoming::Piece(piece), State::Echo(echo), Rules::Echo(echoes)) => {
                    echo.read(echoes, &piece)
                }
                (Incoming::Piece(piece), State::Script(progress), Rules::Script(script)) => {
                    progress.read_piece(script, &piece, output)
                }
                (Incoming::Upgrade, State::Script(progress), Rules::Script(script)) => {
                    progress.open(script, output);
                    None
                }
                _ => None,
            }
        })
    }

    /// The step of a script that is under way, and what has come in it so far.
    pub fn complaint(&self, speaker: &Speaker) -> Option<(String, String)> {
        match (&self.state, &speaker.rules) {
            (State::Script(progress), Rules::Script(script)) if self.phase() != Phase::Upgrade => {
                progress.complaint(script)
            }
            _ => None,
        }
    }
}
