//! How each series looks.
//!
//! The colours are Okabe and Ito's and Paul Tol's, made for colour-blind readers. No palette can
//! keep ten series apart, least of all in greyscale, so series also differ in marker and dash.

/// The shape at a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// A disc.
    Circle,
    /// A regular polygon with this many corners, turned clockwise by these degrees.
    Polygon(u8, u16),
    /// A thick plus sign, turned by these degrees.
    Cross(u16),
    /// Two triangles tip to tip, turned by these degrees.
    Hourglass(u16),
    /// A star with this many rays. Only published values use stars.
    Star(u8),
}

/// The look of one series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// As `0xRRGGBB`.
    pub colour: u32,
    /// The shape at each point.
    pub marker: Marker,
    /// Alternating lengths of dash and gap, in tenths of a point. Empty for a solid line.
    pub dash: &'static [u8],
    /// Whether the series is drawn thin and behind the others.
    pub quiet: bool,
}

/// A square.
pub const SQUARE: Marker = Marker::Polygon(4, 45);
/// A square on its corner.
pub const DIAMOND: Marker = Marker::Polygon(4, 0);
/// A triangle that points up.
pub const UP: Marker = Marker::Polygon(3, 0);
/// A triangle that points right.
pub const RIGHT: Marker = Marker::Polygon(3, 90);
/// A triangle that points down.
pub const DOWN: Marker = Marker::Polygon(3, 180);
/// A triangle that points left.
pub const LEFT: Marker = Marker::Polygon(3, 270);
/// A pentagon.
pub const PENTAGON: Marker = Marker::Polygon(5, 0);

/// An unbroken line.
pub const SOLID: &[u8] = &[];
/// Long dashes.
pub const LONG: &[u8] = &[65, 20];
/// Short dashes.
pub const SHORT: &[u8] = &[30, 18];
/// A dash and a dot.
pub const DASH_DOT: &[u8] = &[55, 16, 13, 16];
/// A dash and two dots.
pub const DASH_DOTS: &[u8] = &[55, 15, 12, 15, 12, 15];
/// Dots.
pub const DOTS: &[u8] = &[12, 14];

/// The look of an ordinary series.
pub const fn style(colour: u32, marker: Marker, dash: &'static [u8]) -> Style {
    Style { colour, marker, dash, quiet: false }
}

// The lengths of these three arrays are coprime, so every combination is used before one repeats.
const COLOURS: [u32; 7] = [0x004488, 0xBB5566, 0xDDAA33, 0x228833, 0x33BBEE, 0x7744AA, 0x444444];
const DASHES: [&[u8]; 5] = [SOLID, LONG, DASH_DOT, SHORT, DASH_DOTS];
const MARKERS: [Marker; 12] = [
    Marker::Circle,
    SQUARE,
    UP,
    DIAMOND,
    DOWN,
    Marker::Cross(0),
    PENTAGON,
    Marker::Hourglass(0),
    RIGHT,
    Marker::Cross(45),
    LEFT,
    Marker::Hourglass(90),
];
const COMBINATIONS: usize = COLOURS.len() * DASHES.len() * MARKERS.len();

impl Style {
    /// The style for a parameter's value with this index.
    pub fn nth(index: usize) -> Self {
        let dash = DASHES[index % DASHES.len()];
        style(COLOURS[index % COLOURS.len()], MARKERS[index % MARKERS.len()], dash)
    }

    /// A style for each name. That of a name which is not `known` comes from its hash, unless it
    /// would look too much like another.
    pub fn of_names(names: &[String], known: &[(&str, Self)]) -> Vec<Self> {
        let known = |name: &String| known.iter().find(|row| row.0 == name).map(|row| row.1);
        let mut taken: Vec<Self> = names.iter().filter_map(known).collect();
        let mut invented = |name: &String| {
            let start = name.bytes().fold(0, |sum, b| (sum * 31 + usize::from(b)) % COMBINATIONS);
            let candidates = (start..start + COMBINATIONS).map(Self::nth);
            let likeness = |style: &Self| taken.iter().map(|other| style.likeness(other)).sum();
            let best = candidates.min_by_key::<u32, _>(likeness).unwrap_or(Self::nth(start));
            taken.push(best);
            best
        };
        names.iter().map(|name| known(name).unwrap_or_else(|| invented(name))).collect()
    }

    /// The style of the published series with this index. It takes the colour of `ours`, the
    /// matching measured series, if there is one.
    pub fn published(index: usize, ours: Option<Self>) -> Self {
        let rays = [5, 4, 6, 3, 8][index % 5];
        style(ours.map_or(0x555555, |style| style.colour), Marker::Star(rays), DOTS)
    }

    /// Whether this is the style of a published result.
    pub fn is_published(&self) -> bool {
        matches!(self.marker, Marker::Star(_))
    }

    fn likeness(&self, other: &Self) -> u32 {
        let channels = self.colour.to_be_bytes().into_iter().zip(other.colour.to_be_bytes());
        let distance: u32 = channels.map(|(a, b)| u32::from(a.abs_diff(b))).sum();
        match (distance < 110, self.marker == other.marker) {
            (true, true) => 100,
            (false, false) => 0,
            _ => 1,
        }
    }
}
