//! Mechanisms that say which descriptors are ready, and the one loop that drives them all.

mod connection;
mod driver;
#[cfg(target_os = "linux")]
pub mod epoll;
pub mod kqueue;
pub mod mio;
pub mod poll;
mod poller;
pub mod select;
#[cfg(target_os = "linux")]
pub mod uring_poll;

pub use self::driver::serve;
pub use self::poller::Poller;
