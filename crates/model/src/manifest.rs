//! run.json: what was run, where, and how far it got.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::coordinates::Coordinates;
use crate::experiment::{Command, Experiment, Settings};
use crate::figure::Figure;
use crate::host::{Guest, Host};
use crate::parameter::Param;
use crate::plan::Plan;
use crate::value::words;

/// The version of a run's files that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// The version of the way in which this build measures. Runs of different methods can differ by
/// that alone; docs/method.md says how.
pub const METHOD: u32 = 2;

/// The method of runs that do not name theirs.
fn first_method() -> u32 {
    1
}

/// Why an outside server could not simply take turns with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// It is busy all the time, so it was suspended between its slices.
    Suspended,
    /// It is busy now and then without load, so it was measured alone.
    BackgroundWork,
    /// It was busy for this long without load, though not in its first second. So it was measured alone.
    RareWork(#[serde(with = "humantime_serde")] Duration),
    /// It paused under load for this long, so it was measured alone.
    Pauses(#[serde(with = "humantime_serde")] Duration),
    /// It is busy all the time, and ended after it was suspended. So it was measured alone.
    EndsWhenSuspended,
}

impl Isolation {
    /// The length of the pauses to expect under load, if it is known.
    pub fn pause(self) -> Option<Duration> {
        if let Self::Pauses(length) | Self::RareWork(length) = self { Some(length) } else { None }
    }
}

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
    /// See [`METHOD`].
    #[serde(default = "first_method")]
    pub method: u32,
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
    /// The flags that chose the machines.
    #[serde(default)]
    pub placing: Placing,
    /// The machines. The first one serves; under `--kernel` each is a guest, and serves itself.
    pub hosts: Vec<Host>,
    /// The real machine under the guests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hypervisor: Option<Host>,
    /// The backends and generators that ran, by name.
    pub programs: BTreeMap<String, Program>,
    /// Those that `skip_unavailable` left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
    /// The servers that could not simply take turns with others, by name.
    #[serde(default)]
    pub isolated: BTreeMap<String, Isolation>,
    /// The experiment, resolved.
    pub experiment: Resolved,
}

impl Manifest {
    /// The guests, in the order of their numbers.
    pub fn guests(&self) -> impl Iterator<Item = &Guest> {
        self.hosts.iter().filter_map(|host| host.guest.as_ref())
    }

    /// Whether its guests ran different releases of the kernel.
    pub fn kernels_differ(&self) -> bool {
        self.hosts.iter().any(|host| host.guest.is_some() && host.kernel != self.hosts[0].kernel)
    }

    /// Whether it ran on an emulated processor.
    pub fn is_emulated(&self) -> bool {
        self.guests().any(|guest| guest.emulated)
    }
}

/// The flags that say where a run is measured, as they were typed. `--resume` goes on with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placing {
    /// `--hosts`.
    pub hosts: Option<String>,
    /// `--address`.
    pub address: Option<String>,
    /// Each `--kernel`.
    pub kernels: Vec<String>,
    /// Each `--append`.
    pub appends: Vec<String>,
}

impl Placing {
    /// Each flag with its value.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let hosts = self.hosts.iter().map(|it| ("--hosts", it.as_str()));
        hosts
            .chain(self.address.iter().map(|it| ("--address", it.as_str())))
            .chain(self.kernels.iter().map(|it| ("--kernel", it.as_str())))
            .chain(self.appends.iter().map(|it| ("--append", it.as_str())))
    }

    /// How many guests it boots: each image with each command line.
    pub fn guests(&self) -> usize {
        self.kernels.len() * self.appends.len().max(1)
    }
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
    pub baseline: BTreeMap<Param, String>,
    /// The baseline in words: `epoll`, or `0 cold`.
    pub baseline_phrase: String,
    /// The parameters that take more than one value.
    pub swept: Vec<Param>,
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
    /// For each point, the index of its baseline among the points, as the plan decided it. The
    /// first release did not store this, so in its runs only the baselines themselves have one.
    #[serde(default)]
    pub baselines: Vec<Option<usize>>,
}

impl Resolved {
    /// Resolves an experiment that each of these hosts serves: one machine, or several guests.
    pub fn new(source: Source, experiment: &Experiment, plan: &Plan, servers: &[&Host]) -> Self {
        let points = |host: &&Host| -> Vec<Coordinates> {
            plan.points.iter().map(|planned| Coordinates::on(&planned.point, host)).collect()
        };
        let baselines = |server: usize| {
            plan.points.iter().map(move |it| Some(server * plan.points.len() + it.baseline))
        };
        let words = |commands: &BTreeMap<String, Command>| {
            commands.iter().map(|(name, command)| (name.clone(), command.words.clone())).collect()
        };
        Self {
            name: source.name,
            settings: experiment.settings.clone(),
            baseline: plan.baseline.clone(),
            baseline_phrase: plan.baseline_phrase.clone(),
            swept: plan
                .swept
                .iter()
                .copied()
                .chain((servers.len() > 1).then_some(Param::Guest))
                .collect(),
            servers: words(&experiment.servers),
            generators: words(&experiment.generators),
            figures: experiment.figures.clone(),
            source: source.text,
            overrides: source.overrides,
            points: servers.iter().flat_map(points).collect(),
            baselines: (0..servers.len()).flat_map(baselines).collect(),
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

    /// The parameters that tell its points apart, `backend` first.
    pub fn keys(&self) -> Vec<Param> {
        [vec![Param::Backend], self.swept_beside_backend()].concat()
    }

    /// The swept parameters other than `backend`.
    pub fn swept_beside_backend(&self) -> Vec<Param> {
        self.swept.iter().copied().filter(|key| *key != Param::Backend).collect()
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
    /// A digest of the source, which builds for other platforms share.
    #[serde(default)]
    pub source: String,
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
