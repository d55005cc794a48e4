//! io_uring as a completion server: the kernel accepts, receives and sends, and one call both
//! submits a batch and waits for the next.

mod buffers;
mod connection;
mod driver;
mod ring;

pub use self::driver::{check, serve};
pub use self::ring::{Operation, Ring};
