//! Output. Results go to stdout and all else to stderr; colour only reaches a terminal.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};
use hotcold_model::Problem;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const HELP: Style = AnsiColor::Cyan.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// The width of prose.
const WIDTH: usize = 80;

/// A line of results. A reader that has gone away, as `head` does, is no error.
pub fn say(line: &str) {
    let _ = writeln!(anstream::stdout(), "{line}");
}

/// A line of progress.
pub fn note(line: &str) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Other people's text, without the control characters that would steer a terminal.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

pub fn paragraph(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(indent).subsequent_indent(indent);
    textwrap::fill(
        &plain(text),
        options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

pub fn warning(warning: &Problem) -> String {
    let cause = paragraph(&format!("warning: {}.", warning.cause), "").replacen(
        "warning",
        &format!("{WARNING}warning{WARNING:#}"),
        1,
    );
    if warning.remedy.is_empty() {
        cause
    } else {
        format!("{cause}\n{}", paragraph(&warning.remedy, "  "))
    }
}

/// Rows under a header, with the first `left` columns flush left and the rest flush right.
pub fn table(
    header: Vec<String>,
    rows: impl IntoIterator<Item = Vec<String>>,
    left: usize,
) -> Vec<String> {
    let cleaned = |row: Vec<String>| row.into_iter().map(|cell| plain(&cell));
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(cleaned(header))
        .add_rows(rows.into_iter().map(cleaned));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0)).set_cell_alignment(if index < left {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

pub fn say_table(lines: &[String]) {
    for (index, line) in lines.iter().enumerate() {
        let style = if index == 0 { BOLD } else { Style::new() };
        say(&format!("{style}{line}{style:#}"));
    }
}
