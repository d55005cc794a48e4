//! Filters, groups and describes a run's points for a figure.

use std::collections::HashSet;

use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::figure::Filter;
use hotcold_experiment::parameter::Param;
use hotcold_model::catalogue::NATIVE;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Hot;
use hotcold_model::wire::host::Host;
use hotcold_model::{group, value};

pub const BACKEND: Column = Column::Param(Param::Backend);
pub const GUEST: Column = Column::Param(Param::Guest);
pub const CONNECTIONS: Column = Column::Param(Param::Connections);
pub const HOT: Column = Column::Param(Param::Hot);
pub const HOT_COUNT: Column = Column::Param(Param::HotCount);
pub const HOT_RATIO: Column = Column::Param(Param::HotRatio);

pub type Points<'a> = [&'a PointSummary];

#[derive(Clone, Copy)]
pub struct RunView<'a> {
    pub manifest: &'a Manifest,
    pub summary: &'a [PointSummary],
}

impl RunView<'_> {
    /// Whether a point matches a `where` filter. A parameter that does not apply to the point's
    /// server matches any value.
    pub fn passes(&self, point: &PointSummary, filter: &Filter) -> bool {
        filter.iter().all(|(key, wanted)| {
            let exempt = key.is(Param::is_of_some_servers) && *point.get(*key) == Cell::Missing;
            exempt || wanted.iter().any(|typed| self.has(point, *key, typed))
        })
    }

    /// Whether a point has the value that the user typed, allowing for other ways to write it.
    pub fn has(&self, point: &PointSummary, key: Column, typed: &Cell) -> bool {
        match (point.get(key), self.spelled(key, typed)) {
            _ if key == HOT => hot_count(typed, &point.at) == point.get(HOT_COUNT).number(),
            (cell, typed) if key.is(Param::is_named) => *cell == typed,
            (Cell::Text(text), Cell::Text(typed)) => value::key(text) == value::key(&typed),
            (Cell::Number(number), Cell::Number(typed)) => (number - typed).abs() <= typed * 1e-9,
            (cell, typed) => *cell == typed,
        }
    }

    /// The value that the user typed, with `native` replaced by the server host's native backend.
    pub fn spelled(&self, key: Column, typed: &Cell) -> Cell {
        if key != BACKEND || value::word(&typed.to_string()) != NATIVE {
            return typed.clone();
        }
        self.manifest.hosts.first().map_or("epoll", Host::native).into()
    }

    /// Describes a value in a self-contained phrase, which says so if the backend is emulated.
    pub fn phrase(&self, key: Column, cell: &Cell) -> String {
        let is_meant =
            |host: &&Host| host.guest.as_ref().is_some_and(|guest| *cell == guest.number.into());
        if let Some(host) = self.manifest.hosts.iter().find(is_meant).filter(|_| key == GUEST) {
            return format!("guest {cell}: {}", host.kernel_and_options());
        }
        let program = self.manifest.programs.get(&cell.to_string()).filter(|_| key == BACKEND);
        match program.and_then(|program| program.emulated_over.as_ref()) {
            Some(real) => format!("{cell} (emulated over {real})"),
            None if *cell == Cell::Missing && key.is(Param::is_of_some_servers) => {
                format!("no {} setting", key.key().trim_start_matches("variable."))
            }
            None => key.phrase(cell),
        }
    }

    pub fn phrases(&self, keys: &[Column], point: &PointSummary) -> String {
        keys.iter().map(|key| self.phrase(*key, point.get(*key))).collect::<Vec<_>>().join(", ")
    }
}

/// The number of hot connections that the user's `hot` value means in this point's pool.
pub fn hot_count(typed: &Cell, at: &Coordinates) -> Option<f64> {
    let pool = at.get(Param::Connections).number()?;
    Some(Hot::parse(&typed.to_string()).ok()?.of(pool as u32).into())
}

/// The distinct cells of a column, in the order of the experiment.
pub fn values<'a>(points: &Points<'a>, key: Column) -> Vec<&'a Cell> {
    let mut seen = HashSet::new();
    points.iter().map(|point| point.get(key)).filter(|cell| seen.insert(*cell)).collect()
}

/// Like [`values`], but without the missing cells of points to which the parameter does not apply.
pub fn settings<'a>(points: &Points<'a>, key: Column) -> Vec<&'a Cell> {
    let optional = key.is(|param| param.requirement().is_some());
    values(points, key).into_iter().filter(|cell| !optional || **cell != Cell::Missing).collect()
}

/// Groups the points by their values in these columns, in the order of the experiment.
pub fn groups<'a>(points: &Points<'a>, keys: &[Column]) -> Vec<Vec<&'a PointSummary>> {
    group::in_order(points.iter().copied(), |point| {
        keys.iter().map(|key| point.get(*key)).collect::<Vec<_>>()
    })
}
