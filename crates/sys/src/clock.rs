//! The clocks that a worker reads.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::time::ClockId;

/// In a loop that only reads the clock, a longer step was spent off the core, and is no CPU time.
pub const LONGEST_STEP_NS: u64 = 20_000;

/// Monotonic nanoseconds since this process first asked. It makes no system call.
#[inline]
pub fn now_ns() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}

/// The user and system time of this process, all threads together.
pub fn cpu_ns() -> u64 {
    // Through libc: rustix calls the vDSO itself, which is not there under Valgrind.
    let time =
        ClockId::CLOCK_PROCESS_CPUTIME_ID.now().expect("every supported system has this clock");
    Duration::from(time).as_nanos() as u64
}
