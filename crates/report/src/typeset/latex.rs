//! A table in LaTeX, with the rules of booktabs and no other package.

use std::collections::BTreeSet;

use crate::typeset::arrange::{Table, Value};
use crate::typeset::text::{one_line, with_unit};

/// What sets a character as itself, if it does not do so as it is. These work in LaTeX's default
/// font encoding, where `<`, `|` and `"` would give other signs.
fn command(c: char) -> Option<&'static str> {
    Some(match c {
        '\\' => r"\textbackslash{}",
        '{' => r"\{",
        '}' => r"\}",
        '$' => r"\$",
        '&' => r"\&",
        '#' => r"\#",
        '_' => r"\_",
        '%' => r"\%",
        '~' => r"\textasciitilde{}",
        '^' => r"\textasciicircum{}",
        '<' => r"\textless{}",
        '>' => r"\textgreater{}",
        '|' => r"\textbar{}",
        '"' => r"\texttt{\char34}",
        '`' => r"\texttt{\char18}",
        // At the start of a row, the line break before would take these as its arguments.
        '[' => "{[}",
        ']' => "{]}",
        '*' => "{*}",
        'µ' | 'μ' => r"$\mu$",
        '±' => r"$\pm$",
        '×' => r"$\times$",
        '∞' => r"$\infty$",
        '…' => r"\dots{}",
        '\u{a0}' => "~",
        _ => return None,
    })
}

fn escaped(text: &str) -> String {
    let mut set = String::new();
    for c in one_line(text).chars() {
        // Pairs of these are ligatures.
        if "-',".contains(c) && set.ends_with(c) {
            set += r"\kern0pt{}";
        }
        match command(c) {
            Some(command) => set += command,
            None => set.push(c),
        }
    }
    set
}

/// The characters in the output of [`latex`] that pdflatex may not know.
pub fn unsettable(source: &str) -> String {
    let is_known = |c: char| {
        c.is_ascii() || "–—".contains(c) || (('À'..='ÿ').contains(&c) && !"ÐðÞþ".contains(c))
    };
    BTreeSet::from_iter(source.chars().filter(|c| !is_known(*c))).into_iter().collect()
}

fn superscript(mark: &str) -> String {
    if mark.is_empty() { String::new() } else { format!(r"\textsuperscript{{{mark}}}") }
}

fn line(cells: impl Iterator<Item = String>) -> String {
    Vec::from_iter(cells).join(" & ").trim_start().to_owned() + r" \\"
}

/// A `tabular` with its notes below it, to `\input` in a `table`. A value takes two columns, so that
/// the estimates line up.
pub fn latex(table: &Table) -> String {
    let (keys, each) = (table.keys.len(), 2 * table.across.len());
    let spanning =
        |count: usize, text: &str| format!(r"\multicolumn{{{count}}}{{c}}{{{}}}", escaped(text));
    let is_across = table.across.iter().any(|heading| !heading.is_empty());
    let upper = table
        .metrics
        .iter()
        .map(|it| spanning(each, &if is_across { with_unit(it) } else { it.0.clone() }));
    let lower = table.metrics.iter().flat_map(|(_, unit)| {
        let unit = if unit.is_empty() { String::new() } else { format!("({unit})") };
        table.across.iter().map(move |it| spanning(2, if is_across { it } else { &unit }))
    });
    let rules = (0..table.metrics.len()).map(|index| keys + index * each);
    let rules = rules.map(|before| format!(r"\cmidrule(lr){{{}-{}}}", before + 1, before + each));
    let value = |it: &Value| match it.estimate.as_str() {
        "" => "-- &".into(),
        estimate => {
            format!("{} & {}{}", escaped(estimate), escaped(&it.interval), superscript(&it.mark))
        }
    };
    let rows = table.rows.iter().map(|(names, values)| {
        line(names.iter().map(|name| escaped(name)).chain(values.iter().map(value)))
    });
    let columns = "l".repeat(keys) + &r"r@{\ }l".repeat(table.metrics.len() * table.across.len());
    let mut lines = vec![
        r"% This needs \usepackage{booktabs}.".into(),
        format!(r"\begin{{tabular}}{{@{{}}{columns}@{{}}}}"),
        r"\toprule".into(),
        line(vec![String::new(); keys].into_iter().chain(upper)),
    ];
    lines.extend(rules.filter(|_| is_across));
    lines.push(line(table.keys.iter().map(|key| escaped(key)).chain(lower)));
    lines.push(r"\midrule".into());
    lines.extend(rows);
    lines.extend(
        [r"\bottomrule", r"\end{tabular}", r"\par\smallskip", r"{\footnotesize\raggedright"]
            .map(String::from),
    );
    lines.extend(table.marks.iter().map(|(mark, meaning)| superscript(mark) + &escaped(meaning)));
    lines.extend(table.notes.iter().map(|note| escaped(note)));
    lines.join("\n") + "\\par}\n"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn text_can_end_no_cell_row_or_group(text in r"[\\{}$&#_%~^\[*a\n -]{0,30}") {
            let mut rest = escaped(&text);
            let mut commands = Vec::from_iter(text.chars().filter_map(command));
            commands.extend([r"\kern0pt{}"]);
            commands.sort_by_key(|command| std::cmp::Reverse(command.len()));
            commands.iter().for_each(|command| rest = rest.replace(command, " "));
            prop_assert!(rest.chars().all(|c| "a -".contains(c)), "{rest}");
            prop_assert!(!rest.contains("--"));
        }
    }
}
