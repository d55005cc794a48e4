//! Writes a run's files so that an interruption loses no finished trial.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use hotcold_analysis::comparison::Comparison;
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_analysis::trial::Trial;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_model::wire::host::Host;
use hotcold_model::{Context, Problem};

use crate::disk::{append, make_directory, replace};
use crate::files::{
    COMPARISON, COST, EXPLANATION, IDLE, LATENCY, MANIFEST, REPORT, SUBDIRECTORIES, SUMMARY,
    TIMELINE, TRIALS,
};
use crate::read::read_added_columns;
use crate::rows::AddedColumns;
use crate::{profiles, rows};

/// Exclusive write access to a run's directory. The lock is released when the process exits, even
/// by a crash.
pub struct Writer {
    directory: PathBuf,
    columns: Vec<Column>,
    added: AddedColumns,
    _lock: File,
}

impl Writer {
    /// Locks a directory for a new run. Fails if it already holds one.
    pub fn claim(directory: &Path) -> Result<Self, Problem> {
        let writer = Self::lock(directory)?;
        refuse_occupied(directory)?;
        Ok(writer)
    }

    /// Locks a run's directory. Fails if another process is writing to it.
    pub fn lock(directory: &Path) -> Result<Self, Problem> {
        let action = format!("lock {}", directory.display());
        let lock = File::open(directory).cannot(&action)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                directory: directory.to_owned(),
                columns: Vec::new(),
                added: AddedColumns::default(),
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => Err(Problem::new(
                format!("the run in {} is still going", directory.display()),
                "wait for it or stop it, or choose another `--out`",
            )),
            Err(TryLockError::Error(error)) => Err(error).cannot(action),
        }
    }

    /// The run's directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Remembers the columns that the user has added to trials.csv, to write them again.
    pub fn keep_added_columns(&mut self, manifest: &Manifest) -> Result<(), Problem> {
        self.added = read_added_columns(&self.directory, manifest)?;
        Ok(())
    }

    /// Replaces run.json.
    pub fn write_manifest(&self, manifest: &Manifest) -> Result<(), Problem> {
        profiles::write_kernels(&self.directory, manifest)?;
        let json = serde_json::to_string_pretty(manifest).cannot("encode the run")?;
        replace(&self.directory.join(MANIFEST), format!("{json}\n").as_bytes())
    }

    /// Replaces summary.csv, cost.csv and any idle.csv.
    pub fn write_summary(&self, run: &Run) -> Result<(), Problem> {
        replace(&self.directory.join(SUMMARY), &rows::summary(run))?;
        if run.summary.iter().any(|point| point.is_idle()) {
            replace(&self.directory.join(IDLE), &rows::idle_costs(run))?;
        }
        replace(&self.directory.join(COST), &rows::costs(run))
    }

    /// Replaces all stored trials with these. The run's `points` decide which columns there are.
    pub fn restart(
        &mut self,
        trials: &[Trial],
        points: &[Coordinates],
        hosts: &[Host],
    ) -> Result<(), Problem> {
        self.columns = Column::of(points);
        replace(
            &self.directory.join(TRIALS),
            &rows::trials(trials, &self.columns, hosts, &self.added, true),
        )?;
        profiles::restart(&self.directory, trials, hosts)?;
        let timeline = self.directory.join(TIMELINE);
        if timeline.exists() {
            replace(&timeline, &rows::timelines(trials, &self.columns, hosts, true))?;
        }
        replace(&self.directory.join(LATENCY), &rows::latencies(trials, &self.columns, hosts, true))
    }

    /// Appends all of these trials, or none on failure. Histograms, profiles and timelines are
    /// written first, so that every saved trial has them.
    pub fn append(&mut self, trials: &[Trial], hosts: &[Host]) -> Result<(), Problem> {
        profiles::add(&self.directory, trials)?;
        if trials.iter().any(|trial| !trial.timeline.is_empty()) {
            let (path, columns) = (self.directory.join(TIMELINE), &self.columns);
            let write = if path.exists() { append } else { replace };
            write(&path, &rows::timelines(trials, columns, hosts, !path.exists()))?;
        }
        append(
            &self.directory.join(LATENCY),
            &rows::latencies(trials, &self.columns, hosts, false),
        )?;
        append(
            &self.directory.join(TRIALS),
            &rows::trials(trials, &self.columns, hosts, &self.added, false),
        )
    }

    /// Saves the configuration of a real server, in one file for each of its rigs.
    pub fn keep_configuration(
        &self,
        server: &str,
        rig: usize,
        configuration: &str,
    ) -> Result<(), Problem> {
        let directory = self.directory.join("servers");
        make_directory(&directory)?;
        replace(&directory.join(format!("{server}-rig{}.conf", rig + 1)), configuration.as_bytes())
    }
}

/// Fails if a new run in this directory would overwrite something.
pub fn refuse_occupied(directory: &Path) -> Result<(), Problem> {
    if [MANIFEST, TRIALS, SUMMARY, LATENCY].iter().any(|name| directory.join(name).exists()) {
        let remedy =
            "choose another `--out`, or complete an unfinished run with `hotcold run --resume`";
        return Err(Problem::new(format!("{} already holds a run", directory.display()), remedy));
    }
    let files = [REPORT, COST, IDLE, TIMELINE, EXPLANATION].map(|name| directory.join(name));
    let within = SUBDIRECTORIES.iter().flat_map(|(name, endings)| {
        let entries = fs::read_dir(directory.join(name)).into_iter().flatten().flatten();
        entries
            .map(|it| it.path())
            .filter(|path| endings.iter().any(|it| path.extension() == Some(it.as_ref())))
    });
    files.into_iter().chain(within).find(|it| it.exists()).map_or(Ok(()), |it| Err(in_the_way(&it)))
}

/// Fails if a comparison in this directory would overwrite anything but an earlier comparison.
pub fn refuse_foreign_comparison(directory: &Path) -> Result<(), Problem> {
    let file = directory.join(COMPARISON);
    if is_foreign(&file, "backend,hot,rotation,") {
        return Err(in_the_way(&file));
    }
    refuse_foreign_report(directory, COMPARISON)
}

/// Fails if the directory has a report, but not the file that would show it to be an earlier one of
/// the same kind.
pub fn refuse_foreign_report(directory: &Path, companion: &str) -> Result<(), Problem> {
    let report = directory.join(REPORT);
    if report.exists() && !directory.join(companion).exists() {
        return Err(in_the_way(&report));
    }
    Ok(())
}

/// Whether a file exists, but does not begin as the one that would replace it does.
pub fn is_foreign(file: &Path, start: &str) -> bool {
    fs::read(file).is_ok_and(|bytes| !bytes.starts_with(start.as_bytes()))
}

/// The refusal to replace a file of the user's.
pub fn in_the_way(file: &Path) -> Problem {
    let cause = format!("{} would be overwritten", file.display());
    Problem::new(cause, "move it, or choose another `--out`")
}

/// Writes comparison.csv.
pub fn write_comparison(directory: &Path, comparison: &Comparison) -> Result<(), Problem> {
    replace(&directory.join(COMPARISON), &rows::comparison(comparison))
}
