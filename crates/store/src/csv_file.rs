//! Reads the rows of a run's CSV file, also after a spreadsheet has saved it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_experiment::parameter::named::canonical;
use hotcold_measurement::metric::Metric;
use hotcold_model::cell::Cell;
use hotcold_model::{Context, Problem, value};

use crate::files::MANIFEST;
use crate::rows;

pub(super) const RESTORE: &str = "restore the file as hotcold wrote it, or save it as CSV in UTF-8, with no thousands separators";

/// No measurement comes near these ends, and statistics on numbers far beyond them overflow.
const NUMBERS: RangeInclusive<f64> = 1e-30..=1e30;

pub struct Row<'a> {
    pub header: &'a StringRecord,
    indices: &'a HashMap<String, usize>,
    pub record: &'a StringRecord,
    pub line: u64,
    has_decimal_commas: bool,
}

impl Row<'_> {
    /// Empty for a column that the run is too old to have.
    pub fn text(&self, column: &str) -> &str {
        self.indices.get(column).and_then(|index| self.record.get(*index)).unwrap_or("")
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>, Problem> {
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

    fn line_of(&self, record: &StringRecord) -> u64 {
        // After CRLF, the reader puts a record's start on the line feed of the line before.
        let line = |at: &csv::Position| {
            at.line() + u64::from(self.0.get(at.byte() as usize) == Some(&b'\n'))
        };
        record.position().map_or(0, line)
    }

    pub fn reader(&self, trim: Trim) -> csv::Reader<&[u8]> {
        // Spreadsheets separate cells with semicolons where the comma is the decimal sign.
        let first_line = self.0.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let count = |delimiter: &u8| first_line.iter().filter(|byte| *byte == delimiter).count();
        let delimiter = [b';', b'\t', b','].into_iter().max_by_key(count).unwrap_or(b',');
        ReaderBuilder::new().delimiter(delimiter).flexible(true).trim(trim).from_reader(&self.0[..])
    }
}

/// Finds the point that a row belongs to.
struct Naming<'a> {
    points: &'a [Coordinates],
    /// The columns that tell the points apart, and whether each is read loosely.
    columns: Vec<(Param, bool)>,
    known: HashMap<Vec<String>, usize>,
}

impl<'a> Naming<'a> {
    fn new(points: &'a [Coordinates], indices: &HashMap<String, usize>) -> Result<Self, Problem> {
        let params = Coordinates::params(points).into_iter();
        let present =
            params.filter(|param| param.is_workload() && indices.contains_key(param.column()));
        let columns = Vec::from_iter(present.map(|param| (param, reads_loosely(points, param))));
        let name = |at: &Coordinates| {
            columns
                .iter()
                .map(|(param, is_loose)| spelling(&rows::cell(at.get(*param)), None, *is_loose))
                .collect()
        };
        let known: HashMap<_, _> = points.iter().map(name).zip(0..).collect();
        if known.len() < points.len() {
            return Err(Problem::new("a column that tells the points apart is missing", RESTORE));
        }
        Ok(Self { points, columns, known })
    }

    /// Whether a column that holds only numbers has a decimal comma somewhere.
    fn has_decimal_commas(
        &self,
        records: &[StringRecord],
        indices: &HashMap<String, usize>,
    ) -> bool {
        // A comma before three digits could also separate thousands, so it proves nothing.
        let is_decimal = |cell: &str| {
            cell.split_once(',').is_some_and(|(_, after)| after.len() != 3)
                && number(cell, true).is_some()
        };
        let is_text =
            |param: Param| self.points.iter().any(|at| matches!(at.get(param), Cell::Text(_)));
        let params = self
            .columns
            .iter()
            .filter(|(param, _)| !is_text(*param))
            .map(|(param, _)| param.column());
        let numeric = Metric::ALL.iter().map(|metric| metric.name()).chain(params);
        numeric
            .filter_map(|name| indices.get(name))
            .any(|index| records.iter().filter_map(|it| it.get(*index)).any(is_decimal))
    }

    /// The index of the row's point, and its repetition.
    fn key(&self, row: &Row<'_>) -> Result<(usize, u32), Problem> {
        let part = |(param, is_loose): &(Param, bool)| {
            let cell = row.text(param.column());
            // A variable or a message may hold text such as `1,2`.
            let is_listed = || self.points.iter().any(|at| *at.get(*param) == cell.into());
            let has_comma = row.has_decimal_commas && cell.contains(',') && !is_listed();
            spelling(cell, number(cell, has_comma), *is_loose)
        };
        let unknown =
            || Problem::new(format!("the row's parameters match no point in {MANIFEST}"), RESTORE);
        let point =
            self.known.get(&Vec::from_iter(self.columns.iter().map(part))).ok_or_else(unknown)?;
        let repetition = value::count(row.text("repetition"), 1..=u32::MAX);
        Ok((*point, repetition.map_err(|problem| problem.within("repetition"))?))
    }
}

/// Visits each row, with the index of its point in `points` and its repetition.
pub fn each_row(
    path: &Path,
    points: &[Coordinates],
    required: &[&str],
    unfinished: bool,
    mut visit: impl FnMut(&Row<'_>, (usize, u32)) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let Some(file) = CsvFile::read(path, unfinished)? else { return Ok(()) };
    let (action, mut reader) = (format!("read {}", path.display()), file.reader(Trim::All));
    let at =
        |line: u64| move |problem: Problem| problem.within(format!("{}:{line}", path.display()));
    let header = &reader.headers().cannot_with_remedy(&action, RESTORE)?.clone();
    let indices: &HashMap<String, usize> = &header.iter().map(canonical).zip(0..).collect();
    let mut required = ["backend", "repetition"].iter().chain(required);
    if let Some(missing) = required.find(|name| !indices.contains_key(**name)) {
        return Err(at(1)(Problem::new(format!("the header has no column `{missing}`"), RESTORE)));
    }
    let naming = Naming::new(points, indices).map_err(at(1))?;
    let mut records: Vec<_> =
        reader.records().collect::<Result<_, _>>().cannot_with_remedy(&action, RESTORE)?;
    let is_short =
        |it: &StringRecord| it.len() < header.iter().filter(|name| !name.is_empty()).count();
    records.pop_if(|last| unfinished && is_short(last));
    let has_decimal_commas = naming.has_decimal_commas(&records, indices);
    for record in records.iter().filter(|record| !record.iter().all(str::is_empty)) {
        let row = Row { header, indices, record, line: file.line_of(record), has_decimal_commas };
        if is_short(record) {
            let cause = format!("the row has {} of {} cells", record.len(), header.len());
            return Err(at(row.line)(Problem::new(cause, RESTORE)));
        }
        naming.key(&row).and_then(|key| visit(&row, key)).map_err(at(row.line))?;
    }
    Ok(())
}
