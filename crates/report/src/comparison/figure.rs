//! A comparison as figures: each point's change from the reference side.

use hotcold_analysis::comparison::{Change, Comparison};
use hotcold_chart::{Chart, Drawn, Layout, Mark, Row, Series, Trace, Values, XAxis};
use hotcold_experiment::figure::Scale;
use hotcold_experiment::parameter::Param;

use hotcold_model::{Problem, text};
use hotcold_plot::labels::EMULATED;

use crate::comparison;

const SETTINGS_PER_FIGURE: usize = 6;
const MAX_FIGURES: usize = 12;

/// Draws each side against the reference.
pub fn draw_comparison(comparison: &Comparison) -> Result<Drawn, Problem> {
    let mut drawn = Drawn::default();
    for changes in hotcold_model::group::in_order(&comparison.changes, |it| (it.side, it.metric)) {
        let side = changes[0].side;
        let setting = |change: &&Change| change.at.phrase(&comparison.keys[1..]);
        let settings = distinct(changes.iter().map(setting), SETTINGS_PER_FIGURE * MAX_FIGURES + 1);
        if settings.len() > SETTINGS_PER_FIGURE * MAX_FIGURES {
            drawn.notes.push(format!(
                "only the first {} settings are drawn",
                SETTINGS_PER_FIGURE * MAX_FIGURES
            ));
        }
        let named: Vec<(String, &Change)> =
            changes.iter().map(|change| (setting(change), *change)).collect();
        for page in settings.chunks(SETTINGS_PER_FIGURE).take(MAX_FIGURES) {
            let place = |(name, change): &(String, &'_ Change)| {
                page.iter().position(|each| each == name).map(|x| (x as f64, (*change).clone()))
            };
            drawn.add(&chart(
                comparison,
                side,
                page,
                &named.iter().filter_map(place).collect::<Vec<_>>(),
            ))?;
        }
    }
    Ok(drawn)
}

fn distinct(names: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut found = Vec::new();
    for name in names {
        if found.len() < most && !found.contains(&name) {
            found.push(name);
        }
    }
    found
}

fn chart(
    comparison: &Comparison,
    side: usize,
    settings: &[String],
    changes: &[(f64, Change)],
) -> Chart {
    let backend = |change: &Change| change.at.get(Param::Backend).to_string();
    let backends = distinct(changes.iter().map(|(_, change)| backend(change)), usize::MAX);
    let (reference, other) = (&comparison.sides[0], &comparison.sides[side]);
    let is_adjusted = changes.iter().any(|(_, change)| change.is_adjusted);
    let row = |deciding: bool| {
        let mark = |(x, change): &(f64, Change)| {
            let second = if is_adjusted { change.raw } else { change.beside };
            let contrast = if deciding { change.deciding()? } else { second? };
            let outcome = if deciding { format!(": {}", change.outcome) } else { String::new() };
            let tooltip = format!(
                "{}\n{}{outcome}",
                change.at.phrase(&comparison.keys),
                comparison::change_with_interval(contrast)
            );
            let estimate = contrast.estimate().map(|ratio| (ratio - 1.0) * 100.0);
            Some(Mark {
                interval: estimate.interval,
                doubt: hotcold_plot::labels::doubt(change.verdict),
                ..Mark::bare(*x, estimate.value, tooltip)
            })
        };
        let trace = |(series, name): (usize, &String)| {
            let marks = changes
                .iter()
                .filter(|(_, change)| backend(change) == *name)
                .filter_map(mark)
                .collect();
            Trace { series, marks, lines: Vec::new() }
        };
        let metric = if deciding { changes[0].1.metric } else { comparison.beside };
        let title = match (is_adjusted, deciding) {
            (true, true) => "Adjusted change (%)".into(),
            (true, false) => "Raw change (%)".into(),
            (false, _) => format!("Change in {} (%)", metric.noun()),
        };
        Row {
            title,
            scale: Scale::Linear,
            limits: [None; 2],
            reference: Some(0.0),
            is_ratio: false,
            panels: vec![backends.iter().enumerate().map(trace).collect()],
        }
    };
    let bound = if changes[0].1.is_less_better() {
        ("above +", comparison.threshold)
    } else {
        ("below -", comparison.threshold)
    };
    let bound = format!("{}{}", bound.0, text::percent(bound.1));
    let drift = if comparison.allows_for_drift() {
        ""
    } else {
        " Raw values also differ by the machine's drift, which their whiskers leave out."
    };
    let mut rows = Vec::from([true, false].map(row));
    rows.retain(|row| row.marks().next().is_some());
    let ticks = (0..).map(f64::from).zip(settings.iter().cloned());
    Chart {
        name: "comparison".into(),
        title: format!("{other} against {reference}"),
        subtitle: String::new(),
        warnings: Vec::from_iter(comparison.is_emulated.then(|| EMULATED.into())),
        caption: vec![format!(
            "{}. Whiskers are 95% {} intervals; a regression lies wholly {bound}.{drift}",
            comparison::subject(comparison)
                .replace("each row's metric", changes[0].1.metric.name()),
            if comparison.is_interleaved { "Student-t" } else { "Welch" }
        )],
        layout: Layout::default(),
        x: XAxis {
            dodge: true,
            // With more than three settings, their labels need the whole width.
            margin: if settings.len() <= 3 { 0.3 } else { 0.0 },
            ..XAxis::new(String::new(), Scale::Linear, ticks.collect())
        },
        facets: vec![String::new()],
        series: backends
            .iter()
            .cloned()
            .zip(hotcold_plot::backends::of(&backends))
            .map(|(label, style)| Series { label, style })
            .collect(),
        values: values(&rows, &backends, settings),
        rows,
    }
}

fn values(rows: &[Row], backends: &[String], settings: &[String]) -> Values {
    let mut values =
        Values::new(["series", "x", "panel", "estimate", "ci_low", "ci_high", "verdict"]);
    for (row, trace) in rows.iter().flat_map(|row| row.traces().map(move |trace| (row, trace))) {
        for Mark { x, y, interval, doubt, .. } in &trace.marks {
            let (low, high) = interval.unzip();
            let names = [&backends[trace.series], &settings[*x as usize], &row.title];
            let cells = names.map(|name| name.as_str().into()).into_iter();
            let numbers = [(*y).into(), low.into(), high.into(), doubt.unwrap_or("ok").into()];
            values.rows.push(cells.chain(numbers).collect());
        }
    }
    values
}
