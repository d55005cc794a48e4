//! The backend that plotters draws on.
//!
//! plotters' own SVG backend has no dashes, no tooltips and no true text widths. Its coordinates
//! are whole numbers, so the unit here is a tenth of a point.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;

use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
};

use super::font::{self, FAMILY, Font, TICK, is_right_to_left, printable};

pub const PT: i32 = 10;

/// Which part of a line of text is aligned with its position.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// A handle on one document. plotters owns a clone.
#[derive(Clone)]
pub struct Svg {
    size: (i32, i32),
    body: Rc<RefCell<String>>,
    /// The characters used in the regular and in the bold face.
    used: Rc<RefCell<[BTreeSet<char>; 2]>>,
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn paint(property: &str, colour: BackendColor) -> String {
    let (red, green, blue) = colour.rgb;
    let solid = format!(r##"{property}="#{red:02x}{green:02x}{blue:02x}""##);
    if colour.alpha < 1.0 {
        format!(r#"{solid} {property}-opacity="{}""#, colour.alpha)
    } else {
        solid
    }
}

fn points(path: impl IntoIterator<Item = BackendCoord>) -> String {
    path.into_iter().map(|(x, y)| format!("{x},{y}")).collect::<Vec<_>>().join(" ")
}

impl Svg {
    pub fn new(size: (i32, i32)) -> Self {
        Self { size, body: Rc::default(), used: Rc::default() }
    }

    fn push(&self, element: &str) {
        self.body.borrow_mut().extend([element, "\n"]);
    }

    fn group<T>(&self, opening: &str, draw: impl FnOnce() -> T) -> T {
        self.push(opening);
        let drawn = draw();
        self.push("</g>");
        drawn
    }

    /// Gives one tooltip to everything that `draw` draws.
    pub fn with_tooltip<T>(&self, tooltip: &str, draw: impl FnOnce() -> T) -> T {
        let lines: Vec<String> = tooltip.lines().map(escaped).collect();
        self.group(&format!(r#"<g class="mark"><title>{}</title>"#, lines.join("\n")), draw)
    }

    pub fn with_dash<T>(&self, dash: &[u8], draw: impl FnOnce() -> T) -> T {
        if dash.is_empty() {
            return draw();
        }
        let lengths: Vec<String> = dash.iter().map(u8::to_string).collect();
        self.group(&format!(r#"<g stroke-dasharray="{}">"#, lengths.join(" ")), draw)
    }

    /// A line of which only the part within a box shows. plotters would bend it at the page's edge.
    pub fn clipped_line(
        &self,
        [(x, y), (width, height)]: [BackendCoord; 2],
        path: impl IntoIterator<Item = BackendCoord>,
        style: &impl BackendStyle,
    ) -> DrawResult {
        let place = format!(r#"x="{x}" y="{y}" width="{width}" height="{height}""#);
        self.push(&format!(r#"<svg {place} viewBox="{x} {y} {width} {height}">"#));
        self.clone().draw_path(path, style)?;
        self.push("</svg>");
        Ok(())
    }

    /// One line of text, centred vertically on `y`.
    pub fn text(&self, text: &str, font: Font, (x, y): BackendCoord, anchor: Anchor) {
        self.set(text, font, anchor, &format!(r#"x="{x}" y="{}""#, y + font.size * 35 / 100));
    }

    /// One line of text, rotated to read upwards and centred horizontally on `x`.
    pub fn upright_text(&self, text: &str, font: Font, (x, y): BackendCoord, anchor: Anchor) {
        let x = x + font.size * 35 / 100;
        self.set(
            text,
            font,
            anchor,
            &format!(r#"x="{x}" y="{y}" transform="rotate(-90 {x} {y})""#),
        );
    }

    /// Writes lines of text from `top` down, and returns the y at which they end.
    pub fn lines(
        &self,
        lines: &[String],
        font: Font,
        (x, top): BackendCoord,
        anchor: Anchor,
    ) -> i32 {
        for (line, index) in lines.iter().zip(0..) {
            self.text(line, font, (x, top + font.leading() * index + font.leading() / 2), anchor);
        }
        top + font.height(lines)
    }

    fn set(&self, text: &str, font: Font, anchor: Anchor, place: &str) {
        if text.is_empty() {
            return;
        }
        self.used.borrow_mut()[usize::from(font.bold)].extend(printable(text).chars());
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => r#" text-anchor="middle""#,
            Anchor::End => r#" text-anchor="end""#,
        };
        let weight = if font.bold { r#" font-weight="bold""# } else { "" };
        // With kerning off, rustybuzz 0.20 leaves right-to-left text reversed, and usvg panics on it.
        let kerning =
            if text.contains(is_right_to_left) { r#" style="font-kerning:auto""# } else { "" };
        let (Font { size, colour, .. }, text) = (font, escaped(text));
        self.push(&format!(
            r##"<text {place} font-size="{size}" fill="#{colour:06x}"{anchor}{weight}{kerning}>{text}</text>"##
        ));
    }

    /// The characters drawn that the font does not have.
    pub fn lacking(&self) -> BTreeSet<char> {
        let used = self.used.borrow();
        let lacking = |bold: bool| {
            used[usize::from(bold)].iter().filter(move |c| !font::has_glyph(**c, bold))
        };
        lacking(false).chain(lacking(true)).copied().collect()
    }

    /// The whole file, printed at `zoom` times the size that it was laid out in.
    pub fn document(&self, title: &str, zoom: f64) -> String {
        let (width, height) = self.size;
        let [width_pt, height_pt] =
            [width, height].map(|length| (f64::from(length) * zoom).round() / f64::from(PT));
        let face = |bold: bool| font::embedded(bold, &self.used.borrow()[usize::from(bold)]);
        let faces: String = [false, true].into_iter().filter_map(face).collect();
        let (label, body) = (escaped(title).replace('"', "&quot;"), self.body.borrow());
        // Kerning is off so that every viewer renders text at the width that was measured.
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width_pt}pt" height="{height_pt}pt" viewBox="0 0 {width} {height}" role="img" aria-label="{label}">
<style>{faces}</style>
<rect width="{width}" height="{height}" fill="#ffffff"/>
<g font-family="'{FAMILY}', Verdana, sans-serif" style="font-kerning:none" text-rendering="geometricPrecision" stroke-linejoin="round">
{body}</g>
</svg>
"##
        )
    }

    fn shape(&self, shape: &str, style: &impl BackendStyle, fill: bool) -> DrawResult {
        let (colour, width) = (style.color(), style.stroke_width());
        if fill {
            self.push(&format!("<{shape} {}/>", paint("fill", colour)));
        } else if colour.alpha > 0.0 {
            let stroke = paint("stroke", colour);
            self.push(&format!(r#"<{shape} fill="none" {stroke} stroke-width="{width}"/>"#));
        }
        Ok(())
    }
}

type DrawResult<T = ()> = Result<T, DrawingErrorKind<Infallible>>;

impl DrawingBackend for Svg {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        (self.size.0 as u32, self.size.1 as u32)
    }

    fn ensure_prepared(&mut self) -> DrawResult {
        Ok(())
    }

    fn present(&mut self) -> DrawResult {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> DrawResult {
        self.draw_rect((x, y), (x + 1, y + 1), &colour, true)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> DrawResult {
        self.draw_path([from, to], style)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        (left, top): BackendCoord,
        (right, bottom): BackendCoord,
        style: &S,
        fill: bool,
    ) -> DrawResult {
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom)];
        self.shape(&format!(r#"polygon points="{}""#, points(corners)), style, fill)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        path: I,
        style: &S,
    ) -> DrawResult {
        self.shape(&format!(r#"polyline points="{}""#, points(path)), style, false)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        corners: I,
        style: &S,
    ) -> DrawResult {
        self.shape(&format!(r#"polygon points="{}""#, points(corners)), style, true)
    }

    fn draw_circle<S: BackendStyle>(
        &mut self,
        (x, y): BackendCoord,
        radius: u32,
        style: &S,
        fill: bool,
    ) -> DrawResult {
        self.shape(&format!(r#"circle cx="{x}" cy="{y}" r="{radius}""#), style, fill)
    }

    /// plotters uses this only for tick labels.
    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        (x, y): BackendCoord,
    ) -> DrawResult {
        let anchor = match style.anchor().h_pos {
            HPos::Left => Anchor::Start,
            HPos::Center => Anchor::Middle,
            HPos::Right => Anchor::End,
        };
        let y = match style.anchor().v_pos {
            VPos::Top => y + TICK.size * 35 / 100,
            VPos::Center => y,
            VPos::Bottom => y - TICK.size * 35 / 100,
        };
        self.text(text, TICK, (x, y), anchor);
        Ok(())
    }

    fn estimate_text_size<S: BackendTextStyle>(&self, text: &str, _: &S) -> DrawResult<(u32, u32)> {
        Ok((TICK.width(text) as u32, TICK.size as u32))
    }
}
