//! `--resume`: continues a run, provided that its experiment, build and kernel are unchanged.

use std::fs;
use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::{GateFlags, Manifest, State, TestbedFlags};
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::trial::Trial;

use hotcold_model::{Context, Problem, text};
use hotcold_store::Writer;
use serde_json::Value;

use crate::directory::RESULTS;
use crate::exit::Exit;
use crate::{args, experiments};

/// A stored run, locked by this process.
pub struct Unfinished {
    writer: Writer,
    manifest: Manifest,
}

impl Unfinished {
    pub fn open(arguments: &args::RunArgs) -> Result<Self, Exit> {
        let directory = arguments.out.clone().map_or_else(|| latest(arguments), Ok)?;
        let manifest = hotcold_store::read_manifest(&directory).map_err(Exit::bad_input)?;
        Ok(Self { writer: Writer::lock(&directory).map_err(Exit::bad_input)?, manifest })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn testbed_flags(&self) -> &TestbedFlags {
        &self.manifest.testbed_flags
    }

    pub fn gate_flags(&self) -> &GateFlags {
        &self.manifest.gate
    }

    pub fn is_profiled(&self) -> bool {
        self.manifest.is_profiled()
    }

    pub fn directory(&self) -> &Path {
        self.writer.directory()
    }

    /// Checks that `fresh` describes the same run, and returns the stored manifest and trials.
    pub fn continue_as(self, fresh: &Manifest) -> Result<(Writer, Manifest, Vec<Trial>), Problem> {
        let Self { mut writer, manifest } = self;
        let directory = writer.directory().display().to_string();
        if let Some((what, remedy)) = difference(&manifest, fresh)? {
            return Err(Problem::new(
                format!("cannot resume {directory}: {what}"),
                format!("{remedy}, or start a new run"),
            ));
        }
        writer.keep_added_columns(&manifest)?;
        let trials = hotcold_store::read_trials(writer.directory(), &manifest, true)?;
        Ok((
            writer,
            Manifest { state: State::Running, gate: fresh.gate.clone(), ..manifest },
            trials,
        ))
    }
}

fn latest(arguments: &args::RunArgs) -> Result<PathBuf, Exit> {
    let name = arguments
        .experiment
        .as_deref()
        .map(experiments::find)
        .transpose()?
        .map(|source| source.name);
    let directories =
        fs::read_dir(RESULTS).into_iter().flatten().flatten().map(|entry| entry.path());
    let runs = directories
        .filter_map(|directory| Some((hotcold_store::read_manifest(&directory).ok()?, directory)));
    let is_wanted = |run: &Manifest| {
        run.state != State::Complete
            && name.as_ref().is_none_or(|name| *name == run.experiment.name)
    };
    let latest = runs
        .filter(|(run, _)| is_wanted(run))
        .map(|(run, directory)| (run.started, directory))
        .max();
    let none = || {
        Problem::new(
            format!("{RESULTS}/ holds no unfinished run to resume"),
            "name its directory with `--out`",
        )
    };
    latest.map(|(_, directory)| directory).ok_or_else(|| Exit::bad_input(none()))
}

fn difference(
    stored: &Manifest,
    fresh: &Manifest,
) -> Result<Option<(String, &'static str)>, Problem> {
    let kernel = |run: &Manifest| {
        run.hosts
            .iter()
            .map(|host| format!("{} {}", host.kernel, host.kernel_build))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let machine = |run: &Manifest| {
        run.hosts
            .iter()
            .map(|host| (host.cpu.clone(), host.pinning.clone(), host.mitigations.clone()))
            .collect::<Vec<_>>()
    };
    let names = |run: &Manifest| {
        let names: Vec<String> = run.hosts.iter().filter_map(|host| host.name()).collect();
        if names.is_empty() { "this machine alone".into() } else { text::listed(&names) }
    };
    let rebooted = stored.guests().zip(fresh.guests()).find_map(|(was, is)| {
        let changes = [
            ("image", was.sha256 != is.sha256),
            ("command line", was.append != is.append),
            ("use of KVM", was.emulated != is.emulated),
        ];
        let (what, _) = changes.into_iter().find(|(_, has_changed)| *has_changed)?;
        Some(format!("the {what} of {} has changed", is.name()))
    });
    let address = |run: &Manifest| run.hosts.first()?.cluster.clone()?.address;
    let reach = |run: &Manifest| Vec::from_iter(run.hosts.iter().map(|host| host.profiling));
    // It decides which points are measured together.
    let memory =
        |run: &Manifest| Vec::from_iter(run.hosts.iter().map(|host| host.memory_limit_bytes));
    let changed = changed_keys(&stored.experiment, &fresh.experiment)?;
    Ok(Some(if names(stored) != names(fresh) {
        (
            format!("it began on {}, and this is {}", names(stored), names(fresh)),
            "resume it on the same hosts",
        )
    } else if address(stored) != address(fresh) {
        ("the servers' address has changed".into(), "restore it")
    } else if let Some(change) = rebooted {
        (change, "restore it")
    } else if kernel(stored) != kernel(fresh) {
        (
            format!("it began on the kernel {}, and this is {}", kernel(stored), kernel(fresh)),
            "boot that kernel",
        )
    } else if stored.build != fresh.build {
        ("it was started by another build of hotcold".into(), "use that build")
    } else if machine(stored) != machine(fresh) {
        ("the processor, its mitigations or the usable cores have changed".into(), "restore them")
    } else if memory(stored) != memory(fresh) {
        ("the cgroup's limit on memory has changed".into(), "restore it")
    } else if !changed.is_empty() {
        (
            format!("the experiment has changed (it differs in {})", text::listed(&changed)),
            "leave out the experiment and `--set` to continue with the stored experiment",
        )
    } else if let Some((name, _)) = stored
        .programs
        .iter()
        .find(|(name, was)| fresh.programs.get(*name).is_some_and(|is| is.sha256 != was.sha256))
    {
        (format!("the program or script of {name} has changed"), "restore that build")
    } else if stored.programs != fresh.programs {
        ("the version of a server or load tool has changed".into(), "restore it")
    } else if fresh.is_profiled() && !stored.is_profiled() {
        ("it began without profiles".into(), "leave out `--profile`")
    } else if reach(stored) != reach(fresh) {
        ("the permission to sample has changed".into(), "restore it")
    } else if fresh.label.is_some() && fresh.label != stored.label {
        ("it has a different label".into(), "leave out `--label`")
    } else {
        return Ok(None);
    }))
}

/// The keys that differ in a way that affects the measurement. Comments, spelling and figures are
/// free to change.
fn changed_keys(
    stored: &ExperimentRecord,
    fresh: &ExperimentRecord,
) -> Result<Vec<String>, Problem> {
    let json = |experiment: &ExperimentRecord| {
        serde_json::to_value(experiment).cannot("encode the experiment")
    };
    let (Value::Object(stored), fresh) = (json(stored)?, json(fresh)?) else {
        return Ok(Vec::new());
    };
    let counts = |key: &str| !["name", "source", "overrides", "figures", "baseline"].contains(&key);
    let changed =
        stored.iter().filter(|(key, value)| counts(key) && fresh[key.as_str()] != **value);
    Ok(changed.map(|(key, _)| key.trim_end_matches("_phrase").to_owned()).collect())
}
