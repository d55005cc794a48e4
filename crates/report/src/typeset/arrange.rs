//! Decides a table's rows, columns and notes.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::{Figure, Filter};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::cell::Cell;
use hotcold_model::group::distinct;
use hotcold_model::{Problem, text};
use hotcold_plot::labels::{self, View, groups};

use crate::typeset::digits::Rounded;

/// The most columns of values.
const MAX_COLUMNS: usize = 200;

/// What the user asks of a table.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// If empty, those that suit the points are chosen.
    pub metrics: Vec<Metric>,
    /// The points to include.
    pub filter: Filter,
    /// The column whose values go side by side, instead of one below the other.
    pub across: Option<Column>,
    /// The figures whose `names` apply. If there are none, those of the experiment do.
    pub figures: Vec<Figure>,
}

/// A table whose text is not yet escaped for any format.
#[derive(Clone, Debug)]
pub struct Table {
    /// The headings of the columns that name the rows.
    pub(crate) keys: Vec<String>,
    /// Each metric's name and unit.
    pub(crate) metrics: Vec<(String, String)>,
    /// The headings of the columns under each metric. One empty heading if there is one column.
    pub(crate) across: Vec<String>,
    pub(crate) rows: Vec<(Vec<String>, Vec<Value>)>,
    /// Each mark, and what it means.
    pub(crate) marks: Vec<(String, String)>,
    pub(crate) notes: Vec<String>,
}

/// An estimate as it is printed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Value {
    /// Empty if the point does not have the metric.
    pub estimate: String,
    pub interval: String,
    pub mark: String,
}

type Points<'a> = [&'a PointSummary];

impl Request {
    /// The points and the metrics of the table.
    pub(crate) fn select<'a>(
        &self,
        runs: &'a Collection,
    ) -> Result<(Vec<&'a PointSummary>, Vec<Metric>), Problem> {
        runs.check(&self.filter)?;
        let points = runs.matching(&self.filter);
        if points.is_empty() {
            let cause = "no point meets every `--where` at once";
            return Err(Problem::new(cause, "leave one out to see more points"));
        }
        let has = |metric: &Metric| points.iter().any(|point| point.estimate(*metric).is_some());
        let usual = Vec::from_iter(usual_metrics(&points).into_iter().filter(has));
        let metrics = if self.metrics.is_empty() { usual } else { distinct(self.metrics.clone()) };
        let remedy = "the column `metric` of summary.csv shows which metrics a run has";
        match metrics.iter().find(|metric| !has(metric)) {
            Some(lacking) => Err(Problem::new(format!("no point has `{lacking}`"), remedy)),
            None if metrics.is_empty() => Err(Problem::new("no point has a throughput", remedy)),
            None => Ok((points, metrics)),
        }
    }
}

fn usual_metrics(points: &Points<'_>) -> Vec<Metric> {
    let any = |test: fn(&PointSummary) -> bool| points.iter().any(|point| test(point));
    let metrics = [
        (Metric::GuestInstructionsPerRequest, true),
        (Metric::RequestsPerS, any(|it| !it.is_idle() && !it.is_search())),
        (Metric::MaxRatePerS, any(PointSummary::is_search)),
        (Metric::RelativeThroughput, any(|it| !it.is_idle() && !it.is_baseline())),
        (Metric::ServerMemoryBytes, any(PointSummary::is_idle)),
        (Metric::ServerCpu, any(PointSummary::is_idle)),
    ];
    metrics.into_iter().filter(|(_, suits)| *suits).map(|(metric, _)| metric).collect()
}

/// The columns that tell the points apart. Those of the run come last, so that the same point of
/// several runs is in adjacent rows.
fn keys(runs: &Collection, points: &Points<'_>) -> Vec<Column> {
    let count = |keys: &[Column]| groups(points, keys).len();
    let swept = [Param::Backend].iter().chain(&runs.swept).copied().map(Column::from);
    let mut keys = Vec::from_iter(distinct(swept).into_iter().filter(|key| count(&[*key]) > 1));
    let mut of_runs = Vec::new();
    for key in [runs.run_column(), Column::Label, Column::Kernel] {
        if count(&[&of_runs[..], &[key]].concat()) > count(&of_runs) {
            of_runs.push(key);
        }
    }
    for key in Column::of(points.iter().map(|point| &point.at)) {
        let known = [&keys[..], &of_runs].concat();
        if count(&known) < points.len() && count(&[&known[..], &[key]].concat()) > count(&known) {
            keys.push(key);
        }
    }
    keys.extend(of_runs);
    if keys.is_empty() { vec![Param::Backend.into()] } else { keys }
}

/// A metric's divisor and unit. Times and sizes get a unit that suits the least of them.
fn unit(metric: Metric, points: &Points<'_>) -> (f64, String) {
    let values = points.iter().filter_map(|point| Some(point.estimate(metric)?.value));
    let least = values.filter(|value| *value > 0.0).reduce(f64::min).unwrap_or(0.0);
    let has_multiples = matches!(metric.unit(), "µs" | "bytes" | "bytes/s");
    labels::unit(metric, if has_multiples { 10.0 * least } else { 0.0 })
}

impl Table {
    /// Arranges the points that the request selects.
    pub fn new(runs: &Collection, request: &Request) -> Result<Self, Problem> {
        let (points, metrics) = request.select(runs)?;
        let own = &runs.groups[0].manifest().experiment.figures;
        let figures = if request.figures.is_empty() { own } else { &request.figures };
        // Where two figures disagree, the first one's name counts.
        let names = figures.iter().rev().flat_map(|figure| figure.names.clone()).collect();
        let view = View { runs, figure: &Figure { names, ..Figure::default() } };
        let all_keys = distinct(keys(runs, &points).into_iter().chain(request.across));
        let across = Vec::from_iter(request.across);
        // A kernel that only says more about the label in a heading would split every row.
        let is_implied = |key: &Column| {
            let is_of_run = |key: &Column| key.param().is_none_or(|it| it == Param::Guest);
            let both = groups(&points, &[&across[..], &[*key]].concat()).len();
            across.contains(key)
                || (is_of_run(key)
                    && across.iter().any(is_of_run)
                    && both == groups(&points, &across).len())
        };
        let keys = Vec::from_iter(all_keys.iter().copied().filter(|key| !is_implied(key)));
        let marked = [Column::Label, Column::Kernel]
            .into_iter()
            .find(|key| runs.is_several() && (keys.contains(key) || across.contains(key)));
        let name = |point: &PointSummary, key: Column| {
            let own = match (key.param(), &*exact(point.get(key))) {
                (Some(Param::Tls), "true") => "yes".into(),
                (Some(Param::Tls), "false") => "no".into(),
                (Some(Param::Rate), "") => key.phrase(point.get(key)),
                (_, text) => text.into(),
            };
            let name =
                labels::qualified(runs, view.given_name(key, point).unwrap_or(own), key, point);
            if Some(key) == marked { runs.group_of(point).marked(&name) } else { name }
        };

        let columns = labels::in_natural_order(groups(&points, &across), &across);
        if columns.len() * metrics.len() > MAX_COLUMNS {
            let cause = format!("the table would have more than {MAX_COLUMNS} columns");
            return Err(Problem::new(
                cause,
                "pick points with `--where`, or leave `--columns` out",
            ));
        }
        let of_workload = Vec::from_iter(keys.iter().copied().filter(|key| key.param().is_some()));
        let of_runs = &keys[of_workload.len()..];
        let rows = groups(&points, &of_workload).into_iter();
        let rows = rows.flat_map(|same| labels::in_natural_order(groups(&same, of_runs), of_runs));

        let marks = marks(&points, &metrics);
        let styles = Vec::from_iter(metrics.iter().map(|it| (*it, unit(*it, &points).0)));
        let value = |row: &Points<'_>, column: &Points<'_>, (metric, divisor)| {
            let is_here =
                |it: &PointSummary| across.iter().all(|key| it.get(*key) == column[0].get(*key));
            let point = row.iter().find(|point| is_here(point))?;
            let (rounded, mark) = (
                rounded(point, metric, divisor)?,
                marks.iter().find(|it| it.0 == point.mark(metric)),
            );
            Some(Value {
                estimate: rounded.value(),
                interval: rounded.range().trim_start().into(),
                mark: mark.map_or_else(String::new, |(_, mark)| mark.clone()),
            })
        };
        let cells = |row: Vec<&PointSummary>| {
            let places = styles.iter().flat_map(|style| columns.iter().map(move |it| (it, *style)));
            let values =
                places.map(|(column, style)| value(&row, column, style).unwrap_or_default());
            (keys.iter().map(|key| name(row[0], *key)).collect(), values.collect())
        };
        let heading = |column: &Vec<&PointSummary>| match request.across {
            Some(key @ Column::Param(param)) if param != Param::Backend => {
                view.given_name(key, column[0]).unwrap_or_else(|| key.phrase(column[0].get(key)))
            }
            key => key.map_or_else(String::new, |key| name(column[0], key)),
        };
        Ok(Self {
            keys: keys.iter().map(|key| key.label().to_owned()).collect(),
            metrics: metrics.iter().map(|it| (it.label().into(), unit(*it, &points).1)).collect(),
            across: columns.iter().map(heading).collect(),
            rows: rows.map(cells).collect(),
            notes: notes(view, &points, &all_keys, &metrics),
            marks: marks
                .iter()
                .map(|(it, mark)| (mark.clone(), format!("Not ok: {it}.")))
                .collect(),
        })
    }
}

/// A point's estimate in the unit of the table. A baseline is 100 % of itself by definition.
fn rounded(point: &PointSummary, metric: Metric, divisor: f64) -> Option<Rounded> {
    let estimate = point.estimate(metric)?.map(|value| value / divisor);
    let is_defined = metric.is_relative() && point.is_baseline();
    Some(Rounded::new(if is_defined { Estimate { interval: None, ..estimate } } else { estimate }))
}

/// A parameter's value with all its digits.
fn exact(cell: &Cell) -> String {
    match cell {
        Cell::Number(number) if number.fract() == 0.0 && *number >= 0.0 => {
            text::grouped(*number as u64)
        }
        cell => cell.to_string(),
    }
}

/// The mark of each verdict other than `ok`: a star if there is only one, or else letters.
fn marks(points: &Points<'_>, metrics: &[Metric]) -> Vec<(Verdict, String)> {
    let is_present = |verdict: &Verdict| {
        let has = |it: &PointSummary, metric: Metric| {
            it.estimate(metric).is_some() && it.mark(metric) == *verdict
        };
        *verdict != Verdict::Ok
            && points.iter().any(|it| metrics.iter().any(|metric| has(it, *metric)))
    };
    match &Vec::from_iter(Verdict::ALL.iter().copied().filter(is_present))[..] {
        [only] => vec![(*only, "*".into())],
        several => several.iter().copied().zip(('a'..).map(String::from)).collect(),
    }
}

fn notes(
    view @ View { runs, .. }: View<'_>,
    points: &Points<'_>,
    keys: &[Column],
    metrics: &[Metric],
) -> Vec<String> {
    let groups = runs.groups_of(points);
    let manifests = Vec::from_iter(groups.iter().flat_map(|group| &group.manifests));
    let estimates =
        points.iter().flat_map(|it| metrics.iter().filter_map(|metric| it.estimate(*metric)));
    let spread = match estimates.into_iter().any(|estimate| estimate.interval.is_some()) {
        true => format!("95% intervals over {}", labels::samples(points)),
        false => "no intervals".into(),
    };
    let has_ratios = metrics.iter().any(|metric| metric.is_relative());
    let sentences = [
        Some(labels::workload(runs, keys, points)).filter(|it| !it.is_empty()),
        Some(format!("{}; {spread}", labels::repetitions(&manifests, points))),
        has_ratios.then(|| format!("Ratios are to {}", view.baseline_phrase(points))),
        points.iter().any(|it| it.is_control()).then(|| labels::CONTROL_IS.into()),
        labels::about_old_method(&manifests),
    ];
    let sentences = sentences.into_iter().flatten().map(|sentence| sentence + ".");
    labels::warnings_of(runs, &groups).into_iter().chain(sentences).collect()
}
