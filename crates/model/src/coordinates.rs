//! A point as it is stored: one cell for each of the columns that lead every CSV row.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::parameter::{PARAMETERS, Point};
use crate::value::{self, Arrivals, Hot, Placement, Rotation, Transport, Wait};
use crate::{Problem, text};

/// One stored value.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    /// The parameter does not apply. Never the same as zero.
    Missing,
    /// A quantity, in the unit that its column names.
    Number(f64),
    /// A name.
    Text(String),
}

impl Cell {
    /// The quantity, if it is one.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    fn identity(&self) -> (Option<u64>, Option<&str>) {
        match self {
            Self::Missing => (None, None),
            Self::Number(number) => (Some(number.to_bits()), None),
            Self::Text(text) => (None, Some(text)),
        }
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Cell {}

impl Hash for Cell {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<u32> for Cell {
    fn from(count: u32) -> Self {
        Self::Number(count.into())
    }
}

impl From<Duration> for Cell {
    fn from(span: Duration) -> Self {
        Self::Number(span.as_nanos() as f64 / 1e3)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

macro_rules! text_cells {
    ($($type:ty),+) => {$(
        impl From<$type> for Cell {
            fn from(value: $type) -> Self {
                Self::Text(value.to_string())
            }
        }
    )+};
}
text_cells!(String, &str, Hot, Rotation, Placement, Arrivals, Transport, Wait);

/// A column that says where a row was measured.
#[derive(Debug)]
pub struct Column {
    /// Its name in experiment files and figures.
    pub key: &'static str,
    /// Its name in CSV files.
    pub name: &'static str,
    /// The title of an axis.
    pub label: &'static str,
}

const DERIVED: [Column; 4] = [
    Column { key: "guest", name: "guest", label: "Guest" },
    Column { key: "kernel", name: "kernel", label: "Kernel" },
    Column { key: "hot_count", name: "hot_count", label: "Hot connections" },
    Column { key: "hot_ratio", name: "hot_ratio", label: "Hot share of the pool" },
];

/// Every parameter, then `guest`, `kernel`, `hot_count` and `hot_ratio`.
pub static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let parameters =
        PARAMETERS.iter().map(|p| Column { key: p.key, name: p.column, label: p.label });
    parameters.chain(DERIVED).collect()
});

impl Column {
    /// The column that a user means by its key or its CSV name.
    pub fn parse(typed: &str) -> Result<&'static Self, Problem> {
        let key = value::key(typed);
        COLUMNS.iter().find(|column| column.key == key || column.name == key).ok_or_else(|| {
            Problem::unknown("parameter", typed, COLUMNS.iter().map(|column| column.key))
        })
    }

    /// Whether it helps to tell two workloads apart. `hot_count` does that for the hot set.
    pub fn is_workload(&self) -> bool {
        !matches!(self.key, "hot" | "hot_ratio" | "kernel")
    }

    /// The cell that a typed value stands for: `2us` in `work` is the number 2.
    pub fn read(&self, typed: &str) -> Result<Cell, Problem> {
        if let Some(parameter) = PARAMETERS.iter().find(|parameter| parameter.key == self.key) {
            let mut point = Point::default();
            (parameter.set)(&mut point, typed)?;
            return Ok((parameter.cell)(&point));
        }
        match self.key {
            "guest" | "hot_count" => {
                value::count(typed, 1..=value::MAX_CONNECTIONS).map(Cell::from)
            }
            "hot_ratio" => value::percentage(typed).map(|percent| Cell::Number(percent / 100.0)),
            _ => Ok(typed.trim().into()),
        }
    }

    /// A cell of this column as a phrase that stands alone: `epoll`, `1% hot`, `2,000 connections`.
    pub fn phrase(&self, cell: &Cell) -> String {
        let shown = cell.number().map_or_else(|| cell.to_string(), text::rounded);
        match (self.key, cell) {
            ("rate", Cell::Missing) => "closed loop".into(),
            ("requests_per_connection", Cell::Missing) => "keep-alive".into(),
            (key, Cell::Missing) => format!("no {key}"),
            ("backend" | "transport" | "kernel", _) => shown,
            ("hot" | "hot_count", _) => format!("{shown} hot"),
            ("hot_ratio", Cell::Number(share)) => format!("{} hot", text::percent(*share)),
            ("generator", _) => format!("{shown} client"),
            ("client_wait", _) if *cell == Wait::Spin.into() => "spinning client".into(),
            ("client_wait", _) => "sleeping client".into(),
            ("response_bytes", _) => format!("{shown} B bodies"),
            ("work", _) => format!("{shown} µs of work"),
            ("rate", _) => format!("{shown} requests/s offered"),
            ("requests_per_connection", Cell::Number(1.0)) => "1 request per connection".into(),
            ("server_workers" | "client_workers", Cell::Number(count)) => {
                text::counted(*count as u64, &self.key.replace("_workers", " worker"))
            }
            ("connections" | "cold" | "open_files" | "requests_per_connection" | "arrivals", _) => {
                format!("{shown} {}", self.key.replace('_', " "))
            }
            (key, _) => format!("{key} {shown}"),
        }
    }
}

/// Where a row was measured: a cell for each of [`COLUMNS`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "BTreeMap<String, Cell>", from = "BTreeMap<String, Cell>")]
pub struct Coordinates(Vec<Cell>);

impl Coordinates {
    /// The coordinates of a point on a server that runs this kernel.
    pub fn new(point: &Point, kernel: &str) -> Self {
        Self::in_guest(point, None, kernel)
    }

    /// The coordinates of a point that this host serves.
    pub fn on(point: &Point, host: &Host) -> Self {
        Self::in_guest(point, host.guest.as_ref().map(|guest| guest.number), &host.kernel)
    }

    /// Every parameter at its default, and each `"auto"` as it was before there was a choice.
    pub fn defaults() -> &'static Self {
        static DEFAULTS: LazyLock<Coordinates> = LazyLock::new(|| {
            let (client_workers, client_wait) = (Some(1), Some(Wait::Sleep));
            Coordinates::new(&Point { client_workers, client_wait, ..Point::default() }, "")
        });
        &DEFAULTS
    }

    fn in_guest(point: &Point, guest: Option<u32>, kernel: &str) -> Self {
        let hot_ratio = f64::from(point.hot_count()) / f64::from(point.connections());
        let parameters = PARAMETERS.iter().map(|parameter| (parameter.cell)(point));
        Self(
            parameters
                .chain([guest.into(), kernel.into(), point.hot_count().into(), hot_ratio.into()])
                .collect(),
        )
    }

    /// The cells, in the order of [`COLUMNS`].
    pub fn cells(&self) -> &[Cell] {
        &self.0
    }

    /// The cell of the column with this key, or a missing one.
    pub fn get(&self, key: &str) -> &Cell {
        COLUMNS
            .iter()
            .position(|column| column.key == key)
            .map_or(&Cell::Missing, |index| &self.0[index])
    }

    /// The cells of the columns with these keys.
    pub fn select(&self, keys: &[&str]) -> Vec<&Cell> {
        keys.iter().map(|key| self.get(key)).collect()
    }

    /// The same with the columns of these keys empty.
    pub fn without(&self, keys: &[&str]) -> Self {
        let cell = |(column, cell): (&Column, &Cell)| {
            if keys.contains(&column.key) { Cell::Missing } else { cell.clone() }
        };
        Self(COLUMNS.iter().zip(&self.0).map(cell).collect())
    }

    /// What makes two points the same workload, however their hot sets were written.
    pub fn workload(&self) -> Vec<Cell> {
        COLUMNS
            .iter()
            .zip(&self.0)
            .filter(|(column, _)| column.is_workload())
            .map(|(_, cell)| cell.clone())
            .collect()
    }

    /// The values of these columns as a phrase: `select, 1% hot`.
    pub fn phrase<S: AsRef<str>>(&self, keys: &[S]) -> String {
        let columns = keys.iter().filter_map(|key| Column::parse(key.as_ref()).ok());
        columns.map(|column| column.phrase(self.get(column.key))).collect::<Vec<_>>().join(", ")
    }
}

impl From<Coordinates> for BTreeMap<String, Cell> {
    fn from(at: Coordinates) -> Self {
        COLUMNS.iter().map(|column| column.name.to_owned()).zip(at.0).collect()
    }
}

impl From<BTreeMap<String, Cell>> for Coordinates {
    /// A run from before a parameter existed was measured at that parameter's default.
    fn from(mut stored: BTreeMap<String, Cell>) -> Self {
        let cells = COLUMNS.iter().zip(Self::defaults().cells());
        Self(
            cells
                .map(|(column, default)| {
                    stored.remove(column.name).unwrap_or_else(|| default.clone())
                })
                .collect(),
        )
    }
}
