//! The x axis: its title, scale and ticks, and each point's position on it.

use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::{Figure, Scale};
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Hot;
use hotcold_model::{text, value};

use super::roles::{Roles, measure};
use super::run::{
    BACKEND, CONNECTIONS, GUEST, HOT, HOT_RATIO, Points, RunView, groups, hot_count, values,
};
use crate::chart::XAxis;

/// Beyond this many measured values, round numbers make better ticks.
const MAX_MEASURED_TICKS: usize = 12;

pub struct XScale<'a> {
    run: RunView<'a>,
    key: Column,
    /// The column that holds the positions.
    measure: Column,
    /// For bars, the cell and the label of each group.
    categories: Option<Vec<(Cell, String)>>,
}

impl<'a> XScale<'a> {
    /// Returns `None` for a latency distribution, whose x axis is not a parameter.
    pub fn new(run: RunView<'a>, roles: &Roles, points: &Points<'_>) -> Option<Self> {
        let (&key, followers) = roles.x.split_first()?;
        let mut x = Self { run, key, measure: measure(key, points), categories: None };
        let category = |point: &PointSummary| {
            let cell = point.get(x.measure);
            let mut label = x.label(cell);
            if !followers.is_empty() {
                label = format!("{label}, {}", run.phrases(followers, point));
            }
            (cell.clone(), label)
        };
        let all = || groups(points, &[x.measure]).iter().map(|g| category(g[0])).collect();
        x.categories = roles.bars.then(all);
        Some(x)
    }

    fn shown(&self, cell: &Cell) -> Option<f64> {
        cell.number().map(|number| if self.measure == HOT_RATIO { number * 100.0 } else { number })
    }

    fn label(&self, cell: &Cell) -> String {
        match (self.shown(cell), cell) {
            (Some(number), _) if self.key != GUEST => text::rounded(number),
            (None, Cell::Text(text)) if self.key != BACKEND => text.clone(),
            _ => self.run.phrase(self.key, cell),
        }
    }

    pub fn position(&self, point: &PointSummary) -> Option<f64> {
        let cell = point.get(self.measure);
        match &self.categories {
            Some(all) => all.iter().position(|(other, _)| other == cell).map(|index| index as f64),
            None => self.shown(cell),
        }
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
            _ => self.run.spelled(self.key, typed),
        };
        let (label, shown) = (self.label(&cell), self.shown(&cell));
        let Some(all) = &mut self.categories else { return shown };
        let spelling = |cell: &Cell| value::key(&cell.to_string());
        let index = all.iter().position(|(other, _)| spelling(other) == spelling(&cell));
        Some(index.unwrap_or_else(|| {
            all.push((cell, label));
            all.len() - 1
        }) as f64)
    }

    /// The axis for marks at these positions.
    pub fn axis(&self, figure: &Figure, points: &Points<'_>, mut positions: Vec<f64>) -> XAxis {
        let title = figure.x_label.clone().unwrap_or_else(|| self.title(points));
        if let Some(all) = &self.categories {
            let ticks = all.iter().zip(0..).map(|((_, label), x)| (f64::from(x), label.clone()));
            return XAxis {
                title,
                scale: Scale::Category,
                ticks: ticks.collect(),
                dodge: false,
                margin: 0.0,
            };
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
        XAxis { title, scale, ticks, dodge: false, margin: 0.0 }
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
