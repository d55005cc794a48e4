//! What one connection is about to send.

use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::protocol::Numbering;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::websocket::{self, Opcode};

/// One buffer serves a whole pool, so a request needs no allocation.
pub struct Output {
    /// The caller sends and clears them.
    pub bytes: Vec<u8>,
    /// Where templates are filled.
    pub(super) room: Vec<u8>,
    is_framed: bool,
    numbering: Numbering,
    ids: u64,
    rng: Xoshiro256PlusPlus,
}

impl Output {
    pub(super) fn new(is_framed: bool, numbering: Numbering, seed: u64) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { bytes: Vec::new(), room: Vec::new(), is_framed, numbering, ids: 0, rng }
    }

    /// Clients take numbers in turn, so that none is used twice.
    pub(super) fn number_of(&self, index: u64) -> u64 {
        index * self.stride() + u64::from(self.numbering.client) + 1
    }

    pub(super) fn stride(&self) -> u64 {
        self.numbering.clients.into()
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.ids += 1;
        self.number_of(self.ids - 1)
    }

    pub(super) fn random_key(&mut self) -> [u8; 16] {
        self.rng.random()
    }

    /// Adds a frame.
    pub fn frame(&mut self, opcode: Opcode, payload: &[u8]) {
        websocket::write(&mut self.bytes, opcode, payload, Some(self.rng.random()));
    }

    /// Adds a message, or bytes of the stream.
    pub(super) fn say(&mut self, template: &Template, numbers: Numbers) {
        if !self.is_framed {
            return template.fill(numbers, &mut self.bytes);
        }
        let opcode = if template.is_binary { Opcode::Binary } else { Opcode::Text };
        let payload = template.filled(numbers, &mut self.room);
        websocket::write(&mut self.bytes, opcode, payload, Some(self.rng.random()));
    }
}
