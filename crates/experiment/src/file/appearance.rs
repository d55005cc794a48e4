//! Reads the keys of a `[[figure]]` that change how it looks: names, colours, limits and text size.

use std::collections::BTreeMap;

use hotcold_measurement::metric::Metric;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Hot;
use hotcold_model::{Problem, value};

use super::figures::number;
use super::node::Node;
use super::source::{Mistake, SourceText};
use crate::figure::{Across, Figure, Limits};

/// A table whose keys are values of a parameter, or labels.
pub(super) fn by_value<T>(
    table: &Node,
    parse: fn(&str) -> Result<T, Problem>,
) -> Result<BTreeMap<String, T>, Mistake> {
    let entry = |(key, node): &(SourceText, Node)| {
        if node.is_table() {
            let remedy = "put a key that holds a dot in quotes, as in \"6.12\"";
            return Err(key.origin.blame(Problem::new("this takes one value", remedy)));
        }
        Ok((key.text.clone(), node.value()?.read(parse)?))
    };
    table.entries_as_typed()?.iter().map(entry).collect()
}

/// A colour as CSS writes it, as `0xRRGGBB`.
pub(super) fn colour(typed: &str) -> Result<u32, Problem> {
    let colour = value::word(typed).parse::<svgtypes::Color>().ok().filter(|it| it.alpha == 255);
    colour.map(|it| u32::from_be_bytes([0, it.red, it.green, it.blue])).ok_or_else(|| {
        Problem::new(
            format!("`{typed:.60}` is not an opaque colour"),
            "write it as in CSS, such as \"#0072b2\" or \"black\"",
        )
    })
}

pub(super) fn font_pt(typed: &str) -> Result<f64, Problem> {
    let size = value::word(typed).trim_end_matches("pt").trim().parse().ok();
    size.filter(|size| (5.0..=32.0).contains(size)).ok_or_else(|| {
        Problem::new(
            format!("`{typed:.60}` is not a size from 5 pt to 32 pt"),
            "write it as \"9pt\"",
        )
    })
}

/// Reads both ends of an axis. `size` orders them, if it can.
fn ends<T>(
    pair: &Node,
    parse: impl Fn(&str) -> Result<T, Problem>,
    size: impl Fn(&T) -> Option<f64>,
) -> Result<[Option<T>; 2], Mistake> {
    let [low, high] = &pair.values()?[..] else {
        let remedy = "write the low and the high end, as in [0, \"auto\"]";
        return Err(pair.mistake("limits are a pair", remedy));
    };
    let end = |typed: &str| (value::word(typed) != "auto").then(|| parse(typed)).transpose();
    let ends = [low.read(end)?, high.read(end)?];
    match ends.each_ref().map(|end| end.as_ref().and_then(&size)) {
        [Some(low), Some(high)] if low >= high => {
            Err(pair.mistake("the low end is not below the high end", "write the low end first"))
        }
        _ => Ok(ends),
    }
}

pub(super) fn x_limits(pair: &Node, figure: &Figure) -> Result<[Cell; 2], Mistake> {
    let Some(x) = figure.x.and_then(Across::column) else {
        let remedy = "add one, as in `x = \"hot\"`";
        return Err(pair.mistake("`x_limits` needs a parameter as the figure's `x`", remedy));
    };
    // An axis may begin at zero even where the parameter cannot be zero.
    let cell = |typed: &str| if number(typed) == Ok(0.0) { Ok(0.0.into()) } else { x.read(typed) };
    let size = |cell: &Cell| match Hot::parse(&cell.to_string()) {
        Ok(Hot::Percent(percent)) => Some(percent),
        _ => cell.number(),
    };
    Ok(ends(pair, cell, size)?.map(Cell::from))
}

pub(super) fn y_limits(node: &Node, figure: &Figure) -> Result<Vec<Limits>, Mistake> {
    let metrics = if figure.y.is_empty() { &[Metric::RequestsPerS][..] } else { &figure.y };
    let pairs = match node.items()? {
        items if items[0].value().is_ok() => vec![node; metrics.len()],
        items if items.len() == metrics.len() => items.iter().collect(),
        _ => {
            let remedy = "give one pair for all metrics in `y`, or one for each";
            return Err(node.mistake("`y_limits` does not match `y`", remedy));
        }
    };
    let limits = |(pair, metric): (&Node, &Metric)| {
        // A bare 120 on an axis in percent could mean 120 % or 120 times.
        let limit = |typed: &str| match (number(typed)?, typed.contains('%')) {
            (limit, has_sign) if limit == 0.0 || has_sign == (metric.unit() == "share") => {
                Ok(limit)
            }
            (_, has_sign) => Err(Problem::new(
                format!("`{typed}` does not suit {metric}"),
                match has_sign {
                    true => "write a plain number in the metric's unit, or a pair for each metric",
                    false => "write a percentage, as in \"120%\", or a pair for each metric",
                },
            )),
        };
        ends(pair, limit, |limit| Some(*limit))
    };
    pairs.into_iter().zip(metrics).map(limits).collect()
}
