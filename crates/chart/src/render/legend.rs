//! The legend, and the key to doubtful marks.

use hotcold_model::appearance::{LegendPlace, Scale};

use super::font::TICK;
use super::pen::{DrawResult, MARKER_RADIUS, Pen, line_style};
use super::svg::{Anchor, PT};
use crate::chart::Chart;
use crate::style::Style;

const SAMPLE: i32 = 24 * PT;
const INDENT: i32 = SAMPLE + 4 * PT;
const SPACING: i32 = 11 * PT;

struct Entry {
    style: Style,
    is_key: bool,
    lines: Vec<String>,
    /// The offset from the legend's top left corner.
    at: (i32, i32),
}

pub struct Legend {
    entries: Vec<Entry>,
    bars: bool,
    lines: bool,
    pub height: i32,
}

impl Entry {
    fn width(&self) -> i32 {
        INDENT + self.lines.iter().map(|line| TICK.width(line)).max().unwrap_or(0) + SPACING
    }
}

impl Legend {
    /// A legend for this place, at most `width` wide. Even without the series it has the key, since
    /// a hollow mark must not pass for a matter of style.
    pub fn new(chart: &Chart, place: LegendPlace, width: i32) -> Self {
        let (bars, lines) = (chart.x.has_bars(), chart.x.scale != Scale::Category);
        let mut legend = Self { entries: Vec::new(), bars, lines, height: 0 };
        let entry = |style: Style, label: &str, is_key: bool| Entry {
            style,
            is_key,
            lines: TICK.wrap_name(label, width - INDENT, 4),
            at: (0, 0),
        };
        let series = |published: bool| -> Vec<Entry> {
            let series = chart.series.iter().filter(|s| s.style.is_published() == published);
            let entries = series.map(|series| entry(series.style, &series.label, false));
            entries.filter(|it| !it.lines.is_empty() && place != LegendPlace::Nowhere).collect()
        };
        let grey = Style { colour: 0x4D4D4D, ..Style::nth(0) };
        let doubts = Some(chart.doubts().join(", ")).filter(|it| !it.is_empty());
        let key = doubts.map(|it| entry(grey, &format!("Hollow: {it}"), true));
        let groups = [series(false), series(true), key.into_iter().collect()];
        if !matches!(place, LegendPlace::Top | LegendPlace::Bottom | LegendPlace::Nowhere) {
            legend.add(groups.into_iter().flatten().collect(), 0);
        } else if groups.iter().flatten().map(Entry::width).sum::<i32>() - SPACING <= width {
            legend.add(groups.into_iter().flatten().collect(), width);
        } else {
            groups.into_iter().for_each(|group| legend.add(group, width));
        }
        legend
    }

    pub fn width(&self) -> i32 {
        self.entries.iter().map(|entry| entry.at.0 + entry.width() - SPACING).max().unwrap_or(0)
    }

    /// Lays out the entries in as few rows as possible, with no more columns than those rows need.
    fn add(&mut self, mut entries: Vec<Entry>, width: i32) {
        let widths = |columns: usize| -> Vec<i32> {
            let widest =
                |first| entries.iter().skip(first).step_by(columns).map(Entry::width).max();
            (0..columns).filter_map(widest).collect()
        };
        let tables = (1..=entries.len()).map(|rows| widths(entries.len().div_ceil(rows)));
        let fitting = tables.into_iter().find(|table| table.iter().sum::<i32>() - SPACING <= width);
        let widths = fitting.unwrap_or(vec![width]);
        for row in entries.chunks_mut(widths.len()) {
            for (column, entry) in row.iter_mut().enumerate() {
                entry.at = (widths[..column].iter().sum(), self.height);
            }
            self.height += row.iter().map(|entry| TICK.height(&entry.lines)).max().unwrap_or(0);
            self.height += 3 * PT / 2;
        }
        self.entries.append(&mut entries);
    }

    pub fn draw(&self, pen: &Pen, (left, top): (i32, i32)) -> DrawResult {
        for Entry { style, is_key, lines, at } in &self.entries {
            let (x, y) = (left + at.0, top + at.1 + TICK.leading() / 2);
            if self.bars {
                let corners = [(x + 2 * PT, y - 4 * PT), (x + SAMPLE - 2 * PT, y + 4 * PT)];
                pen.bar(style, corners, *is_key)?;
            } else if self.lines && !is_key && !style.is_published() {
                let line = || pen.stroke([(x, y), (x + SAMPLE, y)], line_style(style));
                pen.svg.with_dash(style.dash, line)?;
            }
            let radius = if self.bars { MARKER_RADIUS * 4 / 5 } else { MARKER_RADIUS };
            pen.marker(style, (x + SAMPLE / 2, y), radius, *is_key)?;
            pen.svg.lines(lines, TICK, (x + INDENT, top + at.1), Anchor::Start);
        }
        Ok(())
    }
}
