//! Lays out the panels, leaving room for their labels.

use hotcold_model::appearance::Scale;

use super::bars::Bars;
use super::font::{BODY, HEADING, TICK};
use super::ruler::Ruler;
use super::svg::PT;
use crate::chart::{Chart, Row};

pub const TICK_LENGTH: i32 = 25;
/// The minimum width of a facet, and of a panel with its own y axis.
const MIN_FACET: i32 = 75 * PT;
const MIN_PANEL: i32 = 170 * PT;
const FACET_GAP: i32 = 9 * PT;
const ROW_GAP: i32 = 8 * PT;

/// A panel's position. `left` and `top` run from the grid's top left corner to the top left corner
/// of the panel's data area.
pub struct Cell {
    pub row: usize,
    pub facet: usize,
    pub left: i32,
    pub top: i32,
    pub heading: Vec<String>,
    /// The lines of the y axis's title, and their left edge. `None` if the panel shares its
    /// neighbour's axis.
    pub y_title: Option<(Vec<String>, i32)>,
    pub labels_x: bool,
}

pub struct Grid {
    pub cells: Vec<Cell>,
    /// The size of every panel's data area.
    pub panel: (i32, i32),
    pub x: Ruler,
    /// One for each of the chart's rows.
    pub y: Vec<Ruler>,
    pub bars: Option<Bars>,
    /// The lines of the x axis's title, and the top centre of each place where it is drawn.
    pub x_title: (Vec<String>, Vec<(i32, i32)>),
    pub height: i32,
}

/// The row and facet of each panel, line by line.
pub fn arrange(chart: &Chart, width: i32) -> Vec<Vec<(usize, usize)>> {
    let (rows, facets) = (chart.rows.len(), chart.facets.len());
    if facets == 1 {
        let columns = if rows >= 4 && width >= 2 * MIN_PANEL { 2 } else { 1 };
        let panels: Vec<_> = (0..rows).map(|row| (row, 0)).collect();
        return panels.chunks(columns).map(Vec::from).collect();
    }
    let least = if chart.x.scale == Scale::Category { 2 * MIN_FACET } else { MIN_FACET };
    let most = (width / least).max(1) as usize;
    let columns = facets.div_ceil(facets.div_ceil(most));
    let line = |row, first: usize| (first..facets.min(first + columns)).map(|f| (row, f)).collect();
    (0..facets)
        .step_by(columns)
        .flat_map(|first| (0..rows).map(move |row| line(row, first)))
        .collect()
}

/// The title of a row's axis. A log scale is named, because readers assume a linear one.
fn y_title(row: &Row, height: i32) -> Vec<String> {
    let scale = if row.scale == Scale::Log { ", log\u{a0}scale" } else { "" };
    BODY.wrap(&format!("{}{scale}", row.title), height + ROW_GAP / 2, 4)
}

impl Grid {
    pub fn new(chart: &Chart, width: i32, height: i32) -> Self {
        let lines = arrange(chart, width);
        let columns = lines.first().map_or(1, Vec::len) as i32;
        let titles: Vec<_> = chart.rows.iter().map(|row| y_title(row, height)).collect();
        let title_width = titles.iter().map(|lines| BODY.height(lines)).max().unwrap_or(0);
        let shares_y = chart.facets.len() > 1;
        let rulers = |bars: Option<&Bars>| -> Vec<Ruler> {
            let headroom = |row| {
                bars.filter(|_| chart.x.has_bars()).map_or(0, |it| it.headroom(row)).max(3 * PT)
            };
            chart
                .rows
                .iter()
                .map(|row| Ruler::vertical(row, chart.x.limits, height, headroom(row)))
                .collect()
        };
        // Headroom can only remove ticks, so their labels can be measured before the bars are laid
        // out.
        let labels = rulers(None).into_iter().flat_map(|ruler| ruler.ticks);
        let label_width = labels.map(|(_, label)| TICK.width(&label)).max().unwrap_or(0);
        let margin = title_width + 3 * PT + label_width + 2 * TICK_LENGTH;
        let gap = if shares_y { FACET_GAP } else { FACET_GAP + margin };
        let panel_width = ((width - margin - gap * (columns - 1)) / columns).max(10 * PT);
        let bars = (chart.x.scale == Scale::Category).then(|| Bars::new(chart, panel_width));

        let mut grid = Self {
            cells: Vec::new(),
            panel: (panel_width, height),
            x: Ruler::horizontal(chart, panel_width),
            y: rulers(bars.as_ref()),
            bars,
            x_title: Default::default(),
            height: 0,
        };
        let left = |column: usize| margin + (panel_width + gap) * column as i32;
        for (index, line) in lines.iter().enumerate() {
            let cells = line.iter().enumerate().map(|(column, &(row, facet))| {
                let below = lines.get(index + 1).and_then(|line| line.get(column));
                let heading = if row == 0 { chart.facets[facet].as_str() } else { "" };
                let title_left = left(column) - margin + title_width - BODY.height(&titles[row]);
                Cell {
                    row,
                    facet,
                    left: left(column),
                    top: 0,
                    heading: HEADING.wrap_name(heading, panel_width, 4),
                    y_title: (column == 0 || !shares_y).then(|| (titles[row].clone(), title_left)),
                    labels_x: grid.bars.is_none() || below.is_none_or(|below| below.1 != facet),
                }
            });
            grid.add_line(cells.collect());
        }
        let (copies, span) = if shares_y { (1, width - margin) } else { (columns, panel_width) };
        // A column that ends early has no room for the title.
        let copies = (copies as usize).min(lines.last().map_or(1, Vec::len));
        let middles = (0..copies).map(|column| (left(column) + span / 2, grid.height));
        grid.x_title = (BODY.wrap(&chart.x.title, span, 3), middles.collect());
        grid.height += BODY.height(&grid.x_title.0);
        grid
    }

    fn add_line(&mut self, cells: Vec<Cell>) {
        let heading = cells.iter().map(|cell| HEADING.height(&cell.heading)).max().unwrap_or(0);
        let top = self.height + ROW_GAP + heading;
        let labels = match &self.bars {
            Some(_) if !cells.iter().any(|cell| cell.labels_x) => 0,
            Some(bars) => bars.label_height() + 2 * TICK_LENGTH,
            None => TICK.size + 2 * TICK_LENGTH,
        };
        self.height = top + self.panel.1 + labels;
        self.cells.extend(cells.into_iter().map(|cell| Cell { top, ..cell }));
    }
}
