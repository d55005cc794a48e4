//! Mechanisms that say which descriptors are ready, and the one loop that drives them all.

mod broadcast;
#[cfg(target_os = "linux")]
mod busy_poll;
mod connection;
mod driver;
#[cfg(target_os = "linux")]
pub mod epoll;
pub mod kqueue;
pub mod mio;
pub mod poll;
mod poller;
pub mod select;
mod slots;
#[cfg(target_os = "linux")]
pub mod uring_poll;

pub use self::driver::{on_one_queue, serve};
pub use self::poller::{Poller, SharedPoller};
