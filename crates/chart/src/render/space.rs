//! Places small labels inside a panel, clear of the markers and of each other.

use super::font::{Font, SMALL};
use super::svg::{Anchor, Svg};

type Pair = (i32, i32);

pub struct Space<'a> {
    svg: &'a Svg,
    corner: Pair,
    size: Pair,
    /// The occupied boxes, each as its centre and half its size.
    taken: Vec<(Pair, Pair)>,
}

impl<'a> Space<'a> {
    pub fn new(svg: &'a Svg, corner: Pair, size: Pair) -> Self {
        Self { svg, corner, size, taken: Vec::new() }
    }

    pub fn take(&mut self, middle: Pair, half: Pair) {
        self.taken.push((middle, half));
    }

    fn is_free(&self, (x, y): Pair, half: Pair) -> bool {
        let inside = |at: i32, half: i32, length: i32| half <= at && at + half <= length;
        let touches = |(other, reach): &(Pair, Pair)| {
            (x - other.0).abs() < half.0 + reach.0 && (y - other.1).abs() < half.1 + reach.1
        };
        inside(x - self.corner.0, half.0, self.size.0)
            && inside(y - self.corner.1, half.1, self.size.1)
            && !self.taken.iter().any(touches)
    }

    /// Writes a bar's value above it, where the layout has reserved room.
    pub fn above(&mut self, label: &str, (x, y): Pair, upright: bool) {
        let (along, across) = (SMALL.width(label) / 2, SMALL.size / 2);
        let half = if upright { (across, along) } else { (along, across) };
        let middle = (x, y - half.1);
        self.take(middle, half);
        if upright {
            self.svg.upright_text(label, SMALL, middle, Anchor::Middle);
        } else {
            self.svg.text(label, SMALL, middle, Anchor::Middle);
        }
    }

    /// Writes a label on the first free side of a point. If no side is free, the label is omitted,
    /// and only the tooltip gives the information.
    pub fn beside(&mut self, label: &str, font: Font, (x, y): Pair, distance: i32) {
        let half = (font.width(label) / 2 + 2, font.size * 4 / 10);
        let (dx, dy) = (distance + half.0, distance + half.1);
        let sides = [
            (dx, half.1),
            (dx, dy),
            (-dx, half.1),
            (0, dy),
            (dx, -dy),
            (0, -dy),
            (-dx, -dy),
            (-dx, dy),
        ];
        let mut places = sides.into_iter().map(|(dx, dy)| (x + dx, y + dy));
        if let Some(middle) = places.find(|middle| self.is_free(*middle, half)) {
            self.take(middle, half);
            self.svg.text(label, font, middle, Anchor::Middle);
        }
    }
}
