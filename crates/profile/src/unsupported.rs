//! Systems on which hotcold cannot sample.

use std::env::consts::{ARCH, OS};

use hotcold_model::Problem;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_sys::channel::{Control, unexpected};

/// Refuses to take profiles.
#[derive(Default)]
pub struct Profiler {}

impl Profiler {
    /// Follows an order about profiles or counters.
    pub fn obey(&mut self, order: Order, _: &Control) -> Result<Answer, Problem> {
        let Order::CheckProfiling = order else { return Err(unexpected(&order)) };
        Ok(Answer::Profiling(Err(Problem::new(
            format!("profiles need Linux on x86-64 or arm64, and this is {OS} on {ARCH}"),
            "run the server on such a machine, with `--hosts` or `--kernel`",
        ))))
    }

    /// Has no profile to take.
    pub fn sample(&mut self, _: &Control) -> Result<(), Problem> {
        Ok(())
    }
}

/// Whether the processor's counters can be read.
pub fn has_counters() -> bool {
    false
}
