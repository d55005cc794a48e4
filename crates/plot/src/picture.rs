//! One chart, from the points that belong in one file.

use hotcold_analysis::summary::PointSummary;
use hotcold_chart::style::Style;
use hotcold_chart::{Chart, Layout, Row, Series, Trace};
use hotcold_experiment::column::Column;
use hotcold_experiment::figure::{Published, Scale};
use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;

use crate::roles::{OF_RUNS, Roles};
use crate::scan_model::ScanModel;
use crate::values::Recorder;
use crate::view::{BACKEND, Points, View, groups};
use crate::x_axis::XScale;
use crate::{caption, labels, traces, y_axis};

/// Individual trials are drawn only if no panel has more than this many series and marks.
const UNCLUTTERED: (usize, usize) = (5, 48);

#[derive(Clone, Copy)]
pub struct Picture<'a> {
    pub view: View<'a>,
    pub roles: &'a Roles,
    pub points: &'a Points<'a>,
}

impl<'a> Picture<'a> {
    /// The chart of these metrics. Each comes with its index in the figure's `y`.
    pub fn chart(&self, name: &str, metrics: &[(usize, Metric)]) -> Result<Chart, Problem> {
        let (Self { view, roles, points }, figure) = (*self, self.view.figure);
        let facets = view.ordered(points, &roles.facet);
        let mut x = XScale::new(view, roles, points);
        let (mut rows, mut recorder) = (Vec::new(), Recorder::new(view.runs, points));
        for (index, metric) in metrics {
            let panels = facets.iter().map(|it| self.panel(it, *metric, x.as_mut(), &mut recorder));
            rows.push(self.row(*index, *metric, panels.collect::<Result<_, _>>()?));
        }
        let positions = rows.iter().flat_map(Row::marks).map(|mark| mark.x);
        let x = match x {
            Some(mut x) => x.axis(points, positions.collect()),
            None => {
                traces::percentile_axis(figure.x_label.as_deref(), positions.fold(0.0, f64::max))
            }
        };
        let (subtitle, usual) = (roles.name(view, &roles.files, points[0]), Layout::default());
        let of_runs = view.runs.groups_of(points);
        let mut chart = Chart {
            name: format!("{name} {}", subtitle.replace(',', "").replace('µ', "u")),
            title: figure.title.clone().unwrap_or_else(|| labels::shared_heading(&of_runs)),
            subtitle,
            warnings: caption::warnings_of(view.runs, &of_runs),
            caption: Vec::new(),
            layout: Layout {
                width_cm: figure.width_cm.unwrap_or(usual.width_cm),
                height_cm: figure.height_cm,
                font_pt: figure.font_pt.unwrap_or(usual.font_pt),
                legend: figure.legend.unwrap_or(usual.legend),
            },
            x,
            facets: facets.iter().map(|facet| roles.name(view, &roles.facet, facet[0])).collect(),
            series: self.series(),
            rows,
            values: recorder.values,
        };
        declutter(&mut chart, figure.trials);
        if figure.caption != Some(false) {
            chart.caption = caption::caption(view, roles, points, &chart);
            if metrics.iter().any(|(_, metric)| metric.is_relative()) {
                chart.caption.extend(caption::unlike_baseline(view.runs, points));
            }
        } else if let [only] = of_runs[..] {
            // Among several runs, the name of each says this.
            chart.warnings.extend(caption::about_old_method(&[only.manifest()]).map(|it| it + "."));
        }
        Ok(chart)
    }

    fn series(&self) -> Vec<Series> {
        let (Self { view, roles, points }, keys) = (*self, self.roles.styled());
        // Styles are assigned over all points, so that a filter or an order does not change them.
        let styling = &keys[..1 + usize::from(keys.get(1).is_some_and(|it| OF_RUNS.contains(it)))];
        let all = groups(&Vec::from_iter(&view.runs.summary), styling);
        let styles = match styling {
            [BACKEND] => crate::backends::of(&Vec::from_iter(
                all.iter().map(|it| it[0].get(BACKEND).to_string()),
            )),
            _ => (0..all.len()).map(Style::nth).collect(),
        };
        let style = |point: &PointSummary| {
            let usual = styles[index(&all, styling, point)];
            let mut colours = view.figure.colours.iter();
            let asked = colours.find(|(typed, _)| view.is_called(point, &keys, typed));
            Style { colour: asked.map_or(usual.colour, |(_, colour)| *colour), ..usual }
        };
        let named = if roles.x.first() == keys.first() { &[][..] } else { &roles.series };
        let ours = view.ordered(points, &keys).into_iter().map(|group| Series {
            label: roles.name(view, named, group[0]),
            style: style(group[0]),
        });
        let theirs = view.figure.published.iter().enumerate().map(|(index, source)| {
            let key_typed = view.figure.series.unwrap_or(BACKEND);
            let twin = source.series.as_ref().and_then(|typed| {
                view.runs.summary.iter().find(|point| view.runs.has(point, key_typed, typed))
            });
            let borrowed = twin.filter(|_| key_typed == keys[0]).map(style);
            Series { label: source.label.clone(), style: Style::published(index, borrowed) }
        });
        ours.chain(theirs).collect()
    }

    fn panel(
        &self,
        facet: &Points<'_>,
        metric: Metric,
        x: Option<&mut XScale<'_>>,
        recorder: &mut Recorder<'_>,
    ) -> Result<Vec<Trace>, Problem> {
        let (Self { view, roles, points }, keys) = (*self, self.roles.styled());
        let (order, identity) = (view.ordered(points, &keys), roles.identity(points));
        let name = |point: &PointSummary| roles.name(view, &identity, point);
        let heading = roles.name(view, &roles.facet, facet[0]);
        let indexed = groups(facet, &keys).into_iter().map(|it| (index(&order, &keys, it[0]), it));
        let mut panel = Vec::from_iter(indexed);
        panel.sort_by_key(|(series, _)| *series);
        let mut trace = |(series, group): (usize, Vec<&PointSummary>)| {
            let place = [&roles.name(view, &roles.series, group[0])[..], &heading];
            let Some(x) = &x else {
                let trace = traces::distribution(group[0], metric, &name(group[0]))?;
                recorder.distribution(place, group[0], &trace, metric);
                return Ok(Trace { series, ..trace });
            };
            recorder.curve(place, &group, x, metric);
            Ok(Trace { series, ..traces::curve(&group, x, metric, name) })
        };
        let mut panel = panel.into_iter().map(&mut trace).collect::<Result<Vec<_>, Problem>>()?;
        if let Some(x) = x {
            let belongs = |source: &Published| {
                let passes = |point: &&PointSummary| view.runs.passes(point, &source.filter);
                source.y == metric && facet.iter().any(passes)
            };
            let sources = &view.figure.published;
            for source in sources.iter().filter(|source| belongs(source)) {
                // A source that appears in several panels has one style and one legend entry.
                let earlier = sources.iter().take_while(|other| other.label != source.label);
                let trace = traces::published(source, x, metric, facet);
                recorder.published([&source.label, &heading], &trace, x, metric);
                let model = ScanModel::of(view.runs, view.figure, source, facet)
                    .filter(|_| !roles.has_categories);
                let lines = model.map(|it| it.lines()).unwrap_or_default();
                panel.push(Trace { series: order.len() + earlier.count(), lines, ..trace });
            }
        }
        panel.retain(|trace| !trace.marks.is_empty());
        Ok(panel)
    }

    fn row(&self, index: usize, metric: Metric, panels: Vec<Vec<Trace>>) -> Row {
        let (figure, is_distribution) = (self.view.figure, self.roles.x.is_empty());
        let asked = figure.y_scale.get(index).or(figure.y_scale.first());
        let scale = *asked.unwrap_or(if is_distribution { &Scale::Log } else { &Scale::Linear });
        let baseline = caption::with_units_attached(&self.view.baseline_phrase(self.points));
        let label = match figure.y_label.get(index) {
            Some(label) => label.clone(),
            None if is_distribution => "Latency".into(),
            None if metric == Metric::RelativeThroughput => {
                format!("Throughput relative to {baseline}")
            }
            None if metric.is_relative() => format!("Efficiency relative to {baseline}"),
            None => metric.label().into(),
        };
        let limits = figure.y_limits.get(index).copied().unwrap_or_default();
        y_axis::row(metric, &label, scale, limits, panels)
    }
}

/// Which of these groups has a point's values in these columns.
fn index(groups: &[Vec<&PointSummary>], keys: &[Column], point: &PointSummary) -> usize {
    let is_same =
        |group: &Vec<&PointSummary>| keys.iter().all(|it| group[0].get(*it) == point.get(*it));
    groups.iter().position(is_same).unwrap_or(0)
}

/// Removes unused series from the legend, and hides individual trials if a panel is crowded,
/// unless the author said whether to show them.
fn declutter(chart: &mut Chart, shows_trials: Option<bool>) {
    let mut used: Vec<usize> = chart.rows.iter().flat_map(Row::traces).map(|t| t.series).collect();
    used.sort_unstable();
    used.dedup();
    chart.series = used.iter().map(|series| chart.series[*series].clone()).collect();

    let is_bars = chart.x.has_bars();
    let is_crowded = |panel: &Vec<Trace>| {
        let ours = || panel.iter().filter(|t| t.marks.iter().any(|mark| !mark.trials.is_empty()));
        let marks: usize = ours().map(|trace| trace.marks.len()).sum();
        (!is_bars && ours().count() > UNCLUTTERED.0) || marks > UNCLUTTERED.1
    };
    let crowded = chart.rows.iter().flat_map(|row| &row.panels).any(is_crowded);
    for trace in chart.rows.iter_mut().flat_map(|row| &mut row.panels).flatten() {
        trace.series = used.partition_point(|series| *series < trace.series);
        if !shows_trials.unwrap_or(!crowded) {
            trace.marks.iter_mut().for_each(|mark| mark.trials.clear());
        }
    }
    let has_intervals = chart.marks().any(|mark| mark.interval.is_some());
    // A mark that stood aside would leave its line.
    let has_lines = chart
        .rows
        .iter()
        .flat_map(|row| row.traces())
        .any(|it| it.lines.iter().any(|line| line.len() > 1));
    chart.x.dodge = !is_bars && !has_lines && chart.series.len() > 1 && has_intervals;
}
