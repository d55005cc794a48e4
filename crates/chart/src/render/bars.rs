//! The positions of bars, and the labels of their categories and values.

use hotcold_model::text;

use super::font::{SMALL, TICK};
use super::svg::PT;
use crate::chart::{Chart, Row, Trace};

const MAX_BAR: i32 = 38 * PT;
/// The greatest length of a category's label when it is rotated to read upwards. A label that has
/// room for one line only may be twice as long.
const MAX_UPRIGHT: i32 = 75 * PT;

/// The layout of the bars, which is the same in every panel of a chart.
pub struct Bars {
    /// The distance between the centres of adjacent bars in a group.
    pub pitch: i32,
    /// The lines of each category's label.
    pub labels: Vec<Vec<String>>,
    /// Whether the labels are rotated to read upwards, for lack of room.
    pub upright: bool,
}

/// The series that have a bar in this category.
fn group(panel: &[Trace], x: f64) -> impl Iterator<Item = usize> {
    let has_bar = move |trace: &&Trace| trace.marks.iter().any(|mark| mark.x == x);
    panel.iter().filter(has_bar).map(|trace| trace.series)
}

impl Bars {
    pub fn new(chart: &Chart, width: i32) -> Self {
        let categories = &chart.x.ticks;
        let slot = width / categories.len().max(1) as i32;
        let panels = chart.rows.iter().flat_map(|row| &row.panels);
        let sizes = panels.flat_map(|p| categories.iter().map(|(x, _)| group(p, *x).count()));
        let pitch = (slot * 82 / 100 / sizes.max().unwrap_or(1).max(1) as i32).min(MAX_BAR);

        let room = slot - 3 * PT;
        let mut words = categories.iter().flat_map(|(_, label)| label.split_inclusive([' ', '-']));
        let upright = room < MAX_UPRIGHT && words.any(|word| TICK.width(word.trim()) > room);
        // If even rotated labels would touch, only every `stride`-th one is drawn.
        let stride = (TICK.size / slot.max(1) + 1) as usize;
        let lines = (slot / TICK.leading()).clamp(1, 3);
        let length = if lines == 1 { 2 * MAX_UPRIGHT } else { MAX_UPRIGHT };
        let label = |(index, (_, label)): (usize, &(f64, String))| match upright {
            false => TICK.wrap_name(label, room, 5),
            true if index % stride > 0 => Vec::new(),
            true => TICK.wrap_name(label, length, lines as usize),
        };
        Self { pitch, labels: categories.iter().enumerate().map(label).collect(), upright }
    }

    pub fn half_width(&self) -> i32 {
        self.pitch * 44 / 100
    }

    /// How far to the right of a bar's middle its single trials stand.
    pub fn dots_aside(&self) -> i32 {
        (self.half_width() * 6 / 10).min(6 * PT)
    }

    pub fn label_height(&self) -> i32 {
        let height = |lines: &Vec<String>| match self.upright {
            true => lines.iter().map(|line| TICK.width(line)).max().unwrap_or(0),
            false => TICK.height(lines),
        };
        self.labels.iter().map(height).max().unwrap_or(0)
    }

    /// The offset of a series' bar from the centre of its category.
    pub fn nudge(&self, panel: &[Trace], series: usize, x: f64) -> i32 {
        let before = group(panel, x).take_while(|other| *other != series).count() as i32;
        self.pitch * (2 * before + 1 - group(panel, x).count() as i32) / 2
    }

    /// The length of a row's longest value label, if the labels have to be rotated to fit.
    pub fn upright_values(&self, row: &Row) -> Option<i32> {
        let widest = row.marks().map(|mark| SMALL.width(&text::rounded(mark.y))).max();
        widest.filter(|widest| *widest > self.pitch - PT)
    }

    pub fn shows_values(&self) -> bool {
        self.pitch >= SMALL.size
    }

    /// The room that value labels need above the highest bar.
    pub fn headroom(&self, row: &Row) -> i32 {
        let needed = self.upright_values(row).unwrap_or(SMALL.size) + 4 * PT;
        if self.shows_values() { needed } else { 0 }
    }
}
