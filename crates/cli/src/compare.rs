//! `hotcold compare`, and `hotcold run --against`: the verdict on a change, and the gate.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hotcold_analysis::comparison::{Comparison, Incomparable, Matching, Side};
use hotcold_analysis::manifest::State;
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summary::Run;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::metric::Metric;
use hotcold_model::Problem;
use hotcold_report::differences::differences;
use hotcold_report::{comparison, pages};
use hotcold_store::COMPARISON;

use crate::directory::fresh_directory;
use crate::exit::Exit;
use crate::gate::Gate;
use crate::terminal::{self, BOLD, paragraph, say};
use crate::{args, plot, report};

pub fn compare(arguments: &args::CompareArgs) -> Result<(), Exit> {
    let metric =
        arguments.metric.as_deref().map(Metric::parse).transpose().map_err(Exit::bad_input)?;
    let runs: Vec<Run> =
        arguments.runs.iter().map(|directory| read(directory)).collect::<Result<_, _>>()?;
    let out = arguments.out.clone().unwrap_or_else(|| fresh_directory("compare"));
    if out.join(hotcold_store::MANIFEST).exists() {
        return Err(Exit::bad_input(Problem::new(
            format!("{} holds a run", out.display()),
            "choose another `--out`",
        )));
    }
    let gate = Gate(arguments.fail_on_regression);
    let judged = if let [only] = &runs[..] {
        judge_guests(only, metric, gate, &out)
    } else {
        let names = arguments.runs.iter().map(|directory| directory.display().to_string());
        let sides = Side::group(names.zip(&runs));
        check_sides(&sides, &arguments.runs).map_err(Exit::bad_input)?;
        judge(&sides, Comparison::new(&sides, metric, gate.threshold()), gate, &out)
    };
    judged.map_err(|failure| gate.translate(failure))
}

fn read(directory: &Path) -> Result<Run, Exit> {
    let run = hotcold_store::read_run(directory).map_err(Exit::bad_input)?;
    if run.manifest.state != State::Complete || run.summary.is_empty() {
        return Err(Exit::bad_input(plot::unfinished(directory)));
    }
    Ok(run)
}

fn check_sides(sides: &[Side<'_>], directories: &[PathBuf]) -> Result<(), Problem> {
    if let [only] = sides {
        let remedy = "runs with one label are one side: give each side its own `--label`, or edit it in run.json";
        return Err(Problem::new(
            format!("every run has the label `{}`, so there is no other side", only.name),
            remedy,
        ));
    }
    // A run that is counted twice would pass for two that agree.
    let mut seen = HashSet::new();
    let is_pooled = sides.iter().any(|side| side.runs.len() > 1);
    match directories.iter().find(|directory| !seen.insert(directory.canonicalize().ok())) {
        Some(twice) if is_pooled => {
            Err(Problem::new(format!("{} is named twice", twice.display()), "name each run once"))
        }
        _ => Ok(()),
    }
}

/// The stored run that a new one will be held against.
pub struct Reference {
    name: String,
    run: Run,
}

impl Reference {
    pub fn open(directory: &Path) -> Result<Self, Exit> {
        Ok(Self { name: directory.display().to_string(), run: read(directory)? })
    }

    pub fn source(&self) -> Source {
        self.run.manifest.experiment.source()
    }

    /// Refuses, before it is measured, an experiment that could not be compared.
    pub fn admits(&self, experiment: &ExperimentRecord) -> Result<(), Exit> {
        let stored = &self.run.manifest.experiment;
        let matching = Matching::among([stored, experiment]);
        let known: HashSet<_> = stored.points.iter().map(|at| matching.key(at)).collect();
        let problem = if !experiment.points.iter().any(|at| known.contains(&matching.key(at))) {
            comparison::refusal(Incomparable::NoCommonPoint([
                (self.name.clone(), stored.points[0].clone()),
                ("this experiment".into(), experiment.points[0].clone()),
            ]))
        } else if stored.baseline_phrase != experiment.baseline_phrase {
            Problem::new(
                format!("{} has another baseline, {}", self.name, stored.baseline_phrase),
                "use the same one",
            )
        } else {
            return Ok(());
        };
        Err(Exit::bad_input(problem))
    }

    pub fn judge(&self, run: &Run, directory: &Path, gate: Gate, out: &Path) -> Result<(), Exit> {
        let labels_differ = run.manifest.label != self.run.manifest.label;
        let side = |(run, name): (&'_ Run, String)| {
            run.manifest.label.clone().filter(|_| labels_differ).unwrap_or(name)
        };
        let [old, new] =
            [(&self.run, self.name.clone()), (run, directory.display().to_string())].map(side);
        let sides =
            [Side { name: old, runs: vec![&self.run] }, Side { name: new, runs: vec![run] }];
        say("");
        judge(&sides, Comparison::new(&sides, None, gate.threshold()), gate, out)
    }
}

/// Compares the guests of one run with its first.
pub fn judge_guests(run: &Run, metric: Option<Metric>, gate: Gate, out: &Path) -> Result<(), Exit> {
    let guests = comparison::guests(run);
    if guests.len() < 2 {
        let remedy = "name a second run's directory, or a run that had `--kernel` twice";
        return Err(Exit::bad_input(Problem::new(
            "there is nothing to compare that run with",
            remedy,
        )));
    }
    let sides = Side::each(&guests);
    judge(&sides, Comparison::interleaved(&sides, metric, gate.threshold()), gate, out)
}

/// Prints and writes the comparison. Under a gate, only a clean one succeeds.
fn judge(
    sides: &[Side<'_>],
    comparison: Result<Comparison, Incomparable>,
    gate: Gate,
    out: &Path,
) -> Result<(), Exit> {
    let comparison = comparison.map_err(comparison::refusal).map_err(Exit::bad_input)?;
    let (differences, warnings) = (differences(sides), comparison::warnings(&comparison));

    for side in 1..sides.len() {
        say(&format!(
            "{BOLD}{}{BOLD:#}\n{}\n",
            paragraph(&comparison::heading(sides, side), ""),
            paragraph(&comparison::subject(&comparison), "")
        ));
        terminal::say_start_of(comparison::table(&comparison, side), COMPARISON);
        say("");
    }
    say(&paragraph(&comparison::finding(&comparison), ""));
    say(if differences.is_empty() {
        "\nThe sides have the same kernel, machine settings and build."
    } else {
        "\nWhat differs:"
    });
    differences.iter().for_each(|(fact, values)| {
        say(&paragraph(&format!("{fact}: {}", values.join(" -> ")), "  "))
    });
    warnings.iter().for_each(|warning| say(&format!("\n{}", terminal::warning(warning))));

    let drawn = hotcold_report::comparison_figure::draw_comparison(&comparison)?;
    let figures = plot::write(&drawn, &plot::USUAL_FORMATS, &out.join(plot::DIRECTORY))?;
    hotcold_store::write_comparison(out, &comparison)?;
    let first = &sides[0].runs[0].manifest;
    let repeat = |side: &Side<'_>| report::command(&side.runs[0].manifest, Some(&side.name));
    let commands: Vec<String> = match comparison.is_interleaved {
        true => vec![report::command(first, first.label.as_deref())],
        false => sides.iter().map(repeat).collect(),
    };
    let page = pages::of_comparison(sides, &comparison, &drawn, commands.join("\n"));
    hotcold_store::replace(&out.join(report::FILE), page.as_bytes())?;
    say(&format!("\nResults: {}", out.join(COMPARISON).display()));
    report::say_where(out, &figures);

    gate.decide(comparison.outcome())
}
