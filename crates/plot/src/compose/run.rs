//! A run's points as a figure sees them: picked by typed values, grouped, and put into words.

use std::collections::HashSet;

use hotcold_model::catalogue::NATIVE;
use hotcold_model::coordinates::{Cell, Column, Coordinates};
use hotcold_model::figure::Filter;
use hotcold_model::group;
use hotcold_model::host::Host;
use hotcold_model::manifest::Manifest;
use hotcold_model::parameter::OF_SOME_BACKENDS;
use hotcold_model::summary::PointSummary;
use hotcold_model::value::{self, Hot};

pub const BACKEND: &str = "backend";
pub const GUEST: &str = "guest";

pub type Points<'a> = [&'a PointSummary];

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub manifest: &'a Manifest,
    pub summary: &'a [PointSummary],
}

impl Run<'_> {
    /// Whether a point passes a `where`. One that lacks a setting passes any value of it.
    pub fn passes(&self, at: &Coordinates, filter: &Filter) -> bool {
        filter.iter().all(|(key, wanted)| {
            let exempt = OF_SOME_BACKENDS.contains(&key.as_str()) && *at.get(key) == Cell::Missing;
            exempt || wanted.iter().any(|typed| self.has(at, key, typed))
        })
    }

    /// Whether a point has the value that a user means.
    pub fn has(&self, at: &Coordinates, key: &str, typed: &Cell) -> bool {
        match (at.get(key), self.spelled(key, typed)) {
            _ if key == "hot" => hot_count(typed, at) == at.get("hot_count").number(),
            (Cell::Text(text), Cell::Text(typed)) => value::key(text) == value::key(&typed),
            (Cell::Number(number), Cell::Number(typed)) => (number - typed).abs() <= typed * 1e-9,
            (cell, typed) => *cell == typed,
        }
    }

    /// A typed cell, with `native` resolved for the system that served.
    pub fn spelled(&self, key: &str, typed: &Cell) -> Cell {
        if key != BACKEND || value::word(&typed.to_string()) != NATIVE {
            return typed.clone();
        }
        self.manifest.hosts.first().map_or("epoll", Host::native).into()
    }

    /// A cell as a phrase that stands alone, and that owns up to an emulation.
    pub fn phrase(&self, key: &str, cell: &Cell) -> String {
        let is_meant =
            |host: &&Host| host.guest.as_ref().is_some_and(|guest| *cell == guest.number.into());
        if let Some(host) = self.manifest.hosts.iter().find(is_meant).filter(|_| key == GUEST) {
            return format!("guest {cell}: {}", host.kernel_and_options());
        }
        let program = self.manifest.programs.get(&cell.to_string()).filter(|_| key == BACKEND);
        match program.and_then(|program| program.emulated_over.as_ref()) {
            Some(real) => format!("{cell} (emulated over {real})"),
            None if *cell == Cell::Missing && OF_SOME_BACKENDS.contains(&key) => {
                format!("no {key} setting")
            }
            None => Column::parse(key).map_or_else(|_| cell.to_string(), |c| c.phrase(cell)),
        }
    }

    pub fn phrases(&self, keys: &[&str], at: &Coordinates) -> String {
        keys.iter().map(|key| self.phrase(key, at.get(key))).collect::<Vec<_>>().join(", ")
    }
}

/// The connections that a typed `hot` would come to in this point's pool.
pub fn hot_count(typed: &Cell, at: &Coordinates) -> Option<f64> {
    let pool = at.get("connections").number()?;
    Some(Hot::parse(&typed.to_string()).ok()?.of(pool as u32).into())
}

/// The distinct cells of a column, in the order of the experiment.
pub fn values<'a>(points: &Points<'a>, key: &str) -> Vec<&'a Cell> {
    let mut seen = HashSet::new();
    points.iter().map(|point| point.at.get(key)).filter(|cell| seen.insert(*cell)).collect()
}

/// The same, without the gaps where the parameter does not apply.
pub fn settings<'a>(points: &Points<'a>, key: &str) -> Vec<&'a Cell> {
    let optional = OF_SOME_BACKENDS.contains(&key) || key == "arrivals";
    values(points, key).into_iter().filter(|cell| !optional || **cell != Cell::Missing).collect()
}

/// The points that agree in these columns, group by group in the order of the experiment.
pub fn groups<'a>(points: &Points<'a>, keys: &[&str]) -> Vec<Vec<&'a PointSummary>> {
    group::in_order(points.iter().copied(), |point| point.at.select(keys))
}
