//! Trials and summaries as CSV. The columns follow from the tables of parameters and metrics.

use std::collections::HashMap;

use hotcold_analysis::comparison::{Change, Comparison, Doubt};
use hotcold_analysis::contrast::Contrast;
use hotcold_analysis::cost::{self, Cost};
use hotcold_analysis::idle;
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::summary::{PointSummary, Run};
use hotcold_analysis::trial::Trial;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::timeline::Step;
use hotcold_model::cell::Cell;
use hotcold_model::wire::host::Host;

/// A spreadsheet treats a cell that starts with one of these as a formula. A leading apostrophe
/// prevents that.
pub(super) const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

pub(super) fn text(text: &str) -> String {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}") } else { text.to_owned() }
}

/// Whole numbers exactly, and others to ten significant digits.
pub(super) fn number(value: Option<f64>) -> String {
    let shorten = |value: f64| {
        if value.fract() == 0.0 { value } else { format!("{value:.9e}").parse().unwrap_or(value) }
    };
    value.map_or_else(String::new, |value| shorten(value).to_string())
}

fn with_interval(estimate: Option<Estimate>) -> [String; 3] {
    let (low, high) = estimate.and_then(|estimate| estimate.interval).unzip();
    [estimate.map(|estimate| estimate.value), low, high].map(number)
}

pub(super) fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Text(words) => text(words),
        other => other.to_string(),
    }
}

/// The columns of a run's points.
pub(super) fn columns(manifest: &Manifest) -> Vec<Column> {
    Column::of(&manifest.experiment.points)
}

/// CSV rows that each start with these columns of a point. If `names` gives the remaining columns, a
/// header comes first.
pub(super) fn table<'a>(
    columns: &[Column],
    names: Option<Vec<&str>>,
    rows: impl Iterator<Item = (&'a Coordinates, Cell, Vec<String>)>,
) -> Vec<u8> {
    let header = names.map(|names| {
        let point = columns.iter().map(|column| column.name().to_owned());
        point.chain(names.into_iter().map(str::to_owned)).collect()
    });
    let rows = rows.map(|(at, kernel, rest)| {
        let cells =
            columns.iter().map(|column| column.param().map_or(&kernel, |param| at.get(param)));
        cells.map(cell).chain(rest).collect::<Vec<String>>()
    });
    encode(header.into_iter().chain(rows))
}

/// Any cells as CSV, with numbers and text as in a run's files.
pub fn csv(header: &[&str], rows: &[Vec<Cell>]) -> Vec<u8> {
    let shown = |it: &Cell| if it.number().is_some() { number(it.number()) } else { cell(it) };
    let header = header.iter().map(|name| (*name).to_owned()).collect();
    encode([header].into_iter().chain(rows.iter().map(|row| row.iter().map(shown).collect())))
}

fn encode(rows: impl Iterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row).expect("rows are equally long, and a vector takes any write");
    }
    writer.into_inner().expect("a vector takes any write")
}

/// Columns that the user added to trials.csv.
#[derive(Default)]
pub(super) struct AddedColumns {
    pub names: Vec<String>,
    /// Their cells, by point and repetition.
    pub cells: HashMap<(Coordinates, u32), Vec<String>>,
}

/// The columns of trials.csv that follow the point's.
pub(super) fn trial_columns<'a>() -> impl Iterator<Item = &'a str> {
    let metrics = Metric::stored().map(|metric| metric.name());
    ["repetition"].into_iter().chain(metrics).chain(["relative_verdict", "verdict", "reason"])
}

pub(super) fn trials(
    trials: &[Trial],
    columns: &[Column],
    hosts: &[Host],
    added: &AddedColumns,
    header: bool,
) -> Vec<u8> {
    let names = trial_columns().chain(added.names.iter().map(String::as_str));
    let cells = |trial: &Trial| {
        let values = Metric::stored().map(|metric| number(trial.value(metric)));
        let own = added.cells.get(&(trial.at.clone(), trial.repetition)).cloned();
        let own = own.unwrap_or_else(|| vec![String::new(); added.names.len()]);
        let verdicts =
            [trial.relative_verdict.to_string(), trial.verdict.to_string(), text(&trial.reason)];
        [trial.repetition.to_string()]
            .into_iter()
            .chain(values)
            .chain(verdicts)
            .chain(own)
            .collect()
    };
    table(
        columns,
        header.then(|| names.collect()),
        trials.iter().map(|trial| (&trial.at, trial.at.kernel(hosts), cells(trial))),
    )
}

pub(super) fn latencies(
    trials: &[Trial],
    columns: &[Column],
    hosts: &[Host],
    header: bool,
) -> Vec<u8> {
    let rows = trials.iter().filter_map(|trial| {
        Some((
            &trial.at,
            trial.at.kernel(hosts),
            vec![trial.repetition.to_string(), trial.latency.clone()?],
        ))
    });
    table(columns, header.then(|| vec!["repetition", "histogram_ns"]), rows)
}

pub(super) fn timelines(
    trials: &[Trial],
    columns: &[Column],
    hosts: &[Host],
    header: bool,
) -> Vec<u8> {
    let rows = trials.iter().flat_map(|trial| {
        trial.timeline.iter().map(move |step| {
            let cells = [trial.repetition.to_string()].into_iter().chain(step.values().map(number));
            (&trial.at, trial.at.kernel(hosts), cells.collect())
        })
    });
    table(columns, header.then(|| [&["repetition"][..], &Step::COLUMNS].concat()), rows)
}

pub(super) fn summary(run: &Run) -> Vec<u8> {
    let cells = |point: &PointSummary, metric: Metric| {
        let estimate = point.estimate(metric)?;
        let (low, high) = estimate.interval.unzip();
        let (n, verdict) = (estimate.n.to_string(), point.verdict(metric).to_string());
        Some(
            vec![
                metric.to_string(),
                n,
                number(Some(estimate.value)),
                number(low),
                number(high),
                verdict,
                point.not_ok(metric).to_string(),
            ]
            .into_iter()
            .chain(with_interval(point.adjusted(metric)))
            .collect(),
        )
    };
    let rows = run.summary.iter().flat_map(|point| {
        Metric::stored().filter_map(move |metric| {
            Some((&point.at, point.kernel.clone(), cells(point, metric)?))
        })
    });
    let names = "metric n estimate ci_low ci_high verdict n_not_ok adjusted adjusted_ci_low adjusted_ci_high";
    table(&columns(&run.manifest), Some(names.split(' ').collect()), rows)
}

/// A column's name in this run's unit, which is instructions if it is counted.
pub(super) fn in_unit(column: &str, manifest: &Manifest) -> String {
    if manifest.is_counted() {
        column.replace("ns_per_", "instructions_per_")
    } else {
        column.into()
    }
}

/// The rows of cost.csv. Columns that vary within a fit are empty. The cost is empty if the fit
/// gave none, and `note` says why.
pub(super) fn costs(run: &Run) -> Vec<u8> {
    let cells = |cost: &Cost| {
        let estimate = cost.ns_per_cold_per_wait.ok();
        let (low, high) = estimate.and_then(|estimate| estimate.interval).unzip();
        let counts = [cost.points, cost.repetitions].map(|count| Some(count as f64));
        let fit = [estimate.map(|estimate| estimate.value), low, high, cost.r_squared];
        let note = cost.ns_per_cold_per_wait.err().map_or("", cost::NoCost::name);
        counts.into_iter().chain(fit).map(number).chain([note.to_owned()]).collect()
    };
    let cost = in_unit("ns_per_cold_per_wait", &run.manifest);
    let names = vec!["points", "n", &cost, "ci_low", "ci_high", "r_squared", "note"];
    table(
        &columns(&run.manifest),
        Some(names),
        cost::costs(run)
            .iter()
            .map(|cost| (&cost.at, cost.at.kernel(&run.manifest.hosts), cells(cost))),
    )
}

/// The rows of idle.csv: one for each cost that is known. The pool's own columns are empty.
pub(super) fn idle_costs(run: &Run) -> Vec<u8> {
    let costs = idle::idle_costs(run);
    let rows = costs.iter().flat_map(|cost| {
        let pools =
            [cost.pools.first(), cost.pools.last()].map(|it| number(it.map(|it| *it as f64)));
        let known = [
            (Metric::BytesPerConnection, cost.bytes),
            (Metric::TlsBytesPerConnection, cost.tls_bytes),
            (Metric::CpuPerThousandConnections, cost.cpu_per_thousand),
            (Metric::BackgroundCpu, cost.background_cpu),
        ];
        known.into_iter().filter(|it| it.1.is_some()).map(move |(name, estimate)| {
            let cells = [&pools[..], &[name.to_string()], &with_interval(estimate)].concat();
            (&cost.at, cost.at.kernel(&run.manifest.hosts), cells)
        })
    });
    let names = vec!["smallest_pool", "largest_pool", "cost", "estimate", "ci_low", "ci_high"];
    table(&columns(&run.manifest), Some(names), rows)
}

pub(super) fn comparison(comparison: &Comparison) -> Vec<u8> {
    let changed = |contrast: Option<Contrast>| {
        with_interval(contrast.map(|contrast| contrast.estimate().map(|ratio| ratio - 1.0)))
    };
    let cells = |change: &Change| {
        let unit = comparison.unit();
        let about =
            [&comparison.sides[0], &comparison.sides[change.side], unit, change.metric.name()]
                .map(text);
        let judged = [
            change.outcome.to_string(),
            change.doubt.map_or("", Doubt::name).to_owned(),
            number(change.needed.map(f64::from)),
            change.verdict.to_string(),
        ];
        [
            &about[..],
            &changed(change.raw),
            &judged,
            &[comparison.beside.name().into()],
            &changed(change.beside),
            &[cell(&change.kernels[1])],
            &changed(change.adjusted.map(|it| it.contrast)),
            &[if change.is_adjusted { "adjusted_change" } else { "change" }.into()],
        ]
        .concat()
    };
    let names = "reference side unit metric change ci_low ci_high result reason n_needed verdict \
                 beside_metric beside_change beside_ci_low beside_ci_high side_kernel \
                 adjusted_change adjusted_ci_low adjusted_ci_high decided_by";
    table(
        &Column::of(comparison.changes.iter().map(|change| &change.at)),
        Some(names.split(' ').collect()),
        comparison
            .changes
            .iter()
            .map(|change| (&change.at, change.kernels[0].clone(), cells(change))),
    )
}
