//! WebSocket: the frames that both sides share, and the payloads of a client.

mod frames;
mod messages;

pub use frames::*;
pub use messages::*;
