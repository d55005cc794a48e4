//! A comparison's table, and the lines that explain it.

use hotcold_analysis::comparison::{ALLOWANCE, Change, Comparison, Side, Unadjusted};
use hotcold_analysis::contrast::Contrast;
use hotcold_measurement::metric::Metric;
use hotcold_model::text::{self, counted};

use super::{change_with_interval, signed};
use crate::table::Table;

type Column = (&'static str, fn(&Change) -> Option<Contrast>);

/// The points of one side against the reference.
pub fn table(comparison: &Comparison, side: usize) -> Table {
    let changes = || comparison.changes.iter().filter(|change| change.side == side);
    let is_adjusted = changes().any(|change| change.is_adjusted);
    let raw: Column = ("raw", |change| change.raw);
    let heading = match comparison.beside {
        Metric::RelativeThroughput => "ratio",
        Metric::InstructionsPerRequest => "server's part",
        _ => "req/s",
    };
    let beside: Column = (heading, |change| change.beside);
    let adjusted: Column = ("adjusted", |change| Some(change.adjusted?.contrast));
    let columns = if is_adjusted { [raw, beside] } else { [beside, adjusted] };
    let has_values = |(_, of): &Column| changes().any(|change| of(change).is_some());
    let columns: Vec<Column> = columns.into_iter().filter(has_values).collect();

    let has_several = comparison.metrics().len() > 1;
    let row = |change: &Change| {
        let result = match (change.needed, change.doubt) {
            (Some(needed), _) => format!("{}, n={needed}", change.outcome),
            (None, Some(doubt)) => format!("{}, {doubt}", change.outcome),
            (None, None) => change.outcome.to_string(),
        };
        let short = |(_, of): &Column| of(change).map(|it| format!("{}%", signed(it.ratio())));
        let figures = [change.deciding().map(change_with_interval)]
            .into_iter()
            .chain(columns.iter().map(short));
        let figures = figures.map(|figure| figure.unwrap_or_else(|| "-".into()));
        Table::cells(&change.at, &comparison.keys)
            .into_iter()
            .chain(has_several.then(|| change.metric.to_string()))
            .chain(figures)
            .chain([result])
            .collect()
    };
    let names = has_several
        .then_some("metric")
        .into_iter()
        .chain(["change (95% interval)"])
        .chain(columns.iter().map(|it| it.0))
        .chain(["result"]);
    let header = [Table::headings(&comparison.keys), names.map(String::from).collect()].concat();
    let words = [0, header.len() - 1]
        .into_iter()
        .chain(has_several.then_some(comparison.keys.len()))
        .collect();
    Table { words, header, rows: changes().map(row).collect() }
}

/// The heading of one side's table.
pub fn heading(sides: &[Side<'_>], side: usize) -> String {
    let described = |side: &Side<'_>| match side.runs.len() as u64 {
        1 => side.name.clone(),
        runs => format!("{} ({})", side.name, counted(runs, "run")),
    };
    format!("{} against {}", described(&sides[side]), described(&sides[0]))
}

/// What the table's changes are changes of.
pub fn subject(comparison: &Comparison) -> String {
    let name = comparison.metric.name();
    let metric = match name.strip_prefix("relative_") {
        _ if comparison.metrics().len() > 1 => "each row's metric".into(),
        Some(name) => format!("{name} relative to {}", comparison.baseline),
        None if comparison.is_adjusted() => format!("{name}, adjusted for drift"),
        None => name.into(),
    };
    let paired = if comparison.is_interleaved { "paired " } else { "" };
    let threshold = text::percent(comparison.threshold);
    format!("Change in {metric}, over {paired}{}s; threshold {threshold}", comparison.unit())
}

/// How the machine's speed differed on this side, or why that was left out.
pub fn about_drift(comparison: &Comparison, side: usize) -> Option<String> {
    let left_out = |why: &str| Some(format!("Nothing is adjusted for drift, because {why}."));
    let drift = match &comparison.drifts {
        Ok(drifts) => &drifts[side - 1],
        Err(Unadjusted::Interleaved) => return None,
        Err(Unadjusted::Missing) => return left_out("not every trial has yardsticks"),
        Err(Unadjusted::Versions) => return left_out("the yardsticks' versions differ"),
        Err(Unadjusted::Machines) => return left_out("the runs were on different processors"),
    };
    let named = ["code", "bounce"].into_iter().zip(drift.yardsticks);
    let times = named.filter_map(|(name, ratio)| Some(format!("{name} {}%", signed(ratio?))));
    let [steal, others] = [drift.steal, drift.others]
        .map(|[before, after]| format!("{:.1}% to {:.1}%", before * 100.0, after * 100.0));
    let mut note = format!(
        "The yardsticks' times changed: {}. Steal went from {steal}, and other processes from {others}.",
        Vec::from_iter(times).join(", ")
    );
    if comparison.changes.iter().any(|change| change.side == side && change.is_adjusted) {
        note += &format!(
            " The intervals allow for like runs that differ by a standard deviation of {}.",
            text::percent(ALLOWANCE)
        );
    }
    Some(note)
}
