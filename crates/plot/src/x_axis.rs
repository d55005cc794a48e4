//! The x axis: its title, scale and ticks, and each point's position on it.

use hotcold_analysis::collection::filter::{hot_count, spelled};
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::Scale;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Hot;
use hotcold_model::{text, value};

use crate::roles::{Roles, measure};
use crate::view::{BACKEND, CONNECTIONS, GUEST, HOT, HOT_RATIO, Points, View, qualified, values};
use hotcold_chart::XAxis;

/// Beyond this many measured values, round numbers make better ticks.
const MAX_MEASURED_TICKS: usize = 12;

pub struct XScale<'a> {
    view: View<'a>,
    key: Column,
    /// The column that holds the positions.
    measure: Column,
    /// For categories, the columns that tell them apart.
    columns: Vec<Column>,
    /// For categories, the cells and the label of each.
    categories: Option<Vec<(Vec<Cell>, String)>>,
    as_points: bool,
}

impl<'a> XScale<'a> {
    /// Returns `None` for a latency distribution, whose x axis is not a parameter.
    pub fn new(view: View<'a>, roles: &Roles, points: &Points<'_>) -> Option<Self> {
        let (&key, followers) = roles.x.split_first()?;
        let (measure, as_points) = (measure(key, points), roles.as_points);
        let columns = [&[measure], followers].concat();
        let mut x = Self { view, key, measure, columns, categories: None, as_points };
        let category = |group: Vec<&PointSummary>| {
            let point = group[0];
            let own = view.given_name(key, point).or_else(|| x.label(point.get(measure)));
            let own = own.unwrap_or_else(|| view.plain_phrase(key, point));
            let mut label = qualified(view.runs, own, key, point);
            if !followers.is_empty() {
                label = format!("{label}, {}", view.phrases(followers, point));
            }
            let cells = x.columns.iter().map(|column| point.get(*column).clone()).collect();
            (cells, roles.marked(view, &roles.x, point, label))
        };
        let all = || view.ordered(points, &x.columns).into_iter().map(category).collect();
        x.categories = roles.has_categories.then(all);
        Some(x)
    }

    fn shown(&self, cell: &Cell) -> Option<f64> {
        cell.number().map(|number| if self.measure == HOT_RATIO { number * 100.0 } else { number })
    }

    /// A value without the words that the axis's title makes needless, if it can do without them.
    fn label(&self, cell: &Cell) -> Option<String> {
        match (self.shown(cell), cell) {
            (Some(number), _) if self.key != GUEST => Some(text::rounded(number)),
            (None, Cell::Text(text)) if self.key != BACKEND => Some(text.clone()),
            _ => None,
        }
    }

    pub fn position(&self, point: &PointSummary) -> Option<f64> {
        let Some(all) = &self.categories else { return self.shown(point.get(self.measure)) };
        let cells = || self.columns.iter().map(|column| point.get(*column));
        all.iter().position(|(other, _)| other.iter().eq(cells())).map(|index| index as f64)
    }

    /// What the axis reads at a position: a number, or a category's label.
    pub fn reading(&self, position: f64) -> Cell {
        let label = |all: &Vec<(_, String)>| all[position as usize].1.as_str().into();
        self.categories.as_ref().map_or(position.into(), label)
    }

    /// The position of a published point among the measured points `beside`. If its category is not
    /// on the axis yet, it is added.
    pub fn admit(&mut self, typed: &Cell, beside: &Points<'_>) -> Option<f64> {
        let at = &beside.first()?.at;
        let cell = match (self.key, self.measure, Hot::parse(&typed.to_string())) {
            (HOT, HOT_RATIO, Ok(Hot::Percent(percent))) => (percent / 100.0).into(),
            (HOT, HOT_RATIO, _) => {
                (hot_count(typed, at)? / at.get(Param::Connections).number()?).into()
            }
            (HOT, ..) => hot_count(typed, at).into(),
            _ => spelled(self.view.runs.group_of(beside[0]).manifest(), self.key, typed),
        };
        let label = self.label(&cell).unwrap_or_else(|| self.key.phrase(&cell));
        let shown = self.shown(&cell);
        let Some(all) = &mut self.categories else { return shown };
        let spelling = |cell: &Cell| value::key(&cell.to_string());
        let index = all.iter().position(|(other, _)| spelling(&other[0]) == spelling(&cell));
        Some(index.unwrap_or_else(|| {
            all.push((vec![cell], label));
            all.len() - 1
        }) as f64)
    }

    /// The axis for marks at these positions.
    pub fn axis(&mut self, points: &Points<'_>, mut positions: Vec<f64>) -> XAxis {
        let figure = self.view.figure;
        let title = figure.x_label.clone().unwrap_or_else(|| self.title(points));
        if let Some(all) = &self.categories {
            let ticks = all.iter().zip(0..).map(|((_, label), x)| (f64::from(x), label.clone()));
            let axis = XAxis::new(title, Scale::Category, ticks.collect());
            return XAxis { as_points: self.as_points, ..axis };
        }
        positions.sort_by(f64::total_cmp);
        positions.dedup_by(|a, b| (*a - *b).abs() <= *b * 1e-9);
        let is_hot = self.key == HOT || self.key == HOT_RATIO;
        let natural = if is_hot || suits_log(&positions) { Scale::Log } else { Scale::Linear };
        let scale = figure.x_scale.unwrap_or(natural);
        let are_round = is_hot || positions.iter().all(|x| is_round(*x));
        let most = if scale == Scale::Log && are_round { MAX_MEASURED_TICKS } else { 2 };
        let ticks = positions.iter().map(|x| (*x, text::rounded(*x)));
        let ticks = if positions.len() <= most { ticks.collect() } else { Vec::new() };
        let ends = figure.x_limits.clone().unwrap_or([Cell::Missing, Cell::Missing]);
        let limits =
            ends.map(|end| self.admit(&Some(end).filter(|it| *it != Cell::Missing)?, points));
        XAxis { limits, ..XAxis::new(title, scale, ticks) }
    }

    fn title(&self, points: &Points<'_>) -> String {
        match (self.measure, &values(points, CONNECTIONS)[..]) {
            (HOT_RATIO, [Cell::Number(pool)]) => {
                format!("Hot share of {} (%)", text::counted(*pool as u64, "connection"))
            }
            (HOT_RATIO, _) => "Hot share of the connections (%)".into(),
            (key, _) => key.label().into(),
        }
    }
}

/// Whether these ascending values are spaced much more evenly on a log axis.
fn suits_log(positions: &[f64]) -> bool {
    let logs: Vec<f64> = positions.iter().filter(|x| **x > 0.0).map(|x| x.log10()).collect();
    let span = |all: &[f64]| all[all.len() - 1] - all[0];
    let narrowest = |all: &[f64]| all.windows(2).map(span).fold(f64::MAX, f64::min) / span(all);
    logs.len() > 2 && span(&logs) >= 1.0 && narrowest(&logs) > 2.0 * narrowest(positions)
}

/// Whether a number has at most two significant digits, or is a power of two.
fn is_round(number: f64) -> bool {
    let digits = number / 10f64.powf(number.log10().floor() - 1.0);
    number == 0.0 || (digits - digits.round()).abs() < 1e-6 || number.log2().fract() == 0.0
}
