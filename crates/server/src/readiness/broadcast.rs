//! Pushes a message to every connection of a readiness loop.
//!
//! A poller's watch may change only in answer to an event. So a connection that cannot take a push
//! at once is not watched for writing. It is tried again after each wait instead.

use std::os::fd::RawFd;
use std::time::Duration;

use hotcold_protocol::responder::Responder;

use super::slots::{Slot, Slots};

/// The longest wait while a push is stalled.
const RETRY: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Broadcaster {
    /// The connections that wait for input, though they have output left.
    stalled: Vec<RawFd>,
}

impl Broadcaster {
    #[inline]
    pub fn timeout(&self) -> Option<Duration> {
        (!self.stalled.is_empty()).then_some(RETRY)
    }

    /// Pushes what the responder has collected, and goes on with stalled pushes.
    #[inline]
    pub fn push(&mut self, responder: &mut Responder, slots: &mut impl Slots) {
        if !responder.broadcast.is_empty() {
            self.push_to_all(responder, slots);
        } else if !self.stalled.is_empty() {
            self.stalled.retain(|fd| is_stalled(&mut slots.at(*fd), responder, &[]));
        }
    }

    fn push_to_all(&mut self, responder: &mut Responder, slots: &mut impl Slots) {
        self.stalled.clear();
        responder.with_broadcast(|responder, frames| {
            let all = 0..slots.len() as RawFd;
            self.stalled.extend(all.filter(|fd| is_stalled(&mut slots.at(*fd), responder, frames)));
        });
    }
}

fn is_stalled(slot: &mut Slot, responder: &mut Responder, frames: &[u8]) -> bool {
    let Slot::Connection(connection) = slot else { return false };
    connection.push(responder, frames)
}
