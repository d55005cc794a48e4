//! What a connection speaks: HTTP or WebSocket, each in the clear or over TLS.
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
use hotcold_protocol::requests::Requests;
use hotcold_protocol::websocket::{Arrival, WebSocket, WebSocketClient};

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
    websocket: Option<WebSocketClient>,
    encrypted: Vec<u8>,
    pub negotiated: Option<Negotiated>,
}

impl Stack {
    pub fn new(spec: &PoolSpec) -> Result<Self, Problem> {
        let websocket = |messages| WebSocketClient::new(&spec.request, messages, now_ns());
        Ok(Self {
            tls: spec.tls.as_ref().map(TlsClient::new).transpose()?,
            websocket: spec.messages.as_ref().map(websocket),
            encrypted: vec![0; if spec.tls.is_some() { ENCRYPTED_READ_BYTES } else { 0 }],
            negotiated: None,
        })
    }

    /// Whether a server has asked for a certificate in a TLS handshake.
    pub fn was_asked_for_certificate(&self) -> bool {
        self.tls.as_ref().is_some_and(TlsClient::was_asked_for_certificate)
    }

    /// The layers of a new connection, with their first bytes queued.
    pub fn connect(&mut self) -> io::Result<Option<Box<Layers>>> {
        if self.tls.is_none() && self.websocket.is_none() {
            return Ok(None);
        }
        let mut layers = Layers {
            tls: self.tls.as_ref().map(TlsClient::connect).transpose()?,
            websocket: self.websocket.as_mut().map(WebSocketClient::connect),
            unsent: Vec::new(),
        };
        if let Some(client) = &mut self.websocket {
            let queued = layers.queue(&client.output);
            client.output.clear();
            queued?;
        }
        Ok(Some(layers.into()))
    }
}

pub struct Layers {
    tls: Option<Box<ClientConnection>>,
    websocket: Option<WebSocket>,
    /// What the socket has not taken yet. TLS keeps that itself.
    unsent: Vec<u8>,
}

impl Layers {
    pub fn stage(&self) -> Stage {
        match (&self.tls, &self.websocket) {
            (Some(session), _) if session.is_handshaking() => Stage::Handshake,
            (_, Some(websocket)) if !websocket.is_upgraded() => Stage::Upgrade,
            _ => Stage::Request,
        }
    }

    pub fn is_established(&self) -> bool {
        self.stage() == Stage::Request
    }

    /// Returns whether this is an open WebSocket, and the frame went out.
    pub fn send_close(&mut self, stack: &mut Stack, stream: &Stream) -> bool {
        let Some(client) = stack.websocket.as_mut().filter(|_| self.is_established()) else {
            return false;
        };
        client.write(Opcode::Close, &NORMAL_CLOSURE);
        self.write_frames(client, stream).is_ok()
    }

    /// Whether output is waiting for the socket.
    pub fn is_stalled(&self) -> bool {
        !self.unsent.is_empty() || self.tls.as_ref().is_some_and(|it| it.wants_write())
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
            return self.flush(stream).and(Err(ErrorKind::WouldBlock.into()));
        }
        match (&mut stack.websocket, requests.opcode) {
            (Some(client), Some(opcode)) => {
                batch.clone().for_each(|_| client.write(opcode, requests.payload()));
                self.write_frames(client, stream)?
            }
            _ => self.write(stream, requests.bytes(batch.clone()))?,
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
        self.flush(stream)?;
        let Some(session) = &mut self.tls else { return read(buffer) };
        let Received { count, is_full, .. } = read(&mut stack.encrypted)?;
        let received = tls::decrypt(session, &stack.encrypted[..count], buffer)?;
        if stack.negotiated.is_none() && !session.is_handshaking() {
            stack.negotiated = tls::negotiated(session);
        }
        self.flush(stream).map(|()| Received { is_full, ..received })
    }

    /// Reads a WebSocket's input up to the next arrival, and answers any pings before it.
    pub fn read(
        &mut self,
        stack: &mut Stack,
        stream: &Stream,
        input: &mut &[u8],
    ) -> io::Result<Option<Arrival>> {
        let (Some(websocket), Some(client)) = (&mut self.websocket, &mut stack.websocket) else {
            return Ok(None);
        };
        let arrival = websocket.read(client, input);
        // A server that pings without reading must not make the pongs pile up.
        if self.is_stalled() && self.backlog() > READ_BYTES {
            client.output.clear();
        }
        let written = self.write_frames(client, stream);
        arrival.and_then(|arrival| written.map(|()| arrival))
    }

    fn backlog(&mut self) -> usize {
        let state = self.tls.as_mut().and_then(|it| it.process_new_packets().ok());
        state.map_or(self.unsent.len(), |it| it.tls_bytes_to_write())
    }

    fn write_frames(&mut self, client: &mut WebSocketClient, stream: &Stream) -> io::Result<()> {
        if client.output.is_empty() {
            return Ok(());
        }
        let written = self.write(stream, &client.output);
        client.output.clear();
        written
    }

    fn write(&mut self, stream: &Stream, bytes: &[u8]) -> io::Result<()> {
        if self.tls.is_some() || !self.unsent.is_empty() {
            return self.queue(bytes).and_then(|()| self.flush(stream));
        }
        let count = or_nothing(stream.send(bytes))?;
        self.queue(&bytes[count..])
    }

    fn queue(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(session) => session.writer().write_all(bytes),
            None => self.unsent.write_all(bytes),
        }
    }

    fn flush(&mut self, mut stream: &Stream) -> io::Result<()> {
        if let Some(session) = &mut self.tls {
            while session.wants_write() && or_nothing(session.write_tls(&mut stream))? > 0 {}
        } else if !self.unsent.is_empty() {
            self.unsent.drain(..or_nothing(stream.send(&self.unsent))?);
            if self.unsent.is_empty() {
                self.unsent = Vec::new();
            }
        }
        Ok(())
    }
}

/// The cause and the remedy, if one of the layers made this error.
pub fn explanation(error: &io::Error) -> Option<&Problem> {
    error.get_ref()?.downcast_ref()
}

fn or_nothing(sent: io::Result<usize>) -> io::Result<usize> {
    sent.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}
