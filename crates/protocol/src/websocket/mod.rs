//! WebSocket: the frames that both sides share, and the client's side.

mod client;
mod frames;
mod messages;
mod needle;

pub use client::*;
pub use frames::*;
pub use messages::*;
