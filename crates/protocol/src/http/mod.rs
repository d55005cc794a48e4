//! HTTP/1.x: the framing that both sides share, and the reader of replies.

mod framing;
mod replies;

pub use framing::*;
pub use replies::*;
