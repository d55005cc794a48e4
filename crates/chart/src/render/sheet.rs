//! A page of fixed width with words above and below a picture of known height.

use hotcold_model::{Context, Problem};

use super::font::{BODY, CAPTION, TITLE, WARNING};
use super::pen::{DrawResult, Pen};
use super::svg::Anchor;
use super::{CM, GAP, MARGIN, Paragraph};
use crate::profile::Captions;

/// The width of the picture.
pub const WIDTH: i32 = (17.0 * CM) as i32 - 2 * MARGIN;

/// Returns the SVG document. `draw` gets the picture's top left corner.
pub fn sheet(
    words: &Captions,
    height: i32,
    draw: impl FnOnce(&Pen, (i32, i32)) -> DrawResult,
) -> Result<String, Problem> {
    let warnings = words.warnings.join(" ");
    let head = [(TITLE, &words.title), (BODY, &words.subtitle), (WARNING, &warnings)];
    let head = head.map(|(font, text)| (font, font.wrap(text, WIDTH, 6)));
    let foot =
        Vec::from_iter(words.caption.iter().map(|it| (CAPTION, CAPTION.wrap(it, WIDTH, 40))));
    let text: i32 = head.iter().chain(&foot).map(|(font, lines)| font.height(lines)).sum();
    let pen = Pen::new((WIDTH + 2 * MARGIN, 2 * MARGIN + 2 * GAP + text + height));
    let write = |top: i32, (font, lines): &Paragraph| {
        pen.svg.lines(lines, *font, (MARGIN, top), Anchor::Start)
    };
    let top = head.iter().fold(MARGIN, write) + GAP;
    draw(&pen, (MARGIN, top)).cannot("draw a figure")?;
    foot.iter().fold(top + height + GAP, write);
    Ok(pen.svg.document(&words.title, 1.0))
}
