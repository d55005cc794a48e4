//! Groups, orders and names the points of a figure.

use std::collections::HashSet;

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::Figure;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::group;
use hotcold_model::wire::host::Host;

pub const BACKEND: Column = Column::Param(Param::Backend);
pub const GUEST: Column = Column::Param(Param::Guest);
pub const CONNECTIONS: Column = Column::Param(Param::Connections);
pub const HOT: Column = Column::Param(Param::Hot);
pub const HOT_COUNT: Column = Column::Param(Param::HotCount);
pub const HOT_RATIO: Column = Column::Param(Param::HotRatio);

pub type Points<'a> = [&'a PointSummary];

/// Runs, as one figure sees them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The runs.
    pub runs: &'a Collection,
    /// The figure, with the author's names.
    pub figure: &'a Figure,
}

impl View<'_> {
    /// Whether the author's text means this point's value in one of these columns.
    pub fn is_called(&self, point: &PointSummary, keys: &[Column], typed: &str) -> bool {
        keys.iter().any(|key| {
            key.read(typed).is_ok_and(|cell| self.runs.has(point, *key, &cell))
                || typed == key.phrase(point.get(*key))
        })
    }

    /// Groups points like [`groups`]. Those in the figure's `order` come first.
    pub fn ordered<'p>(&self, points: &Points<'p>, keys: &[Column]) -> Vec<Vec<&'p PointSummary>> {
        let mut groups = in_natural_order(groups(points, keys), keys);
        groups.sort_by_cached_key(|group| {
            let earlier = self.figure.order.iter();
            earlier.take_while(|typed| !self.is_called(group[0], keys, typed)).count()
        });
        groups
    }

    /// The author's name for a point's value, if there is one.
    pub fn given_name(&self, key: Column, point: &PointSummary) -> Option<String> {
        let mut names = self.figure.names.iter();
        names.find(|(typed, _)| self.is_called(point, &[key], typed)).map(|(_, name)| name.clone())
    }

    /// The baseline of these points in words, under the author's names.
    pub fn baseline_phrase(&self, points: &Points<'_>) -> String {
        let usual = self.runs.baseline_phrase(points);
        let is_its =
            |it: &&PointSummary| it.is_baseline() && self.runs.baseline_phrase(&[it]) == usual;
        let renamed = self.runs.summary.iter().find(is_its).and_then(|point| {
            let keys = self.runs.group_of(point).manifest().experiment.baseline.keys();
            let keys = Vec::from_iter(keys.map(|key| Column::from(*key)));
            keys.iter()
                .any(|key| self.given_name(*key, point).is_some())
                .then(|| self.phrases(&keys, point))
        });
        renamed.unwrap_or(usual)
    }

    /// Describes a point's value in a self-contained phrase, without the author's names.
    pub fn plain_phrase(&self, key: Column, point: &PointSummary) -> String {
        let (cell, hosts) = (point.get(key), &self.runs.group_of(point).manifest().hosts);
        let is_meant =
            |host: &&Host| host.guest.as_ref().is_some_and(|guest| *cell == guest.number.into());
        match hosts.iter().find(is_meant).filter(|_| key == GUEST) {
            Some(host) => format!("guest {cell}: {}", host.kernel_and_options()),
            None if *cell == Cell::Missing && key.is(Param::is_of_some_servers) => {
                format!("no {} setting", key.key().trim_start_matches("variable."))
            }
            None => key.phrase(cell),
        }
    }

    /// What the figure calls a point's values in these columns.
    pub fn phrases(&self, keys: &[Column], point: &PointSummary) -> String {
        let phrase = |key: &Column| {
            let name = self.given_name(*key, point);
            qualified(
                self.runs,
                name.unwrap_or_else(|| self.plain_phrase(*key, point)),
                *key,
                point,
            )
        };
        keys.iter().map(phrase).collect::<Vec<_>>().join(", ")
    }
}

/// A name for a point's value, followed by what no name may hide: that the backend is emulated.
pub fn qualified(runs: &Collection, name: String, key: Column, point: &PointSummary) -> String {
    if key != BACKEND {
        return name;
    }
    // One name can stand for the points of several runs, of which only some are emulated.
    let backend = point.get(key).to_string();
    let having =
        runs.groups.iter().filter_map(|it| Some((it, it.manifest().programs.get(&backend)?)));
    let emulating =
        having.clone().filter_map(|(group, it)| Some((group, it.emulated_over.as_ref()?)));
    match &Vec::from_iter(emulating)[..] {
        [] => name,
        all @ [(_, real), ..] if all.len() == having.count() => {
            format!("{name} (emulated over {real})")
        }
        some => {
            let names = Vec::from_iter(some.iter().map(|(group, _)| runs.name(group)));
            format!("{name} (emulated in {})", hotcold_model::text::listed_at_most(&names, 3))
        }
    }
}

/// Puts kernels in the order of their versions, and times in theirs.
pub fn in_natural_order<'a>(
    mut groups: Vec<Vec<&'a PointSummary>>,
    keys: &[Column],
) -> Vec<Vec<&'a PointSummary>> {
    if let Some(key @ (Column::Kernel | Column::Started)) = keys.first() {
        groups.sort_by(|a, b| {
            natord::compare(&a[0].get(*key).to_string(), &b[0].get(*key).to_string())
        });
    }
    groups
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
