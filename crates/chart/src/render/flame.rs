//! A differential flame graph, which grows downwards.
//!
//! Each function counts at the larger of its two times, so what only one side does is still seen.

use hotcold_model::{Problem, text};
use plotters::prelude::*;

use super::font::{Font, SMALL};
use super::sheet::{WIDTH, sheet};
use super::svg::{Anchor, PT};
use crate::profile::{Captions, Flame};

const ROW: i32 = 9 * PT;
const LABEL: Font = Font { size: 56, ..SMALL };
const MAX_ROWS: i32 = 40;

/// Narrower boxes are left out.
const LEAST_WIDTH: f64 = 2.0 * PT as f64;

const SAME: [f64; 3] = [226.0, 226.0, 226.0];
const DEARER: [f64; 3] = [240.0, 110.0, 80.0];
const CHEAPER: [f64; 3] = [90.0, 160.0, 225.0];

struct Placed<'a> {
    flame: &'a Flame,
    row: i32,
    start: f64,
    width: f64,
}

/// The time that a box is wide: that of its callees, and the larger of its own two times.
fn extent(flame: &Flame) -> f64 {
    let own =
        |side: usize| flame.ns[side] - flame.callees.iter().map(|it| it.ns[side]).sum::<f64>();
    own(0).max(own(1)) + flame.callees.iter().map(extent).sum::<f64>()
}

fn place<'a>(placed: Placed<'a>, boxes: &mut Vec<Placed<'a>>) {
    let Placed { flame, row, mut start, width } = placed;
    if width < LEAST_WIDTH || width.is_nan() || row == MAX_ROWS {
        return;
    }
    boxes.push(placed);
    let sizes = Vec::from_iter(flame.callees.iter().map(extent));
    let scale = width / extent(flame);
    for (callee, size) in flame.callees.iter().zip(sizes) {
        place(Placed { flame: callee, row: row + 1, start, width: size * scale }, boxes);
        start += size * scale;
    }
}

fn colour([before, after]: [f64; 2]) -> RGBColor {
    let (strength, full) =
        ((after - before).abs() / after.max(before), if after > before { DEARER } else { CHEAPER });
    let [red, green, blue] =
        [0, 1, 2].map(|it| (SAME[it] + (full[it] - SAME[it]) * strength) as u8);
    RGBColor(red, green, blue)
}

/// `sides` names the reference and the other side.
pub fn flame(words: &Captions, root: &Flame, sides: &[String; 2]) -> Result<String, Problem> {
    let mut boxes = Vec::new();
    place(Placed { flame: root, row: 0, start: 0.0, width: WIDTH.into() }, &mut boxes);
    let rows = boxes.iter().map(|it| it.row + 1).max().unwrap_or(0);
    sheet(words, rows * ROW, |pen, (left, top)| {
        for Placed { flame: Flame { name, ns, .. }, row, start, width } in boxes {
            let (x, end, y) = (left + start as i32, left + (start + width) as i32, top + row * ROW);
            let times = [0, 1].map(|side| {
                format!("{}: {} {}", sides[side], text::rounded(ns[side]), words.unit.name())
            });
            pen.svg.with_tooltip(&format!("{name}\n{}", times.join("\n")), || {
                let corners = [(x, y), (end - PT / 2, y + ROW - PT / 2)];
                let drawn = pen.page.draw(&Rectangle::new(corners, colour(*ns).filled()));
                let room = end - x - 3 * PT;
                let whole = format!("{name} {}", text::signed(ns[1] - ns[0]));
                let label = if LABEL.width(&whole) <= room { &whole } else { name };
                if room >= LABEL.width("abc…") {
                    let label = LABEL.wrap(label, room, 1).concat();
                    pen.svg.text(&label, LABEL, (x + 3 * PT / 2, y + ROW / 2), Anchor::Start);
                }
                drawn
            })?;
        }
        Ok(())
    })
}
