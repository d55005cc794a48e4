//! Reads a stored run. Columns are found by name, so a file still opens after a spreadsheet has
//! saved it.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::{fs, iter};

use csv::{ReaderBuilder, StringRecord, Trim};
use hotcold_analysis::manifest::{FORMAT, Manifest, State};
use hotcold_analysis::summarise;
use hotcold_analysis::summary::Run;
use hotcold_analysis::trial::Trial;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_experiment::parameter::named::canonical;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::cell::Cell;
use hotcold_model::{Context, Problem, value};
use serde::Deserialize;

use crate::files::{LATENCY, MANIFEST, TRIALS};
use crate::profiles;
use crate::rows::{self, AddedColumns};

pub(super) const RESTORE: &str = "restore the file as hotcold wrote it, or save it as CSV in UTF-8, with no thousands separators";

/// No measurement comes near these ends, and statistics on numbers far beyond them overflow.
const NUMBERS: RangeInclusive<f64> = 1e-30..=1e30;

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
                line: Some(row.line),
            });
            Ok(())
        },
    )?;
    Ok(trials)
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

struct Row<'a> {
    header: &'a StringRecord,
    indices: &'a HashMap<String, usize>,
    record: &'a StringRecord,
    line: u64,
    has_decimal_commas: bool,
}

impl Row<'_> {
    /// Empty for a column that the run is too old to have.
    fn text(&self, column: &str) -> &str {
        self.indices.get(column).and_then(|index| self.record.get(*index)).unwrap_or("")
    }

    fn number(&self, column: &str) -> Result<Option<f64>, Problem> {
        match (self.text(column), number(self.text(column), self.has_decimal_commas)) {
            ("", _) => Ok(None),
            (_, Some(number)) if number == 0.0 || NUMBERS.contains(&number) => Ok(Some(number)),
            (text, _) => Err(Problem::new(
                format!(
                    "`{text}` in the column {column} is not 0 or a plain number from 1e-30 to 1e30"
                ),
                RESTORE,
            )),
        }
    }
}

/// Beside decimal commas, a point could only separate thousands, so it is refused.
fn number(cell: &str, has_decimal_commas: bool) -> Option<f64> {
    match has_decimal_commas {
        true if cell.contains('.') => None,
        true => cell.replace(',', ".").parse().ok(),
        false => cell.parse().ok(),
    }
}

/// Normalises a cell, so that it still matches after a spreadsheet has reformatted it. Unless it
/// `is_loose`, only the apostrophe and outer spaces are taken off.
fn spelling(cell: &str, number: Option<f64>, is_loose: bool) -> String {
    let cell = cell
        .strip_prefix('\'')
        .filter(|rest| rest.starts_with(rows::FORMULA_STARTS))
        .unwrap_or(cell)
        .trim();
    match number.or(cell.parse().ok()) {
        _ if !is_loose => cell.into(),
        Some(number) => number.to_string(),
        None => cell.to_lowercase(),
    }
}

/// Whether a parameter's values are still distinct when read as numbers and in any case. The names
/// `1.1` and `1.10` are not.
fn reads_loosely(points: &[Coordinates], param: Param) -> bool {
    let cells: HashSet<String> = points.iter().map(|at| rows::cell(at.get(param))).collect();
    let spellings: HashSet<String> = cells.iter().map(|it| spelling(it, None, true)).collect();
    spellings.len() == cells.len()
}

/// The bytes of a CSV file.
pub(super) struct CsvFile(Vec<u8>);

impl CsvFile {
    /// In an `unfinished` run, a half-written last line is dropped, which may leave nothing.
    pub fn read(path: &Path, unfinished: bool) -> Result<Option<Self>, Problem> {
        let mut bytes = fs::read(path).cannot(format!("read {}", path.display()))?;
        if unfinished {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        }
        Ok((!unfinished || !bytes.is_empty()).then_some(Self(bytes)))
    }

    pub fn reader(&self, trim: Trim) -> csv::Reader<&[u8]> {
        // Spreadsheets separate cells with semicolons where the comma is the decimal sign.
        let first_line = self.0.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let count = |delimiter: &u8| first_line.iter().filter(|byte| *byte == delimiter).count();
        let delimiter = [b';', b'\t', b','].into_iter().max_by_key(count).unwrap_or(b',');
        ReaderBuilder::new().delimiter(delimiter).flexible(true).trim(trim).from_reader(&self.0[..])
    }
}

/// Visits each row, with the index of its point in `points` and its repetition.
fn each_row(
    path: &Path,
    points: &[Coordinates],
    required: &[&str],
    unfinished: bool,
    mut visit: impl FnMut(&Row<'_>, (usize, u32)) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let action = format!("read {}", path.display());
    let Some(file) = CsvFile::read(path, unfinished)? else { return Ok(()) };
    let (bytes, mut reader) = (&file.0, file.reader(Trim::All));
    let header = reader.headers().cannot_with_remedy(&action, RESTORE)?.clone();
    let indices: HashMap<String, usize> = header.iter().map(canonical).zip(0..).collect();
    if let Some(missing) =
        ["backend", "repetition"].iter().chain(required).find(|name| !indices.contains_key(**name))
    {
        return Err(Problem::new(
            format!("{}:1: the header has no column `{missing}`", path.display()),
            RESTORE,
        ));
    }
    let naming: Vec<(Param, bool)> = Coordinates::params(points)
        .into_iter()
        .filter(|param| param.is_workload() && indices.contains_key(param.column()))
        .map(|param| (param, reads_loosely(points, param)))
        .collect();
    let name = |at: &Coordinates| {
        let part = |(param, is_loose): &(Param, bool)| {
            spelling(&rows::cell(at.get(*param)), None, *is_loose)
        };
        naming.iter().map(part).collect()
    };
    let known: HashMap<Vec<String>, usize> = points.iter().map(name).zip(0..).collect();
    if known.len() < points.len() {
        return Err(Problem::new(
            format!("{}:1: a column that tells the points apart is missing", path.display()),
            RESTORE,
        ));
    }

    let records =
        reader.records().collect::<Result<Vec<_>, _>>().cannot_with_remedy(&action, RESTORE)?;
    // A comma before three digits could also separate thousands, so it proves nothing.
    let is_decimal = |cell: &str| {
        cell.split_once(',').is_some_and(|(_, after)| after.len() != 3)
            && number(cell, true).is_some()
    };
    // Names, labels and the user's own columns may hold any text.
    let is_text = |param: Param| points.iter().any(|at| matches!(at.get(param), Cell::Text(_)));
    let numeric_params = naming.iter().filter(|(param, _)| !is_text(*param));
    let numeric: Vec<usize> = (Metric::ALL.iter().map(|metric| metric.name()))
        .chain(numeric_params.map(|(param, _)| param.column()))
        .filter_map(|name| indices.get(name).copied())
        .collect();
    let has_decimal_commas = records
        .iter()
        .any(|record| numeric.iter().filter_map(|index| record.get(*index)).any(is_decimal));
    let mut records = records.into_iter().peekable();
    while let Some(record) = records.next() {
        let is_short = record.len() < header.iter().filter(|name| !name.is_empty()).count();
        if record.iter().all(str::is_empty) || (is_short && unfinished && records.peek().is_none())
        {
            continue;
        }
        // After CRLF, the reader puts a record's start on the line feed of the line before.
        let line_of = |at: &csv::Position| {
            at.line() + u64::from(bytes.get(at.byte() as usize) == Some(&b'\n'))
        };
        let line = record.position().map_or(0, line_of);
        let row =
            Row { header: &header, indices: &indices, record: &record, line, has_decimal_commas };
        let mut read = || {
            if is_short {
                return Err(Problem::new(
                    format!("the row has {} of {} cells", record.len(), header.len()),
                    RESTORE,
                ));
            }
            let part = |(param, is_loose): &(Param, bool)| {
                let cell = row.text(param.column());
                // A variable or a message may hold text such as `1,2`.
                let is_listed = || points.iter().any(|at| *at.get(*param) == cell.into());
                let has_comma = has_decimal_commas && cell.contains(',') && !is_listed();
                spelling(cell, number(cell, has_comma), *is_loose)
            };
            let name: Vec<String> = naming.iter().map(part).collect();
            let point = known.get(&name).ok_or_else(|| {
                Problem::new(format!("the row's parameters match no point in {MANIFEST}"), RESTORE)
            })?;
            let repetition = value::count(row.text("repetition"), 1..=u32::MAX)
                .map_err(|problem| problem.within("repetition"))?;
            visit(&row, (*point, repetition))
        };

        read().map_err(|problem| problem.within(format!("{}:{line}", path.display())))?;
    }
    Ok(())
}
