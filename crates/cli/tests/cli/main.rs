//! The `hotcold` command as users run it, on real sockets and real processes.

mod compare;
#[cfg(target_os = "linux")]
mod failures;
mod habits;
mod load;
mod mistakes;
mod mock;
mod outside;
mod report;
mod run;
mod support;
