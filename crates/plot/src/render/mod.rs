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
mod svg;
mod ticks;

use hotcold_model::{Context, Problem, text};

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
const MIN_PANEL_HEIGHT: i32 = 55 * PT;

type Paragraph = (Font, Vec<String>);

struct Page {
    head: Vec<Paragraph>,
    legend: Legend,
    grid: Grid,
    foot: Vec<Paragraph>,
}

/// Returns the SVG document, and notes on anything that could not be drawn as asked.
pub fn render(chart: &Chart) -> Result<(String, Vec<String>), Problem> {
    let width = (chart.width_cm * CM).round() as i32;
    let asked = chart.height_cm.map(|cm| (cm * CM).round() as i32);
    let page = Page::new(chart, width - 2 * MARGIN, asked);
    let pen = Pen::new((width, page.height().max(asked.unwrap_or(0))));
    page.draw(chart, &pen).cannot("draw a figure")?;

    let mut notes = Vec::new();
    if asked.is_some_and(|asked| page.height() > asked) {
        let needed = text::rounded(f64::from(page.height()) / CM);
        notes.push(format!("its contents need a `height` of {needed} cm, so it has that"));
    }
    let lacking: String = pen.svg.lacking().into_iter().take(10).collect();
    if !lacking.is_empty() {
        notes.push(format!("the font lacks `{lacking}`, which PNG and PDF show as boxes"));
    }
    Ok((pen.svg.document(&chart.title), notes))
}

impl Page {
    fn new(chart: &Chart, width: i32, asked_height: Option<i32>) -> Self {
        let paragraph = |font: Font, text: &str, most| (font, font.wrap(text, width, most));
        let title = if width < 300 * PT { Font { size: 85, ..TITLE } } else { TITLE };
        let mut head = vec![paragraph(title, &chart.title, 4), paragraph(BODY, &chart.subtitle, 4)];
        head.push(paragraph(WARNING, &chart.warnings.join(" "), 8));

        let lines = grid::arrange(chart, width);
        let (count, columns) =
            (lines.len().max(1) as i32, lines.first().map_or(1, Vec::len) as i32);
        let mut panel_height = match count {
            1 => {
                (width * 55 / 100 / columns).clamp(width * 36 / 100, width * 45 / 100).max(135 * PT)
            }
            _ => (width * 58 / 100 / columns).min(width * 33 / 100).max(105 * PT),
        };
        let mut page = Self {
            head,
            legend: Legend::new(chart, width),
            grid: Grid::new(chart, width, panel_height),
            foot: chart.caption.iter().map(|text| paragraph(CAPTION, text, 40)).collect(),
        };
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
        2 * MARGIN + 2 * GAP + text + self.legend.height + self.grid.height
    }

    fn draw(&self, chart: &Chart, pen: &Pen) -> DrawResult {
        let write = |top: i32, (font, lines): &Paragraph| {
            pen.svg.lines(lines, *font, (MARGIN, top), Anchor::Start)
        };
        let top = self.head.iter().fold(MARGIN, write) + GAP;
        self.legend.draw(pen, (MARGIN, top))?;
        let (grid, top) = (&self.grid, top + self.legend.height);
        for cell in &grid.cells {
            Panel { pen, chart, grid, cell, corner: (MARGIN + cell.left, top + cell.top) }
                .draw()?;
        }
        let (x_title, places) = &grid.x_title;
        for (x, y) in places {
            pen.svg.lines(x_title, BODY, (MARGIN + x, top + y), Anchor::Middle);
        }
        self.foot.iter().fold(top + grid.height + GAP, write);
        pen.page.present()
    }
}
