//! What a `[[figure]]` asks for, validated and with every name in its canonical spelling.

use std::collections::BTreeMap;

pub use hotcold_model::appearance::{DEFAULT_FONT_PT, LegendPlace, Limits, Scale};
use hotcold_model::cell::Cell;
use hotcold_model::{Problem, value};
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

/// The least width and height of a figure with text of the default size.
pub const MIN_SIZE_CM: f64 = 4.0;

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
    /// The series, facets or bars that come first, by their values as typed.
    pub order: Vec<String>,
    /// What to call series, facets or bars, by their values as typed.
    pub names: BTreeMap<String, String>,
    /// The colours of series as `0xRRGGBB`, by their values as typed.
    pub colours: BTreeMap<String, u32>,
    /// The ends of the x axis, as cells of its column. A missing one follows the values.
    pub x_limits: Option<[Cell; 2]>,
    /// The ends of the y axes in their metrics' units: one pair for all, or one for each metric.
    pub y_limits: Vec<Limits>,
    /// Where the legend stands.
    pub legend: Option<LegendPlace>,
    /// The size of the axes' titles. All other text and the marks grow with it.
    pub font_pt: Option<f64>,
    /// Whether there is a caption.
    pub caption: Option<bool>,
    /// Whether single trials are drawn.
    pub trials: Option<bool>,
}

impl Figure {
    /// The columns to which it gives a role.
    pub fn columns(&self) -> Vec<Column> {
        [self.x.and_then(Across::column), self.series, self.facet].into_iter().flatten().collect()
    }

    /// Fails if its text is too large for its width.
    pub fn check_room(&self) -> Result<(), Problem> {
        let needed = MIN_SIZE_CM * self.font_pt.unwrap_or(DEFAULT_FONT_PT) / DEFAULT_FONT_PT;
        if self.width_cm.is_some_and(|width| width < needed) {
            let cause = format!("text of this size needs a width of {needed} cm");
            return Err(Problem::new(cause, "lower `font_size`, or widen the figure"));
        }
        Ok(())
    }
}

/// Reads the printed width or height of a figure, in centimetres.
pub fn length_cm(typed: &str) -> Result<f64, Problem> {
    let word = value::word(typed);
    let in_cm =
        |(unit, cm): (&str, f64)| Some(word.strip_suffix(unit)?.trim().parse::<f64>().ok()? * cm);
    let length =
        [("cm", 1.0), ("mm", 0.1), ("in", 2.54), ("pt", 2.54 / 72.0)].into_iter().find_map(in_cm);
    length.filter(|cm| (MIN_SIZE_CM..=100.0).contains(cm)).ok_or_else(|| {
        Problem::new(
            format!("`{typed}` is not a size from 4 cm to 100 cm"),
            "write it with cm, mm, in or pt, as in \"8.5cm\"",
        )
    })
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
