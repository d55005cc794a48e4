//! One chart, from the points that belong in one file.

use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::{Figure, Published, Scale};
use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_model::cell::Cell;

use super::roles::Roles;
use super::run::{BACKEND, Points, RunView, groups, values};
use super::x_axis::XScale;
use super::{caption, traces, y_axis};
use crate::chart::{Chart, Row, Series, Trace};
use crate::labels;
use crate::style::Style;

const DEFAULT_WIDTH_CM: f64 = 16.0;
/// Individual trials are drawn only if no panel has more than this many series and marks.
const UNCLUTTERED: (usize, usize) = (5, 48);

pub struct Picture<'a> {
    pub run: RunView<'a>,
    pub figure: &'a Figure,
    pub roles: &'a Roles,
    pub points: &'a Points<'a>,
}

impl<'a> Picture<'a> {
    /// The chart of these metrics. Each comes with its index in the figure's `y`.
    pub fn chart(&self, name: &str, metrics: &[(usize, Metric)]) -> Result<Chart, Problem> {
        let Self { run, figure, roles, points } = *self;
        let facets = groups(points, &roles.facet);
        let mut x = XScale::new(run, roles, points);
        let mut rows = Vec::new();
        for (index, metric) in metrics {
            let panels = facets.iter().map(|facet| self.panel(facet, *metric, x.as_mut()));
            rows.push(self.row(*index, *metric, panels.collect::<Result<_, _>>()?));
        }
        let positions = rows.iter().flat_map(Row::marks).map(|mark| mark.x);
        let x = match x {
            Some(x) => x.axis(figure, points, positions.collect()),
            None => {
                traces::percentile_axis(figure.x_label.as_deref(), positions.fold(0.0, f64::max))
            }
        };
        let subtitle = run.phrases(&roles.files, points[0]);
        let mut chart = Chart {
            name: format!("{name} {}", subtitle.replace(',', "").replace('µ', "u")),
            title: figure
                .title
                .clone()
                .unwrap_or_else(|| labels::heading(&run.manifest.experiment)),
            subtitle,
            warnings: caption::warnings(run.manifest),
            caption: Vec::new(),
            width_cm: figure.width_cm.unwrap_or(DEFAULT_WIDTH_CM),
            height_cm: figure.height_cm,
            x,
            facets: facets.iter().map(|facet| run.phrases(&roles.facet, facet[0])).collect(),
            series: self.series(),
            rows,
        };
        declutter(&mut chart);
        chart.caption = caption::caption(run, roles, points, &chart);
        if metrics.iter().any(|(_, metric)| metric.is_relative()) {
            chart.caption.extend(caption::unlike_baseline(run, points));
        }
        Ok(chart)
    }

    /// The column that selects the style. Without a series it is the backend, so that bars get
    /// their backends' colours.
    fn series_key(&self) -> Column {
        self.roles.series.first().copied().unwrap_or(BACKEND)
    }

    fn series(&self) -> Vec<Series> {
        let key = self.series_key();
        // Styles are assigned over the whole run, so that a filter does not change them.
        let all = values(&self.run.summary.iter().collect::<Vec<_>>(), key);
        let styles = match key {
            BACKEND => Style::of_backends(&all.iter().map(|c| c.to_string()).collect::<Vec<_>>()),
            _ => (0..all.len()).map(Style::nth).collect(),
        };
        let style = |point: &PointSummary| {
            styles[all.iter().position(|cell| *cell == point.get(key)).unwrap_or(0)]
        };
        let named = self.roles.x.first() != Some(&key);
        let keys = if named { &self.roles.series[..] } else { &[] };
        let ours = groups(self.points, &[key]).into_iter().map(|group| Series {
            label: self.run.phrases(keys, group[0]),
            style: style(group[0]),
        });
        let theirs = self.figure.published.iter().enumerate().map(|(index, source)| {
            let key_typed = self.figure.series.unwrap_or(BACKEND);
            let twin = source.series.as_ref().and_then(|typed| {
                self.run.summary.iter().find(|point| self.run.has(point, key_typed, typed))
            });
            let borrowed = twin.filter(|_| key_typed == key).map(style);
            Series { label: source.label.clone(), style: Style::published(index, borrowed) }
        });
        ours.chain(theirs).collect()
    }

    fn panel(
        &self,
        facet: &Points<'_>,
        metric: Metric,
        x: Option<&mut XScale<'_>>,
    ) -> Result<Vec<Trace>, Problem> {
        let key = self.series_key();
        let order: Vec<&Cell> = values(self.points, key);
        let keys = self.roles.identity(self.points);
        let name = |point: &PointSummary| self.run.phrases(&keys, point);
        let mut panel = Vec::new();
        for group in groups(facet, &[key]) {
            let trace = match &x {
                Some(x) => traces::curve(&group, x, metric, name),
                None => traces::distribution(group[0], metric, &name(group[0]))?,
            };
            let series = order.iter().position(|cell| *cell == group[0].get(key));
            panel.push(Trace { series: series.unwrap_or(0), ..trace });
        }
        if let Some(x) = x {
            let belongs = |source: &Published| {
                let passes = |point: &&PointSummary| self.run.passes(point, &source.filter);
                source.y == metric && facet.iter().any(passes)
            };
            let sources = &self.figure.published;
            for source in sources.iter().filter(|source| belongs(source)) {
                // A source that appears in several panels has one style and one legend entry.
                let earlier = sources.iter().take_while(|other| other.label != source.label);
                let series = order.len() + earlier.count();
                panel.push(Trace { series, ..traces::published(source, x, metric, facet) });
            }
        }
        panel.retain(|trace| !trace.marks.is_empty());
        Ok(panel)
    }

    fn row(&self, index: usize, metric: Metric, panels: Vec<Vec<Trace>>) -> Row {
        let is_distribution = self.roles.x.is_empty();
        let asked = self.figure.y_scale.get(index).or(self.figure.y_scale.first());
        let scale = *asked.unwrap_or(if is_distribution { &Scale::Log } else { &Scale::Linear });
        let baseline = &self.run.manifest.experiment.baseline_phrase;
        let label = match self.figure.y_label.get(index) {
            Some(label) => label.clone(),
            None if is_distribution => "Latency".into(),
            None if metric == Metric::RelativeThroughput => {
                format!("Throughput relative to {baseline}")
            }
            None if metric.is_relative() => format!("Efficiency relative to {baseline}"),
            None => metric.label().into(),
        };
        y_axis::row(metric, &label, scale, panels)
    }
}

/// Removes unused series from the legend, and hides individual trials if a panel is crowded.
fn declutter(chart: &mut Chart) {
    let mut used: Vec<usize> = chart.rows.iter().flat_map(Row::traces).map(|t| t.series).collect();
    used.sort_unstable();
    used.dedup();
    chart.series = used.iter().map(|series| chart.series[*series].clone()).collect();

    let is_bars = chart.x.scale == Scale::Category;
    let is_crowded = |panel: &Vec<Trace>| {
        let ours = || panel.iter().filter(|t| t.marks.iter().any(|mark| !mark.trials.is_empty()));
        let marks: usize = ours().map(|trace| trace.marks.len()).sum();
        (!is_bars && ours().count() > UNCLUTTERED.0) || marks > UNCLUTTERED.1
    };
    let crowded = chart.rows.iter().flat_map(|row| &row.panels).any(is_crowded);
    for trace in chart.rows.iter_mut().flat_map(|row| &mut row.panels).flatten() {
        trace.series = used.partition_point(|series| *series < trace.series);
        if crowded {
            trace.marks.iter_mut().for_each(|mark| mark.trials.clear());
        }
    }
    let has_intervals = chart.marks().any(|mark| mark.interval.is_some());
    chart.x.dodge = !is_bars && chart.series.len() > 1 && has_intervals;
}
