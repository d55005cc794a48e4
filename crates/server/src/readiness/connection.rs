//! One connection's turn: at most one read, and a bounded number of writes.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::os::fd::BorrowedFd;

use hotcold_protocol::responder::{Responder, Session, Step};
use hotcold_sys::net::Stream;

use super::poller::Interest;

/// The limit keeps a fast reader with a long pipeline from starving other connections.
const SENDS_PER_TURN: usize = 16;

/// How a turn ended.
pub enum TurnEnd {
    /// The connection has to wait for this readiness, because a read or write came back short.
    Blocked(Interest),
    /// The connection may be able to go on at once, but the other connections come first.
    Yielded(Interest),
    Closed,
}

pub struct Connection {
    pub stream: Stream,
    session: Session,
    /// What the poller is watching for.
    pub interest: Interest,
}

impl Connection {
    pub fn new(stream: Stream, responder: &Responder) -> Self {
        Self { stream, session: Session::new(responder), interest: Interest::Read }
    }

    pub fn descriptor(&self, interest: Interest) -> BorrowedFd<'_> {
        match interest {
            Interest::Read => self.stream.input(),
            Interest::Write => self.stream.output(),
        }
    }

    #[inline]
    pub fn turn(&mut self, responder: &mut Responder, buffer: &mut [u8], hung_up: bool) -> TurnEnd {
        let mut drained = false;
        if self.interest == Interest::Read {
            match self.stream.receive(buffer) {
                Ok(count) => {
                    // If the peer hung up along with this data, no further edge will report it.
                    drained = count < buffer.len() && !hung_up;
                    self.session.receive(responder, &buffer[..count]);
                }
                Err(error) if error.kind() == WouldBlock => drained = true,
                Err(error) if error.kind() == Interrupted => {}
                Err(_) => return TurnEnd::Closed,
            }
        }
        let mut sends = 0;
        loop {
            match self.session.step() {
                Step::Receive if drained => return TurnEnd::Blocked(Interest::Read),
                Step::Receive => return TurnEnd::Yielded(Interest::Read),
                Step::Send if sends == SENDS_PER_TURN => return TurnEnd::Yielded(Interest::Write),
                Step::Send => match self.send(responder) {
                    Some(outcome) => return outcome,
                    None => sends += 1,
                },
                Step::ShutOutput if self.stream.shut_output().is_ok() => self.session.output_shut(),
                Step::ShutOutput | Step::Close => return TurnEnd::Closed,
            }
        }
    }

    /// Sends these frames outside the connection's turn. Returns whether output is left that no
    /// event will be reported for.
    pub fn push(&mut self, responder: &mut Responder, frames: &[u8]) -> bool {
        if !frames.is_empty() && !self.session.push(responder, frames) {
            self.stream.hang_up();
            return false;
        }
        while self.interest == Interest::Read && self.session.step() == Step::Send {
            // A connection that has failed gets an event, and is closed in its turn.
            if let Some(end) = self.send(responder) {
                return !matches!(end, TurnEnd::Closed);
            }
        }
        false
    }

    /// Writes once. The turn ends unless the kernel takes all the bytes.
    #[inline]
    fn send(&mut self, responder: &mut Responder) -> Option<TurnEnd> {
        let output = self.session.output(responder);
        match self.stream.send(output) {
            Ok(count) => {
                let is_short = count < output.len();
                self.session.sent(responder, count);
                is_short.then_some(TurnEnd::Blocked(Interest::Write))
            }
            Err(error) if error.kind() == WouldBlock => Some(TurnEnd::Blocked(Interest::Write)),
            Err(error) if error.kind() == Interrupted => None,
            Err(_) => Some(TurnEnd::Closed),
        }
    }
}
