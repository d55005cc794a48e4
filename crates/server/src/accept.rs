//! What a failed accept means, on every backend.

use std::io;
use std::time::Duration;

use hotcold_model::{Context, Problem};

/// The most connections accepted in a row, so that new connections cannot starve existing ones.
pub const PER_TURN: usize = 256;

/// How long a listener rests after [`Refusal::Exhausted`], unless a connection closes first.
pub const REST: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No connection is waiting.
    Empty,
    /// That connection failed, but the next one may succeed.
    Lost,
    /// No descriptor or memory is free. The listener stays readable, so watching it would spin.
    Exhausted,
}

impl Refusal {
    /// Classifies an error from accept. Fails if the listener itself is broken or accepting is
    /// forbidden, because trying again would not help.
    pub fn of(error: io::Error) -> Result<Self, Problem> {
        match error.raw_os_error() {
            Some(libc::EAGAIN) => Ok(Self::Empty),
            Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM) => Ok(Self::Exhausted),
            Some(
                libc::EBADF
                | libc::EINVAL
                | libc::ENOTSOCK
                | libc::ENOSYS
                | libc::EACCES
                | libc::EPERM,
            ) => Err(error).cannot("accept a connection"),
            // Linux passes on whatever network error the new connection has met.
            _ => Ok(Self::Lost),
        }
    }
}
