//! Gives every parameter that varies a role (x axis, series, facet or separate file), so that no
//! curve mixes different workloads.

use hotcold_experiment::column::Column;
use hotcold_experiment::figure::{Across, Figure, Scale};
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;

use super::run::{
    BACKEND, GUEST, HOT, HOT_COUNT, HOT_RATIO, Points, RunView, groups, settings, values,
};

/// The most facets that are created automatically, when the figure names no `facet`.
const UNASKED_FACETS: usize = 4;
const MAX_FACETS: usize = 12;
pub const MAX_SERIES: usize = 24;
/// Up to this many values are drawn as bars if one of them, such as `unlimited`, is not a number.
const FEW: usize = 6;

/// The columns in each role. A role's first column distinguishes the points, and determines the
/// values of its other columns.
#[derive(Debug, Default)]
pub struct Roles {
    /// Empty for a distribution, where each point is a whole curve.
    pub x: Vec<Column>,
    pub series: Vec<Column>,
    pub facet: Vec<Column>,
    /// One picture for each combination of these.
    pub files: Vec<Column>,
    pub bars: bool,
}

impl Roles {
    pub fn new(run: RunView<'_>, figure: &Figure, points: &Points<'_>) -> Self {
        let swept = run.manifest.experiment.swept.iter().copied().map(Column::from);
        let varied: Vec<Column> = swept.filter(|key| settings(points, *key).len() > 1).collect();
        let mut roles = Self {
            series: figure.series.into_iter().collect(),
            facet: figure.facet.into_iter().collect(),
            ..Self::default()
        };
        if groups(points, &roles.facet).len() > MAX_FACETS {
            roles.files.append(&mut roles.facet);
        }
        let x = figure.x.map_or_else(|| Some(roles.best_x(run, &varied, points)), Across::column);
        if let Some(x) = x {
            roles.x.push(x);
            roles.bars = is_category(x, figure.x_scale, points);
        }
        for key in varied {
            if !roles.all().contains(&key) && !roles.pool_is_settled(key, points) {
                roles.place(key, points);
            }
        }
        // If the rules above missed a column, split by it, so that two points never share a mark.
        for column in Column::of(points.iter().map(|point| &point.at)) {
            if !decides(&roles.identity(points), column, points) {
                roles.files.push(column);
            }
        }
        if roles.series.is_empty() && values(points, BACKEND).len() == 1 {
            roles.series.push(BACKEND);
        }
        roles
    }

    pub fn all(&self) -> Vec<Column> {
        [&self.series[..], &self.x, &self.facet, &self.files].concat()
    }

    /// The columns that determine where a point is drawn.
    pub fn identity(&self, points: &Points<'_>) -> Vec<Column> {
        let x: Vec<Column> = self.x.iter().map(|key| measure(*key, points)).collect();
        [&self.series[..], &x, &self.facet, &self.files].concat()
    }

    /// Chooses the x axis. Among numeric sweeps it prefers the baseline's parameter, then the
    /// longest. Without one, it takes another sweep, or else the backend.
    fn best_x(&self, run: RunView<'_>, varied: &[Column], points: &Points<'_>) -> Column {
        let taken = self.all();
        let free = || varied.iter().copied().filter(|key| !taken.contains(key));
        let merit = |key: &Column| {
            let baseline = &run.manifest.experiment.baseline;
            let is_of_baseline = key.param().is_some_and(|param| baseline.contains_key(&param));
            let rank = key.param().and_then(Param::axis_rank).map(std::cmp::Reverse);
            (is_of_baseline, values(points, *key).len(), rank)
        };
        let numbers = free().filter(|key| !is_category(*key, None, points)).max_by_key(merit);
        let fallback = if taken.contains(&BACKEND) { HOT } else { BACKEND };
        numbers.or_else(|| free().next()).unwrap_or(fallback)
    }

    /// Whether the pool column `key` needs no role of its own. The pool's columns depend on each
    /// other: if one is the x axis and another is constant along each curve, the rest follow.
    fn pool_is_settled(&self, key: Column, points: &Points<'_>) -> bool {
        let is_of_pool = |column: &Column| column.is(Param::describes_pool);
        let Some(x) = self.x.first().copied().filter(|x| is_of_pool(x) && is_of_pool(&key)) else {
            return false;
        };
        if key == HOT && matches!(x, HOT_COUNT | HOT_RATIO) && decides(&[x], key, points) {
            return true;
        }
        let curve = [&self.series[..], &self.facet, &self.files].concat();
        let identity = self.identity(points);
        let is_still = |other: Column| values(points, other).len() == 1 || curve.contains(&other);
        Column::of([]).into_iter().filter(|other| is_of_pool(other) && *other != x).any(is_still)
            && decides(&identity, key, points)
    }

    fn place(&mut self, key: Column, points: &Points<'_>) {
        let count = values(points, key).len();
        let follows = |role: &[Column]| !role.is_empty() && decides(role, key, points);
        let role = if self.series.is_empty() && key == BACKEND {
            &mut self.series
        } else if follows(&self.facet) {
            &mut self.facet
        } else if follows(&self.series) {
            &mut self.series
        } else if self.bars && follows(&self.x) {
            &mut self.x
        } else if self.series.is_empty() && count <= MAX_SERIES {
            &mut self.series
        } else if self.facet.is_empty() && count <= UNASKED_FACETS {
            &mut self.facet
        } else {
            &mut self.files
        };
        role.push(key);
    }
}

/// Whether points with equal values of `keys` always have equal values of `key`.
fn decides(keys: &[Column], key: Column, points: &Points<'_>) -> bool {
    let same = |group: &Vec<_>| values(group, key).len() == 1;
    values(points, key).len() == 1 || groups(points, keys).iter().all(same)
}

/// The column that holds the numeric values of `key`. Only `hot`, which is text, needs another.
pub fn measure(key: Column, points: &Points<'_>) -> Column {
    let is_share = |cell: &&Cell| cell.to_string().ends_with('%');
    match key {
        HOT if values(points, key).iter().any(is_share) => HOT_RATIO,
        HOT => HOT_COUNT,
        _ => key,
    }
}

fn is_category(key: Column, asked: Option<Scale>, points: &Points<'_>) -> bool {
    let cells = values(points, measure(key, points));
    let numbers = cells.iter().filter_map(|cell| cell.number()).count();
    let has_text = cells.iter().any(|cell| matches!(cell, Cell::Text(_)));
    let few_with_gap = asked.is_none() && numbers < cells.len() && cells.len() <= FEW;
    asked == Some(Scale::Category) || key == GUEST || has_text || numbers == 0 || few_with_gap
}
