//! Gives every parameter that varies a role, so that no curve mixes distinct workloads.

use hotcold_model::coordinates::{COLUMNS, Cell};
use hotcold_model::figure::{Figure, PERCENTILE, Scale};

use super::run::{BACKEND, GUEST, Points, Run, groups, settings, values};

/// Columns of which any two fix the rest.
const POOL: [&str; 5] = ["hot", "connections", "cold", "hot_count", "hot_ratio"];
/// Among sweeps of one length, the earlier makes the better x axis.
const FAVOURITES: [&str; 5] = ["hot", "rate", "cold", "connections", "open_files"];
/// The most facets that a figure gets without asking.
const UNASKED_FACETS: usize = 4;
const MAX_FACETS: usize = 12;
pub const MAX_SERIES: usize = 24;
/// Up to this many values are drawn as bars if one of them, such as `unlimited`, is no number.
const FEW: usize = 6;

/// The columns in each role. The first one tells points apart; the rest follow from it.
#[derive(Debug, Default)]
pub struct Roles<'a> {
    /// Empty for a distribution, where each point is a whole curve.
    pub x: Vec<&'a str>,
    pub series: Vec<&'a str>,
    pub facet: Vec<&'a str>,
    /// One picture for each combination of these.
    pub files: Vec<&'a str>,
    pub bars: bool,
}

impl<'a> Roles<'a> {
    pub fn new(run: Run<'a>, figure: &'a Figure, points: &Points<'_>) -> Self {
        let swept = run.manifest.experiment.swept.iter().map(String::as_str).chain(["kernel"]);
        let mut varied: Vec<&str> = swept.filter(|key| settings(points, key).len() > 1).collect();
        // A guest's name has its kernel in it.
        if varied.contains(&GUEST) {
            varied.retain(|key| *key != "kernel");
        }
        let mut roles = Self {
            series: figure.series.as_deref().into_iter().collect(),
            facet: figure.facet.as_deref().into_iter().collect(),
            ..Self::default()
        };
        if groups(points, &roles.facet).len() > MAX_FACETS {
            roles.files.append(&mut roles.facet);
        }
        let x = figure.x.as_deref().unwrap_or_else(|| roles.best_x(run, &varied, points));
        if x != PERCENTILE {
            roles.x.push(x);
            roles.bars = is_category(x, figure.x_scale, points);
        }
        for key in varied {
            if !roles.all().contains(&key) && !roles.pool_is_settled(key, points) {
                roles.place(key, points);
            }
        }
        // Whatever the rules above overlooked, two points never share a mark.
        for column in COLUMNS.iter() {
            if !decides(&roles.identity(points), column.key, points) {
                roles.files.push(column.key);
            }
        }
        if roles.series.is_empty() && values(points, BACKEND).len() == 1 {
            roles.series.push(BACKEND);
        }
        roles
    }

    pub fn all(&self) -> Vec<&'a str> {
        [&self.series[..], &self.x, &self.facet, &self.files].concat()
    }

    /// The columns that fix where a point is drawn.
    pub fn identity(&self, points: &Points<'_>) -> Vec<&'a str> {
        let x: Vec<&str> = self.x.iter().map(|key| measure(key, points)).collect();
        [&self.series[..], &x, &self.facet, &self.files].concat()
    }

    /// The baseline's parameter, else the longest sweep of numbers, else the backends.
    fn best_x(&self, run: Run<'_>, varied: &[&'a str], points: &Points<'_>) -> &'a str {
        let taken = self.all();
        let free = || varied.iter().copied().filter(|key| !taken.contains(key));
        let merit = |key: &&str| {
            let rank = FAVOURITES.iter().rev().position(|favourite| favourite == key);
            (run.manifest.experiment.baseline.contains_key(*key), values(points, key).len(), rank)
        };
        let numbers = free().filter(|key| !is_category(key, None, points)).max_by_key(merit);
        let fallback = if taken.contains(&BACKEND) { "hot" } else { BACKEND };
        numbers.or_else(|| free().next()).unwrap_or(fallback)
    }

    /// Along a curve over one of the pool's columns, it is enough that another stands still.
    fn pool_is_settled(&self, key: &str, points: &Points<'_>) -> bool {
        let Some(x) = self.x.first().filter(|x| POOL.contains(x) && POOL.contains(&key)) else {
            return false;
        };
        if key == "hot" && x.starts_with("hot_") && decides(&[x], key, points) {
            return true;
        }
        let curve = [&self.series[..], &self.facet, &self.files].concat();
        let identity = self.identity(points);
        let is_still = |other: &&str| values(points, other).len() == 1 || curve.contains(other);
        POOL.iter().filter(|other| *other != x).any(is_still) && decides(&identity, key, points)
    }

    fn place(&mut self, key: &'a str, points: &Points<'_>) {
        let count = values(points, key).len();
        let follows = |role: &[&str]| !role.is_empty() && decides(role, key, points);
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

/// Whether points that agree in `keys` also agree in `key`.
fn decides(keys: &[&str], key: &str, points: &Points<'_>) -> bool {
    let same = |group: &Vec<_>| values(group, key).len() == 1;
    values(points, key).len() == 1 || groups(points, keys).iter().all(same)
}

/// The column that holds the numbers behind `key`: `hot` itself is text.
pub fn measure<'a>(key: &'a str, points: &Points<'_>) -> &'a str {
    let is_share = |cell: &&Cell| cell.to_string().ends_with('%');
    match key {
        "hot" if values(points, key).iter().any(is_share) => "hot_ratio",
        "hot" => "hot_count",
        _ => key,
    }
}

fn is_category(key: &str, asked: Option<Scale>, points: &Points<'_>) -> bool {
    let cells = values(points, measure(key, points));
    let numbers = cells.iter().filter_map(|cell| cell.number()).count();
    let has_text = cells.iter().any(|cell| matches!(cell, Cell::Text(_)));
    let few_with_gap = asked.is_none() && numbers < cells.len() && cells.len() <= FEW;
    asked == Some(Scale::Category) || key == GUEST || has_text || numbers == 0 || few_with_gap
}
