//! An experiment's text, and where in it a value or a mistake stands.

use std::ops::Range;

use hotcold_model::Problem;

/// An experiment before it is read.
#[derive(Clone, Debug)]
pub struct Source {
    /// The built-in name, or the file's name without its ending.
    pub name: String,
    /// What to call it in an error.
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

/// A problem in an experiment, and where it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// What is wrong.
    pub problem: Problem,
    /// Where.
    pub origin: Origin,
}

impl Origin {
    /// Places a problem here.
    pub fn blame(&self, problem: Problem) -> Mistake {
        Mistake { problem, origin: self.clone() }
    }
}

/// A value as it was typed.
#[derive(Clone, Debug)]
pub struct SourceText {
    /// Its text.
    pub text: String,
    /// Where it stands.
    pub origin: Origin,
}

impl SourceText {
    /// Parses the text, and blames a problem on its place.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T, Mistake> {
        parse(&self.text).map_err(|problem| self.origin.blame(problem))
    }
}
