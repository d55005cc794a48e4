//! The gate, `--fail-on-regression`: a comparison's threshold, and the resulting exit status.

use hotcold_analysis::comparison::{DEFAULT_THRESHOLD, Decision};

use crate::exit::Exit;

/// The flag's value as a fraction (0.05 for 5%), if it was given.
#[derive(Clone, Copy)]
pub struct Gate(pub Option<f64>);

impl Gate {
    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// The smallest change that counts as a regression or an improvement.
    pub fn threshold(self) -> f64 {
        self.0.unwrap_or(DEFAULT_THRESHOLD)
    }

    /// If the flag was given, a regression or an undecided comparison makes the command fail.
    pub fn decide(self, outcome: Decision) -> Result<(), Exit> {
        match outcome {
            Decision::Regression if self.is_set() => Err(Exit::regression()),
            Decision::Undecided if self.is_set() => Err(Exit::undecided()),
            _ => Ok(()),
        }
    }

    /// If the flag was given, a failure to measure or to print exits as undecided, so that
    /// `git bisect run` skips the commit.
    pub fn translate(self, outcome: Result<(), Exit>) -> Result<(), Exit> {
        let outcome = outcome.and_then(|()| Ok(crate::terminal::check_output()?));
        if self.is_set() { outcome.map_err(Exit::undecided_if_failed) } else { outcome }
    }

    /// The flag with its value and a leading space, to append to a suggested command.
    pub fn flag(self) -> Option<String> {
        self.0.map(|share| format!(" --fail-on-regression {}%", (share * 100.0) as f32))
    }
}
