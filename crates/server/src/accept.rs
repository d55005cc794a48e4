//! What a failed accept means, on every backend.

use std::io;
use std::time::Duration;

use hotcold_model::{Context, Problem};

/// The most connections accepted in a row, so that a stream of them starves no one.
pub const PER_TURN: usize = 256;

/// How long a listener rests after [`Refusal::Exhausted`], unless a connection closes first.
pub const REST: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Nobody is waiting.
    Empty,
    /// That connection failed. The next one may not.
    Lost,
    /// No descriptor or memory is free. The listener stays readable, so watching it would spin.
    Exhausted,
}

impl Refusal {
    /// Fails if the listener itself is broken or forbidden, which trying again cannot mend.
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
