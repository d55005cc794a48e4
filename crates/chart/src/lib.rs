//! Lays out any chart, and draws it as SVG. PNG and PDF are made from that SVG.
//!
//! It must not know what hotcold measures. It opens no file and needs no system font.
#![forbid(unsafe_code)]

mod chart;
mod encode;
pub mod profile;
mod render;
pub mod style;

use std::collections::HashSet;

use hotcold_model::Problem;

pub use crate::chart::{Chart, Layout, Mark, Row, Series, Trace, Values, XAxis};
pub use crate::encode::Format;
use crate::profile::{Captions, Flame, Stacked};

/// One picture, ready to be encoded.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// The stem of its file: letters, digits, `-` and `_`, and unique within one [`Drawn`].
    pub name: String,
    /// Its heading.
    pub title: String,
    /// The values that it shows.
    pub values: Values,
    svg: String,
}

/// The result of drawing a run's figures.
#[derive(Clone, Debug, Default)]
pub struct Drawn {
    /// The pictures. One figure can give several, or none.
    pub drawings: Vec<Drawing>,
    /// What could not be drawn as asked, and why.
    pub notes: Vec<String>,
}

impl Drawing {
    /// The drawing as the bytes of a file in this format.
    pub fn encode(&self, format: Format) -> Result<Vec<u8>, Problem> {
        format.encode(&self.svg)
    }

    /// The SVG, with its embedded font under another name. Each drawing embeds only the glyphs
    /// that it uses, so drawings that share a page each need a name of their own.
    pub fn svg_with_font_name(&self, name: &str) -> String {
        let rename = |svg: String, before: &str| {
            svg.replace(&format!("{before}'{}'", render::FAMILY), &format!("{before}'{name}'"))
        };
        ["font-family:", "font-family=\""].into_iter().fold(self.svg.clone(), rename)
    }
}

impl Drawn {
    /// Draws a chart, under its own name or, if that is taken, with a number after it.
    pub fn add(&mut self, chart: &Chart) -> Result<(), Problem> {
        let name = self.unused(&chart.name);
        let (svg, notes) = render::render(chart)?;
        self.notes.extend(notes.iter().map(|note| format!("figure `{name}`: {note}")));
        let title = match chart.subtitle.as_str() {
            "" => chart.title.clone(),
            subtitle => format!("{} ({subtitle})", chart.title),
        };
        let (title, values) = (render::printable(&title), chart.values.clone());
        self.drawings.push(Drawing { name, title, values, svg });
        Ok(())
    }

    /// Draws stacked bars.
    pub fn add_stacked(&mut self, words: &Captions, bars: &Stacked) -> Result<(), Problem> {
        render::stacked(words, bars).map(|svg| self.push(words, bars.values(words.unit), svg))
    }

    /// Draws a differential flame graph. `sides` names the reference and the other side.
    pub fn add_flame(
        &mut self,
        words: &Captions,
        root: &Flame,
        sides: &[String; 2],
    ) -> Result<(), Problem> {
        render::flame(words, root, sides).map(|svg| self.push(words, root.values(words.unit), svg))
    }

    fn push(&mut self, words: &Captions, values: Values, svg: String) {
        let (name, title) = (self.unused(&words.name), render::printable(&words.title));
        self.drawings.push(Drawing { name, title, values, svg });
    }

    fn unused(&self, wanted: &str) -> String {
        let words = wanted.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        stem.truncate(stem.floor_char_boundary(200));
        if stem.is_empty() {
            stem = "figure".into();
        }
        // Some file systems ignore case.
        let taken: HashSet<String> =
            self.drawings.iter().map(|drawing| drawing.name.to_lowercase()).collect();
        let (mut name, mut number) = (stem.clone(), 1);
        while taken.contains(&name.to_lowercase()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }
}
