//! The contents of a figure, as plain data that is independent of runs and of layout.

use hotcold_analysis::verdict::Verdict;
use hotcold_experiment::figure::Scale;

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
    /// The printed width.
    pub width_cm: f64,
    /// The printed height, or `None` to fit the contents.
    pub height_cm: Option<f64>,
    /// The axis that all panels share.
    pub x: XAxis,
    /// The heading of each column of panels. Without facets there is one, and it is empty.
    pub facets: Vec<String>,
    /// The curves, or the bars of a group, in the order of the legend.
    pub series: Vec<Series>,
    /// The quantities drawn.
    pub rows: Vec<Row>,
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
    /// Linear or logarithmic. A linear axis always includes zero.
    pub scale: Scale,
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
    /// A mark whose verdict is not `ok` is drawn hollow.
    pub verdict: Verdict,
    /// What it shows on hover.
    pub tooltip: String,
}

impl Chart {
    /// Every mark of every panel.
    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.rows.iter().flat_map(Row::marks)
    }

    /// The verdicts other than `ok` that its marks carry, worst first.
    pub(crate) fn verdicts(&self) -> Vec<Verdict> {
        let present = |verdict: &Verdict| self.marks().any(|mark| mark.verdict == *verdict);
        Verdict::ALL.iter().copied().filter(|v| *v != Verdict::Ok).filter(present).collect()
    }
}

impl Row {
    pub(crate) fn traces(&self) -> impl Iterator<Item = &Trace> {
        self.panels.iter().flatten()
    }

    /// Every mark of its panels.
    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.traces().flat_map(|trace| &trace.marks)
    }
}

impl Mark {
    /// A mark with no interval, no trials and the verdict `ok`.
    pub fn bare(x: f64, y: f64, tooltip: String) -> Self {
        Self { x, y, interval: None, trials: Vec::new(), verdict: Verdict::Ok, tooltip }
    }
}
