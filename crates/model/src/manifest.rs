//! run.json: what was run, where, and how far it got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::catalogue::CONTROL;
use crate::coordinates::{Cell, Column, Coordinates};
use crate::experiment::{Command, Experiment, Settings};
use crate::figure::Figure;
use crate::parameter::OF_SOME_BACKENDS;
use crate::plan::Plan;
use crate::value::{Hot, words};

/// The version of a run's files that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

words! {
    /// How far a run got.
    State "state" {
        /// Still going, or killed before it could say otherwise.
        Running = "running",
        /// Stopped by a signal.
        Interrupted = "interrupted",
        /// Stopped by an error.
        Failed = "failed",
        /// Every trial was measured.
        Complete = "complete",
    }
}

/// The contents of run.json.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// See [`FORMAT`].
    pub format: u32,
    /// How far the run got.
    pub state: State,
    /// The user's `--label`.
    pub label: Option<String>,
    /// The seed of every random choice.
    pub seed: u64,
    /// When it began, in RFC 3339.
    pub started: String,
    /// The program that measured.
    pub build: Build,
    /// The machines. The first one serves.
    pub hosts: Vec<Host>,
    /// The backends and generators that ran, by name.
    pub programs: BTreeMap<String, Program>,
    /// Those that `skip_unavailable` left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
    /// The experiment, resolved.
    pub experiment: Resolved,
}

/// An experiment with its overrides applied and its sweeps expanded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    /// The built-in name, or the file's name without its ending.
    pub name: String,
    /// Its settings.
    #[serde(flatten)]
    pub settings: Settings,
    /// The keys and typed values that turn a point into its baseline.
    pub baseline: BTreeMap<String, String>,
    /// The baseline in words: `epoll`, or `0 cold`.
    pub baseline_phrase: String,
    /// The keys of the parameters that take more than one value.
    pub swept: Vec<String>,
    /// The command line of each `[server.NAME]`.
    pub servers: BTreeMap<String, Vec<String>>,
    /// The command line of each `[generator.NAME]`.
    pub generators: BTreeMap<String, Vec<String>>,
    /// The figures that it asks for.
    pub figures: Vec<Figure>,
    /// The file's text.
    pub source: String,
    /// Each `--set`.
    pub overrides: Vec<String>,
    /// Every point.
    pub points: Vec<Coordinates>,
}

impl Resolved {
    /// Resolves an experiment, for a server that runs this kernel.
    pub fn new(source: Source, experiment: &Experiment, plan: &Plan, kernel: &str) -> Self {
        let words = |commands: &BTreeMap<String, Command>| {
            commands.iter().map(|(name, command)| (name.clone(), command.words.clone())).collect()
        };
        Self {
            name: source.name,
            settings: experiment.settings.clone(),
            baseline: plan.baseline.clone(),
            baseline_phrase: plan.baseline_phrase.clone(),
            swept: plan.swept.clone(),
            servers: words(&experiment.servers),
            generators: words(&experiment.generators),
            figures: experiment.figures.clone(),
            source: source.text,
            overrides: source.overrides,
            points: plan
                .points
                .iter()
                .map(|planned| Coordinates::new(&planned.point, kernel))
                .collect(),
        }
    }

    /// The experiment as it was given.
    pub fn source(&self) -> Source {
        Source {
            name: self.name.clone(),
            path: format!("{}.toml", self.name),
            text: self.source.clone(),
            overrides: self.overrides.clone(),
        }
    }

    /// The title, or the name of an experiment that has none.
    pub fn heading(&self) -> &str {
        if self.settings.title.is_empty() { &self.name } else { &self.settings.title }
    }

    /// Whether the point is the baseline of those around it.
    pub fn is_baseline(&self, at: &Coordinates) -> bool {
        let holds = |(key, typed): (&String, &String)| match (
            Hot::parse(typed),
            at.get("connections").number(),
        ) {
            // A share may be stored as the count that it comes to.
            (Ok(hot), Some(pool)) if key == "hot" => {
                *at.get("hot_count") == hot.of(pool as u32).into()
            }
            _ if OF_SOME_BACKENDS.contains(&key.as_str()) && *at.get(key) == Cell::Missing => true,
            _ => Column::parse(key)
                .and_then(|column| column.read(typed))
                .is_ok_and(|cell| cell == *at.get(key)),
        };
        *at.get("backend") != CONTROL.into() && self.baseline.iter().all(holds)
    }

    /// The keys that tell its points apart, `backend` first.
    pub fn keys(&self) -> Vec<&str> {
        [&["backend"], &self.swept_beside_backend()[..]].concat()
    }

    /// The swept keys that set the scene in which the backends meet.
    pub fn swept_beside_backend(&self) -> Vec<&str> {
        self.swept.iter().map(String::as_str).filter(|key| *key != "backend").collect()
    }
}

/// An experiment before it is read.
#[derive(Clone, Debug)]
pub struct Source {
    /// The built-in name, or the file's name without its ending.
    pub name: String,
    /// What to call it in an error.
    pub path: String,
    /// Its text.
    pub text: String,
    /// Each `--set`.
    pub overrides: Vec<String>,
}

/// One build of hotcold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// The release.
    pub version: String,
    /// The SHA-256 of the executable.
    pub sha256: String,
    /// Whether it was compiled with optimisation. Figures from a debug build mean little.
    pub optimised: bool,
}

impl std::fmt::Display for Build {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} ({:.12}{})",
            self.version,
            self.sha256,
            if self.optimised { "" } else { ", debug" }
        )
    }
}

/// A backend or generator as it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    /// The version of a real server, a load tool or a library.
    pub version: Option<String>,
    /// The kernel features in use.
    pub features: Vec<String>,
    /// What it really runs on, if it is an emulation: `epoll` for libkqueue.
    pub emulated_over: Option<String>,
}

/// The facts of a machine that bear on its results. What the system does not tell is missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// `Linux`, `FreeBSD` or `Darwin`.
    pub system: String,
    /// The kernel's release.
    pub kernel: String,
    /// The kernel's build string, which tells two builds of one release apart.
    pub kernel_build: String,
    /// The instruction set.
    pub architecture: String,
    /// The processor's model.
    pub cpu: Option<String>,
    /// The cores that hotcold may use.
    pub cores: usize,
    /// Physical memory.
    pub memory_bytes: Option<u64>,
    /// The state of each mitigation of a processor flaw.
    pub mitigations: BTreeMap<String, String>,
    /// The frequency governor.
    pub governor: Option<String>,
    /// Whether cores may run above their base frequency.
    pub turbo: Option<bool>,
    /// The hypervisor, or `none`.
    pub virtualisation: Option<String>,
    /// Resource limits: `descriptors` is the most that one process can have.
    pub limits: BTreeMap<String, u64>,
    /// Kernel settings that bear on sockets.
    pub sysctls: BTreeMap<String, String>,
    /// The cores that the workers are pinned to, where the system can pin.
    pub pinning: Option<Pinning>,
}

impl Host {
    /// Each known fact, by name.
    pub fn facts(&self) -> Vec<(String, String)> {
        let single = [
            ("kernel", Some(format!("{} {}", self.system, self.kernel))),
            ("kernel build", Some(self.kernel_build.clone())),
            ("processor", self.cpu.clone().or_else(|| Some(self.architecture.clone()))),
            ("cores", Some(self.cores.to_string())),
            (
                "pinning",
                self.pinning
                    .map(|cores| format!("server on {}, client on {}", cores.server, cores.client)),
            ),
            ("governor", self.governor.clone()),
            ("turbo", self.turbo.map(|on| if on { "on" } else { "off" }.to_owned())),
            ("virtualisation", self.virtualisation.clone()),
        ];
        let single = single.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let limits =
            self.limits.iter().map(|(name, most)| (format!("limit on {name}"), most.to_string()));
        let mitigations = self
            .mitigations
            .iter()
            .map(|(flaw, state)| (format!("mitigation of {flaw}"), state.clone()));
        single.chain(limits).chain(self.sysctls.clone()).chain(mitigations).collect()
    }
}

/// Which core each side runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pinning {
    /// The server's core.
    pub server: usize,
    /// The client's core.
    pub client: usize,
}
