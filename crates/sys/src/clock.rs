//! The clocks that a worker reads.

use std::sync::LazyLock;
use std::time::Duration;

use nix::time::ClockId;

/// The longest plausible gap between two readings in a loop that only reads the clock. A longer gap
/// means that the thread was off its core, so the excess is not CPU time.
pub const LONGEST_STEP_NS: u64 = 20_000;

#[cfg(not(target_os = "macos"))]
const MONOTONIC: ClockId = ClockId::CLOCK_MONOTONIC;
/// On macOS, the usual clock has only microseconds.
#[cfg(target_os = "macos")]
const MONOTONIC: ClockId = ClockId::from_raw(libc::CLOCK_UPTIME_RAW);

// This goes through libc, because rustix calls the vDSO directly and Valgrind does not provide one.
// `Instant` would take about a hundred instructions more, twice for each request.
#[inline]
fn read_ns(clock: ClockId) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the call.
    #[allow(unsafe_code)]
    let status = unsafe { libc::clock_gettime(clock.as_raw(), &mut time) };
    assert!(status == 0, "every supported system has this clock");
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Monotonic nanoseconds since this process first asked. It makes no system call.
#[inline]
pub fn now_ns() -> u64 {
    static EPOCH_NS: LazyLock<u64> = LazyLock::new(|| read_ns(MONOTONIC));
    let epoch_ns = *EPOCH_NS;
    read_ns(MONOTONIC) - epoch_ns
}

/// The user and system time of this process, all threads together.
pub fn cpu_ns() -> u64 {
    read_ns(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

/// The user and system time of the calling thread.
pub fn thread_cpu_ns() -> u64 {
    read_ns(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// A thread's CPU clock, which other threads can read.
#[derive(Clone, Copy, Debug)]
pub struct ThreadClock(ClockId);

impl ThreadClock {
    /// The clock of the calling thread. macOS has none.
    #[allow(unsafe_code)]
    pub fn own() -> Option<Self> {
        #[cfg(not(target_os = "macos"))]
        {
            let mut id = 0;
            // SAFETY: the thread is running, and the pointer is valid for the call.
            if unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut id) } == 0 {
                return Some(Self(ClockId::from_raw(id)));
            }
        }
        None
    }

    /// The thread's user and system time. Fails once the thread has ended.
    pub fn cpu_ns(self) -> std::io::Result<u64> {
        Ok(Duration::from(self.0.now()?).as_nanos() as u64)
    }
}

/// Uses this much CPU time.
pub fn spin(length_ns: u64) {
    let (mut spun_ns, mut last_ns) = (0, now_ns());
    // No pause instruction here: a hypervisor may deschedule a CPU that executes many.
    while spun_ns < length_ns {
        let moment_ns = now_ns();
        // Cap each step, so that time off the core does not count as work. Otherwise threads that
        // share a core would all seem to work at once.
        spun_ns += (moment_ns - last_ns).min(LONGEST_STEP_NS);
        last_ns = moment_ns;
    }
}
