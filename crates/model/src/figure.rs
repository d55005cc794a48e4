//! What a `[[figure]]` asks for, checked and with every name in its one spelling.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::coordinates::Cell;
use crate::value::words;

/// The `x` of a figure that draws latency against percentile, from the stored histograms.
pub const PERCENTILE: &str = "percentile";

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

/// For each column's key, the values that a row may have.
pub type Filter = BTreeMap<String, Vec<Cell>>;

/// One figure. Whatever is left open follows from what the run swept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figure {
    /// The file's name without its ending: letters, digits, `-` and `_`.
    pub name: Option<String>,
    /// The heading.
    pub title: Option<String>,
    /// A column's key, or [`PERCENTILE`].
    pub x: Option<String>,
    /// Metrics, one panel each.
    pub y: Vec<String>,
    /// The column with one curve for each value.
    pub series: Option<String>,
    /// The column with one panel for each value.
    pub facet: Option<String>,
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Published {
    /// The legend's entry, which gives the credit.
    pub label: String,
    /// The metric whose panel it belongs in.
    pub y: String,
    /// The value of the figure's `series` that it corresponds to, and whose colour it borrows.
    pub series: Option<Cell>,
    /// The panels that it belongs in: all of them if empty.
    #[serde(rename = "where")]
    pub filter: Filter,
    /// Each point's cell on the x axis, and its value in the metric's unit.
    pub points: Vec<(Cell, f64)>,
}
