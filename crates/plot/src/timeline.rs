//! The figure of how the trials that were measured alone went on over time.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::{PointSummary, Run};
use hotcold_analysis::trial::Trial;
use hotcold_chart::{Chart, Drawn, Layout, Mark, Series, Trace, Values, XAxis};
use hotcold_experiment::figure::Scale;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::timeline::Step;
use hotcold_model::cell::Cell;
use hotcold_model::{Problem, group, text};

use crate::{backends, caption, labels, y_axis};

const MAX_SERIES: usize = 6;
const MAX_PICTURES: usize = 4;

/// A longer timeline is only a line, with marks at its ends and its extremes.
const MAX_MARKS: usize = 70;

/// The title of an axis, a metric with the same unit, and the value in a step.
type Quantity = (&'static str, Metric, fn(&Step) -> Option<f64>);

const QUANTITIES: [Quantity; 6] = [
    ("Throughput", Metric::RequestsPerS, |it| Some(it.requests_per_s)),
    ("p99 latency", Metric::LatencyP99Us, |it| it.latency_p99_us),
    ("Failed requests", Metric::Failed, |it| Some(it.failed)),
    ("Open connections", Metric::ConnectionsVerified, |it| Some(it.connections_open)),
    ("Server CPU", Metric::ServerCpu, |it| it.server_cpu),
    ("Server memory", Metric::ServerMemoryBytes, |it| it.server_memory_bytes),
];

fn first(point: &PointSummary) -> Option<&Trial> {
    point.trials.iter().min_by_key(|trial| trial.repetition)
}

fn steps(point: &PointSummary) -> &[Step] {
    first(point).map_or(&[], |trial| &trial.timeline)
}

/// Adds the first repetition of each point that has a timeline. Many points get several pictures.
pub fn draw_timelines(run: &Run, width_cm: Option<f64>, drawn: &mut Drawn) -> Result<(), Problem> {
    let points =
        Vec::from_iter(run.summary.iter().filter(|it| steps(it).len() > 1 && !it.is_control()));
    let keys = run.manifest.experiment.swept_beside_backend();
    let mut pages = Vec::<Vec<_>>::new();
    // Points that differ only in their backend stay together.
    for alike in group::in_order(points, |it| it.at.select(&keys))
        .iter()
        .flat_map(|it| it.chunks(MAX_SERIES))
    {
        match pages.last_mut().filter(|page| page.len() + alike.len() <= MAX_SERIES) {
            Some(page) => page.extend(alike),
            None => pages.push(alike.to_vec()),
        }
    }
    // The heaviest points tend to come last.
    for page in &pages[pages.len().saturating_sub(MAX_PICTURES)..] {
        let mut chart = chart(run, page);
        chart.layout.width_cm = width_cm.unwrap_or(chart.layout.width_cm);
        if !chart.rows.is_empty() {
            drawn.add(&chart)?;
        }
    }
    Ok(())
}

fn trace(series: usize, label: &str, point: &PointSummary, (_, metric, value): Quantity) -> Trace {
    let (steps, doubt) = (steps(point), first(point).and_then(|it| labels::doubt(it.verdict)));
    let known = |steps: &[Step]| {
        Vec::from_iter(steps.iter().filter_map(|it| Some((it.time_s, value(it)?))))
    };
    let line = known(steps);
    let by_value = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
    let notable =
        [line.first(), line.last(), line.iter().min_by(by_value), line.iter().max_by(by_value)];
    let marked = line.iter().filter(|it| line.len() <= MAX_MARKS || notable.contains(&Some(it)));
    let mark = |(x, y): &(f64, f64)| {
        let tip = format!("{label} at {}: {}", text::seconds(*x), y_axis::quantity(metric, *y));
        Mark { doubt, ..Mark::bare(*x, *y, tip) }
    };
    // A step without replies has no latency. The server is merely not read in every step.
    let unbroken = steps.split(|it| metric == Metric::LatencyP99Us && value(it).is_none());
    let lines = unbroken.map(known).filter(|line| !line.is_empty()).collect();
    Trace { series, marks: marked.map(mark).collect(), lines }
}

fn chart(run: &Run, points: &[&PointSummary]) -> Chart {
    let (experiment, runs) = (&run.manifest.experiment, Collection::of_run(run));
    let mut keys = experiment.keys();
    let backend = keys[0];
    keys.retain(|key| {
        *key == backend || points.iter().any(|it| it.at.get(*key) != points[0].at.get(*key))
    });
    let names = Vec::from_iter(points.iter().map(|point| point.at.phrase(&keys)));
    // Without load the throughput is always zero, and the pool is usually always whole.
    let is_telling = |(_, metric, value): &Quantity| {
        let has_any = |point: &&PointSummary| {
            let mut values = steps(point).iter().filter_map(value);
            let usual =
                if *metric == Metric::ConnectionsVerified { values.next() } else { Some(0.0) };
            values.any(|it| Some(it) != usual)
        };
        points.iter().any(has_any)
    };
    let row = |quantity @ (title, metric, _): Quantity| {
        let traces = (0..)
            .zip(&names)
            .zip(points)
            .map(|((series, name), it)| trace(series, name, it, quantity));
        let scale = if metric == Metric::LatencyP99Us { Scale::Log } else { Scale::Linear };
        y_axis::row(metric, title, scale, [None; 2], vec![traces.collect()])
    };
    let rows = QUANTITIES.into_iter().filter(is_telling).map(row).collect();
    let mut values = Values::new(["series"].into_iter().chain(Step::COLUMNS));
    for (name, point) in names.iter().zip(points) {
        let cells = |step: &Step| {
            [name.as_str().into()].into_iter().chain(step.values().map(Cell::from)).collect()
        };
        values.rows.extend(steps(point).iter().map(cells));
    }
    let shown = Vec::from_iter(keys.iter().map(|key| (*key).into()));
    let caption = [
        caption::workload(&runs, &shown, points),
        "The first repetition of each point; timeline.csv has all of them".into(),
        caption::machines(&run.manifest),
    ];
    let styles = backends::of(&names);
    Chart {
        name: "timeline".into(),
        title: labels::heading(experiment),
        subtitle: String::new(),
        warnings: caption::warnings(&run.manifest),
        caption: vec![caption::with_units_attached(&format!("{}.", caption.join(". ")))],
        layout: Layout::default(),
        x: XAxis {
            limits: [Some(0.0), None],
            ..XAxis::new("Time in the window (s)".into(), Scale::Linear, Vec::new())
        },
        facets: vec![String::new()],
        series: names
            .into_iter()
            .zip(styles)
            .map(|(label, style)| Series { label, style })
            .collect(),
        rows,
        values,
    }
}
