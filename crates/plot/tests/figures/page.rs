//! A drawing, read back from its SVG by an independent parser.

use hotcold_chart::{Drawing, Format};
use resvg::usvg::{Group, Node, Options, Rect, Tree};

pub struct Page {
    pub name: String,
    pub svg: String,
    pub lines: Vec<String>,
    pub tooltips: Vec<String>,
}

impl Page {
    pub fn read(drawing: &Drawing) -> Self {
        let svg = String::from_utf8(drawing.encode(Format::Svg).unwrap()).unwrap();
        let document = roxmltree::Document::parse(&svg).unwrap();
        let contents = |tag: &str| {
            let nodes = document.descendants().filter(|node| node.has_tag_name(tag));
            nodes.map(|node| node.text().unwrap().to_owned()).collect()
        };
        let (lines, tooltips) = (contents("text"), contents("title"));
        check_layout(&drawing.name, &svg);
        Self { name: drawing.name.clone(), svg, lines, tooltips }
    }

    /// Asserts that these words are on the page, wherever its lines break.
    #[track_caller]
    pub fn says(&self, phrases: &[&str]) {
        let text = self.lines.join(" ");
        for phrase in phrases {
            assert!(text.contains(phrase), "{} lacks `{phrase}`: {text}", self.name);
        }
    }

    pub fn has_line(&self, line: &str) -> bool {
        self.lines.iter().any(|other| other == line)
    }

    /// How many points each curve of this colour joins, the legend's sample last.
    pub fn curves(&self, colour: &str) -> Vec<usize> {
        let stroke = format!(r#"stroke="{colour}" stroke-width="12""#);
        let curves = self.svg.lines().filter(|line| line.contains(&stroke));
        curves.map(|line| line.matches(',').count()).collect()
    }
}

fn inked_texts(group: &Group, found: &mut Vec<(String, Rect)>) {
    for node in group.children() {
        match node {
            Node::Group(group) => inked_texts(group, found),
            Node::Text(text) => {
                let ink = text.flattened().bounding_box().transform(text.abs_transform()).unwrap();
                found.push((text.chunks()[0].text().to_owned(), ink));
            }
            _ => (),
        }
    }
}

fn check_layout(name: &str, svg: &str) {
    let mut options = Options::default();
    for font in [dejavu::sans::regular(), dejavu::sans::bold()] {
        options.fontdb_mut().load_font_data(font.into());
    }
    let tree = Tree::from_str(svg, &options).unwrap();
    let (size, mut texts) = (tree.size(), Vec::new());
    inked_texts(tree.root(), &mut texts);
    assert!(texts.len() > 4, "{name} has almost no text");
    for (index, (text, ink)) in texts.iter().enumerate() {
        let inside = ink.right() <= size.width() && ink.bottom() <= size.height();
        assert!(inside && ink.left() >= 0.0 && ink.top() >= 0.0, "{name}: `{text}` is cut off");
        for (other, other_ink) in &texts[..index] {
            assert!(ink.intersect(other_ink).is_none(), "{name}: `{text}` overlaps `{other}`");
        }
    }
}
