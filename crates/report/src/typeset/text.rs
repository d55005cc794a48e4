//! A table as lines of text, with its columns aligned.

use unicode_width::UnicodeWidthStr;

use crate::typeset::arrange::{Table, Value};

/// Text on one line, which cannot control a terminal.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A mark that cannot be taken for part of a number.
pub fn mark(mark: &str) -> String {
    if mark.contains(char::is_alphabetic) { format!("({mark})") } else { mark.into() }
}

/// A metric's name with its unit.
pub fn with_unit((name, unit): &(String, String)) -> String {
    if unit.is_empty() { name.clone() } else { format!("{name} ({unit})") }
}

impl Value {
    pub(crate) fn estimate_or_dash(&self) -> &str {
        if self.estimate.is_empty() { "-" } else { &self.estimate }
    }

    /// The interval and the mark.
    pub(crate) fn rest(&self) -> String {
        format!("{} {}", self.interval, mark(&self.mark)).trim().into()
    }
}

impl Table {
    /// How many columns name the rows. They come first.
    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// The header and the rows, with one line of heading and one cell for each value.
    pub fn cells(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let heading = |metric, across: &String| match across.is_empty() {
            true => with_unit(metric),
            false => format!("{}: {across}", with_unit(metric)),
        };
        let values =
            self.metrics.iter().flat_map(|it| self.across.iter().map(move |at| heading(it, at)));
        let value =
            |it: &Value| format!("{} {}", it.estimate_or_dash(), it.rest()).trim_end().into();
        let rows = self.rows.iter();
        let rows = rows
            .map(|(names, values)| names.iter().cloned().chain(values.iter().map(value)).collect());
        (self.keys.iter().cloned().chain(values).collect(), rows.collect())
    }

    /// The meaning of each mark, and then the other notes.
    pub fn foot(&self) -> impl Iterator<Item = String> {
        let marks = self.marks.iter().map(|(sign, meaning)| format!("{} {meaning}", mark(sign)));
        marks.chain([self.notes.join(" ")])
    }
}

fn widest<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    cells.map(str::width).max().unwrap_or(0)
}

fn padding(cell: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(cell.width()))
}

/// The lines of the table, and the paragraphs below it.
pub fn text(table: &Table) -> (Vec<String>, Vec<String>) {
    // Each column's cells, under two lines of heading.
    let mut columns: Vec<Vec<String>> = Vec::new();
    for (index, heading) in table.keys.iter().enumerate() {
        let names = table.rows.iter().map(|(names, _)| one_line(&names[index]));
        columns.push([String::new(), heading.clone()].into_iter().chain(names).collect());
    }
    let headings =
        table.metrics.iter().flat_map(|it| table.across.iter().enumerate().map(move |at| (it, at)));
    for (index, (metric, (place, across))) in headings.enumerate() {
        let values = || table.rows.iter().map(|(_, values)| &values[index]);
        let width = widest(values().map(Value::estimate_or_dash));
        let cell = |it: &Value| {
            let estimate = it.estimate_or_dash();
            format!("{}{estimate} {}", padding(estimate, width), it.rest())
        };
        let heading = match (across.is_empty(), place) {
            (true, _) => [metric.0.clone(), metric.1.clone()],
            (false, 0) => [with_unit(metric), one_line(across)],
            (false, _) => [String::new(), one_line(across)],
        };
        columns.push(heading.into_iter().chain(values().map(cell)).collect());
    }
    let mut lines = vec![String::new(); table.rows.len() + 2];
    for column in columns {
        // A metric's name may reach over all the columns below it.
        let is_named = !column[0].is_empty();
        let start = widest(lines[usize::from(!is_named)..].iter().map(|line| line.as_str()));
        let gap = if start > 0 { 3 } else { 0 };
        for (line, cell) in lines.iter_mut().zip(&column).filter(|(_, cell)| !cell.is_empty()) {
            *line += &(padding(line, start + gap) + cell.trim_end());
        }
    }
    let lines = lines.iter().map(|line| line.trim_end().to_owned());
    (lines.collect(), table.foot().map(|paragraph| one_line(&paragraph)).collect())
}
