//! The report of several runs.

use std::collections::{BTreeMap, BTreeSet};

use crate::typeset::Request;
use hotcold_analysis::collection::{Collection, Group, Stored, facts, hardware, importance};
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::summary::PointSummary;
use hotcold_chart::Drawn;
use hotcold_experiment::column::Column;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group::{distinct, in_order};
use hotcold_model::{Problem, text};
use hotcold_plot::{Shown, labels};

use crate::finding::NOTHING;
use crate::html::Report;
use crate::table::Table;
use crate::warning::warnings;
use crate::{estimate, method};

/// The most runs that a cell or a warning names.
const MAX_NAMED: usize = 6;
/// Up to this many groups stand side by side in the table of results.
const MAX_SIDE_BY_SIDE: usize = 4;

/// The page. `commands` repeat the stored runs, and `cautions` are about how they were put together.
pub fn page(
    stored: &[Stored],
    runs: &Collection,
    drawn: &Drawn,
    commands: &[String],
    cautions: &[Problem],
) -> String {
    let (groups, differences) = (Vec::from_iter(&runs.groups), differences(runs));
    let differing = differences.rows.iter().map(|row| &*row[0]).filter(|it| !it.is_empty());
    let briefly =
        |fact: &str| if fact.contains("mitigation of") { "mitigations" } else { fact }.into();
    let differing: Vec<String> = distinct(differing.map(briefly));
    let byline = match differing.is_empty() {
        true => "They have the same kernel, machine settings, build and experiment".into(),
        false => format!("They differ in {}", text::listed_at_most(&differing, MAX_NAMED)),
    };
    let across = (2..=MAX_SIDE_BY_SIDE).contains(&groups.len()).then(|| runs.run_column());
    let results = crate::typeset::Table::new(runs, &Request { across, ..Request::default() });
    let notes = results.iter().flat_map(|table| table.foot()).collect();
    let results = results.ok().map(|table| {
        let (header, rows) = table.cells();
        ("Results".to_owned(), Table { header, rows, words: (0..table.key_count()).collect() })
    });
    let sources = distinct(runs.manifests().map(|it| (&it.experiment.name, &it.experiment.source)));
    let sources =
        sources.into_iter().map(|(name, text)| (format!("Experiment: {name}.toml"), text.clone()));
    let differences = (!differing.is_empty()).then(|| ("What differs".into(), differences));
    let report = Report {
        title: labels::shared_heading(&groups),
        finding: hotcold_plot::first_shown(runs)
            .and_then(|it| finding(runs, &it))
            .unwrap_or(NOTHING.into()),
        byline: format!("{}. {byline}.", text::counted(stored.len() as u64, "run")),
        drawings: &drawn.drawings,
        tables: [("Runs".into(), list(runs))]
            .into_iter()
            .chain(differences)
            .chain(results)
            .collect(),
        table_notes: notes,
        warnings: [cautions, &runs.warnings, &of_each(stored)].concat(),
        method: method::paragraph(runs, commands),
        listings: sources.chain([("To repeat them".into(), commands.join("\n"))]).collect(),
        ..Report::default()
    };
    report.html()
}

/// The case of the first figure in which the runs lie furthest apart, and the range over all cases.
fn finding(runs: &Collection, Shown { points, metric, .. }: &Shown<'_>) -> Option<String> {
    let usable = points.iter().filter(|point| point.is_usable(*metric) && !point.is_control());
    let mut values = Vec::from_iter(usable.filter_map(|it| Some((*it, it.estimate(*metric)?))));
    values.retain(|(_, estimate)| estimate.value > 0.0);
    values.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
    let keys = distinct([Param::Backend].into_iter().chain(runs.swept.iter().copied()));
    let name = metric.noun();
    let mut cases = in_order(values.iter(), |(point, _)| point.at.select(&keys));
    cases.retain(|case| case.len() > 1);
    let spread = |case: &Vec<&(&PointSummary, Estimate)>| {
        case[case.len() - 1].1.value / case[0].1.value - 1.0
    };
    cases.sort_by(|a, b| spread(a).total_cmp(&spread(b)));
    let (Some(closest), Some(widest)) = (cases.first(), cases.last()) else {
        let end = |(point, estimate): &(&PointSummary, Estimate)| {
            let run = runs.is_several().then(|| format!(" in {}", runs.name(runs.group_of(point))));
            let (value, case) = (quantity(*metric, *estimate), point.at.phrase(&keys));
            format!("{value} ({case}{})", run.unwrap_or_default())
        };
        let (low, high) = (end(values.first()?), end(values.last()?));
        return Some(match values.len() {
            1 => format!("The {name} is {low}."),
            _ => format!("In the first figure, {name} ranges from {low} to {high}."),
        });
    };
    let end = |(point, estimate): &(&PointSummary, Estimate)| {
        format!("{} in {}", quantity(*metric, *estimate), runs.name(runs.group_of(point)))
    };
    let range = match cases.len() {
        1 => String::new(),
        count => format!(
            " Over the {count} cases in the first figure, the highest run is {} to {} above the lowest.",
            text::percent(spread(closest)),
            text::percent(spread(widest))
        ),
    };
    Some(format!(
        "With {}, {name} ranges from {} to {}.{range} Separate runs also differ by the machine's \
         drift; the command hotcold compare tells whether a difference is real.",
        widest[0].0.at.phrase(&keys),
        end(widest[0]),
        end(widest[widest.len() - 1])
    ))
}

fn quantity(metric: Metric, estimate: Estimate) -> String {
    match metric.unit() {
        "share" => estimate::ratio_with_interval(estimate),
        unit => format!("{} {unit}", estimate::with_interval(estimate)).trim_end().into(),
    }
}

fn list(runs: &Collection) -> Table {
    let rows = runs.groups.iter().flat_map(|group| {
        group.directories.iter().zip(&group.manifests).map(|(directory, manifest)| {
            let machine = manifest.hypervisor.iter().chain(&manifest.hosts).next().map(hardware);
            vec![
                group.marked(&group.label),
                group.kernel().to_owned(),
                machine.unwrap_or_default(),
                manifest.started.clone(),
                manifest.state.to_string(),
                directory.clone(),
            ]
        })
    });
    let header = [Column::Label.key(), "kernel", "machine", "started", "state", "directory"];
    Table { header: header.map(String::from).into(), rows: rows.collect(), words: (0..6).collect() }
}

/// A row for each value of each fact that differs, with the runs that have it.
fn differences(runs: &Collection) -> Table {
    let machines = runs.manifests().map(|it| it.hosts.len()).min().unwrap_or(0);
    let of_group = |group: &Group| -> Vec<BTreeMap<String, String>> {
        let each = group.manifests.iter().map(|manifest| {
            let (mut facts, experiment) = (facts(manifest, machines), &manifest.experiment);
            facts.insert("experiment".into(), experiment.name.clone());
            facts.insert("baseline".into(), experiment.baseline_phrase.clone());
            facts.insert(
                "repetitions".into(),
                manifest.repetitions.unwrap_or(experiment.settings.repetitions).to_string(),
            );
            for key in runs.swept.iter().filter(|key| **key != Param::Guest) {
                let cells = distinct(experiment.points.iter().map(|at| at.get(*key).to_string()));
                facts.insert(key.column().into(), cells.join(", "));
            }
            facts
        });
        each.collect()
    };
    let all = Vec::from_iter(runs.groups.iter().map(|group| (runs.name(group), of_group(group))));
    let names = BTreeSet::from_iter(all.iter().flat_map(|(_, each)| each).flat_map(BTreeMap::keys));
    let (mut names, mut rows) = (Vec::from_iter(names), Vec::new());
    names.sort_by_key(|name| importance(name));
    for name in names {
        let held =
            all.iter().flat_map(|(run, each)| each.iter().map(move |it| (it.get(name), run)));
        let values = in_order(held, |(value, _)| *value);
        for (index, same) in values.iter().enumerate().filter(|_| values.len() > 1) {
            let holders = distinct(same.iter().map(|(_, run)| (*run).clone()));
            rows.push(vec![
                if index == 0 { name.clone() } else { String::new() },
                text::listed_at_most(&holders, MAX_NAMED),
                same[0].0.cloned().unwrap_or("-".into()),
            ]);
        }
    }
    Table { header: ["fact", "runs", "value"].map(String::from).into(), rows, words: vec![0, 1, 2] }
}

/// The warnings of each run. One that several runs share is given once.
fn of_each(stored: &[Stored]) -> Vec<Problem> {
    let all = stored.iter().flat_map(|Stored { directory, run }| {
        warnings(&run.manifest, &run.summary).into_iter().map(move |it| (it, directory.clone()))
    });
    let named = |same: Vec<(Problem, String)>| {
        let directories = Vec::from_iter(same.iter().map(|(_, directory)| directory.clone()));
        same[0].0.clone().within(text::listed_at_most(&directories, MAX_NAMED))
    };
    in_order(all, |(warning, _)| warning.cause.clone()).into_iter().map(named).collect()
}
