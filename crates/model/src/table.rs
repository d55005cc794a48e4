//! A table of text, for the terminal and the report alike.

use crate::coordinates::{Column, Coordinates};
use crate::text;

/// Rows under a header.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The heading of each column.
    pub header: Vec<String>,
    /// The rows, each as long as the header.
    pub rows: Vec<Vec<String>>,
    /// The columns that hold words, and are set flush left.
    pub words: Vec<usize>,
}

impl Table {
    /// The headings of the columns with these keys, which name their units.
    pub fn headings<S: AsRef<str>>(keys: &[S]) -> Vec<String> {
        keys.iter()
            .map(|key| {
                Column::parse(key.as_ref()).map_or(key.as_ref(), |column| column.name).to_owned()
            })
            .collect()
    }

    /// A point's cells in those columns.
    pub fn cells<S: AsRef<str>>(at: &Coordinates, keys: &[S]) -> Vec<String> {
        let shown =
            |key: &S| match (at.get(key.as_ref()).number(), at.get(key.as_ref()).to_string()) {
                (Some(number), _) => text::rounded(number),
                (None, name) if name.is_empty() => "-".into(),
                (None, name) => name,
            };
        keys.iter().map(shown).collect()
    }
}
