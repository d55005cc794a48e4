//! Tells the reply to a plain WebSocket message from other messages.

use hotcold_model::choice::Delivery;
use hotcold_model::wire::protocol::{Messages, STAMP_BYTES};

use super::Arrival;
use crate::needle::Search;
use crate::websocket::{Piece, Stamp, payload};

const STAMP: usize = STAMP_BYTES as usize;

/// What a reply looks like.
pub struct Echoes {
    /// Its payload, if it is an echo.
    expected: Option<Vec<u8>>,
    /// What it contains, if the user said.
    needle: Option<String>,
    /// How many bytes at the start of that payload are a stamp.
    stamped: usize,
}

impl Echoes {
    pub fn new(messages: &Messages) -> Self {
        let expected = messages.content.is_none().then(|| payload(messages));
        let is_stamped = messages.delivery == Delivery::Broadcast && expected.is_some();
        Self {
            expected,
            needle: messages.reply.clone(),
            stamped: if is_stamped { STAMP } else { 0 },
        }
    }
}

/// The message under way on one connection.
#[derive(Default)]
pub struct Echo {
    /// Whether it is the reply, as far as it has come.
    is_like: bool,
    search: Search,
    stamp: [u8; STAMP],
}

impl Echo {
    pub fn read(&mut self, echoes: &Echoes, piece: &Piece<'_>) -> Option<Arrival> {
        if piece.offset == 0 {
            (self.is_like, self.search) = (echoes.needle.is_none(), Search::default());
        }
        self.is_like = match (&echoes.needle, &echoes.expected) {
            (Some(needle), _) => {
                self.is_like || self.search.find(needle.as_bytes(), piece.bytes).is_some()
            }
            (None, Some(expected)) => {
                self.is_like && matches(piece, expected, &mut self.stamp[..echoes.stamped])
            }
            (None, None) => true,
        };
        let stamp = || (echoes.stamped > 0).then(|| Stamp::read(&self.stamp)).flatten();
        piece.is_last.then(|| match self.is_like {
            true => Arrival::Reply((piece.offset + piece.bytes.len()) as u64, stamp()),
            false => Arrival::Pushes(1),
        })
    }
}

/// Whether the piece is the same as that part of `expected`. Bytes of the stamp are kept instead.
fn matches(piece: &Piece<'_>, expected: &[u8], stamp: &mut [u8]) -> bool {
    let stamp = stamp.get_mut(piece.offset..).unwrap_or_default();
    let (of_stamp, rest) = piece.bytes.split_at(stamp.len().min(piece.bytes.len()));
    stamp[..of_stamp.len()].copy_from_slice(of_stamp);
    let end = piece.offset + piece.bytes.len();
    expected.get(end - rest.len()..end) == Some(rest) && (!piece.is_last || end == expected.len())
}
