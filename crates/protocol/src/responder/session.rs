//! One connection's state, in either protocol: bytes in, bytes out.

use super::Responder;
use super::http::HttpSession;
use super::websocket::WebSocketSession;

/// The most input that is thrown away after the last reply, before closing regardless.
pub const DISCARD_BYTES: u32 = 1024 * 1024;

/// What a driver does next for a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Wait for input, and pass it to [`Session::receive`].
    Receive,
    /// Send [`Session::output`]. Input that is received meanwhile piles up, so stop reading.
    Send,
    /// Shut the output and call [`Session::output_shut`]; or close, if that cannot be done.
    ShutOutput,
    /// Close the connection.
    Close,
}

/// The state of one connection.
pub enum Session {
    /// It speaks HTTP.
    Http(HttpSession),
    /// It speaks WebSocket, or is about to.
    WebSocket(Box<WebSocketSession>),
}

macro_rules! in_either {
    ($self:ident.$($call:tt)+) => {
        match $self {
            Self::Http(session) => session.$($call)+,
            Self::WebSocket(session) => session.$($call)+,
        }
    };
}

impl Session {
    /// The state of a connection that has just been accepted.
    pub fn new(responder: &Responder) -> Self {
        match responder.delivery {
            None => Self::Http(HttpSession::default()),
            Some(delivery) => Self::WebSocket(WebSocketSession::new(delivery).into()),
        }
    }

    /// What the driver has to do next.
    #[inline]
    pub fn step(&self) -> Step {
        in_either!(self.step())
    }

    /// Takes the bytes of one read. An empty slice means the end of input. Replies that are due are
    /// still sent after that.
    #[inline]
    pub fn receive(&mut self, responder: &mut Responder, input: &[u8]) {
        in_either!(self.receive(responder, input))
    }

    /// The next bytes to send, which may not be all that are owed. They neither move nor change
    /// until [`Self::sent`] is called, or the session is dropped.
    #[inline]
    pub fn output(&self, responder: &Responder) -> &[u8] {
        match self {
            Self::Http(session) => session.output(responder),
            Self::WebSocket(session) => session.output(),
        }
    }

    /// Records that this many bytes of [`Self::output`] have been sent.
    #[inline]
    pub fn sent(&mut self, responder: &mut Responder, bytes: usize) {
        in_either!(self.sent(responder, bytes))
    }

    /// The output, if it is constant and the session will only receive once it has been sent.
    #[inline]
    pub fn last_output(&self, responder: &Responder) -> Option<&'static [u8]> {
        match self {
            Self::Http(session) => session.last_output(responder),
            Self::WebSocket(_) => None,
        }
    }

    /// Undoes [`Self::sent`] for the end of a [`Self::last_output`].
    pub fn take_back(&mut self, bytes: u32) {
        if let Self::Http(session) = self {
            session.take_back(bytes);
        }
    }

    /// Records that the driver has followed [`Step::ShutOutput`].
    pub fn output_shut(&mut self) {
        in_either!(self.output_shut())
    }

    /// Queues the frames of a broadcast. Returns false if the peer has fallen so far behind that the
    /// connection has to be closed.
    pub fn push(&mut self, responder: &mut Responder, frames: &[u8]) -> bool {
        match self {
            Self::Http(_) => true,
            Self::WebSocket(session) => session.push(responder, frames),
        }
    }
}
