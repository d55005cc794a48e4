//! Reads the runs that `plot`, `table`, `report` and `explain` are given.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use hotcold_analysis::collection::{Collection, Stored, strangers};
use hotcold_analysis::comparison::Incomparable;
use hotcold_analysis::completeness::{self, Gap};
use hotcold_analysis::manifest::State;
use hotcold_analysis::summary::Run;
use hotcold_measurement::metric::Metric;
use hotcold_model::group::in_order;
use hotcold_model::{Problem, text};
use hotcold_report::comparison::refusal;
use hotcold_store::{LATENCY, MANIFEST, TRIALS};
use rayon::prelude::*;

use crate::directory::fresh_directory;
use crate::exit::Exit;
use crate::terminal;

/// The most runs that one command reads.
const MAX_RUNS: usize = 2000;

/// More runs than this that share no point with the others get one warning together.
const MOST_WARNINGS: usize = 3;

/// Reads a run that has trials to show, and warns if it lacks some.
pub fn read(directory: &Path) -> Result<Run, Exit> {
    let run = hotcold_store::read_run(directory).map_err(Exit::bad_input)?;
    if run.summary.is_empty() {
        return Err(Exit::bad_input(without_trials(directory)));
    }
    incompleteness(directory, &run).iter().for_each(terminal::warn);
    Ok(run)
}

pub fn unfinished(directory: &Path) -> Problem {
    let directory = directory.display().to_string();
    let remedy = format!(
        "if it has stopped, complete it with `hotcold run --resume --out {}`",
        terminal::quoted(&directory)
    );
    Problem::new(format!("the run in {directory} is unfinished"), remedy)
}

fn without_trials(directory: &Path) -> Problem {
    Problem { cause: format!("{} holds no trial", directory.display()), ..unfinished(directory) }
}

pub fn lost_rows(directory: &Path, file: &str) -> Problem {
    let loss = if file == LATENCY { ", so their points have no percentiles" } else { "" };
    let cause =
        format!("{} lacks trials that the run measured{loss}", directory.join(file).display());
    Problem::new(cause, "restore the file as hotcold wrote it, or measure that run again")
}

pub fn no_run(folder: &Path) -> Problem {
    Problem::new(
        format!(
            "{} is not a run: it has no {MANIFEST}, nor has any directory in it",
            folder.display()
        ),
        "name a directory that `hotcold run` wrote, or one above it",
    )
}

/// The directory, if the user named just one run.
pub fn single(paths: &[PathBuf]) -> Option<&Path> {
    let is_same = |path: &PathBuf| path.canonicalize().ok() == paths[0].canonicalize().ok();
    (paths[0].join(MANIFEST).exists() && paths.iter().all(is_same)).then(|| &*paths[0])
}

/// Runs that were read together.
pub struct Several {
    pub stored: Vec<Stored>,
    pub runs: Collection,
    /// What was left out or is incomplete. These have been printed.
    pub warnings: Vec<Problem>,
}

impl Several {
    /// Reads runs in the order given, and those in a folder from the oldest to the newest.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Exit> {
        let (mut stored, mut warnings, mut places) = (Vec::new(), Vec::new(), HashSet::new());
        for path in paths {
            let mut directories = directories(path, &mut warnings).map_err(Exit::bad_input)?;
            directories.retain(|directory| places.insert(directory.canonicalize().ok()));
            if places.len() > MAX_RUNS {
                let cause = format!("that is more than {} runs", text::grouped(MAX_RUNS as u64));
                return Err(Exit::bad_input(Problem::new(cause, "name fewer at a time")));
            }
            let read = |directory: &PathBuf| hotcold_store::read_run(directory);
            let runs: Vec<_> = directories.par_iter().map(read).collect();
            let runs = runs.into_iter().collect::<Result<Vec<_>, _>>().map_err(Exit::bad_input)?;
            let mut runs = Vec::from_iter(directories.iter().zip(runs));
            runs.sort_by(|a, b| a.1.manifest.started.cmp(&b.1.manifest.started));
            for (directory, run) in runs {
                if !run.summary.is_empty() {
                    stored.push(Stored { directory: directory.display().to_string(), run });
                } else if directory == path {
                    return Err(Exit::bad_input(without_trials(directory)));
                } else {
                    warnings.push(without_trials(directory));
                }
            }
        }
        let stored = without_copies(stored, &mut warnings);
        warnings
            .extend(stored.iter().filter_map(|it| incompleteness(it.directory.as_ref(), &it.run)));
        warnings.iter().for_each(terminal::warn);
        if stored.is_empty() {
            return Err(Exit::bad_input(Problem::new("none of these runs holds a trial", "")));
        }
        let runs = Collection::new(&stored).map_err(Exit::bad_input)?;
        runs.warnings.iter().for_each(terminal::warn);
        Ok(Self { stored, runs, warnings })
    }

    /// Warns of each run that shares no point with the others. If `needs_one_experiment`, such a
    /// run is an error unless it is of the same experiment, as it is after a `--set`.
    pub fn check_overlap(&mut self, needs_one_experiment: bool) -> Result<(), Exit> {
        let (pairs, mut causes) = (strangers(&self.stored), Vec::new());
        for pair in &pairs {
            let first = |it: &Stored| (it.directory.clone(), it.run.summary[0].at.clone());
            let [ours, theirs] = pair.map(|it| &it.run.manifest.experiment.name);
            let cause = match ours == theirs {
                true => refusal(Incomparable::NoCommonPoint(Box::new(pair.map(first)))).cause,
                false => format!(
                    "{} and {} have no point in common: one ran `{ours}`, the other `{theirs}`",
                    pair[0].directory, pair[1].directory
                ),
            };
            if needs_one_experiment && ours != theirs {
                let remedy = "name runs of one experiment; `hotcold runs` shows which those are";
                return Err(Exit::bad_input(Problem::new(cause, remedy)));
            }
            causes.push(cause);
        }
        if causes.len() > MOST_WARNINGS {
            let names = Vec::from_iter(pairs.iter().map(|[_, other]| other.directory.clone()));
            let names = text::listed_at_most(&names, MOST_WARNINGS);
            causes = vec![format!("{names} have no point in common with the other runs")];
        }
        for cause in causes {
            self.warnings.push(Problem::new(cause, "Their points are kept apart."));
            terminal::warn(&self.warnings[self.warnings.len() - 1]);
        }
        Ok(())
    }
}

/// The runs that `compare` is given. A folder stands for the finished runs in it, from the oldest on.
/// A gate must not pass on older runs when the newest has failed, so it gets that one in any state.
pub fn in_order_of_start(paths: &[PathBuf], is_gated: bool) -> Result<Vec<PathBuf>, Exit> {
    let mut all = Vec::new();
    for path in paths {
        if path.join(MANIFEST).exists() || !path.is_dir() {
            all.push(path.clone());
            continue;
        }
        let stored = Several::read(std::slice::from_ref(path))?.stored;
        let newest = stored.len() - 1;
        let wanted = stored.into_iter().enumerate().filter(|(index, it)| {
            it.run.manifest.state == State::Complete || (is_gated && *index == newest)
        });
        all.extend(wanted.map(|(_, it)| PathBuf::from(it.directory)));
    }
    if all.len() < 2 && all != paths {
        let cause = format!("{} has fewer than two finished runs", paths[0].display());
        let remedy = "make another run there, or finish one with `hotcold run --resume --out DIR`";
        return Err(Exit::bad_input(Problem::new(cause, remedy)));
    }
    Ok(all)
}

fn directories(path: &Path, warnings: &mut Vec<Problem>) -> Result<Vec<PathBuf>, Problem> {
    if path.join(MANIFEST).exists() || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let (found, unsearched) = hotcold_store::find_runs(path)?;
    let (found, remains): (Vec<_>, _) =
        found.into_iter().partition(|it| it.join(MANIFEST).exists());
    let skipped = |it: PathBuf| {
        Problem::new(
            format!("{} has {TRIALS} but no {MANIFEST}, so it is left out", it.display()),
            "",
        )
    };
    warnings.extend(unsearched.into_iter().chain(remains.into_iter().map(skipped)));
    if found.is_empty() { Err(no_run(path)) } else { Ok(found) }
}

/// A copy would pass for a second run that agrees. One that was made during the run has fewer trials.
fn without_copies(stored: Vec<Stored>, warnings: &mut Vec<Problem>) -> Vec<Stored> {
    let trials = |it: &Stored| it.run.summary.iter().map(|point| point.trials.len()).sum::<usize>();
    let fullest = |mut same: Vec<Stored>| {
        same.sort_by_key(|it| Reverse(trials(it)));
        for copy in &same[1..] {
            let (copy, original) = (&copy.directory, &same[0].directory);
            let cause = format!("{copy} is a copy of {original}, so it is left out");
            warnings.push(Problem::new(cause, ""));
        }
        same.swap_remove(0)
    };
    in_order(stored, |it| identity(&it.run)).into_iter().map(fullest).collect()
}

/// What a copy of a run shares with it, and no other run does.
fn identity(Run { manifest, summary }: &Run) -> String {
    let first = &summary[0].trials[0].values;
    format!("{:?}", (&manifest.started, &manifest.label, &summary[0].kernel, first))
}

fn incompleteness(directory: &Path, run: &Run) -> Option<Problem> {
    if run.manifest.state != State::Complete {
        return Some(unfinished(directory));
    }
    let gaps = completeness::gaps(&run.manifest, &run.summary, &[Metric::LatencyP50Us], &[]);
    gaps.iter().find_map(|gap| match gap {
        Gap::Rows { .. } => Some(lost_rows(directory, TRIALS)),
        Gap::Histogram { .. } => Some(lost_rows(directory, LATENCY)),
        Gap::Cell { .. } => None,
    })
}

/// Refuses a directory that is a run's, or lies inside one.
fn refuse_inside_run(out: &Path) -> Result<(), Exit> {
    let absolute = std::path::absolute(out).unwrap_or_else(|_| out.into());
    // Step by step, because `..` may lead back out of a directory that does not exist yet.
    let real = absolute.components().fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            _ = path.pop()
        } else {
            path.push(part)
        }
        path.canonicalize().unwrap_or(path)
    });
    let Some(run) = real.ancestors().find(|it| it.join(MANIFEST).exists()) else {
        return Ok(());
    };
    let cause = format!("{} is inside the run {}", out.display(), run.display());
    Err(Exit::bad_input(Problem::new(cause, "choose an `--out` outside the runs")))
}

/// Where the output for several runs goes: to `out`, or to a new directory named after `command`.
pub fn output(out: Option<&Path>, command: &str) -> Result<PathBuf, Exit> {
    let is_document = |it: &&Path| {
        !it.is_dir()
            && ["svg", "png", "pdf", "html"].map(|it| Some(it.as_ref())).contains(&it.extension())
    };
    if let Some(file) = out.filter(is_document) {
        let cause = format!("`--out` takes a directory, and {} looks like a file", file.display());
        return Err(Exit::bad_input(Problem::new(cause, "name the directory to write in")));
    }
    refuse_inside_run(out.unwrap_or(Path::new(crate::directory::RESULTS)))?;
    Ok(out.map_or_else(|| fresh_directory(command), |out| Ok(out.into()))?)
}
