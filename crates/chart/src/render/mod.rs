//! From a chart to SVG: the page, from its title down to its caption.

mod bars;
mod dodge;
mod flame;
mod font;
mod grid;
mod legend;
mod panel;
mod pen;
mod ruler;
mod sheet;
mod space;
mod stacked;
mod subset;
mod svg;
mod ticks;

use hotcold_model::appearance::{DEFAULT_FONT_PT, LegendPlace};
use hotcold_model::{Context, Problem, text};
use plotters::prelude::{Color, Rectangle, WHITE};

pub use self::flame::flame;
use self::font::{BODY, CAPTION, Font, TITLE, WARNING};
pub use self::font::{FAMILY, printable};
use self::grid::Grid;
use self::legend::Legend;
use self::panel::Panel;
use self::pen::{DrawResult, Pen};
pub use self::stacked::stacked;
use self::svg::{Anchor, PT};
use crate::chart::Chart;

const CM: f64 = 72.0 / 2.54 * PT as f64;
const MARGIN: i32 = 4 * PT;
const GAP: i32 = 5 * PT;
/// The distance of a legend inside a panel from the edges of that.
const INSET: i32 = 4 * PT;
const MIN_PANEL_HEIGHT: i32 = 55 * PT;

type Paragraph = (Font, Vec<String>);

struct Page {
    head: Vec<Paragraph>,
    width: i32,
    legend: Legend,
    place: LegendPlace,
    grid: Grid,
    foot: Vec<Paragraph>,
}

/// Returns the SVG document, and notes on anything that could not be drawn as asked.
pub fn render(chart: &Chart) -> Result<(String, Vec<String>), Problem> {
    let (mut chart, mut notes) = (chart.clone(), Vec::new());
    let (cropped, chart) = (chart.crop(), &chart);
    if cropped > 0 {
        notes.push(format!("its limits leave out {}", text::counted(cropped as u64, "point")));
    }
    // Larger text is a smaller page, printed larger.
    let (layout, zoom) = (chart.layout, chart.layout.font_pt / DEFAULT_FONT_PT);
    let length = |cm: f64| (cm * CM / zoom).round() as i32;
    let (width, asked) = (length(layout.width_cm), layout.height_cm.map(length));
    let mut page = Page::new(chart, layout.legend, width - 2 * MARGIN, asked);
    if let Some((x, y)) = page.inset() {
        if x < 0 || y < 0 || page.legend.height + 2 * INSET > page.grid.panel.1 {
            notes.push("the legend does not fit in the panel, so it stands above it".into());
            page = Page::new(chart, LegendPlace::Top, page.width, asked);
        } else if page.is_mark_under_legend(chart, (x, y)) {
            notes.push("the legend covers points; move it, or make room with `y_limits`".into());
        }
    }
    let pen = Pen::new((width, page.height().max(asked.unwrap_or(0))));
    page.draw(chart, &pen).cannot("draw a figure")?;

    if asked.is_some_and(|asked| page.height() > asked) {
        let needed = text::rounded(f64::from(page.height()) * zoom / CM);
        notes.push(format!("its contents need a `height` of {needed} cm, so it has that"));
    }
    let lacking: String = pen.svg.lacking().into_iter().take(10).collect();
    if !lacking.is_empty() {
        notes.push(format!("the font lacks `{lacking}`, which PNG and PDF show as boxes"));
    }
    Ok((pen.svg.document(&chart.title, zoom), notes))
}

impl Page {
    fn new(chart: &Chart, place: LegendPlace, width: i32, asked_height: Option<i32>) -> Self {
        let paragraph = |font: Font, text: &str, most| (font, font.wrap(text, width, most));
        let title = if width < 300 * PT { Font { size: 85, ..TITLE } } else { TITLE };
        let mut head = vec![paragraph(title, &chart.title, 4), paragraph(BODY, &chart.subtitle, 4)];
        head.push(paragraph(WARNING, &chart.warnings.join(" "), 8));

        let foot = chart.caption.iter().map(|text| paragraph(CAPTION, text, 40)).collect();
        let (whole, is_beside) = (width, place == LegendPlace::Right);
        let legend = Legend::new(chart, place, if is_beside { width * 2 / 5 } else { width });
        let width = if is_beside { width - legend.width() - GAP } else { width };

        let lines = grid::arrange(chart, width);
        let (count, columns) =
            (lines.len().max(1) as i32, lines.first().map_or(1, Vec::len) as i32);
        let mut panel_height = match count {
            1 => {
                (width * 55 / 100 / columns).clamp(width * 36 / 100, width * 45 / 100).max(135 * PT)
            }
            _ => (width * 58 / 100 / columns).min(width * 33 / 100).max(105 * PT),
        };
        let grid = Grid::new(chart, width, panel_height);
        let mut page = Self { head, width: whole, legend, place, grid, foot };
        let Some(asked) = asked_height else { return page };
        // A new height rewraps labels, which changes the height again.
        for attempt in 0..4 {
            let spare = (asked - page.height()).div_euclid(count);
            if attempt > 0 && spare >= 0 {
                break;
            }
            panel_height = (panel_height + spare).max(MIN_PANEL_HEIGHT);
            page.grid = Grid::new(chart, width, panel_height);
        }
        page
    }

    fn height(&self) -> i32 {
        let text: i32 = self.head.iter().chain(&self.foot).map(|(font, l)| font.height(l)).sum();
        2 * MARGIN + 2 * GAP + text + self.body_height()
    }

    /// The height of the panels and the legend together.
    fn body_height(&self) -> i32 {
        match self.place {
            LegendPlace::Right => self.grid.height.max(self.legend.height + GAP),
            LegendPlace::Bottom => self.grid.height + GAP + self.legend.height,
            _ if self.inset().is_some() => self.grid.height,
            _ => self.grid.height + self.legend.height,
        }
    }

    /// If the legend is inside the first panel, its distance from that panel's top left corner.
    fn inset(&self) -> Option<(i32, i32)> {
        let right = self.grid.panel.0 - self.legend.width() - INSET;
        let bottom = self.grid.panel.1 - self.legend.height - INSET;
        match self.place {
            LegendPlace::TopLeft => Some((INSET.min(right), INSET)),
            LegendPlace::TopRight => Some((right, INSET)),
            LegendPlace::BottomLeft => Some((INSET.min(right), bottom)),
            LegendPlace::BottomRight => Some((right, bottom)),
            _ => None,
        }
    }

    fn is_mark_under_legend(&self, chart: &Chart, (left, top): (i32, i32)) -> bool {
        let Grid { x, y, panel, .. } = &self.grid;
        chart.rows[0].panels[0].iter().flat_map(|trace| &trace.marks).any(|mark| {
            (left..=left + self.legend.width()).contains(&x.offset(mark.x))
                && (top..=top + self.legend.height).contains(&(panel.1 - y[0].offset(mark.y)))
        })
    }

    fn draw(&self, chart: &Chart, pen: &Pen) -> DrawResult {
        let write = |top: i32, (font, lines): &Paragraph| {
            pen.svg.lines(lines, *font, (MARGIN, top), Anchor::Start)
        };
        let top = self.head.iter().fold(MARGIN, write) + GAP;
        let (grid, legend, bottom) = (&self.grid, &self.legend, top + self.body_height());
        let (legend_at, top) = match (self.place, self.inset().zip(grid.cells.first())) {
            (_, Some(((x, y), first))) => ((MARGIN + first.left + x, top + first.top + y), top),
            (LegendPlace::Right, _) => ((MARGIN + self.width - legend.width(), top + GAP), top),
            (LegendPlace::Bottom, _) => ((MARGIN, bottom - legend.height), top),
            _ => ((MARGIN, top), top + legend.height),
        };
        for cell in &grid.cells {
            Panel { pen, chart, grid, cell, corner: (MARGIN + cell.left, top + cell.top) }
                .draw()?;
        }
        let (x_title, places) = &grid.x_title;
        for (x, y) in places {
            pen.svg.lines(x_title, BODY, (MARGIN + x, top + y), Anchor::Middle);
        }
        if self.inset().is_some() {
            let (x, y) = legend_at;
            let corners = [(x - PT, y - PT), (x + legend.width() + PT, y + legend.height)];
            pen.page.draw(&Rectangle::new(corners, WHITE.mix(0.85).filled()))?;
        }
        legend.draw(pen, legend_at)?;
        self.foot.iter().fold(bottom + GAP, write);
        pen.page.present()
    }
}
