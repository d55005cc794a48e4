//! Text: measured, wrapped and embedded in DejaVu Sans, so that no system font is needed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ttf_parser::Face;

use super::subset::subset;

pub const FAMILY: &str = "DejaVu Sans";

/// A size, a weight and a colour. The size is in tenths of a point, like all lengths here.
#[derive(Clone, Copy, Debug)]
pub struct Font {
    pub size: i32,
    pub bold: bool,
    pub colour: u32,
}

pub const BODY: Font = Font { size: 80, bold: false, colour: 0x1A1A1A };
pub const TITLE: Font = Font { size: 100, bold: true, ..BODY };
pub const TICK: Font = Font { size: 75, ..BODY };
pub const HEADING: Font = Font { bold: true, ..TICK };
pub const SMALL: Font = Font { size: 62, ..BODY };
pub const CAPTION: Font = Font { size: 64, colour: 0x4D4D4D, ..BODY };
pub const WARNING: Font = Font { size: 70, bold: true, colour: 0xA50F15 };

fn file(bold: bool) -> &'static [u8] {
    if bold { dejavu::sans::bold() } else { dejavu::sans::regular() }
}

fn face(bold: bool) -> &'static Face<'static> {
    static FACES: LazyLock<[Face<'static>; 2]> = LazyLock::new(|| {
        [false, true].map(|bold| Face::parse(file(bold), 0).expect("the built-in font is valid"))
    });
    &FACES[usize::from(bold)]
}

pub fn has_glyph(c: char, bold: bool) -> bool {
    face(bold).glyph_index(c).is_some()
}

/// Whether the character is from a block of right-to-left scripts, or is the right-to-left mark.
pub fn is_right_to_left(c: char) -> bool {
    matches!(
        u32::from(c),
        0x590..=0x8FF | 0x200F | 0xFB1D..=0xFDFF | 0xFE70..=0xFEFF | 0x10800..=0x10FFF | 0x1E800..=0x1EFFF
    )
}

/// The text on one line, without characters that XML forbids or that change the text direction.
pub fn printable(text: &str) -> String {
    let separates = |c: char| {
        c.is_control()
            || matches!(c, ' ' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{FFFE}' | '\u{FFFF}')
    };
    text.split(separates).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A CSS rule that embeds the glyphs of these characters. Without it, a viewer substitutes its own
/// font.
pub fn embedded(bold: bool, used: &BTreeSet<char>) -> Option<String> {
    Some(format!(
        "@font-face{{font-family:'{FAMILY}';font-weight:{};src:url(data:font/ttf;base64,{})}}",
        if bold { "bold" } else { "normal" },
        BASE64_STANDARD.encode(subset(face(bold), used.iter().copied())?)
    ))
}

impl Font {
    /// The distance from one line to the next.
    pub fn leading(self) -> i32 {
        self.size * 13 / 10
    }

    pub fn height(self, lines: &[String]) -> i32 {
        self.leading() * lines.len() as i32
    }

    fn advance(self, c: char) -> f64 {
        let face = face(self.bold);
        let units = face.glyph_index(c).and_then(|glyph| face.glyph_hor_advance(glyph));
        // Viewers take a missing glyph from another font, where it may be as wide as an emoji.
        let ems = units.map_or(1.25, |units| f64::from(units) / f64::from(face.units_per_em()));
        ems * f64::from(self.size)
    }

    pub fn width(self, text: &str) -> i32 {
        text.chars().map(|c| self.advance(c)).sum::<f64>().ceil() as i32
    }

    /// The length in bytes of the longest prefix of `text` that fits, but at least one character.
    fn fitting(self, text: &str, width: i32) -> usize {
        let mut used = 0.0;
        let overflows = |(index, c): &(usize, char)| {
            used += self.advance(*c);
            *index > 0 && used > f64::from(width)
        };
        text.char_indices().find(overflows).map_or(text.len(), |(index, _)| index)
    }

    /// Wraps at spaces if possible, then after hyphens, then anywhere. Text beyond `most` lines is
    /// replaced by `…`.
    pub fn wrap(self, text: &str, width: i32, most: usize) -> Vec<String> {
        let text = printable(text);
        let (mut rest, mut lines) = (text.as_str(), Vec::new());
        while !rest.is_empty() {
            let fits = self.fitting(rest, width);
            if fits < rest.len() && lines.len() + 1 >= most {
                let end = self.fitting(rest, width - self.width("…"));
                lines.push(format!("{}…", rest[..end].trim_end()));
                break;
            }
            let head = &rest[..fits];
            let end = match rest[fits..].chars().next() {
                None | Some(' ') => None,
                _ => head.rfind(' ').or_else(|| head.rfind(['-', '\u{a0}']).map(|at| at + 1)),
            };
            let (line, tail) = rest.split_at(rest.ceil_char_boundary(end.unwrap_or(fits)));
            lines.push(line.trim_end().to_owned());
            rest = tail.trim_start();
        }
        // After wrapping, no-break spaces would only get in the way of searching the text.
        lines.iter().map(|line| line.replace('\u{a0}', " ")).collect()
    }

    /// Like `wrap`, but a name that is too long is cut before its closing remark in brackets. That
    /// remark may be a reason for doubt, such as "(old method)".
    pub fn wrap_name(self, label: &str, width: i32, most: usize) -> Vec<String> {
        let whole = self.wrap(label, width, most);
        let is_cut = |lines: &[String]| lines.last().is_some_and(|line| line.ends_with('…'));
        let parts = label.rsplit_once(" (").filter(|_| label.ends_with(')') && is_cut(&whole));
        let Some((name, remark)) = parts else { return whole };
        let room = self.fitting(name, width * most as i32);
        let ends = name[..room].char_indices().skip(1).map(|(end, _)| end).collect::<Vec<_>>();
        let shortened =
            |end: usize| self.wrap(&format!("{}… ({remark}", &name[..end]), width, most);
        ends.into_iter().rev().map(shortened).find(|lines| !is_cut(lines)).unwrap_or(whole)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lines_break_between_words_first() {
        let width = BODY.width("apache-worker");
        assert_eq!(BODY.wrap("an apache-prefork", width, 3), ["an", "apache-", "prefork"]);
    }

    #[test]
    fn a_long_name_is_cut_before_its_remark() {
        let (label, width) = ("a very long name (old method)", BODY.width("a very… (old method)"));
        assert_eq!(BODY.wrap_name(label, width, 1), ["a very… (old method)"]);
        assert_eq!(BODY.wrap_name(label, 2 * width, 1), [label]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_wraps_within_its_box(text in "(.|[ \\-\u{a0}\n]){0,200}", width in 300..3000, most in 1..5usize) {
            let lines = BODY.wrap(&text, width, most);
            prop_assert!(lines.len() <= most);
            prop_assert!(lines.iter().all(|line| BODY.width(line) <= width));
        }
    }
}
