//! An experiment's text, and the positions of values and mistakes in it.

use std::ops::Range;

use hotcold_model::Problem;

/// An experiment before it is parsed.
#[derive(Clone, Debug)]
pub struct Source {
    /// The built-in name, or the file's name without its extension.
    pub name: String,
    /// The path to show in error messages.
    pub path: String,
    /// Its text.
    pub text: String,
    /// Each `--set`.
    pub overrides: Vec<String>,
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// These bytes of the file.
    File(Range<usize>),
    /// This `--set`.
    Override(String),
    /// Nowhere: it is a default.
    Default,
}

/// A problem in an experiment, and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// What is wrong.
    pub problem: Problem,
    /// Where.
    pub origin: Origin,
}

impl Origin {
    /// Attaches this origin to a problem.
    pub fn blame(&self, problem: Problem) -> Mistake {
        Mistake { problem, origin: self.clone() }
    }
}

/// A value as it was typed.
#[derive(Clone, Debug)]
pub struct SourceText {
    /// Its text.
    pub text: String,
    /// Where it was written.
    pub origin: Origin,
}

impl SourceText {
    /// Parses the text. An error points at where the text was written.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T, Mistake> {
        parse(&self.text).map_err(|problem| self.origin.blame(problem))
    }
}
