//! The columns that lead every CSV row, and that a figure can put on an axis.

use std::fmt::{self, Display};

use hotcold_model::Problem;
use hotcold_model::cell::Cell;
use serde::{Deserialize, Serialize};

use crate::coordinates::Coordinates;
use crate::parameter::{Param, named};

/// A column that identifies where a row was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub enum Column {
    /// One of the point's parameters.
    Param(Param),
    /// The release of the server's kernel. This describes the host, and is not a parameter.
    Kernel,
    /// The label of the run. A run's own CSV files have no such column.
    Label,
    /// When the run began. They have no such column either.
    Started,
}

impl Column {
    /// The columns of these points, in the order of the CSV files. `kernel` follows `guest`.
    pub fn of<'a>(points: impl IntoIterator<Item = &'a Coordinates>) -> Vec<Self> {
        let with_facts =
            |param| [Some(Self::Param(param)), (param == Param::Guest).then_some(Self::Kernel)];
        Coordinates::params(points).into_iter().flat_map(with_facts).flatten().collect()
    }

    /// Finds a column by its key or its CSV name.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        let (key, fixed) =
            (named::canonical(typed), Self::of([]).into_iter().chain([Self::Label, Self::Started]));
        let found = fixed.clone().find(|column| column.key() == key || column.name() == key);
        let found = found.or(Param::find(&key)?.map(Self::Param));
        found.ok_or_else(|| Problem::unknown("parameter", typed, fixed.map(Self::key)))
    }

    /// Its parameter, if it is one.
    pub fn param(self) -> Option<Param> {
        if let Self::Param(param) = self { Some(param) } else { None }
    }

    /// Whether it is a parameter that passes this test.
    pub fn is(self, test: fn(Param) -> bool) -> bool {
        self.param().is_some_and(test)
    }

    /// Its name in experiment files and figures.
    pub fn key(self) -> &'static str {
        match self {
            Self::Param(param) => param.key(),
            Self::Kernel => "kernel",
            Self::Label => "label",
            Self::Started => "started",
        }
    }

    /// Its name in CSV files.
    pub fn name(self) -> &'static str {
        self.param().map_or(self.key(), Param::column)
    }

    /// The title of an axis.
    pub fn label(self) -> &'static str {
        match self {
            Self::Param(param) => param.label(),
            Self::Kernel => "Kernel",
            Self::Label => "Run",
            Self::Started => "Start of the run (UTC)",
        }
    }

    /// The cell that a typed value stands for.
    pub fn read(self, typed: &str) -> Result<Cell, Problem> {
        self.param().map_or_else(|| Ok(typed.trim().into()), |param| param.read(typed))
    }

    /// A cell of this column as a phrase that stands alone.
    pub fn phrase(self, cell: &Cell) -> String {
        self.param().map_or_else(|| cell.to_string(), |param| param.phrase(cell))
    }
}

impl From<Param> for Column {
    fn from(param: Param) -> Self {
        Self::Param(param)
    }
}

impl From<Column> for &'static str {
    fn from(column: Column) -> Self {
        column.key()
    }
}

impl TryFrom<String> for Column {
    type Error = Problem;

    fn try_from(key: String) -> Result<Self, Problem> {
        Self::parse(&key)
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.key())
    }
}
