//! What lies between a connection's requests and its socket: a dialogue, TLS, or both.
//!
//! A plain HTTP connection is only its socket. Any other has [`Layers`], which look like a socket
//! that is still connecting until the handshakes are done, and which then take each batch whole.

pub mod tls;

use std::io::{self, ErrorKind, Write};
use std::ops::Range;

use hotcold_model::Problem;
use hotcold_model::wire::load::PoolSpec;
use hotcold_model::wire::protocol::Negotiated;
use hotcold_protocol::websocket::Opcode;
use hotcold_sys::clock::now_ns;
use hotcold_sys::net::Stream;
use rustls::ClientConnection;

use self::tls::TlsClient;
use hotcold_protocol::dialogue::Requests;
use hotcold_protocol::dialogue::{Arrival, Dialogue, Phase, Speaker};

/// The size of the buffer for plain bytes.
pub const READ_BYTES: usize = 128 * 1024;

/// A read of this many encrypted bytes fits that buffer, with the record that it completes.
const ENCRYPTED_READ_BYTES: usize = READ_BYTES / 2;

/// The payload of a close frame with the status 1000.
const NORMAL_CLOSURE: [u8; 2] = 1000u16.to_be_bytes();

/// What a connection is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Handshake,
    Upgrade,
    /// A script's `open`, or the head of a stream.
    Opening,
    Request,
}

/// The outcome of one read.
pub struct Received {
    /// How many plain bytes it gave.
    pub count: usize,
    /// Whether it filled its buffer, so that more may be waiting.
    pub is_full: bool,
    pub has_ended: bool,
}

impl Received {
    #[inline]
    pub fn from(stream: &Stream, buffer: &mut [u8]) -> io::Result<Self> {
        let count = stream.receive(buffer)?;
        Ok(Self { count, is_full: count == buffer.len(), has_ended: count == 0 })
    }
}

/// What the layers of all connections share.
pub struct Stack {
    tls: Option<TlsClient>,
    speaker: Speaker,
    encrypted: Vec<u8>,
    /// Buffers for output that a socket has not taken. An idle connection holds none.
    spares: Vec<Vec<u8>>,
    pub negotiated: Option<Negotiated>,
}

impl Stack {
    pub fn new(spec: &PoolSpec) -> Result<Self, Problem> {
        let is_http = spec.speech.is_http() || spec.speech.is_websocket();
        Ok(Self {
            tls: spec.tls.as_ref().map(|it| TlsClient::new(it, is_http)).transpose()?,
            speaker: Speaker::new(&spec.speech, now_ns()),
            encrypted: vec![0; if spec.tls.is_some() { ENCRYPTED_READ_BYTES } else { 0 }],
            spares: Vec::new(),
            negotiated: None,
        })
    }

    /// Whether a server has asked for a certificate in a TLS handshake.
    pub fn was_asked_for_certificate(&self) -> bool {
        self.tls.as_ref().is_some_and(TlsClient::was_asked_for_certificate)
    }

    /// The layers of the new connection with this index, with their first bytes queued.
    pub fn connect(&mut self, index: u32) -> io::Result<Option<Box<Layers>>> {
        let tls = self.tls.as_ref().map(TlsClient::connect).transpose()?;
        let dialogue = self.speaker.connect(index);
        if tls.is_none() && dialogue.is_none() {
            return Ok(None);
        }
        let mut layers =
            Layers { tls, dialogue, unsent: Vec::new(), sent: 0, is_connecting: false };
        let queued = layers.queue(&mut self.spares, &self.speaker.output.bytes);
        self.speaker.output.bytes.clear();
        layers.is_connecting = !layers.is_stalled();
        queued.map(|()| Some(layers.into()))
    }
}

pub struct Layers {
    tls: Option<Box<ClientConnection>>,
    dialogue: Option<Dialogue>,
    /// What the socket has not taken yet, from `sent` on. TLS keeps that itself.
    unsent: Vec<u8>,
    sent: usize,
    /// Whether it is unknown if the connect has succeeded, since there was nothing to send.
    is_connecting: bool,
}

impl Layers {
    #[inline]
    pub fn stage(&self) -> Stage {
        match self.dialogue.as_ref().map(Dialogue::phase) {
            _ if self.tls.as_ref().is_some_and(|it| it.is_handshaking()) => Stage::Handshake,
            Some(Phase::Upgrade) => Stage::Upgrade,
            Some(Phase::Opening) => Stage::Opening,
            Some(Phase::Open) | None => Stage::Request,
        }
    }

    #[inline]
    pub fn is_established(&self) -> bool {
        self.stage() == Stage::Request && !self.is_connecting
    }

    /// The step of a script that is under way, and what has come in it.
    pub fn complaint(&self, stack: &Stack) -> Option<(String, String)> {
        let has_begun = self.stage() != Stage::Handshake;
        self.dialogue.as_ref().filter(|_| has_begun)?.complaint(&stack.speaker)
    }

    /// Returns whether this is an open WebSocket, and the frame went out.
    pub fn send_close(&mut self, stack: &mut Stack, stream: &Stream) -> bool {
        self.is_established() && self.dialogue.as_ref().is_some_and(Dialogue::is_websocket) && {
            stack.speaker.output.frame(Opcode::Close, &NORMAL_CLOSURE);
            self.write_output(stack, stream).is_ok()
        }
    }

    /// Whether output is waiting for the socket.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.is_connecting
            || !self.unsent.is_empty()
            || self.tls.as_ref().is_some_and(|it| it.wants_write())
    }

    /// Sends this batch, and returns its length.
    pub fn send(
        &mut self,
        stack: &mut Stack,
        stream: &Stream,
        requests: &Requests,
        batch: Range<usize>,
    ) -> io::Result<usize> {
        if !self.is_established() {
            self.flush(&mut stack.spares, stream)?;
        }
        if !self.is_established() {
            return Err(ErrorKind::WouldBlock.into());
        }
        match &mut self.dialogue {
            Some(dialogue) => {
                dialogue.send(&mut stack.speaker, requests, batch.clone());
                self.write_output(stack, stream)?
            }
            None => self.write(&mut stack.spares, stream, requests.bytes(batch.clone()))?,
        }
        Ok(batch.len())
    }

    /// One `read` of the stream. Handshakes go on by themselves.
    pub fn receive(
        &mut self,
        stack: &mut Stack,
        stream: &Stream,
        read: impl FnOnce(&mut [u8]) -> io::Result<Received>,
        buffer: &mut [u8],
    ) -> io::Result<Received> {
        self.flush(&mut stack.spares, stream)?;
        let Some(session) = &mut self.tls else { return read(buffer) };
        let Received { count, is_full, .. } = read(&mut stack.encrypted)?;
        let received = tls::decrypt(session, &stack.encrypted[..count], buffer)?;
        if stack.negotiated.is_none() && !session.is_handshaking() {
            stack.negotiated = tls::negotiated(session);
        }
        self.flush(&mut stack.spares, stream).map(|()| Received { is_full, ..received })
    }

    /// Reads a dialogue's input up to the next arrival, and sends what the server is owed.
    pub fn read(
        &mut self,
        stack: &mut Stack,
        stream: &Stream,
        input: &mut &[u8],
        now_ns: u64,
    ) -> io::Result<Option<Arrival>> {
        let Some(dialogue) = &mut self.dialogue else { return Ok(None) };
        let arrival = dialogue.read(&mut stack.speaker, input, now_ns);
        // A server that asks without reading must not make the answers pile up.
        if self.is_established() && self.is_stalled() && self.backlog() > READ_BYTES {
            stack.speaker.output.bytes.clear();
        }
        let written = self.write_output(stack, stream);
        arrival.and_then(|arrival| written.map(|()| arrival))
    }

    fn backlog(&mut self) -> usize {
        let state = self.tls.as_mut().and_then(|it| it.process_new_packets().ok());
        state.map_or(self.unsent.len() - self.sent, |it| it.tls_bytes_to_write())
    }

    #[inline]
    fn write_output(&mut self, stack: &mut Stack, stream: &Stream) -> io::Result<()> {
        let output = &mut stack.speaker.output.bytes;
        if output.is_empty() {
            return Ok(());
        }
        let written = self.write(&mut stack.spares, stream, output);
        output.clear();
        written
    }

    fn write(
        &mut self,
        spares: &mut Vec<Vec<u8>>,
        stream: &Stream,
        bytes: &[u8],
    ) -> io::Result<()> {
        if self.tls.is_some() || !self.unsent.is_empty() {
            return self.queue(spares, bytes).and_then(|()| self.flush(spares, stream));
        }
        let count = or_nothing(stream.send(bytes))?;
        self.queue(spares, &bytes[count..])
    }

    #[inline]
    fn queue(&mut self, spares: &mut Vec<Vec<u8>>, bytes: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            _ if bytes.is_empty() => Ok(()),
            Some(session) => session.writer().write_all(bytes),
            None if self.unsent.is_empty() => {
                self.unsent = spares.pop().unwrap_or_default();
                self.unsent.write_all(bytes)
            }
            None => {
                self.unsent.drain(..std::mem::take(&mut self.sent));
                self.unsent.write_all(bytes)
            }
        }
    }

    #[inline]
    fn flush(&mut self, spares: &mut Vec<Vec<u8>>, mut stream: &Stream) -> io::Result<()> {
        if self.is_connecting {
            self.is_connecting = or_nothing(stream.send(&[]).map(|_| 1))? == 0;
        }
        if let Some(session) = &mut self.tls {
            while session.wants_write() && or_nothing(session.write_tls(&mut stream))? > 0 {}
        } else if !self.unsent.is_empty() {
            self.sent += or_nothing(stream.send(&self.unsent[self.sent..]))?;
            if self.sent == self.unsent.len() {
                self.unsent.clear();
                spares.push(std::mem::take(&mut self.unsent));
                self.sent = 0;
            }
        }
        Ok(())
    }
}

/// The cause and the remedy, if one of the layers made this error.
pub fn explanation(error: &io::Error) -> Option<&Problem> {
    error.get_ref()?.downcast_ref()
}

/// Whether a peer that was there has closed the connection.
pub fn is_reset(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

fn or_nothing(sent: io::Result<usize>) -> io::Result<usize> {
    sent.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}
