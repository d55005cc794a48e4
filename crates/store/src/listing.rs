//! Finds the runs under a folder, and reads just enough of each to list it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::State;
use hotcold_experiment::parameter::named::canonical;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::wire::host::Host;
use hotcold_model::{Context, Problem, text};
use serde::Deserialize;
use serde::de::IgnoredAny;
use walkdir::WalkDir;

use crate::csv_file::{CsvFile, RESTORE};
use crate::files::{LATENCY, MANIFEST, TRIALS};
use crate::read::decode_manifest;

/// The most files and directories that a search looks at.
const MAX_ENTRIES: usize = 500_000;

/// The directories under `folder` that hold a run or the remains of one, and a warning for each
/// directory that cannot be searched. Links are followed, but no directory is visited twice.
pub fn find_runs(folder: &Path) -> Result<(Vec<PathBuf>, Vec<Problem>), Problem> {
    if !folder.is_dir() {
        let lacks = if folder.exists() { "it is a file" } else { "there is no such directory" };
        let cause = format!("{} holds no run: {lacks}", folder.display());
        return Err(Problem::new(
            cause,
            "name a directory that `hotcold run` wrote, or one above it",
        ));
    }
    let (mut found, mut warnings, mut visited) = (Vec::new(), Vec::new(), HashSet::new());
    // Links come last, so that a run is known by its own name.
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_key(|it| (it.path_is_symlink(), it.file_name().to_owned()));
    let walk = walk.into_iter().filter_entry(|entry| {
        !entry.file_type().is_dir() || visited.insert(entry.path().canonicalize().ok())
    });
    for (count, entry) in walk.enumerate() {
        if count == MAX_ENTRIES {
            let most = text::grouped(MAX_ENTRIES as u64);
            let cause = format!("{} holds more than {most} files", folder.display());
            return Err(Problem::new(cause, "name the folder that the runs are in"));
        }
        match entry {
            Ok(entry) if [MANIFEST, TRIALS].iter().any(|name| entry.file_name() == *name) => {
                found.extend(entry.path().parent().map(Path::to_owned));
            }
            // A link that loops or dangles hides no run.
            Err(error)
                if error.path().is_some_and(Path::is_dir) && error.loop_ancestor().is_none() =>
            {
                warnings.push(Problem::new(error.to_string(), "Any runs in it are left out."));
            }
            _ => (),
        }
    }
    found.sort();
    found.dedup();
    Ok((found, warnings))
}

/// What a list of runs says about one.
#[derive(Debug, Deserialize)]
pub struct Listing {
    /// The version of the method that measured it.
    #[serde(default = "hotcold_analysis::manifest::first_method")]
    pub method: u32,
    /// How far it got.
    pub state: State,
    /// The user's `--label`.
    pub label: Option<String>,
    /// When it began, in RFC 3339.
    pub started: String,
    /// Its machines, the server's first.
    pub hosts: Vec<Host>,
    /// The machine that ran its guests.
    pub hypervisor: Option<Host>,
    repetitions: Option<usize>,
    experiment: Experiment,
    /// How many trials it holds.
    #[serde(skip)]
    pub trials: usize,
    /// How many of those are `ok`.
    #[serde(skip)]
    pub trials_ok: usize,
    /// How many of them lack their row in latency.csv.
    #[serde(skip)]
    lost_histograms: usize,
}

#[derive(Debug, Deserialize)]
struct Experiment {
    name: String,
    repetitions: usize,
    points: Vec<IgnoredAny>,
}

impl Listing {
    /// Reads a run's directory. This is much quicker than reading the run, and checks less.
    pub fn read(directory: &Path) -> Result<Self, Problem> {
        let mut listing: Self = decode_manifest(directory, |json| serde_json::from_str(json))?;
        let (path, unfinished) = (directory.join(TRIALS), listing.state != State::Complete);
        if unfinished && !path.exists() {
            return Ok(listing);
        }
        let Some(file) = CsvFile::read(&path, unfinished)? else { return Ok(listing) };
        let (mut reader, action) =
            (file.reader(csv::Trim::Headers), format!("read {}", path.display()));
        let header = reader.headers().cannot_with_remedy(&action, RESTORE)?;
        let column =
            header.iter().position(|name| canonical(name) == "verdict").ok_or_else(|| {
                Problem::new(
                    format!("{}:1: the header has no column `verdict`", path.display()),
                    RESTORE,
                )
            })?;
        let of_client = header.iter().position(|name| canonical(name) == Metric::SettlingS.name());
        let mut record = csv::StringRecord::new();
        while reader.read_record(&mut record).cannot_with_remedy(&action, RESTORE)? {
            if record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            listing.trials += 1;
            let settling = of_client.and_then(|column| record.get(column));
            listing.lost_histograms +=
                usize::from(settling.is_some_and(|it| !it.trim().is_empty()));
            let cut_short = || Problem::new("the row is cut short", RESTORE);
            let verdict = record.get(column).ok_or_else(cut_short).and_then(Verdict::parse);
            let place = format_args!("{}, trial {}", path.display(), listing.trials);
            listing.trials_ok +=
                usize::from(verdict.map_err(|it| it.within(place))? == Verdict::Ok);
        }
        if let Ok(Some(file)) = CsvFile::read(&directory.join(LATENCY), unfinished) {
            let rows = file.reader(csv::Trim::Fields).into_byte_records().flatten();
            let rows = rows.filter(|row| row.iter().any(|cell| cell.starts_with(b"HIST")));
            listing.lost_histograms = listing.lost_histograms.saturating_sub(rows.count());
        }
        Ok(listing)
    }

    /// The name of its experiment.
    pub fn experiment(&self) -> &str {
        &self.experiment.name
    }

    /// The file that lacks rows, if the run is complete and one does.
    pub fn damaged_file(&self) -> Option<&'static str> {
        let repetitions = self.repetitions.unwrap_or(self.experiment.repetitions);
        let lacks_trials = self.trials < self.experiment.points.len().saturating_mul(repetitions);
        lacks_trials.then_some(TRIALS).or((self.lost_histograms > 0).then_some(LATENCY))
    }
}
