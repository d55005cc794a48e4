//! `hotcold compare`, and `hotcold run --against`: the verdict on a change, and the gate.

mod commands;
mod json;
mod output;
mod why;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hotcold_analysis::comparison::{Comparison, Incomparable, Matching, Side};
use hotcold_analysis::manifest::{Manifest, State};
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summary::Run;

use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_report::comparison;

pub use output::Output;

use crate::exit::Exit;
use crate::gate::Gate;
use crate::terminal::say;
use crate::{args, stored};

pub fn compare(arguments: &args::CompareArgs) -> Result<(), Exit> {
    let metric = arguments.metric.as_deref().map(metric).transpose()?;
    let directories =
        stored::in_order_of_start(&arguments.runs, arguments.fail_on_regression.is_some())?;
    let runs: Vec<Run> =
        directories.iter().map(|directory| read(directory)).collect::<Result<_, _>>()?;
    let out = arguments.out.as_deref();
    if let Some(out) = out.filter(|out| out.join(hotcold_store::MANIFEST).exists()) {
        return Err(Exit::bad_input(Problem::new(
            format!("{} holds a run", out.display()),
            "choose another `--out`",
        )));
    }
    out.iter()
        .try_for_each(|out| hotcold_store::refuse_foreign_comparison(out))
        .map_err(Exit::bad_input)?;
    let gate = Gate(arguments.fail_on_regression);
    let stored = &Vec::from_iter(directories.iter().map(PathBuf::as_path).zip(&runs));
    let output = Output { gate, out, is_json: arguments.json, stored };
    let judged = if let [only] = &runs[..] {
        judge_within(only, metric, output)
    } else {
        let names = directories.iter().map(|directory| directory.display().to_string());
        let sides = Side::group(names.zip(&runs));
        check_sides(&sides, &directories).map_err(Exit::bad_input)?;
        output.judge(&sides, Comparison::new(&sides, metric, gate.threshold()))
    };
    gate.translate(judged)
}

/// Reads the name of a metric that can be judged.
pub fn metric(typed: &str) -> Result<Metric, Exit> {
    Metric::parse_judged(typed).map_err(Exit::bad_input)
}

fn read(directory: &Path) -> Result<Run, Exit> {
    let run = hotcold_store::read_run(directory).map_err(Exit::bad_input)?;
    match run.manifest.state {
        State::Complete if run.summary.is_empty() => {
            Err(lost_rows(&format!("the run in {}", directory.display())))
        }
        State::Complete => Ok(run),
        _ => Err(Exit::bad_input(stored::unfinished(directory))),
    }
}

fn lost_rows(of: &str) -> Exit {
    let remedy = "restore the file as hotcold wrote it, or measure that run again";
    Exit::bad_input(Problem::new(format!("trials.csv holds no trial of {of}"), remedy))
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
    /// As it is stored. Earlier releases kept in it all that it takes to run again.
    pub manifest: Manifest,
}

impl Reference {
    pub fn open(directory: &Path) -> Result<Self, Exit> {
        let (name, run) = (directory.display().to_string(), read(directory)?);
        Ok(Self {
            name,
            run,
            manifest: hotcold_store::read_manifest(directory).map_err(Exit::bad_input)?,
        })
    }

    /// Refuses, before it is measured, an experiment that could not be compared.
    pub fn admits(&self, experiment: &ExperimentRecord) -> Result<(), Exit> {
        let stored = &self.run.manifest.experiment;
        let matching = Matching::among([stored, experiment]);
        let known: HashSet<_> = stored.points.iter().map(|at| matching.key(at)).collect();
        let problem = if !experiment.points.iter().any(|at| known.contains(&matching.key(at))) {
            comparison::refusal(Incomparable::NoCommonPoint(Box::new([
                (self.name.clone(), stored.points[0].clone()),
                ("this experiment".into(), experiment.points[0].clone()),
            ])))
        } else if stored.settings.is_counted() != experiment.settings.is_counted() {
            comparison::refusal(Incomparable::CountsAndTimes)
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

    pub fn judge(
        &self,
        run: &Run,
        directory: &Path,
        metric: Option<Metric>,
        output: Output<'_>,
    ) -> Result<(), Exit> {
        let labels_differ = run.manifest.label != self.run.manifest.label;
        let side = |(run, name): (&'_ Run, String)| {
            run.manifest.label.clone().filter(|_| labels_differ).unwrap_or(name)
        };
        let [old, new] =
            [(&self.run, self.name.clone()), (run, directory.display().to_string())].map(side);
        let sides =
            [Side { name: old, runs: vec![&self.run] }, Side { name: new, runs: vec![run] }];
        say("");
        let output =
            Output { stored: &[(Path::new(&self.name), &self.run), (directory, run)], ..output };
        output.judge(&sides, Comparison::new(&sides, metric, output.gate.threshold()))
    }
}

/// Compares the guests of one run with its first, or else its points with their baselines.
pub fn judge_within(run: &Run, metric: Option<Metric>, output: Output<'_>) -> Result<(), Exit> {
    // A run that judged itself is judged again in the same way, unless a flag says otherwise.
    let own = Some(&run.manifest.gate).filter(|it| it.against.is_none());
    let metric = metric.or(own.and_then(|it| it.metric));
    let threshold = Gate(output.gate.0.or(own.and_then(|it| it.fail_on_regression))).threshold();
    let guests = comparison::guests(run);
    let problem = match run.manifest.guests().count() {
        0 | 1 if run.pairs().iter().any(|[point, _]| !point.is_control()) => {
            let runs = comparison::against_baseline(run);
            let sides = Side::each(&runs);
            return output.judge(&sides, Comparison::against_baseline(&sides, metric, threshold));
        }
        0 | 1 => Problem::new(
            "there is nothing to compare that run with",
            "name a second run's directory, or a run that had two backends or `--kernel` twice",
        ),
        count if count > guests.len() => return Err(lost_rows("one of the guests")),
        _ => {
            let sides = Side::each(&guests);
            return output.judge(&sides, Comparison::interleaved(&sides, metric, threshold));
        }
    };
    Err(Exit::bad_input(problem))
}
