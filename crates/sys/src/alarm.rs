//! Ends a wait for events at a precise moment.
//!
//! mio rounds epoll's timeout up to a millisecond, which is too coarse to pace requests. So Linux
//! uses a timerfd, which is also free of timer slack. kqueue's own timeout is precise enough.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// A timer for an edge-triggered poller.
pub struct Alarm {
    #[cfg(target_os = "linux")]
    timer: std::os::fd::OwnedFd,
    #[cfg(target_os = "linux")]
    set_for_ns: u64,
}

#[cfg(target_os = "linux")]
impl Alarm {
    /// An alarm that is not set.
    pub fn new() -> io::Result<Self> {
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        Ok(Self {
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            set_for_ns: 0,
        })
    }

    /// The descriptor to watch, if this system needs one. It never has to be read.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(std::os::fd::AsFd::as_fd(&self.timer))
    }

    /// The timeout for a wait that has to end by `deadline_ns`. It may end earlier.
    pub fn timeout(&mut self, now_ns: u64, deadline_ns: u64) -> io::Result<Option<Duration>> {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
        if deadline_ns <= now_ns {
            return Ok(Some(Duration::ZERO));
        }
        if self.set_for_ns <= now_ns || self.set_for_ns > deadline_ns {
            let it_value = Timespec::try_from(Duration::from_nanos(deadline_ns - now_ns))
                .map_err(io::Error::other)?;
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
            self.set_for_ns = deadline_ns;
        }
        Ok(None)
    }
}

#[cfg(not(target_os = "linux"))]
impl Alarm {
    /// An alarm that is not set.
    pub fn new() -> io::Result<Self> {
        Ok(Self {})
    }

    /// The descriptor to watch, if this system needs one.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// The timeout for a wait that has to end by `deadline_ns`.
    pub fn timeout(&mut self, now_ns: u64, deadline_ns: u64) -> io::Result<Option<Duration>> {
        Ok(Some(Duration::from_nanos(deadline_ns.saturating_sub(now_ns))))
    }
}
