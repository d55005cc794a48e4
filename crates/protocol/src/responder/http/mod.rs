//! An HTTP/1.0 or 1.1 connection, according to RFC 9112.
//!
//! Output is never copied. The session only counts the bytes still to send from a series of
//! identical replies. A request that needs another kind of reply therefore waits until that series
//! has been sent, and so does all input after it.

mod reply;
mod request;
#[cfg(test)]
mod tests;

use crate::http::Body;

pub use self::reply::Replies;
use self::reply::Reply;
use super::Responder;
use super::session::{DISCARD_BYTES, Step};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    /// The last reply is queued.
    Closing,
    /// Like `Closing`, but the peer may still be sending. Closing with unread input resets the
    /// connection, which can destroy the reply.
    ClosingGently,
    /// The output is shut, and input is thrown away until the peer closes.
    Discarding,
}

/// Input that could not be processed when it arrived. An idle connection has none.
struct Held {
    bytes: Vec<u8>,
    used: usize,
}

#[derive(Default)]
pub struct HttpSession {
    held: Option<Box<Held>>,
    /// The current request's body, and the replies that are due before and after the body.
    body: Body,
    owes_continue: bool,
    owed: Option<Reply>,
    /// The pending output: the last `unsent` bytes of a series of `sending` replies.
    sending: Reply,
    unsent: u64,
    phase: Phase,
    input_ended: bool,
    discarded: u32,
}

impl HttpSession {
    #[inline]
    pub fn step(&self) -> Step {
        match self.phase {
            _ if self.unsent > 0 => Step::Send,
            _ if self.input_ended => Step::Close,
            Phase::Open => Step::Receive,
            Phase::ClosingGently => Step::ShutOutput,
            Phase::Discarding if self.discarded < DISCARD_BYTES => Step::Receive,
            Phase::Closing | Phase::Discarding => Step::Close,
        }
    }

    #[inline]
    pub fn receive(&mut self, responder: &mut Responder, input: &[u8]) {
        if input.is_empty() {
            self.input_ended = true;
        } else if let Some(held) = &mut self.held {
            held.bytes.drain(..std::mem::take(&mut held.used));
            held.bytes.extend_from_slice(input);
            self.resume(responder);
        } else {
            let rest = self.advance(responder, input);
            if !rest.is_empty() {
                self.held = Some(Box::new(Held { bytes: rest.to_vec(), used: 0 }));
            }
        }
    }

    #[inline]
    pub fn output(&self, responder: &Responder) -> &'static [u8] {
        responder.replies.run(self.sending).next(self.unsent)
    }

    #[inline]
    pub fn sent(&mut self, responder: &mut Responder, bytes: usize) {
        self.unsent -= bytes as u64;
        if self.unsent == 0 && (self.owed.is_some() || self.held.is_some()) {
            self.resume(responder);
        }
    }

    #[inline]
    pub fn last_output(&self, responder: &Responder) -> Option<&'static [u8]> {
        let is_idle = self.phase == Phase::Open && self.owed.is_none() && self.held.is_none();
        let output =
            (self.unsent > 0 && is_idle && !self.input_ended).then(|| self.output(responder));
        output.filter(|output| output.len() as u64 == self.unsent)
    }

    pub fn take_back(&mut self, bytes: u32) {
        self.unsent += u64::from(bytes);
    }

    pub fn output_shut(&mut self) {
        self.phase = Phase::Discarding;
    }

    fn resume(&mut self, responder: &mut Responder) {
        let Some(mut held) = self.held.take() else {
            self.advance(responder, &[]);
            return;
        };
        let left = self.advance(responder, &held.bytes[held.used..]).len();
        held.used = held.bytes.len() - left;
        self.held = (left > 0).then_some(held);
    }

    /// Answers as many requests as it can, and returns the unused input.
    #[inline]
    fn advance<'a>(&mut self, responder: &mut Responder, mut input: &'a [u8]) -> &'a [u8] {
        while self.phase == Phase::Open {
            let went_on = match self.owed {
                None => self.begin(&mut input),
                Some(reply) => self.finish(responder, reply, &mut input),
            };
            if !went_on {
                return input;
            }
        }
        if self.phase == Phase::Closing && !input.is_empty() {
            self.phase = Phase::ClosingGently;
        }
        self.discarded = self.discarded.saturating_add(input.len() as u32);
        &[]
    }

    /// Reads a head. False if it needs more input.
    #[inline]
    fn begin(&mut self, input: &mut &[u8]) -> bool {
        if input.is_empty() {
            return false;
        }
        match request::parse(input) {
            Ok(None) => return false,
            Ok(Some(request)) => {
                *input = &input[request.head_bytes..];
                self.body = request.body;
                self.owes_continue = request.expects_continue;
                self.owed = Some(request.reply);
            }
            Err(refusal) => self.owed = Some(refusal),
        }
        true
    }

    /// Skips the body and queues the reply. False if it needs more input, or the output to drain.
    #[inline]
    fn finish(&mut self, responder: &mut Responder, reply: Reply, input: &mut &[u8]) -> bool {
        if self.owes_continue && !self.queue(responder, Reply::Continue) {
            return false;
        }
        self.owes_continue = false;
        let Ok(skipped) = self.body.skip(input) else {
            (self.body, self.owed) = (Body::default(), Some(Reply::BadRequest));
            return true;
        };
        *input = &input[skipped..];
        if !self.body.is_done() || !self.queue(responder, reply) {
            return false;
        }
        self.owed = None;
        if reply.is_refusal() {
            self.phase = Phase::ClosingGently;
            return true;
        }
        responder.work();
        if reply.closes() {
            self.phase = Phase::Closing;
        }
        true
    }

    /// Queues a reply. Returns false if replies of another kind have to be sent first.
    #[inline]
    fn queue(&mut self, responder: &Responder, reply: Reply) -> bool {
        if self.unsent > 0 && self.sending != reply {
            return false;
        }
        self.sending = reply;
        self.unsent += responder.replies.run(reply).reply_bytes;
        true
    }
}
