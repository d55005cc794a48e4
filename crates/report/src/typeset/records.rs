//! A table's values as records, for CSV.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_model::cell::Cell;

use crate::typeset::Request;
use crate::typeset::digits::Rounded;

const OWN: &str =
    "metric estimate ci_low ci_high n verdict rounded rounded_ci_low rounded_ci_high method runs";

/// The columns' names, and a record for each metric of each point, in the metric's own unit.
pub fn records(
    runs: &Collection,
    request: &Request,
) -> Result<(Vec<&'static str>, Vec<Vec<Cell>>), Problem> {
    let (points, metrics) = request.select(runs)?;
    let columns = [vec![Column::Label], Column::of(points.iter().map(|it| &it.at))].concat();
    let record = |point: &PointSummary, metric: Metric| {
        let estimate = point.estimate(metric)?;
        let (low, high) = estimate.interval.unzip();
        let mut cells = Vec::from_iter(columns.iter().map(|column| point.get(*column).clone()));
        cells.push(metric.name().into());
        cells.extend([Some(estimate.value), low, high, Some(estimate.n as f64)].map(Cell::from));
        cells.push(point.mark(metric).name().into());
        cells.extend(Rounded::new(estimate).numbers().map(Cell::from));
        cells.extend([runs.group_of(point).manifest().method, point.runs as u32].map(Cell::from));
        Some(cells)
    };
    let rows = points.iter().flat_map(|point| metrics.iter().filter_map(|it| record(point, *it)));
    Ok((columns.iter().map(|it| it.name()).chain(OWN.split(' ')).collect(), rows.collect()))
}
