//! Sets estimates with their intervals as a table: text, Markdown, LaTeX, or cells for CSV.

mod arrange;
mod digits;
mod latex;
mod markdown;
mod records;
mod text;

pub use arrange::{Request, Table};
pub(crate) use digits::Rounded;
pub use latex::{latex, unsettable};
pub use markdown::markdown;
pub use records::records;
pub use text::text;
