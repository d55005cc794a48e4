//! What legends and panels both draw: markers, and strokes in a series' style.

use std::convert::Infallible;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::svg::Svg;
use crate::style::{Marker, Style};

pub type DrawResult<T = ()> = Result<T, DrawingAreaErrorKind<Infallible>>;

pub const MARKER_RADIUS: i32 = 26;

/// Two handles on the same page: `svg` for text and groups, and plotters' `page` for shapes.
pub struct Pen {
    pub svg: Svg,
    pub page: DrawingArea<Svg, Shift>,
}

pub fn rgb(colour: u32) -> RGBColor {
    let [_, red, green, blue] = colour.to_be_bytes();
    RGBColor(red, green, blue)
}

pub fn line_style(style: &Style) -> ShapeStyle {
    rgb(style.colour).stroke_width(if style.quiet { 8 } else { 12 })
}

impl Pen {
    pub fn new(size: (i32, i32)) -> Self {
        let svg = Svg::new(size);
        Self { page: svg.clone().into_drawing_area(), svg }
    }

    pub fn stroke(&self, path: impl Into<Vec<(i32, i32)>>, style: ShapeStyle) -> DrawResult {
        self.page.draw(&PathElement::new(path, style))
    }

    pub fn marker(
        &self,
        style: &Style,
        (x, y): (i32, i32),
        radius: i32,
        hollow: bool,
    ) -> DrawResult {
        let radius = if style.quiet { radius * 3 / 4 } else { radius };
        let colour = rgb(style.colour);
        let fill = if hollow { WHITE } else { colour }.filled();
        let edge = match style.is_published() {
            true => BLACK.stroke_width(5),
            false => colour.stroke_width(radius.unsigned_abs() * 3 / 10),
        };
        let place = |(degrees, reach): (f64, f64)| {
            let ((sin, cos), reach) = (degrees.to_radians().sin_cos(), reach * f64::from(radius));
            (x + (sin * reach).round() as i32, y - (cos * reach).round() as i32)
        };
        let corners: Vec<(i32, i32)> = outline(style.marker).into_iter().map(place).collect();
        if corners.is_empty() {
            self.page.draw(&Circle::new((x, y), radius * 9 / 10, fill))?;
            return self.page.draw(&Circle::new((x, y), radius * 9 / 10, edge));
        }
        self.page.draw(&Polygon::new(corners.clone(), fill))?;
        self.stroke([&corners[..], &corners[..2]].concat(), edge)
    }

    /// A bar between two corners. A published value's bar is unfilled, with a dashed outline.
    pub fn bar(&self, style: &Style, corners: [(i32, i32); 2], doubtful: bool) -> DrawResult {
        let (tint, dash): (f64, &[u8]) = match (style.is_published(), doubtful) {
            (true, _) => (0.0, &[18, 12]),
            (false, true) => (0.14, &[]),
            (false, false) => (0.5, &[]),
        };
        let colour = rgb(style.colour);
        self.page.draw(&Rectangle::new(corners, WHITE.filled()))?;
        self.page.draw(&Rectangle::new(corners, colour.mix(tint).filled()))?;
        self.svg
            .with_dash(dash, || self.page.draw(&Rectangle::new(corners, colour.stroke_width(7))))
    }
}

/// A marker's corners, each as an angle from the top and a distance from the centre. The distances
/// make all markers look equally large.
fn outline(marker: Marker) -> Vec<(f64, f64)> {
    let around = |times: u8, turn: u16, part: &[(f64, f64)]| {
        let starts = (0..times).map(|n| f64::from(turn) + 360.0 * f64::from(n) / f64::from(times));
        starts.flat_map(|start| part.iter().map(move |(angle, r)| (start + angle, *r))).collect()
    };
    match marker {
        Marker::Circle => Vec::new(),
        Marker::Polygon(corners, turn) => {
            around(corners, turn, &[(0.0, 0.68 + 1.7 / f64::from(corners))])
        }
        Marker::Cross(turn) => around(4, turn, &[(-16.0, 1.15), (16.0, 1.15), (45.0, 0.45)]),
        Marker::Hourglass(turn) => around(2, turn, &[(-42.0, 1.25), (42.0, 1.25), (90.0, 0.15)]),
        Marker::Star(rays) => around(rays, 0, &[(0.0, 1.85), (180.0 / f64::from(rays), 0.72)]),
    }
}
