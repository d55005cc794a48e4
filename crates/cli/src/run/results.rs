//! What a run prints: the points of a dry run, or the table, the finding and the warnings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hotcold_analysis::manifest::{Manifest, State};
use hotcold_analysis::summary::{PointSummary, Run};
use hotcold_analysis::{paired, precision};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;

use hotcold_model::{group, text};
use hotcold_plot::labels;
use hotcold_report::finding::finding;
use hotcold_report::table::Table;
use hotcold_report::warning::warnings;
use hotcold_report::{explanation, idle, pages, result_tables};
use hotcold_store::{IDLE, MANIFEST, SUMMARY, TRIALS};

use super::progress::rough;
use crate::report;
use crate::terminal::{self, BOLD, DIM, paragraph, say};

const BY_EFFICIENCY: &str = "The server was not always the limit, so compare efficiency too: \
                             requests per second of server CPU time.";

pub fn preview(manifest: &Manifest, expected: Duration) {
    let (experiment, settings) = (&manifest.experiment, &manifest.experiment.settings);
    let mut keys = vec![Param::Backend, Param::Connections, Param::Hot, Param::HotCount];
    let is_several =
        |key: &Param| experiment.points.iter().any(|at| at.get(*key).number() > Some(1.0));
    let workers = [Param::ServerWorkers, Param::ClientWorkers].into_iter().filter(is_several);
    let generator = (!experiment.generators.is_empty()).then_some(Param::Generator);
    for key in experiment.swept.iter().copied().chain(workers).chain(generator) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    say(&format!("{BOLD}{}{BOLD:#}", paragraph(&labels::heading(experiment), "")));
    say(&format!("{DIM}{}{DIM:#}\n", terminal::plain(&pages::machines(manifest).join("\n"))));
    let rows = experiment.points.iter().map(|at| Table::cells(at, &keys)).collect();
    let table = Table { header: Table::headings(&keys), rows, words: vec![0] };
    terminal::say_table(&table.with_kernels(manifest, experiment.points.iter()));
    say(&format!(
        "\n{} x {} of at least {}, against {}: about {}",
        text::counted(experiment.points.len() as u64, "point"),
        text::counted(precision::pilot(settings).into(), "repetition"),
        labels::window(settings),
        terminal::plain(&experiment.baseline_phrase),
        rough(expected)
    ));
    if let Some(percent) = settings.precision {
        say(&format!(
            "That is only the pilot, which estimates the noise. A precision of {percent}% may take \
             up to {} repetitions.",
            settings.max_repetitions
        ));
    }
    // A finished run of no repetitions lacks no trial.
    let finished = Manifest { state: State::Complete, repetitions: Some(0), ..manifest.clone() };
    warnings(&finished, &[]).iter().for_each(|warning| say(&terminal::warning(warning)));
}

/// The table of the metric that the user asked about, and that of efficiency if throughput can mislead.
fn show_tables(run: &Run) {
    let (experiment, summary) = (&run.manifest.experiment, &run.summary);
    let asked = paired::absolute(experiment.settings.question().unwrap_or(Metric::RequestsPerS));
    let needs_efficiency =
        asked == Metric::RequestsPerS && result_tables::needs_efficiency(summary);
    let across = |measure| result_tables::side_by_side(run, measure, terminal::fitted);
    let table = match asked {
        Metric::RequestsPerS => across(&result_tables::THROUGHPUT).zip(Some("throughput")),
        Metric::ServerCpuUsPerRequest => {
            across(&result_tables::EFFICIENCY).zip(Some("requests per CPU second"))
        }
        _ => None,
    };
    let Some((table, what)) = table else {
        let more = [
            (Metric::RelativeEfficiency, "efficiency", needs_efficiency),
            (
                asked,
                asked.name(),
                ![Metric::RequestsPerS, Metric::GuestInstructionsPerRequest].contains(&asked),
            ),
        ];
        let more = Vec::from_iter(more.into_iter().filter(|it| it.2).map(|it| (it.0, it.1)));
        // Idle pools have other columns than loaded ones.
        for (index, points) in group::in_order(summary, |it| it.is_idle()).iter().enumerate() {
            if index > 0 {
                say("");
            }
            let table = terminal::narrowed(result_tables::row_by_row(run, points, &more));
            terminal::say_start_of(table, SUMMARY);
        }
        return;
    };
    terminal::say_table(&table);
    let baseline = &experiment.baseline_phrase;
    let has_star = table.rows.iter().flatten().any(|cell| cell.lines().any(|it| it.ends_with('*')));
    let legend = [
        (
            summary.iter().any(|it| !it.is_baseline()),
            format!("Percentages are of {baseline}'s {what}."),
        ),
        (
            summary.iter().any(PointSummary::is_control),
            format!("The control is a second {baseline}, which shows the noise."),
        ),
        (has_star, "A star marks a doubtful figure.".into()),
    ];
    let legend = Vec::from_iter(legend.into_iter().filter(|it| it.0).map(|it| it.1)).join(" ");
    if !legend.is_empty() {
        say(&format!("{DIM}{}{DIM:#}", paragraph(&legend, "  ")));
    }
    if let Some(table) = across(&result_tables::EFFICIENCY).filter(|_| needs_efficiency) {
        say(&format!("\n{}", paragraph(BY_EFFICIENCY, "")));
        terminal::say_table(&table);
    }
}

pub fn show(run: &Run, directory: &Path, figures: &[PathBuf]) {
    let (experiment, summary) = (&run.manifest.experiment, &run.summary);
    say(&format!("\n{BOLD}{}{BOLD:#}", paragraph(&labels::heading(experiment), "")));
    let machines = pages::machines(&run.manifest);
    let joint = if machines.len() > 1 { "\n" } else { "; " };
    say(&format!(
        "{DIM}{}{joint}95% intervals in brackets{DIM:#}\n",
        terminal::plain(&machines.join("\n"))
    ));
    show_tables(run);
    say(&format!("\n{}", paragraph(&finding(run), "")));
    if let Some((title, table)) = idle::table(run) {
        say(&format!("\n{}", paragraph(&title, "")));
        terminal::say_start_of(table, IDLE);
    }

    if let Some(story) = explanation::within(run).first() {
        say(&format!("\n{}", paragraph(&story.sentence(), "")));
        let directory = terminal::quoted(&directory.display().to_string());
        say(&format!("For the functions: hotcold explain {directory}"));
    }
    for warning in [warnings(&run.manifest, summary), explanation::warnings(&[run])].concat() {
        say(&format!("\n{}", terminal::warning(&warning)));
    }
    say(&format!("\nResults: {}  ({TRIALS}, {SUMMARY}, {MANIFEST})", directory.display()));
    report::say_where(directory, figures);
}
