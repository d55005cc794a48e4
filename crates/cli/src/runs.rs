//! `hotcold runs`: the stored runs under a folder.

use std::path::{Path, PathBuf};

use hotcold_analysis::collection::{OLD_METHOD, hardware};
use hotcold_analysis::manifest::{METHOD, State};
use hotcold_model::group::distinct;
use hotcold_model::{Problem, text};
use hotcold_report::table::Table;
use hotcold_store::Listing;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::{stored, terminal};

/// The state of a run that is complete, but has lost trials since.
const DAMAGED: &str = "damaged";

struct Entry {
    directory: PathBuf,
    run: Listing,
}

pub fn list(folder: &Path, as_json: bool) -> Result<(), Exit> {
    let (directories, mut warnings) = hotcold_store::find_runs(folder).map_err(Exit::bad_input)?;
    let read = |directory: PathBuf| Ok(Entry { run: Listing::read(&directory)?, directory });
    let read: Vec<Result<Entry, Problem>> = directories.into_par_iter().map(read).collect();
    let is_empty = read.is_empty();
    let mut entries =
        Vec::from_iter(read.into_iter().filter_map(|it| it.map_err(|it| warnings.push(it)).ok()));
    entries.sort_by(|a, b| b.run.started.cmp(&a.run.started));
    warnings.extend(entries.iter().filter_map(Entry::warning));

    if as_json && !entries.is_empty() {
        terminal::say(&format!("{:#}", Value::from_iter(entries.iter().map(Entry::json))));
    } else if !entries.is_empty() {
        let header = [
            "directory",
            "label",
            "experiment",
            "started (UTC)",
            "kernel",
            "machine",
            "state",
            "ok",
        ];
        let rows = entries.iter().map(Entry::row).collect();
        terminal::say_table(&Table {
            header: header.map(String::from).into(),
            rows,
            words: (0..7).collect(),
        });
    }
    warnings.iter().for_each(terminal::warn);
    match (is_empty, entries.is_empty()) {
        (true, _) => Err(Exit::bad_input(stored::no_run(folder))),
        (_, true) => {
            let cause = format!("no run in {} can be read", folder.display());
            Err(Exit::bad_input(Problem::new(cause, "see the warnings above")))
        }
        _ => Ok(()),
    }
}

impl Entry {
    fn state(&self) -> &'static str {
        match self.run.state {
            State::Complete if self.run.damaged_file().is_some() => DAMAGED,
            state => state.name(),
        }
    }

    fn warning(&self) -> Option<Problem> {
        match self.run.state {
            State::Complete => {
                self.run.damaged_file().map(|file| stored::lost_rows(&self.directory, file))
            }
            _ => Some(stored::unfinished(&self.directory)),
        }
    }

    /// The server's kernel, or that of each guest.
    fn kernel(&self) -> String {
        let servers =
            self.run.hosts.iter().enumerate().filter(|(at, it)| *at == 0 || it.guest.is_some());
        distinct(servers.map(|(_, host)| host.kernel.clone())).join(", ")
    }

    fn machine(&self) -> String {
        self.run.hypervisor.iter().chain(&self.run.hosts).next().map(hardware).unwrap_or_default()
    }

    fn row(&self) -> Vec<String> {
        let (run, trademarks) = (&self.run, ["(R)", "(TM)", " CPU", " Processor", " processor"]);
        let old = if run.method < METHOD { OLD_METHOD } else { "" };
        let [ok, all] = [run.trials_ok, run.trials].map(|count| text::grouped(count as u64));
        let cells = [
            self.directory.display().to_string(),
            run.label.clone().unwrap_or("-".into()),
            run.experiment().into(),
            format!("{:.16}", run.started.replace('T', " ")),
            self.kernel(),
            trademarks.iter().fold(self.machine(), |name, word| name.replace(word, "")),
            format!("{}{old}", self.state()),
            format!("{ok}/{all}"),
        ];
        cells.map(|cell| cell.replace('\n', " ")).into()
    }

    fn json(&self) -> Value {
        json!({
            "directory": self.directory.display().to_string(),
            "label": self.run.label,
            "experiment": self.run.experiment(),
            "started": self.run.started,
            "kernel": self.kernel(),
            "machine": self.machine(),
            "state": self.state(),
            "method": self.run.method,
            "trials": self.run.trials,
            "trials_ok": self.run.trials_ok,
        })
    }
}
