//! Samples the call chains of other processes, names them, and reads the processor's counters, all
//! through `perf_event_open`. It runs in a machine's host worker.
//!
//! It must not know experiments or statistics.

// Not `cfg_select!`, because rustfmt does not look at the modules inside it.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "unsupported.rs"]
mod system;

pub use system::{Profiler, has_counters};
