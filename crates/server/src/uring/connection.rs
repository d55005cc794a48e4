//! What one connection has in flight: at most one receive and one send.
//!
//! A connection closes only when neither is in flight. So no completion can arrive after the
//! descriptor's number has been reused.
#![allow(unsafe_code, reason = "the kernel reads a session's output after the call has returned")]

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use hotcold_protocol::responder::{Responder, Session, Step};
use hotcold_sys::net::Stream;

use super::buffers::BUFFER_BYTES;
use super::ring::{Operation, Ring};

/// A peer counts as flooding once it has sent this many bytes while its replies are waiting.
const BACKLOG_BYTES: u32 = 64 * 1024;

/// A longer reply seldom fits the socket's buffer at once.
const QUIET_BYTES: usize = 64 * 1024;

/// What a completion is for: the low half of its tag. The high half is a connection's descriptor.
pub mod kind {
    pub const ACCEPT: u32 = 0;
    pub const ORDER: u32 = 1;
    pub const RECEIVE: u32 = 2;
    pub const SEND: u32 = 3;
    pub const CANCEL: u32 = 4;
    pub const MAIL: u32 = 5;
    pub const QUIET_SEND: u32 = 6;
}

pub fn tag(fd: RawFd, kind: u32) -> u64 {
    (fd as u64) << 32 | u64::from(kind)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receive {
    Off,
    Once,
    Many,
    Cancelled,
}

pub struct Connection {
    stream: Stream,
    session: Session,
    receive: Receive,
    sending: bool,
    broken: bool,
    /// Input since the output was last empty.
    backlog_bytes: u32,
    /// A multishot receive cannot be slowed, so a peer that floods gets one buffer at a time.
    floods: bool,
    /// Whether input has come since the last send. A multishot receive misses a reset that arrives
    /// together with input. If no send follows to find the reset, a single receive has to.
    is_unanswered: bool,
    /// The length of the latest quiet send.
    quiet_bytes: u32,
}

impl Connection {
    pub fn new(stream: Stream, responder: &Responder) -> Self {
        Self {
            stream,
            session: Session::new(responder),
            receive: Receive::Off,
            sending: false,
            broken: false,
            backlog_bytes: 0,
            floods: false,
            is_unanswered: false,
            quiet_bytes: 0,
        }
    }

    /// Takes the bytes of a receive, before [`Self::received`] takes its result.
    #[inline]
    pub fn read(&mut self, responder: &mut Responder, input: &[u8]) {
        if self.broken || input.is_empty() {
            return;
        }
        if self.sending {
            self.backlog_bytes = self.backlog_bytes.saturating_add(input.len() as u32);
            self.floods |= self.backlog_bytes > BACKLOG_BYTES;
        } else if self.receive == Receive::Once && input.len() < BUFFER_BYTES {
            self.floods = false;
        }
        self.is_unanswered = true;
        self.session.receive(responder, input);
    }

    #[inline]
    pub fn received(&mut self, responder: &mut Responder, result: i32, goes_on: bool) {
        if !goes_on {
            self.receive = Receive::Off;
        }
        if result == 0 {
            self.session.receive(responder, &[]);
        }
        self.broken |= result < 0 && !matches!(-result, libc::ENOBUFS | libc::ECANCELED);
    }

    #[inline]
    pub fn sent(&mut self, responder: &mut Responder, result: i32) {
        self.sending = false;
        match usize::try_from(result) {
            Ok(count) => self.session.sent(responder, count),
            Err(_) => self.broken = true,
        }
    }

    /// Queues a send that has no completion if it succeeds, where that is all there is to do. Its
    /// bytes count as sent already. So the caller has to submit it, and pass any failure to
    /// [`Self::fell_short`], before anything else happens to this connection.
    #[inline]
    pub fn send_quietly(&mut self, responder: &mut Responder, ring: &mut Ring) -> io::Result<bool> {
        let is_simple =
            self.receive == Receive::Many && !self.sending && !self.floods && !self.broken;
        let output =
            self.session.last_output(responder).filter(|it| is_simple && it.len() <= QUIET_BYTES);
        let Some(output) = output else { return Ok(false) };
        let socket = self.stream.input();
        ring.push(
            Operation::SendQuietly(socket, output),
            tag(socket.as_raw_fd(), kind::QUIET_SEND),
        )?;
        self.session.sent(responder, output.len());
        (self.quiet_bytes, self.is_unanswered, self.backlog_bytes) =
            (output.len() as u32, false, 0);
        Ok(true)
    }

    /// Takes the result of a quiet send that did not send everything.
    pub fn fell_short(&mut self, result: i32) {
        self.session.take_back(self.quiet_bytes - result.max(0) as u32);
        self.broken |= result < 0 && -result != libc::EAGAIN;
    }

    /// Queues the frames of a broadcast.
    pub fn push(&mut self, responder: &mut Responder, frames: &[u8]) {
        if !self.broken && !self.session.push(responder, frames) {
            // That also ends the send which is waiting for the peer.
            self.stream.hang_up();
        }
    }

    /// Queues the connection's next operations. Returns false if the connection should be closed.
    #[inline]
    pub fn advance(&mut self, responder: &Responder, ring: &mut Ring) -> io::Result<bool> {
        if self.session.step() == Step::ShutOutput {
            self.broken |= self.stream.shut_output().is_err();
            self.session.output_shut();
        }
        let step = if self.broken { Step::Close } else { self.session.step() };
        let socket = self.stream.input();
        let tag = |kind| tag(socket.as_raw_fd(), kind);
        if step == Step::Send && !self.sending {
            let output: *const [u8] = self.session.output(responder);
            // SAFETY: the output stays as it is until the send's completion calls `Session::sent`,
            // and the connection is not dropped before that.
            ring.push(Operation::Send(socket, unsafe { &*output }), tag(kind::SEND))?;
            (self.sending, self.is_unanswered) = (true, false);
        }
        if step == Step::Receive {
            self.backlog_bytes = 0;
        }
        let wants_single = self.floods || (self.is_unanswered && step == Step::Receive);
        let (operation, kind, receive) = match (self.receive, step, wants_single) {
            (Receive::Off, Step::Receive, false) => {
                (Operation::ReceiveMany(socket), kind::RECEIVE, Receive::Many)
            }
            (Receive::Off, Step::Receive, true) => {
                (Operation::ReceiveOnce(socket), kind::RECEIVE, Receive::Once)
            }
            (Receive::Many | Receive::Once, Step::Close, _) | (Receive::Many, _, true) => {
                (Operation::Cancel(tag(kind::RECEIVE)), kind::CANCEL, Receive::Cancelled)
            }
            (Receive::Off, Step::Close, _) => return Ok(self.sending),
            _ => return Ok(true),
        };
        self.receive = receive;
        ring.push(operation, tag(kind)).map(|()| true)
    }
}
