//! A WebSocket that echoes or broadcasts each message (RFC 6455).

mod upgrade;

use std::mem;

use crate::websocket::{
    self, Found, Frames, MAX_BROADCAST_BYTES, MAX_MESSAGE_BYTES, Opcode, Violation,
};
use hotcold_model::choice::Delivery;

use super::Responder;
use super::session::{DISCARD_BYTES, Step};

/// The most bytes of broadcasts that wait for one peer.
const BACKLOG_BYTES: usize = 16 << 20;

/// About the most bytes that a thread keeps in spare buffers.
const SPARE_BYTES: usize = 64 << 20;

/// The status codes of close frames.
const PROTOCOL_ERROR: u16 = 1002;
const NOT_UTF8: u16 = 1007;
const TOO_BIG: u16 = 1009;

/// Empty buffers. A connection borrows them while it is busy, so an idle one holds none, and a
/// message needs no allocation.
#[derive(Clone, Default)]
pub struct Spares(Vec<Vec<u8>>);

impl Spares {
    fn lend<'a>(&mut self, buffer: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
        if buffer.capacity() == 0 {
            *buffer = self.0.pop().unwrap_or_default();
        }
        buffer
    }

    fn take_back(&mut self, buffer: &mut Vec<u8>) {
        let mut buffer = mem::take(buffer);
        buffer.clear();
        if buffer.capacity() > 0 && self.0.len() * buffer.capacity() <= SPARE_BYTES {
            self.0.push(buffer);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Upgrading,
    Open,
    /// The refusal or the close frame is queued.
    Closing,
    /// The output is shut, and input is thrown away until the peer closes.
    Discarding,
}

pub struct WebSocketSession {
    phase: Phase,
    frames: Frames,
    /// The head or the message that has partly come.
    input: Vec<u8>,
    /// The output. It stays as it is while it is sent, so later output waits in `queued`.
    sending: Vec<u8>,
    sent: usize,
    queued: Vec<u8>,
    input_ended: bool,
    discarded: u32,
}

impl WebSocketSession {
    pub fn new(delivery: Delivery) -> Self {
        Self {
            phase: Phase::Upgrading,
            frames: Frames::from_client(match delivery {
                Delivery::Echo => MAX_MESSAGE_BYTES,
                Delivery::Broadcast => MAX_BROADCAST_BYTES,
            }),
            input: Vec::new(),
            sending: Vec::new(),
            sent: 0,
            queued: Vec::new(),
            input_ended: false,
            discarded: 0,
        }
    }

    pub fn step(&self) -> Step {
        match self.phase {
            _ if !self.sending.is_empty() => Step::Send,
            _ if self.input_ended || self.discarded >= DISCARD_BYTES => Step::Close,
            Phase::Closing => Step::ShutOutput,
            Phase::Upgrading | Phase::Open | Phase::Discarding => Step::Receive,
        }
    }

    pub fn receive(&mut self, responder: &mut Responder, input: &[u8]) {
        match self.phase {
            _ if input.is_empty() => self.input_ended = true,
            Phase::Upgrading => self.upgrade(responder, input),
            Phase::Open => self.read(responder, input),
            Phase::Closing | Phase::Discarding => {
                self.discarded = self.discarded.saturating_add(input.len() as u32)
            }
        }
        self.take_queued();
    }

    pub fn output(&self) -> &[u8] {
        &self.sending[self.sent..]
    }

    pub fn sent(&mut self, responder: &mut Responder, bytes: usize) {
        self.sent += bytes;
        if self.sent == self.sending.len() {
            responder.spares.take_back(&mut self.sending);
            self.sent = 0;
            self.take_queued();
        }
    }

    pub fn output_shut(&mut self) {
        self.phase = Phase::Discarding;
    }

    pub fn push(&mut self, responder: &mut Responder, frames: &[u8]) -> bool {
        if self.queued.len() > BACKLOG_BYTES {
            return false;
        }
        if self.phase == Phase::Open && !self.input_ended {
            responder.spares.lend(&mut self.queued).extend_from_slice(frames);
            self.take_queued();
        }
        true
    }

    fn take_queued(&mut self) {
        if self.sending.is_empty() {
            mem::swap(&mut self.sending, &mut self.queued);
        }
    }

    fn upgrade(&mut self, responder: &mut Responder, input: &[u8]) {
        responder.spares.lend(&mut self.input).extend_from_slice(input);
        let Some(answer) = upgrade::answer(&self.input) else { return };
        let mut input = mem::take(&mut self.input);
        let (Ok((_, reply)) | Err(reply)) = &answer;
        responder.spares.lend(&mut self.queued).extend_from_slice(reply.as_bytes());
        self.phase = if answer.is_ok() { Phase::Open } else { Phase::Closing };
        if let Ok((head_bytes, _)) = answer {
            responder.upgrades += 1;
            self.read(responder, &input[head_bytes..]);
        }
        responder.spares.take_back(&mut input);
    }

    fn read(&mut self, responder: &mut Responder, mut input: &[u8]) {
        let status = loop {
            match self.frames.read(&mut input) {
                Ok(None) => return,
                Ok(Some(Found::Piece(piece))) => {
                    piece.append_to(responder.spares.lend(&mut self.input));
                    let (opcode, is_last) = (piece.opcode, piece.is_last);
                    if is_last && !self.deliver(responder, opcode) {
                        break Some(NOT_UTF8);
                    }
                }
                Ok(Some(Found::Control(Opcode::Ping, payload))) => {
                    let output = responder.spares.lend(&mut self.queued);
                    websocket::write(output, Opcode::Pong, payload, None);
                }
                Ok(Some(Found::Control(Opcode::Close, payload))) => break closing_status(payload),
                Ok(Some(Found::Control(..))) => {}
                Err(Violation::TooLarge) => break Some(TOO_BIG),
                Err(_) => break Some(PROTOCOL_ERROR),
            }
        };
        let (status, output) =
            (status.map(u16::to_be_bytes), responder.spares.lend(&mut self.queued));
        websocket::write(output, Opcode::Close, status.as_slice().as_flattened(), None);
        self.phase = Phase::Closing;
    }

    /// Queues the message that has just ended. Returns false if it is text, but not UTF-8.
    fn deliver(&mut self, responder: &mut Responder, opcode: Opcode) -> bool {
        if opcode == Opcode::Text && str::from_utf8(&self.input).is_err() {
            return false;
        }
        responder.work();
        let output = match responder.delivery {
            Some(Delivery::Broadcast) => &mut responder.broadcast,
            _ => responder.spares.lend(&mut self.queued),
        };
        websocket::write(output, opcode, &self.input, None);
        responder.spares.take_back(&mut self.input);
        true
    }
}

/// The status that answers a close frame: the peer's own, if that is valid (RFC 6455, 7.4).
fn closing_status(payload: &[u8]) -> Option<u16> {
    let Some((status, reason)) = payload.split_first_chunk() else {
        return (!payload.is_empty()).then_some(PROTOCOL_ERROR);
    };
    Some(match u16::from_be_bytes(*status) {
        _ if str::from_utf8(reason).is_err() => NOT_UTF8,
        status @ (1000..=1003 | 1007..=1014 | 3000..=4999) => status,
        _ => PROTOCOL_ERROR,
    })
}
