//! The contents of a figure, as plain data that is independent of runs and of layout.

use hotcold_model::appearance::{DEFAULT_FONT_PT, LegendPlace, Limits, Scale};
use hotcold_model::cell::Cell;

use crate::style::Style;

/// One picture: a panel for each y axis and each facet, over one x axis.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The name of its file, without an extension.
    pub name: String,
    /// The heading.
    pub title: String,
    /// What distinguishes it from the other pictures of the same figure. May be empty.
    pub subtitle: String,
    /// Reasons to distrust the whole chart. They are shown prominently, under the heading.
    pub warnings: Vec<String>,
    /// The paragraphs below it.
    pub caption: Vec<String>,
    /// Its size, and where things stand.
    pub layout: Layout,
    /// The axis that all panels share.
    pub x: XAxis,
    /// The heading of each column of panels. Without facets there is one, and it is empty.
    pub facets: Vec<String>,
    /// The curves, or the bars of a group, in the order of the legend.
    pub series: Vec<Series>,
    /// The quantities drawn.
    pub rows: Vec<Row>,
    /// What the marks stand for, unscaled.
    pub values: Values,
}

/// How a chart is set on its page.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The printed width.
    pub width_cm: f64,
    /// The printed height, or `None` to fit the contents.
    pub height_cm: Option<f64>,
    /// The size of the axes' titles. All other text and the marks grow with it.
    pub font_pt: f64,
    /// Where the legend stands.
    pub legend: LegendPlace,
}

impl Default for Layout {
    fn default() -> Self {
        Self { width_cm: 16.0, height_cm: None, font_pt: DEFAULT_FONT_PT, legend: LegendPlace::Top }
    }
}

/// The values of a picture, as a table.
#[derive(Clone, Debug, Default)]
pub struct Values {
    /// The columns' names.
    pub header: Vec<&'static str>,
    /// A row for each mark.
    pub rows: Vec<Vec<Cell>>,
}

impl Values {
    /// A table with these columns, and no rows yet.
    pub fn new(header: impl IntoIterator<Item = &'static str>) -> Self {
        Self { header: header.into_iter().collect(), rows: Vec::new() }
    }
}

/// The horizontal axis.
#[derive(Clone, Debug)]
pub struct XAxis {
    /// Its title, with the unit.
    pub title: String,
    /// The scale. Categories are at 0, 1, 2 and so on, and are drawn as bars.
    pub scale: Scale,
    /// The positions to label, in ascending order. If empty, round numbers are labelled.
    pub ticks: Vec<(f64, String)>,
    /// Whether overlapping marks are moved side by side.
    pub dodge: bool,
    /// How far a linear axis extends beyond its outermost marks.
    pub margin: f64,
    /// The ends that the author chose.
    pub limits: Limits,
    /// Whether categories get markers alone, which take less room than bars.
    pub as_points: bool,
}

impl XAxis {
    /// An axis that follows its marks, and leaves them where they are.
    pub fn new(title: String, scale: Scale, ticks: Vec<(f64, String)>) -> Self {
        Self { title, scale, ticks, dodge: false, margin: 0.0, limits: [None; 2], as_points: false }
    }

    /// Whether its marks are bars.
    pub fn has_bars(&self) -> bool {
        self.scale == Scale::Category && !self.as_points
    }
}

/// Whether a value lies within limits, allowing for the rounding of a change of unit.
pub(crate) fn is_within([low, high]: Limits, value: f64) -> bool {
    let slack = value.abs() * 1e-9;
    low.is_none_or(|low| value + slack >= low) && high.is_none_or(|high| value - slack <= high)
}

/// One entry of the legend.
#[derive(Clone, Debug)]
pub struct Series {
    /// Its name. Empty where the x axis already gives it.
    pub label: String,
    /// Its colour, marker and dash pattern.
    pub style: Style,
}

/// One quantity: a vertical axis, and the panels that share it.
#[derive(Clone, Debug)]
pub struct Row {
    /// The axis's title, with the unit.
    pub title: String,
    /// Linear or logarithmic. A linear axis includes zero, unless its limits leave that out.
    pub scale: Scale,
    /// The ends that the author chose.
    pub limits: Limits,
    /// Where to draw a horizontal reference line, such as at the baseline or at one full core.
    pub reference: Option<f64>,
    /// Whether its metric is a ratio to the baseline.
    pub is_ratio: bool,
    /// The traces of each facet.
    pub panels: Vec<Vec<Trace>>,
}

/// One series in one panel.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Its index in [`Chart::series`].
    pub series: usize,
    /// Its points.
    pub marks: Vec<Mark>,
    /// The continuous segments of its curve.
    pub lines: Vec<Vec<(f64, f64)>>,
}

/// One point or bar, in the units of its axes.
#[derive(Clone, Debug)]
pub struct Mark {
    /// Its position on the x axis.
    pub x: f64,
    /// The estimate.
    pub y: f64,
    /// The ends of its interval.
    pub interval: Option<(f64, f64)>,
    /// The values of individual trials, drawn behind the mark.
    pub trials: Vec<f64>,
    /// Why it is doubtful, in a word. Such a mark is drawn hollow.
    pub doubt: Option<&'static str>,
    /// What it shows on hover.
    pub tooltip: String,
}

impl Chart {
    /// Every mark of every panel.
    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.rows.iter().flat_map(Row::marks)
    }

    /// Removes the marks and trials beyond the limits, and returns how many marks that were. A bar
    /// that is too tall stays, to be drawn cut off.
    pub(crate) fn crop(&mut self) -> usize {
        let before = self.marks().count();
        for Row { limits, panels, reference, .. } in &mut self.rows {
            let of_marks = if self.x.has_bars() { [limits[0], None] } else { *limits };
            *reference = reference.filter(|level| is_within(*limits, *level));
            for Trace { marks, .. } in panels.iter_mut().flatten() {
                marks.retain(|it| is_within(self.x.limits, it.x) && is_within(of_marks, it.y));
                marks.iter_mut().for_each(|it| it.trials.retain(|y| is_within(*limits, *y)));
            }
        }
        before - self.marks().count()
    }

    /// The doubts that its marks carry, each once.
    pub(crate) fn doubts(&self) -> Vec<&'static str> {
        hotcold_model::group::distinct(self.marks().filter_map(|mark| mark.doubt))
    }
}

impl Row {
    /// Every trace of its panels.
    pub fn traces(&self) -> impl Iterator<Item = &Trace> {
        self.panels.iter().flatten()
    }

    /// Every mark of its panels.
    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.traces().flat_map(|trace| &trace.marks)
    }
}

impl Mark {
    /// A mark with no interval, no trials and no doubt.
    pub fn bare(x: f64, y: f64, tooltip: String) -> Self {
        Self { x, y, interval: None, trials: Vec::new(), doubt: None, tooltip }
    }
}
