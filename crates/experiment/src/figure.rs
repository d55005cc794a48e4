//! What a `[[figure]]` asks for, validated and with every name in its canonical spelling.

use std::collections::BTreeMap;

use hotcold_model::cell::Cell;
use hotcold_model::{Problem, value, words};
use serde::{Deserialize, Serialize};

use crate::column::Column;
use hotcold_measurement::metric::Metric;

const PERCENTILE: &str = "percentile";

/// What a figure's x axis shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub enum Across {
    /// The values of a column.
    Column(Column),
    /// The percentiles of latency, from the stored histograms.
    Percentile,
}

impl Across {
    /// Reads `percentile`, or the name of a column.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        if value::word(typed) == PERCENTILE {
            return Ok(Self::Percentile);
        }
        Column::parse(typed).map(Self::Column)
    }

    /// Its column, if it shows one.
    pub fn column(self) -> Option<Column> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }
}

impl From<Across> for &'static str {
    fn from(x: Across) -> Self {
        x.column().map_or(PERCENTILE, Column::key)
    }
}

impl TryFrom<String> for Across {
    type Error = Problem;

    fn try_from(key: String) -> Result<Self, Problem> {
        Self::parse(&key)
    }
}

words! {
    /// How an axis spaces its values.
    Scale "scale" {
        /// Evenly.
        Linear = "linear",
        /// By ratio.
        Log = "log",
        /// One step for each value, drawn as bars.
        Category = "category",
    }
}

/// For each column, the values that a row may have.
pub type Filter = BTreeMap<Column, Vec<Cell>>;

/// One figure. Fields that are not set are chosen from the parameters that the run swept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figure {
    /// The file's name without its extension: letters, digits, `-` and `_`.
    pub name: Option<String>,
    /// The heading.
    pub title: Option<String>,
    /// What the x axis shows.
    pub x: Option<Across>,
    /// Metrics, one panel each.
    pub y: Vec<Metric>,
    /// The column with one curve for each value.
    pub series: Option<Column>,
    /// The column with one panel for each value.
    pub facet: Option<Column>,
    /// The rows to draw.
    #[serde(rename = "where")]
    pub filter: Filter,
    /// The spacing of the x axis.
    pub x_scale: Option<Scale>,
    /// The spacing of the y axes: one for all, or one for each metric.
    pub y_scale: Vec<Scale>,
    /// The title of the x axis.
    pub x_label: Option<String>,
    /// The titles of the y axes, one for each metric.
    pub y_label: Vec<String>,
    /// The printed width.
    pub width_cm: Option<f64>,
    /// The printed height.
    pub height_cm: Option<f64>,
    /// Other people's results, to draw beside ours.
    pub published: Vec<Published>,
}

/// A published series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// The legend's entry, which gives the credit.
    pub label: String,
    /// The metric whose panel it belongs in.
    pub y: Metric,
    /// The matching value of the figure's `series`. The published points take that curve's colour.
    pub series: Option<Cell>,
    /// The panels that it belongs in: all of them if empty.
    #[serde(rename = "where")]
    pub filter: Filter,
    /// Each point's cell on the x axis, and its value in the metric's unit.
    pub points: Vec<(Cell, f64)>,
}
