//! Matches points with the values that a user typed.

use crate::manifest::Manifest;
use crate::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::figure::Filter;
use hotcold_experiment::file::list;
use hotcold_experiment::file::secrets::Secrets;
use hotcold_experiment::parameter::Param;
use hotcold_model::catalogue::NATIVE;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Hot;
use hotcold_model::wire::host::Host;
use hotcold_model::{Problem, value};

/// Reads the values of `--where`.
pub fn parse(conditions: &[String]) -> Result<Filter, Problem> {
    let mut filter = Filter::new();
    for typed in conditions {
        let (column, cells) = condition(typed)?;
        filter.entry(column).or_default().extend(cells);
    }
    Ok(filter)
}

fn condition(typed: &str) -> Result<(Column, Vec<Cell>), Problem> {
    let read = || {
        let lacking =
            || Problem::new("it has no `=`", "write it as KEY=VALUE, as in backend=select");
        let (key, values) = typed.split_once('=').ok_or_else(lacking)?;
        let column = Column::parse(key)?;
        // A CSV column such as `work_us` has its unit in its name.
        let is_bare = column.name() != column.key() && column.name() == value::key(key);
        let cell = |typed: &str| match typed.trim().parse() {
            Ok(number) if is_bare => Ok(Cell::Number(number)),
            _ => column.read(typed),
        };
        // A comma may also separate thousands.
        let whole = cell(values).ok().filter(|it| it.number().is_some());
        // Or be part of a label.
        let parts = list::split(values);
        let is_text = column == Column::Label || column == Param::Message.into();
        let each = parts
            .iter()
            .map(String::as_str)
            .chain(is_text.then_some(values))
            .map(cell)
            .collect::<Result<Vec<_>, _>>();
        Ok((column, whole.map_or(each, |it| Ok(vec![it]))?))
    };
    read().map_err(|problem: Problem| {
        problem.within(format!("--where {:.60}", Secrets::default().assignment(typed)))
    })
}

/// Whether a point of this run matches a `where` filter. A parameter that does not apply to the
/// point's server matches any value.
pub fn passes(manifest: &Manifest, point: &PointSummary, filter: &Filter) -> bool {
    filter.iter().all(|(key, wanted)| {
        let exempt = key.is(Param::is_of_some_servers) && *point.get(*key) == Cell::Missing;
        exempt || wanted.iter().any(|typed| has(manifest, point, *key, typed))
    })
}

/// Whether a point of this run has the value that the user typed, allowing for other ways to write
/// it. A label matches as it was given, and as it is shown.
pub fn has(manifest: &Manifest, point: &PointSummary, key: Column, typed: &Cell) -> bool {
    match (point.get(key), spelled(manifest, key, typed)) {
        _ if key == Param::Hot.into() => {
            hot_count(typed, &point.at) == point.at.get(Param::HotCount).number()
        }
        (shown, typed) if key == Column::Label => {
            *shown == typed || typed == manifest.label.as_deref().map(str::trim).into()
        }
        (cell, typed) if key.is(Param::is_named) => *cell == typed,
        (Cell::Text(text), Cell::Text(typed)) => value::key(text) == value::key(&typed),
        (Cell::Number(number), Cell::Number(typed)) => (number - typed).abs() <= typed * 1e-9,
        (cell, typed) => *cell == typed,
    }
}

/// The value that the user typed, with `native` replaced by the server host's native backend.
pub fn spelled(manifest: &Manifest, key: Column, typed: &Cell) -> Cell {
    if key != Param::Backend.into() || value::word(&typed.to_string()) != NATIVE {
        return typed.clone();
    }
    manifest.hosts.first().map_or("epoll", Host::native).into()
}

/// The number of hot connections that the user's `hot` value means in this point's pool.
pub fn hot_count(typed: &Cell, at: &Coordinates) -> Option<f64> {
    let pool = at.get(Param::Connections).number()?;
    Some(Hot::parse(&typed.to_string()).ok()?.of(pool as u32).into())
}
