//! `--fail-on-regression`: the threshold of a comparison, and the exit status that it leads to.

use hotcold_analysis::comparison::{DEFAULT_THRESHOLD, Decision};

use crate::exit::Exit;

/// The flag's value as a share, if it was given.
#[derive(Clone, Copy)]
pub struct Gate(pub Option<f64>);

impl Gate {
    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// The least change that matters.
    pub fn threshold(self) -> f64 {
        self.0.unwrap_or(DEFAULT_THRESHOLD)
    }

    /// Under a gate, only a clean comparison succeeds.
    pub fn decide(self, outcome: Decision) -> Result<(), Exit> {
        match outcome {
            Decision::Regression if self.is_set() => Err(Exit::regression()),
            Decision::Undecided if self.is_set() => Err(Exit::undecided()),
            _ => Ok(()),
        }
    }

    /// Under a gate, a failure to measure is undecided, so that `git bisect run` skips the commit.
    pub fn translate(self, failure: Exit) -> Exit {
        if self.is_set() { failure.undecided_if_failed() } else { failure }
    }

    /// The flag as a user would type it again, after a space.
    pub fn flag(self) -> Option<String> {
        self.0.map(|share| format!(" --fail-on-regression {}%", (share * 100.0) as f32))
    }
}
