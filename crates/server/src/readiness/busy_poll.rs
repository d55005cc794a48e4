//! Has the kernel poll the network card before an epoll sleeps.
#![allow(unsafe_code, reason = "no wrapper has this ioctl")]

use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use hotcold_model::{Context, Problem};

/// Does nothing for a time of zero.
pub fn enable(epoll: &impl AsRawFd, time: Duration) -> Result<(), Problem> {
    if time.is_zero() {
        return Ok(());
    }
    // SAFETY: its fields are integers. A budget of zero means the kernel's default.
    let mut parameters: libc::epoll_params = unsafe { std::mem::zeroed() };
    parameters.busy_poll_usecs = time.as_micros() as u32;
    // SAFETY: the kernel only reads the structure, which is of the type that this ioctl takes.
    match unsafe { libc::ioctl(epoll.as_raw_fd(), libc::EPIOCSPARAMS, &parameters) } {
        -1 => Err(io::Error::last_os_error())
            .cannot_with_remedy("turn busy polling on", crate::NO_BUSY_POLL),
        _ => Ok(()),
    }
}
