//! PNG and PDF, both converted from the SVG so that all three formats look the same.

use std::sync::{Arc, LazyLock};

use hotcold_model::{Context, Problem};
use resvg::tiny_skia::{Color, Pixmap, Transform};
use resvg::usvg::fontdb::{Database, Source};
use resvg::usvg::{Options, Tree};

/// At this resolution a unit of the parsed tree is one point.
const POINTS_PER_INCH: f32 = 72.0;
const PNG_DPI: f32 = 300.0;
/// A very large figure gets a lower resolution, so that its bitmap does not take gigabytes.
const MAX_PIXELS: f32 = 40e6;

/// An output file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Vector graphics with real text, an embedded font, and a tooltip on each mark.
    Svg,
    /// A bitmap at 300 dpi.
    Png,
    /// Vector graphics with real text and an embedded font.
    Pdf,
}

impl Format {
    /// The file extension, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Svg => "svg",
            Self::Png => "png",
            Self::Pdf => "pdf",
        }
    }

    /// Whether these are the bytes of a figure that hotcold has drawn, and nobody has saved anew.
    pub fn is_own(self, file: &[u8]) -> bool {
        let holds = |mark: &[u8]| file.windows(mark.len()).any(|it| it == mark);
        match self {
            Self::Svg => holds(br#"style="font-kerning:none" text-rendering="geometricPrecision""#),
            Self::Png => holds(b"tEXtSoftware\0hotcold"),
            Self::Pdf => file.starts_with(b"%PDF-1.5") && holds(b"(svg2pdf)"),
        }
    }

    pub(crate) fn encode(self, svg: &str) -> Result<Vec<u8>, Problem> {
        match self {
            Self::Svg => Ok(svg.into()),
            Self::Png => png(&parse(svg)?),
            Self::Pdf => pdf(&parse(svg)?),
        }
    }
}

fn parse(svg: &str) -> Result<Tree, Problem> {
    static FONTS: LazyLock<Arc<Database>> = LazyLock::new(|| {
        let mut fonts = Database::new();
        for font in [dejavu::sans::regular(), dejavu::sans::bold()] {
            fonts.load_font_source(Source::Binary(Arc::new(font)));
        }
        Arc::new(fonts)
    });
    let options = Options { dpi: POINTS_PER_INCH, fontdb: FONTS.clone(), ..Options::default() };
    Tree::from_str(svg, &options).cannot("read a figure back")
}

fn png(tree: &Tree) -> Result<Vec<u8>, Problem> {
    let (width, height) = (tree.size().width(), tree.size().height());
    let scale = (PNG_DPI / POINTS_PER_INCH).min((MAX_PIXELS / (width * height)).sqrt());
    let mut pixels = Pixmap::new((width * scale).round() as u32, (height * scale).round() as u32)
        .ok_or_else(|| {
        Problem::new("a figure has no area", "give it a `width` and a `height`")
    })?;
    pixels.fill(Color::WHITE);
    resvg::render(tree, Transform::from_scale(scale, scale), &mut pixels.as_mut());

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, pixels.width(), pixels.height());
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Default);
    encoder.add_text_chunk("Software".into(), "hotcold".into()).cannot("encode a PNG")?;
    // Record the resolution, so that documents import the picture at its printed size.
    let per_metre = (scale * POINTS_PER_INCH / 0.0254).round() as u32;
    let unit = png::Unit::Meter;
    encoder.set_pixel_dims(Some(png::PixelDimensions { xppu: per_metre, yppu: per_metre, unit }));
    // The page is opaque, so premultiplied alpha changes nothing.
    let written = encoder.write_header().and_then(|mut png| png.write_image_data(pixels.data()));
    written.cannot("encode a PNG")?;
    Ok(file)
}

fn pdf(tree: &Tree) -> Result<Vec<u8>, Problem> {
    let page = svg2pdf::PageOptions { dpi: POINTS_PER_INCH };
    let mut pdf = svg2pdf::to_pdf(tree, svg2pdf::ConversionOptions::default(), page)
        .map_err(|error| Problem::new(format!("cannot encode a PDF: {error}"), "use SVG or PNG"))?;
    // pdflatex warns of any version after 1.5, and a figure uses nothing that came after 1.4.
    if pdf.starts_with(b"%PDF-1.7") {
        pdf[..8].copy_from_slice(b"%PDF-1.5");
    }
    Ok(pdf)
}
