//! What a run prints: its points beforehand, and afterwards the table, the finding and the warnings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hotcold_lab::store::{MANIFEST, SUMMARY, TRIALS};
use hotcold_model::coordinates::{Column, Coordinates};
use hotcold_model::finding::finding;
use hotcold_model::manifest::{Manifest, Resolved, State};
use hotcold_model::metric::{RELATIVE_THROUGHPUT, REQUESTS_PER_S};
use hotcold_model::summary::PointSummary;
use hotcold_model::verdict::Verdict;
use hotcold_model::warning::warnings;
use hotcold_model::{Problem, text};

use super::progress::rough;
use crate::failure::Failure;
use crate::plot::Stored;
use crate::terminal::{self, BOLD, DIM, paragraph, say};

const MAX_ROWS: usize = 60;
const MAX_WIDTH: usize = 100;

pub fn preview(manifest: &Manifest, expected: Duration) {
    let experiment = &manifest.experiment;
    let mut keys = vec!["backend", "connections", "hot", "hot_count"];
    keys.extend(
        experiment
            .swept_beside_backend()
            .into_iter()
            .filter(|key| !["connections", "hot"].contains(key)),
    );
    say(&format!("{BOLD}{}{BOLD:#}\n", paragraph(experiment.heading(), "")));
    terminal::say_table(&terminal::table(
        headings(&keys),
        experiment.points.iter().map(|at| cells(at, &keys)),
        1,
    ));
    say(&format!(
        "\n{} x {} of {}, against {}: about {}",
        text::counted(experiment.points.len() as u64, "point"),
        text::counted(experiment.settings.repetitions.into(), "repetition"),
        text::duration(experiment.settings.duration),
        terminal::plain(&experiment.baseline_phrase),
        rough(expected)
    ));
    warnings(&Manifest { state: State::Complete, ..manifest.clone() }, &[])
        .iter()
        .for_each(|warning| say(&terminal::warning(warning)));
}

pub fn show(run: &Stored, directory: &Path, figures: &[PathBuf]) -> Result<(), Failure> {
    let (experiment, summary) = (&run.manifest.experiment, &run.summary);
    say(&format!("\n{BOLD}{}{BOLD:#}", paragraph(experiment.heading(), "")));
    for host in &run.manifest.hosts {
        let cpu = host.cpu.as_ref().unwrap_or(&host.architecture);
        say(&format!("{DIM}{} {}, {cpu}; 95% intervals{DIM:#}\n", host.system, host.kernel));
    }
    terminal::say_table(
        &side_by_side(experiment, summary).unwrap_or_else(|| row_by_row(experiment, summary)),
    );
    say(&format!("\n{}", paragraph(&finding(experiment, summary), "")));
    for warning in warnings(&run.manifest, summary) {
        say(&format!("\n{}", terminal::warning(&warning)));
    }
    say(&format!("\nResults: {}  ({TRIALS}, {SUMMARY}, {MANIFEST})", directory.display()));
    for (index, figure) in figures
        .iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "svg"))
        .enumerate()
    {
        say(&format!("{:<9}{}", if index == 0 { "Figures:" } else { "" }, figure.display()));
    }
    if summary.iter().any(|point| point.verdict(REQUESTS_PER_S) == Verdict::Invalid) {
        return Err(Problem::new(
            "some trials are invalid",
            format!("the column `reason` in {TRIALS} says why"),
        )
        .into());
    }
    Ok(())
}

fn headings(keys: &[&str]) -> Vec<String> {
    keys.iter()
        .map(|key| Column::parse(key).map_or(*key, |column| column.name).to_owned())
        .collect()
}

fn cells(at: &Coordinates, keys: &[&str]) -> Vec<String> {
    let shown = |key: &&str| match (at.get(key).number(), at.get(key).to_string()) {
        (Some(number), _) => text::rounded(number),
        (None, name) if name.is_empty() => "-".into(),
        (None, name) => name,
    };
    keys.iter().map(shown).collect()
}

fn value(point: &PointSummary, metric: &str) -> String {
    let show =
        if metric == RELATIVE_THROUGHPUT { text::ratio_with_interval } else { text::with_interval };
    point.estimate(metric).map_or_else(|| "-".into(), show)
}

/// A column for each backend: the baseline's throughput, then the others as shares of it.
fn side_by_side(experiment: &Resolved, summary: &[PointSummary]) -> Option<Vec<String>> {
    let baseline = experiment.baseline.get("backend").filter(|_| experiment.baseline.len() == 1)?;
    let keys = experiment.swept_beside_backend();
    let (mut backends, mut settings) = (vec![baseline.clone()], Vec::new());
    for point in summary {
        backends.extend(
            Some(point.at.get("backend").to_string()).filter(|backend| !backends.contains(backend)),
        );
        settings
            .extend(Some(cells(&point.at, &keys)).filter(|setting| !settings.contains(setting)));
        if settings.len() > MAX_ROWS {
            return None;
        }
    }
    let cell = |setting: &Vec<String>, backend: &String| {
        let metric = if backend == baseline { REQUESTS_PER_S } else { RELATIVE_THROUGHPUT };
        let point = summary.iter().find(|point| {
            point.at.get("backend").to_string() == *backend && cells(&point.at, &keys) == *setting
        });
        let mark =
            |point: &PointSummary| if point.verdict(metric) == Verdict::Ok { ' ' } else { '*' };
        point
            .map_or_else(|| "- ".into(), |point| format!("{}{}", value(point, metric), mark(point)))
    };
    let named = |backend: &String| {
        if backend == baseline { format!("{backend} req/s ") } else { format!("{backend} ") }
    };
    let fits = |lines: &Vec<String>| lines.iter().all(|line| line.chars().count() <= MAX_WIDTH);

    let across = settings.iter().map(|setting| {
        setting
            .iter()
            .cloned()
            .chain(backends.iter().map(|backend| cell(setting, backend)))
            .collect()
    });
    let across = terminal::table(
        headings(&keys).into_iter().chain(backends.iter().map(named)).collect(),
        across,
        0,
    );
    let down = || {
        let header = [headings(&keys).concat()]
            .into_iter()
            .chain(settings.iter().map(|setting| setting.concat() + " "));
        let row = |backend: &String| {
            [named(backend)]
                .into_iter()
                .chain(settings.iter().map(|setting| cell(setting, backend)))
                .collect()
        };
        Some(terminal::table(header.collect(), backends.iter().map(row), 1))
            .filter(|lines| keys.len() == 1 && fits(lines))
    };
    let mut lines = Some(across).filter(fits).or_else(down)?;
    if summary.iter().any(|point| point.verdict(RELATIVE_THROUGHPUT) != Verdict::Ok) {
        lines.push("  * a trial behind this figure is not ok: see the warnings".into());
    }
    Some(lines)
}

fn row_by_row(experiment: &Resolved, summary: &[PointSummary]) -> Vec<String> {
    let keys = [&["backend"], &experiment.swept_beside_backend()[..]].concat();
    let header = headings(&keys).into_iter().chain([
        "req/s".into(),
        format!("of {}", experiment.baseline_phrase),
        "verdict".into(),
    ]);
    let row = |point: &PointSummary| {
        let relative =
            if point.is_baseline() { "100%".into() } else { value(point, RELATIVE_THROUGHPUT) };
        let values = [
            value(point, REQUESTS_PER_S),
            relative,
            point.verdict(RELATIVE_THROUGHPUT).to_string(),
        ];
        cells(&point.at, &keys).into_iter().chain(values).collect()
    };
    let mut lines = terminal::table(header.collect(), summary.iter().take(MAX_ROWS).map(row), 1);
    if summary.len() > MAX_ROWS {
        lines.push(format!(
            "  and {} in {SUMMARY}",
            text::counted((summary.len() - MAX_ROWS) as u64, "more point")
        ));
    }
    lines
}
