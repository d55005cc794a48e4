//! Gives every parameter that varies a role (x axis, series, facet or separate file), so that no
//! curve mixes different workloads.

use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::{Across, DEFAULT_FONT_PT, Figure, Scale};
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;

use crate::view::{
    BACKEND, GUEST, HOT, HOT_COUNT, HOT_RATIO, Points, View, groups, settings, values,
};

/// The most facets that are created automatically, when the figure names no `facet`.
const UNASKED_FACETS: usize = 4;
pub const MAX_FACETS: usize = 12;
pub const MAX_SERIES: usize = 24;
/// Up to this many values are drawn as bars if one of them, such as `unlimited`, is not a number.
const FEW: usize = 6;
pub const MAX_BARS: usize = 120;
/// More runs than this along the x axis get markers instead of bars.
const MAX_RUNS_AS_BARS: usize = 12;
/// Below this width, with text of the default size, more than [`FEW`] curves cannot be told apart.
const NARROW_CM: f64 = 12.0;

/// The columns that tell runs apart.
pub const OF_RUNS: [Column; 3] = [Column::Label, Column::Kernel, Column::Started];

/// The columns in each role. A role's further columns only say more about what its first tells
/// apart.
#[derive(Debug, Default)]
pub struct Roles {
    /// Empty for a distribution, where each point is a whole curve.
    pub x: Vec<Column>,
    pub series: Vec<Column>,
    pub facet: Vec<Column>,
    /// One picture for each combination of these.
    pub files: Vec<Column>,
    /// Whether the x axis has a step for each value.
    pub has_categories: bool,
    /// Whether those get markers instead of bars.
    pub as_points: bool,
}

impl Roles {
    pub fn new(view: View<'_>, points: &Points<'_>) -> Self {
        let (figure, swept) = (view.figure, view.runs.swept.iter().copied().map(Column::from));
        let mut varied: Vec<Column> =
            swept.filter(|key| settings(points, *key).len() > 1).collect();
        let asked = figure.columns().into_iter().find(|key| OF_RUNS.contains(key));
        let run = (view.runs.groups_of(points).len() > 1)
            .then(|| asked.unwrap_or_else(|| view.runs.run_column()));
        let after_backend = varied.iter().take_while(|key| **key == BACKEND).count();
        varied.splice(after_backend..after_backend, run);
        let mut roles = Self {
            series: figure.series.into_iter().collect(),
            facet: figure.facet.into_iter().collect(),
            ..Self::default()
        };
        if groups(points, &roles.facet).len() > MAX_FACETS {
            roles.files.append(&mut roles.facet);
        }
        let x = figure.x.map_or_else(|| Some(roles.best_x(view, &varied, points)), Across::column);
        if let Some(x) = x {
            roles.x.push(x);
            roles.has_categories = is_category(x, figure.x_scale, points);
        }
        for key in varied {
            // Where each server has its own protocol, the server's name is enough.
            let is_implied = key == Param::Protocol.into()
                && roles.series == [BACKEND]
                && decides(&[BACKEND], key, points);
            if !roles.all().contains(&key) && !is_implied && !roles.pool_is_settled(key, points) {
                roles.place(key, points);
            }
            if Some(key) == run {
                roles.tell_runs_apart(key, points);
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
        roles.make_room(figure, points);
        roles
    }

    /// Gives the other column of runs a role too, if `first` is not enough to tell them apart.
    fn tell_runs_apart(&mut self, first: Column, points: &Points<'_>) {
        let other = if first == Column::Label { Column::Kernel } else { Column::Label };
        if self.all().contains(&other) || decides(&[first], other, points) {
            return;
        }
        let is_nested = values(points, first).len() > 1 && decides(&[other], first, points);
        // Runs in separate files could not be compared.
        let is_full = !self.series.is_empty() && !self.facet.is_empty();
        let roles = [&mut self.x, &mut self.series, &mut self.facet, &mut self.files];
        let shared = roles.into_iter().find(|role| (is_nested || is_full) && role.contains(&first));
        if let Some(role) = shared {
            role.push(other);
        } else {
            self.place(other, points);
        }
    }

    /// Uses markers where bars or curves would be too crowded to read.
    fn make_room(&mut self, figure: &Figure, points: &Points<'_>) {
        let count = |role: &[Column]| groups(points, role).len();
        let zoom = figure.font_pt.unwrap_or(DEFAULT_FONT_PT) / DEFAULT_FONT_PT;
        let is_narrow = figure.width_cm.is_some_and(|width| width / zoom < NARROW_CM);
        let is_left_open = figure.series.is_none()
            && (figure.x_scale, &figure.x_label, &figure.x_limits) == (None, &None, &None)
            && figure.colours.is_empty()
            && figure.published.is_empty();
        let is_crowded = count(&self.series) > FEW && !self.x.is_empty() && count(&self.x) <= FEW;
        if is_narrow && is_left_open && is_crowded {
            // With the many curves along the x axis, each has its name right below it.
            std::mem::swap(&mut self.x, &mut self.series);
            (self.has_categories, self.as_points) = (true, true);
        } else if self.x.first().is_some_and(|x| OF_RUNS.contains(x)) {
            let marks = points.len() / count(&self.facet) / count(&self.files);
            let most = if is_narrow { MAX_BARS / 6 } else { MAX_BARS / 3 };
            self.as_points = count(&self.x) > MAX_RUNS_AS_BARS || marks > most;
        }
    }

    /// What the figure calls a point's values in one role. Among several runs, the name of one that
    /// the old method measured says so.
    pub fn name(&self, view: View<'_>, role: &[Column], point: &PointSummary) -> String {
        self.marked(view, role, point, view.phrases(role, point))
    }

    pub fn marked(
        &self,
        view: View<'_>,
        role: &[Column],
        point: &PointSummary,
        name: String,
    ) -> String {
        let of_run = OF_RUNS.into_iter().find(|key| self.all().contains(key));
        match of_run.is_some_and(|key| role.contains(&key)) && view.runs.is_several() {
            true => view.runs.group_of(point).marked(&name),
            false => name,
        }
    }

    /// The columns that select a mark's style. Without a series that is the backend, so that bars
    /// get their backends' colours.
    pub fn styled(&self) -> Vec<Column> {
        if self.series.is_empty() { vec![BACKEND] } else { self.series.clone() }
    }

    /// The columns whose values the figure lists by name.
    pub fn listed(&self) -> Vec<Column> {
        let x = if self.has_categories { &self.x[..] } else { &[] };
        [&self.series[..], x, &self.facet, &self.files].concat()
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
    fn best_x(&self, view: View<'_>, varied: &[Column], points: &Points<'_>) -> Column {
        let taken = self.all();
        let free = || varied.iter().copied().filter(|key| !taken.contains(key));
        let merit = |key: &Column| {
            let baseline = &view.runs.groups[0].manifest().experiment.baseline;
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
        // A curve never passes from one run to another.
        let is_of_runs = OF_RUNS.contains(&key);
        let follows =
            |role: &[Column]| !is_of_runs && !role.is_empty() && decides(role, key, points);
        let most_facets = if is_of_runs { MAX_FACETS } else { UNASKED_FACETS };
        let role = if self.series.is_empty() && key == BACKEND {
            &mut self.series
        } else if follows(&self.facet) {
            &mut self.facet
        } else if follows(&self.series) {
            &mut self.series
        } else if self.has_categories && follows(&self.x) {
            &mut self.x
        } else if self.series.is_empty() && count <= MAX_SERIES {
            &mut self.series
        } else if self.facet.is_empty() && count <= most_facets {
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
