//! Output. Results go to stdout, and everything else to stderr. Only terminals get colour.

use std::io::{ErrorKind, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, presets};
use hotcold_model::{Problem, text};
use hotcold_report::table::Table;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const HELP: Style = AnsiColor::Cyan.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// Prose wraps at this width, so that it can be pasted into an email.
const WIDTH: usize = 72;

/// The most rows of a results table that are printed.
pub const MAX_ROWS: usize = 60;

/// A terminal's usual width, and the most that a table with stacked intervals may take.
const USUAL_TABLE_WIDTH: usize = 80;
const MAX_TABLE_WIDTH: usize = 110;

/// The table in a shape that fits a terminal, if it has one.
pub fn fitted(table: Table) -> Option<Table> {
    match fits(&table, USUAL_TABLE_WIDTH) {
        true => Some(table),
        false => Some(table.stacked()).filter(|it| fits(it, MAX_TABLE_WIDTH)),
    }
}

/// The table, with each interval below its value if it is too wide otherwise.
pub fn narrowed(table: Table) -> Table {
    if fits(&table, MAX_TABLE_WIDTH) { table } else { table.stacked() }
}

fn fits(table: &Table, width: usize) -> bool {
    lines(table).iter().all(|line| line.chars().count() <= width)
}

/// Prints a line of results. A closed pipe, as with `| head`, is not an error.
pub fn say(line: &str) {
    // A reader such as `head` may leave early, and has then lost nothing.
    if let Err(error) = writeln!(anstream::stdout(), "{line}")
        && error.kind() != ErrorKind::BrokenPipe
    {
        let _ = LOST_OUTPUT.set(error);
    }
}

static LOST_OUTPUT: OnceLock<std::io::Error> = OnceLock::new();

/// Fails if a line could not be written to stdout.
pub fn check_output() -> Result<(), Problem> {
    let problem = |error| {
        Problem::new(
            format!("cannot write to stdout: {error}"),
            "send it to a disk with free space",
        )
    };
    LOST_OUTPUT.get().map(problem).map_or(Ok(()), Err)
}

/// Prints a warning to stderr, even with `--quiet`.
pub fn warn(problem: &Problem) {
    note(&warning(problem));
}

static QUIET: AtomicBool = AtomicBool::new(false);

pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

/// Prints a line of progress, unless `--quiet` was given.
pub fn progress(line: &str) {
    if !is_quiet() {
        note(line);
    }
}

/// Prints a line to stderr, even with `--quiet`.
pub fn note(line: &str) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Replaces control characters with spaces, so that untrusted text cannot control the terminal.
/// Newlines are kept.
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

/// A table's lines, with text aligned left and numbers aligned right.
pub fn lines(table: &Table) -> Vec<String> {
    let cleaned =
        |row: &Vec<String>| -> Vec<String> { row.iter().map(|cell| plain(cell)).collect() };
    let mut layout = comfy_table::Table::new();
    layout
        .load_style(presets::NOTHING)
        .set_header(cleaned(&table.header))
        .add_rows(table.rows.iter().map(cleaned));
    for (index, column) in layout.column_iter_mut().enumerate() {
        let alignment =
            if table.words.contains(&index) { CellAlignment::Left } else { CellAlignment::Right };
        column.set_padding((2, 0)).set_cell_alignment(alignment);
    }
    layout.lines().map(|line| line.trim_end().to_owned()).collect()
}

pub fn say_table(table: &Table) {
    for (index, line) in lines(table).iter().enumerate() {
        let style = if index == 0 { BOLD } else { Style::new() };
        say(&format!("{style}{line}{style:#}"));
    }
}

/// Prints the first rows of a table, and refers to `file` for the rest.
pub fn say_start_of(mut table: Table, file: &str) {
    let rest = table.rows.split_off(table.rows.len().min(MAX_ROWS)).len();
    say_table(&table);
    if rest > 0 {
        say(&format!("  and {} in {file}", text::counted(rest as u64, "more row")));
    }
}

/// Quotes a word for the shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}
