//! Makes the processes of a counted guest run in lock step.
//!
//! At equal real-time priorities a wake-up preempts nobody. So a client sends a whole round of
//! requests, and its server answers them all, before the other side runs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::clock::now_ns;

/// The environment variable that every process of a counted guest has.
pub const COUNTED: &str = "HOTCOLD_COUNTED";

/// Whether this process runs in a counted guest.
pub fn is_counted() -> bool {
    std::env::var_os(COUNTED).is_some()
}

/// Gives this process and its descendants one priority. The kernel's threads get a higher one, or
/// soft interrupts would pile up behind a ksoftirqd that cannot run.
#[cfg(target_os = "linux")]
pub(crate) fn begin() -> io::Result<()> {
    // Otherwise the kernel would idle for a twentieth of each second.
    std::fs::write("/proc/sys/kernel/sched_rt_runtime_us", "-1")?;
    for entry in std::fs::read_dir("/proc")? {
        // A few threads have a class of their own, and others may just have ended.
        let _ = entry?.file_name().to_string_lossy().parse().map(|pid| prioritise(pid, 3));
    }
    prioritise(0, 2)
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn prioritise(pid: i32, sched_priority: i32) -> io::Result<()> {
    // SAFETY: the pointer is valid for the call.
    let status = unsafe {
        libc::sched_setscheduler(pid, libc::SCHED_FIFO, &libc::sched_param { sched_priority })
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A thread that spins whenever the guest would be idle. An idle guest's clock goes on without
/// instructions, and the thread knows for how long. It ends when this is dropped.
pub struct Filler(Arc<AtomicU64>);

impl Filler {
    /// Starts the thread, below the priority of all others.
    pub fn start() -> io::Result<Self> {
        // In a longer step the kernel or another thread has run.
        const LONGEST_STEP_NS: u64 = 1000;

        let spun_ns = Arc::new(AtomicU64::new(0));
        let filler = Self(Arc::clone(&spun_ns));
        std::thread::Builder::new().spawn(move || {
            #[cfg(target_os = "linux")]
            prioritise(0, 1).expect("a thread may lower its priority");
            let mut last_ns = now_ns();
            while Arc::strong_count(&spun_ns) > 1 {
                let step_ns = now_ns() - last_ns;
                last_ns += step_ns;
                spun_ns.fetch_add(
                    if step_ns > LONGEST_STEP_NS { 0 } else { step_ns },
                    Ordering::Relaxed,
                );
            }
        })?;
        Ok(filler)
    }

    /// How long it has spun, without the interrupts that it ran.
    pub fn spun_ns(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// In a counted guest, has SIGXCPU end what `start` starts if that never sleeps. It would starve the
/// kernel's workers, which read the runner's orders.
pub fn without_spinning<T>(start: impl FnOnce() -> T) -> io::Result<T> {
    #[cfg(target_os = "linux")]
    if is_counted() {
        use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
        const LONGEST_SPIN_US: u64 = 2_000_000;

        setrlimit(Resource::RLIMIT_RTTIME, LONGEST_SPIN_US, RLIM_INFINITY)?;
        let started = start();
        setrlimit(Resource::RLIMIT_RTTIME, RLIM_INFINITY, RLIM_INFINITY)?;
        return Ok(started);
    }
    Ok(start())
}
