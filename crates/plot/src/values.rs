//! The values that a chart shows, as a table in the metrics' own units.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::PointSummary;
use hotcold_chart::{Trace, Values};
use hotcold_experiment::column::Column;
use hotcold_measurement::metric::Metric;
use hotcold_model::cell::Cell;

use crate::traces::placed;
use crate::view::Points;
use crate::x_axis::XScale;

const DRAWN: [&str; 9] =
    ["series", "facet", "x", "metric", "estimate", "ci_low", "ci_high", "n", "verdict"];

pub struct Recorder<'a> {
    runs: &'a Collection,
    columns: Vec<Column>,
    pub values: Values,
}

/// The names of a trace's series and facet.
pub type Place<'a> = [&'a str; 2];

impl<'a> Recorder<'a> {
    pub fn new(runs: &'a Collection, points: &Points<'_>) -> Self {
        let columns = [vec![Column::Label], Column::of(points.iter().map(|it| &it.at))].concat();
        let names = DRAWN.into_iter().chain(["method"]).chain(columns.iter().map(|it| it.name()));
        Self { runs, values: Values::new(names), columns }
    }

    fn add(&mut self, place: Place<'_>, drawn: [Cell; 7], point: Option<&PointSummary>) {
        let method = point.map(|point| self.runs.group_of(point).manifest().method).into();
        let own = self.columns.iter().map(|key| point.map(|point| point.get(*key).clone()).into());
        let row = place.map(Cell::from).into_iter().chain(drawn).chain([method]).chain(own);
        self.values.rows.push(row.collect());
    }

    pub fn curve(&mut self, place: Place<'_>, points: &Points<'_>, x: &XScale<'_>, metric: Metric) {
        for (position, point) in placed(points, x) {
            let Some(estimate) = point.estimate(metric) else { continue };
            let (low, high) = estimate.interval.unzip();
            let drawn = [
                x.reading(position),
                metric.name().into(),
                estimate.value.into(),
                low.into(),
                high.into(),
                (estimate.n as f64).into(),
                point.mark(metric).name().into(),
            ];
            self.add(place, drawn, Some(point));
        }
    }

    pub fn distribution(
        &mut self,
        place: Place<'_>,
        point: &PointSummary,
        trace: &Trace,
        metric: Metric,
    ) {
        for (x, y) in trace.lines.iter().flatten() {
            let drawn =
                bare((100.0 - 100.0 / x).into(), "latency_us", *y, point.mark(metric).name());
            self.add(place, drawn, Some(point));
        }
    }

    pub fn published(&mut self, place: Place<'_>, trace: &Trace, x: &XScale<'_>, metric: Metric) {
        for mark in &trace.marks {
            self.add(place, bare(x.reading(mark.x), metric.name(), mark.y, "published"), None);
        }
    }
}

/// The cells of a value that has no interval.
fn bare(x: Cell, metric: &str, y: f64, verdict: &str) -> [Cell; 7] {
    [x, metric.into(), y.into(), Cell::Missing, Cell::Missing, Cell::Missing, verdict.into()]
}
