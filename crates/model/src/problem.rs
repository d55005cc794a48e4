//! The one error type: what went wrong, and what to do about it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// A failure as the user reads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// What went wrong, in lower case and without a full stop.
    pub cause: String,
    /// What to do about it. Empty where the cause says all that is known.
    pub remedy: String,
}

impl Problem {
    /// A problem with its remedy.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// Prefixes the cause with where the problem arose.
    pub fn within(self, place: impl Display) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// The error for a word that is not in `known`. The remedy suggests the closest match, or lists
    /// all of `known` if none is close.
    pub fn unknown<'a>(kind: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let shown: String = word.chars().take(60).collect();
        let typed = shown.trim().to_lowercase();
        let nearest = known
            .iter()
            .map(|name| (likeness(&typed, &name.to_lowercase()), name))
            .filter(|(likeness, _)| *likeness >= 0.6)
            .min_by(|a, b| b.0.total_cmp(&a.0));
        let remedy = match nearest {
            Some((_, name)) => format!("did you mean `{name}`?"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self::new(format!("unknown {kind} `{shown}`"), remedy)
    }
}

/// Similarity, from 0 to 1. A fragment such as `p99` counts as close to a name that contains it.
fn likeness(typed: &str, name: &str) -> f64 {
    let edits = strsim::normalized_damerau_levenshtein(typed, name);
    if typed.len() >= 3 && name.contains(typed) { edits.max(0.6) } else { edits }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.remedy.as_str() {
            "" => f.write_str(&self.cause),
            remedy => write!(f, "{} ({remedy})", self.cause),
        }
    }
}

impl std::error::Error for Problem {}

/// Turns a library's error into a [`Problem`].
pub trait Context<T> {
    /// For an error that needs no remedy: `cannot {action}: {error}`.
    fn cannot(self, action: impl Display) -> Result<T, Problem>;

    /// The same, with a remedy.
    fn cannot_with_remedy(self, action: impl Display, remedy: &str) -> Result<T, Problem>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T, Problem> {
        self.cannot_with_remedy(action, "")
    }

    fn cannot_with_remedy(self, action: impl Display, remedy: &str) -> Result<T, Problem> {
        self.map_err(|error| Problem::new(format!("cannot {action}: {error}"), remedy))
    }
}
