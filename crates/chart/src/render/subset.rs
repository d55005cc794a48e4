//! A TrueType font of a few glyphs, small enough to embed in each figure.

use subsetter::GlyphRemapper;
use ttf_parser::{Face, RawFace, Tag};

/// The font with only these characters, which are in ascending order. Missing if it has none of them.
pub fn subset(face: &Face<'_>, characters: impl Iterator<Item = char>) -> Option<Vec<u8>> {
    let mut kept = GlyphRemapper::new();
    let glyphs =
        Vec::from_iter(characters.filter_map(|c| Some((c, kept.remap(face.glyph_index(c)?.0)))));
    glyphs.first()?;
    let outlines = subsetter::subset(face.raw_face().data, 0, &kept).ok()?;
    let outlines = RawFace::parse(&outlines, 0).ok()?;
    // The subsetter is made for PDF, and drops two tables that browsers insist on.
    let (map, metrics) = (character_map(&glyphs), Tag::from_bytes(b"OS/2"));
    let mut tables =
        vec![(Tag::from_bytes(b"cmap"), &map[..]), (metrics, face.raw_face().table(metrics)?)];
    for record in outlines.table_records {
        tables.push((record.tag, outlines.table(record.tag)?));
    }
    tables.sort();
    Some(file(&tables))
}

/// A `cmap` table with one subtable of format 12, for Windows (3) and all of Unicode (10).
fn character_map(glyphs: &[(char, u16)]) -> Vec<u8> {
    let count = glyphs.len() as u32;
    let header = [1, 3 << 16 | 10, 12, 12 << 16, 16 + 12 * count, 0, count];
    let ranges = glyphs.iter().flat_map(|&(c, glyph)| [c.into(), c.into(), glyph.into()]);
    header.into_iter().chain(ranges).flat_map(u32::to_be_bytes).collect()
}

/// OpenType's table directory, and then the tables.
fn file(tables: &[(Tag, &[u8])]) -> Vec<u8> {
    let count = tables.len() as u32;
    let search_range = 16 << count.ilog2();
    let mut directory = vec![
        1 << 16,
        count << 16 | search_range,
        count.ilog2() << 16 | (16 * count - search_range),
    ];
    let mut body = Vec::new();
    for (tag, table) in tables {
        let start = body.len();
        body.extend_from_slice(table);
        body.resize(body.len().next_multiple_of(4), 0);
        let words = body[start..].as_chunks().0.iter().copied().map(u32::from_be_bytes);
        let offset = 12 + 16 * count + start as u32;
        directory.extend([tag.0, words.fold(0, u32::wrapping_add), offset, table.len() as u32]);
    }
    directory.into_iter().flat_map(u32::to_be_bytes).chain(body).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subset_has_the_shapes_of_its_own_characters_and_no_others() {
        let whole = Face::parse(dejavu::sans::regular(), 0).unwrap();
        let bytes = subset(&whole, "%aµé中😀".chars()).unwrap();
        let part = Face::parse(&bytes, 0).unwrap();
        let shape = |face: &Face<'_>, c| {
            face.glyph_index(c).map(|it| (face.glyph_bounding_box(it), face.glyph_hor_advance(it)))
        };
        assert!(
            "%aµé😀"
                .chars()
                .all(|c| shape(&part, c).is_some() && shape(&part, c) == shape(&whole, c))
        );
        assert_eq!((shape(&part, 'b'), shape(&part, '中')), (None, None));
    }
}
