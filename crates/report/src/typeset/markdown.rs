//! A table in GitHub's Markdown.

use crate::typeset::arrange::Table;
use crate::typeset::text::one_line;

/// Text that stays text. A backslash before any ASCII punctuation is harmless in CommonMark.
fn escaped(text: &str) -> String {
    let is_special = |c: char| "\\`*_<>|&~$#!@".contains(c);
    let each = one_line(text)
        .chars()
        .map(|c| format!("{}{c}", if is_special(c) { "\\" } else { "" }))
        .collect::<String>();
    // Brackets around an interval are no link, but these would be.
    each.replace("](", "]\\(")
        .replace("][", "]\\[")
        .replace("[^", "[\\^")
        .replace("://", "\\://")
        .replace("www.", "www\\.")
}

/// The table, with its notes below it.
pub fn markdown(table: &Table) -> String {
    let (header, rows) = table.cells();
    let rule = (0..header.len()).map(|it| if it < table.keys.len() { ":--" } else { "--:" });
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let row = |cells: &Vec<String>| line(cells.iter().map(|cell| escaped(cell)).collect());
    let lines = [row(&header), line(rule.map(String::from).collect())]
        .into_iter()
        .chain(rows.iter().map(row));
    // A paragraph that began with a label could be read as a list or a quotation.
    let marks = table.foot().take(table.marks.len());
    let foot = marks.chain([format!("Notes: {}", table.notes.join(" "))]);
    lines.chain(foot.map(|paragraph| format!("\n{}\n", escaped(&paragraph)))).collect()
}
