//! Reads `[[figure]]` tables.

use std::collections::HashSet;

use hotcold_model::cell::Cell;
use hotcold_model::{Problem, value};

use super::appearance;
use super::node::{Node, misplaced};
use super::source::Mistake;
use crate::column::Column;
use crate::figure::{Across, Figure, Filter, LegendPlace, Published, Scale, length_cm};
use crate::parameter::Param;
use hotcold_measurement::metric::Metric;

const MAX_FIGURES: usize = 100;
const MAX_PANELS: usize = 8;

/// The keys of a `[[figure]]`.
pub const FIGURE_KEYS: [&str; 24] = [
    "name",
    "title",
    "x",
    "y",
    "series",
    "facet",
    "where",
    "x_scale",
    "y_scale",
    "x_label",
    "y_label",
    "width",
    "height",
    "published",
    "order",
    "names",
    "colours",
    "colors",
    "x_limits",
    "y_limits",
    "legend",
    "font_size",
    "caption",
    "trials",
];

pub(super) fn read(node: &Node) -> Result<Vec<Figure>, Mistake> {
    let tables = node.tables()?;
    if let Some(excess) = tables.get(MAX_FIGURES) {
        return Err(
            excess.mistake(&format!("there are more than {MAX_FIGURES} figures"), "remove some")
        );
    }
    let mut names = HashSet::new();
    let distinct =
        |table: &Node| {
            let figure = figure(table)?;
            match &figure.name {
                Some(name) if !names.insert(name.to_lowercase()) => Err(table
                    .mistake(&format!("two figures are named `{name}`"), "give each its own name")),
                _ => Ok(figure),
            }
        };
    tables.into_iter().map(distinct).collect()
}

fn figure(table: &Node) -> Result<Figure, Mistake> {
    let mut figure = Figure::default();
    let (mut published, mut x_limits, mut y_limits) = (Vec::new(), None, None);
    for (key, node) in table.entries()? {
        match key.text.as_str() {
            "name" => figure.name = Some(node.value()?.read(file_name)?),
            "title" => figure.title = Some(node.value()?.text),
            "x" => figure.x = Some(node.value()?.read(Across::parse)?),
            "y" => figure.y = each(node, Metric::parse)?,
            "series" => figure.series = Some(node.value()?.read(Column::parse)?),
            "facet" => figure.facet = Some(node.value()?.read(Column::parse)?),
            "where" => figure.filter = filter(node)?,
            "x_scale" => figure.x_scale = Some(node.value()?.read(Scale::parse)?),
            "y_scale" => figure.y_scale = each(node, y_scale)?,
            "x_label" => figure.x_label = Some(node.value()?.text),
            "y_label" => figure.y_label = each(node, |typed| Ok(typed.to_owned()))?,
            "width" => figure.width_cm = Some(node.value()?.read(length_cm)?),
            "height" => figure.height_cm = Some(node.value()?.read(length_cm)?),
            "published" => published = node.tables()?,
            "order" => figure.order = node.values()?.into_iter().map(|it| it.text).collect(),
            "names" => figure.names = appearance::by_value(node, |typed| Ok(typed.to_owned()))?,
            "colours" | "colors" => {
                figure.colours.extend(appearance::by_value(node, appearance::colour)?)
            }
            "x_limits" => x_limits = Some(node),
            "y_limits" => y_limits = Some(node),
            "legend" => {
                // matplotlib says "upper" and "lower".
                let name = |typed: &str| {
                    value::key(typed).replace("upper", "top").replace("lower", "bottom")
                };
                let place = |typed: &str| LegendPlace::parse(&name(typed).replace('_', "-"));
                figure.legend = Some(node.value()?.read(place)?)
            }
            "font_size" => figure.font_pt = Some(node.value()?.read(appearance::font_pt)?),
            "caption" => figure.caption = Some(node.value()?.read(value::flag)?),
            "trials" => figure.trials = Some(node.value()?.read(value::flag)?),
            _ => return Err(misplaced(&key, "key", FIGURE_KEYS)),
        }
    }
    let panels = figure.y.len().max(1);
    if ![0, 1, panels].contains(&figure.y_scale.len())
        || ![0, panels].contains(&figure.y_label.len())
    {
        return Err(table.mistake(
            "`y_scale` or `y_label` does not match `y`",
            "give one value for each metric in `y`",
        ));
    }
    figure.check_room().map_err(|problem| table.mistake(&problem.cause, &problem.remedy))?;
    figure.x_limits = x_limits.map(|node| appearance::x_limits(node, &figure)).transpose()?;
    figure.y_limits =
        y_limits.map_or(Ok(Vec::new()), |node| appearance::y_limits(node, &figure))?;
    let roles = figure.columns();
    if roles.iter().collect::<HashSet<_>>().len() < roles.len() {
        return Err(table.mistake(
            "one parameter has two roles in this figure",
            "make `x`, `series` and `facet` differ",
        ));
    }
    figure.published = published
        .into_iter()
        .map(|table| read_published(table, &figure))
        .collect::<Result<_, _>>()?;
    Ok(figure)
}

fn each<T>(node: &Node, parse: impl Fn(&str) -> Result<T, Problem>) -> Result<Vec<T>, Mistake> {
    let values = node.values()?;
    if values.len() > MAX_PANELS {
        return Err(node
            .mistake(&format!("a figure holds at most {MAX_PANELS} metrics"), "split it in two"));
    }
    values.iter().map(|value| value.read(&parse)).collect()
}

fn y_scale(typed: &str) -> Result<Scale, Problem> {
    let scale = Scale::parse(typed).ok().filter(|scale| *scale != Scale::Category);
    scale.ok_or_else(|| Problem::unknown("scale", typed, ["linear", "log"]))
}

fn file_name(typed: &str) -> Result<String, Problem> {
    if (1..=100).contains(&typed.len())
        && typed.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    {
        return Ok(typed.to_owned());
    }
    Err(Problem::new(
        format!("`{typed}` cannot name a file"),
        "use up to 100 letters, digits, `-` and `_`",
    ))
}

fn filter(table: &Node) -> Result<Filter, Mistake> {
    let mut filter = Filter::new();
    for (key, node) in table.entries()? {
        let column = key.read(Column::parse)?;
        let cells = node
            .values()?
            .iter()
            .map(|value| value.read(|typed| column.read(typed)))
            .collect::<Result<_, _>>()?;
        filter.insert(column, cells);
    }
    Ok(filter)
}

fn read_published(table: &Node, figure: &Figure) -> Result<Published, Mistake> {
    let cell = |column: Column, node: &Node| node.value()?.read(|typed| column.read(typed));
    let Some(x) = figure.x.and_then(Across::column) else {
        return Err(table.mistake(
            "published points need a parameter as the figure's `x`",
            "add one, as in `x = \"hot\"`",
        ));
    };
    let first_metric = figure.y.first().copied().unwrap_or(Metric::RequestsPerS);
    let mut published = Published {
        label: String::new(),
        y: first_metric,
        series: None,
        filter: Filter::new(),
        points: Vec::new(),
    };
    for (key, node) in table.entries()? {
        match key.text.as_str() {
            "label" => published.label = node.value()?.text,
            "y" => published.y = node.value()?.read(Metric::parse)?,
            "series" => {
                published.series = Some(cell(figure.series.unwrap_or(Param::Backend.into()), node)?)
            }
            "where" => published.filter = filter(node)?,
            "points" => {
                let point = |pair: &Node| -> Result<(Cell, f64), Mistake> {
                    match pair.items()? {
                        [at, value] => Ok((cell(x, at)?, value.value()?.read(number)?)),
                        _ => Err(pair.mistake(
                            "a point is a pair",
                            "write `points = [[\"1%\", 0.2], [\"15%\", 0.9]]`",
                        )),
                    }
                };
                published.points = node.items()?.iter().map(point).collect::<Result<_, _>>()?;
            }
            _ => return Err(misplaced(&key, "key", ["label", "y", "series", "where", "points"])),
        }
    }
    if published.label.is_empty() || published.points.is_empty() {
        return Err(table.mistake(
            "published points need a `label` and `points`",
            "add both; the label credits the source",
        ));
    }
    if published.y != first_metric && !figure.y.contains(&published.y) {
        return Err(table.mistake(
            &format!("the figure does not draw `{}`", published.y),
            "add it to the figure's `y`",
        ));
    }
    Ok(published)
}

pub(super) fn number(typed: &str) -> Result<f64, Problem> {
    let word = value::word(typed);
    let (digits, scale) =
        word.strip_suffix('%').map_or((word.as_str(), 1.0), |digits| (digits, 100.0));
    let number = digits.trim().parse::<f64>().ok().filter(|number| (0.0..1e18).contains(number));
    number.map(|number| number / scale).ok_or_else(|| {
        Problem::new(
            format!("`{typed}` is not a number from 0 up"),
            "write a plain number in the metric's unit, such as microseconds for latency_p99_us",
        )
    })
}
