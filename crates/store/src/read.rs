//! Reads a stored run.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::{fs, iter};

use hotcold_analysis::manifest::{FORMAT, Manifest, State};
use hotcold_analysis::summarise;
use hotcold_analysis::summary::Run;
use hotcold_analysis::trial::Trial;
use hotcold_experiment::column::Column;
use hotcold_experiment::parameter::named::canonical;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::timeline::Step;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::{Context, Problem};
use serde::Deserialize;

use crate::csv_file::{RESTORE, each_row};
use crate::files::{LATENCY, MANIFEST, TIMELINE, TRIALS};
use crate::profiles;
use crate::rows::{self, AddedColumns};

/// Reads run.json.
pub fn read_manifest(directory: &Path) -> Result<Manifest, Problem> {
    decode_manifest(directory, crate::json::decode)
}

/// Gives the text of run.json to `decode`, if this build knows its format.
pub(super) fn decode_manifest<T>(
    directory: &Path,
    decode: fn(&str) -> serde_json::Result<T>,
) -> Result<T, Problem> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let path = directory.join(MANIFEST);
    if !path.is_file() {
        let lacks = if directory.is_dir() {
            format!("it has no {MANIFEST}")
        } else if directory.exists() {
            "it is a file".into()
        } else {
            "there is no such directory".into()
        };
        return Err(Problem::new(
            format!("{} is not a run: {lacks}", directory.display()),
            "name a directory that `hotcold run` wrote",
        ));
    }
    let action = format!("read {}", path.display());
    let text = fs::read_to_string(&path).cannot(&action)?;
    let (json, remedy) =
        (text.trim_start_matches('\u{feff}'), "restore the file as hotcold wrote it");
    let Versioned { format } = serde_json::from_str(json).cannot_with_remedy(&action, remedy)?;
    if format > FORMAT {
        let cause = format!(
            "{} has format {format}, which is newer than this build's {FORMAT}",
            directory.display()
        );
        return Err(Problem::new(cause, "update hotcold"));
    }
    decode(json).cannot_with_remedy(&action, remedy)
}

/// Reads a run, finished or not, and summarises its trials.
pub fn read_run(directory: &Path) -> Result<Run, Problem> {
    let mut manifest = read_manifest(directory)?;
    profiles::read_kernels(directory, &mut manifest)?;
    let mut trials = read_trials(directory, &manifest, manifest.state != State::Complete)?;
    let stored = manifest.experiment.points.clone();
    manifest.experiment.migrate();
    if stored != manifest.experiment.points {
        let now = HashMap::<_, _>::from_iter(stored.iter().zip(&manifest.experiment.points));
        trials.iter_mut().for_each(|trial| trial.at = now[&trial.at].clone());
    }
    let summary = summarise(&manifest, trials);
    Ok(Run {
        summary: summary.map_err(|problem| problem.within(directory.join(LATENCY).display()))?,
        manifest,
    })
}

/// Reads the trials with their histograms. In an `unfinished` run, a half-written last row is
/// dropped.
pub fn read_trials(
    directory: &Path,
    manifest: &Manifest,
    unfinished: bool,
) -> Result<Vec<Trial>, Problem> {
    let (mut histograms, mut trials, mut seen) = (HashMap::new(), Vec::new(), HashSet::new());
    let points = &manifest.experiment.points;
    if directory.join(LATENCY).exists() {
        each_row(&directory.join(LATENCY), points, &["histogram_ns"], unfinished, |row, key| {
            let histogram = Some(row.text("histogram_ns")).filter(|it| !it.is_empty());
            histograms.extend(histogram.map(|it| (key, it.to_owned())));
            Ok(())
        })?;
    }
    let mut profiles = profiles::read(directory, points, unfinished)?;
    let mut timelines = read_timelines(directory, manifest, unfinished)?;
    if unfinished && !directory.join(TRIALS).exists() {
        return Ok(trials);
    }
    each_row(
        &directory.join(TRIALS),
        points,
        &[Metric::RequestsPerS.name(), Metric::RelativeThroughput.name(), "verdict"],
        unfinished,
        |row, key| {
            if !seen.insert(key) {
                return Err(Problem::new("this trial appears in the file twice", RESTORE));
            }
            let verdict = Verdict::parse(row.text("verdict"))?;
            let relative = Some(row.text("relative_verdict")).filter(|text| !text.is_empty());
            trials.push(Trial {
                at: points[key.0].clone(),
                repetition: key.1,
                values: Metric::ALL
                    .iter()
                    .map(
                        |metric| {
                            if metric.is_stored() { row.number(metric.name()) } else { Ok(None) }
                        },
                    )
                    .collect::<Result<_, _>>()?,
                verdict,
                reason: row.text("reason").to_owned(),
                relative_verdict: relative.map_or(Ok(verdict), Verdict::parse)?,
                latency: histograms.remove(&key),
                profile: profiles.remove(&key),
                timeline: timelines.remove(&key).unwrap_or_default().into(),
                line: Some(row.line),
            });
            Ok(())
        },
    )?;
    Ok(trials)
}

/// The steps of each trial that has any, by the index of its point and its repetition.
fn read_timelines(
    directory: &Path,
    manifest: &Manifest,
    unfinished: bool,
) -> Result<HashMap<(usize, u32), Vec<Step>>, Problem> {
    let (path, mut timelines) = (directory.join(TIMELINE), HashMap::<_, Vec<Step>>::new());
    if path.exists() {
        each_row(&path, &manifest.experiment.points, &Step::COLUMNS, unfinished, |row, key| {
            let mut values = [None; Step::COLUMNS.len()];
            for (value, column) in values.iter_mut().zip(Step::COLUMNS) {
                *value = row.number(column)?;
            }
            let step = Step::from_values(values)
                .ok_or_else(|| Problem::new("the row lacks a time or a count", RESTORE))?;
            timelines.entry(key).or_default().push(step);
            Ok(())
        })?;
    }
    // A spreadsheet may have sorted the rows.
    timelines.values_mut().for_each(|steps| steps.sort_by(|a, b| a.time_s.total_cmp(&b.time_s)));
    Ok(timelines)
}

/// The columns of an unfinished run's trials.csv that hotcold did not write.
pub(super) fn read_added_columns(
    directory: &Path,
    manifest: &Manifest,
) -> Result<AddedColumns, Problem> {
    let (mut added, path, points) =
        (AddedColumns::default(), directory.join(TRIALS), &manifest.experiment.points);
    let ours = rows::columns(manifest).into_iter().map(Column::name).chain(rows::trial_columns());
    let ours: HashSet<String> = ours.map(canonical).collect();
    if path.exists() {
        each_row(&path, points, &[], true, |row, (point, repetition)| {
            let columns = row.header.iter().zip(row.record.iter().chain(iter::repeat("")));
            let own =
                columns.filter(|(name, _)| !name.is_empty() && !ours.contains(&canonical(name)));
            let (names, cells) = own.map(|(name, cell)| (name.to_owned(), cell.to_owned())).unzip();
            added.names = names;
            added.cells.insert((points[point].clone(), repetition), cells);
            Ok(())
        })?;
    }
    Ok(added)
}
