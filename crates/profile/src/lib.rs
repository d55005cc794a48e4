//! Samples the call chains of other processes, names them, and reads the processor's counters, all
//! through `perf_event_open`. It runs in a machine's host worker. Of hotcold's crates, it may
//! depend only on `model` and `sys`.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may change
//! this crate.

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod linux;
        pub use linux::{Profiler, has_counters};
    }
    _ => {
        mod unsupported;
        pub use unsupported::{Profiler, has_counters};
    }
}
