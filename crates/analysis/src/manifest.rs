//! run.json: what was run, where, and how far it got.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_measurement::metric::Metric;
use hotcold_model::choice::ScheduleKind;
use hotcold_model::wire::host::{Guest, Host};
use hotcold_model::wire::protocol::Negotiated;
use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::words;
use serde::{Deserialize, Serialize};

use crate::record::ExperimentRecord;
use crate::watch::Watch;

/// The version of a run's files that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// The version of this build's measuring method. A change of method alone can change results;
/// docs/method.md says how.
pub const METHOD: u32 = 3;

/// The method to assume for a run that does not record one.
pub fn first_method() -> u32 {
    1
}

/// Why an external server could not take turns with others. Only earlier methods give
/// [`Self::Suspended`], [`Self::RareWork`] and [`Self::EndsWhenSuspended`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// It is busy all the time, so it was suspended between its slices.
    Suspended,
    /// It is busy now and then without load, so it was measured alone.
    BackgroundWork,
    /// It was busy for this long without load, though not in its first second, so it was measured
    /// alone.
    RareWork(#[serde(with = "humantime_serde")] Duration),
    /// It paused under load for this long, so it was measured alone.
    Pauses(#[serde(with = "humantime_serde")] Duration),
    /// It is busy all the time, and exited after being suspended, so it was measured alone.
    EndsWhenSuspended,
    /// Its work repeats after this time, so it was measured alone over whole periods.
    Timer(#[serde(with = "humantime_serde")] Duration),
    /// Its speed kept changing, so it was measured alone.
    Trend,
    /// Its memory kept growing, so it was measured alone.
    Growth,
}

words! {
    /// How far a run got.
    State "state" {
        /// Still running, or killed before it could record another state.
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
    #[serde(default, rename = "placing")]
    pub testbed_flags: TestbedFlags,
    /// The machines. The first is the server host. Under `--kernel` each entry is a guest that runs
    /// both server and client.
    pub hosts: Vec<Host>,
    /// The machine that runs the guests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hypervisor: Option<Host>,
    /// The backends and generators that ran, by name.
    pub programs: BTreeMap<String, ProgramInfo>,
    /// The backends and generators that `skip_unavailable` left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
    /// The schedule of each server, by name. Empty until they have been chosen.
    #[serde(default)]
    pub schedules: BTreeMap<String, ScheduleKind>,
    /// What made a server's schedule `alone`, by name.
    #[serde(default)]
    pub isolated: BTreeMap<String, Isolation>,
    /// What was seen of each server that was watched, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub watches: BTreeMap<String, Watch>,
    /// What each server that was measured over TLS agreed on, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tls: BTreeMap<String, Negotiated>,
    /// The names of the processes that were charged to each external server.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub processes: BTreeMap<String, Vec<String>>,
    /// For each of the user's own servers, the SHA-256 of the code that it ran, by path. The files
    /// that its command names are in `programs`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, BTreeMap<String, String>>,
    /// How many repetitions a finished run measured. With a `precision`, the experiment does not
    /// say.
    #[serde(default)]
    pub repetitions: Option<u32>,
    /// The flags that judge the run when it has finished.
    #[serde(default)]
    pub gate: GateFlags,
    /// The experiment's file or built-in name, as it was typed.
    #[serde(default)]
    pub experiment_path: Option<String>,
    /// The experiment, with its overrides applied and its sweeps expanded.
    pub experiment: ExperimentRecord,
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

    /// Whether an earlier method than this build's measured it.
    pub fn has_old_method(&self) -> bool {
        self.method < METHOD
    }

    /// Whether this server was measured with no other.
    pub fn is_alone(&self, server: &str) -> bool {
        self.schedules.get(server) == Some(&ScheduleKind::Alone)
            || self.isolated.get(server).is_some_and(|why| *why != Isolation::Suspended)
    }

    /// Whether it was run with `--profile`.
    pub fn is_profiled(&self) -> bool {
        self.hosts.iter().any(|host| host.profiling.is_some())
    }

    /// Whether it has counts of instructions, in place of times.
    pub fn is_counted(&self) -> bool {
        self.experiment.settings.is_counted()
    }

    /// Whether its times are those of an emulated processor.
    pub fn is_emulated(&self) -> bool {
        self.guests().any(|guest| guest.emulated)
    }
}

/// The flags that choose a run's testbeds, as they were typed. `--resume` reuses them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestbedFlags {
    /// `--hosts`.
    pub hosts: Option<String>,
    /// `--address`.
    pub address: Option<String>,
    /// Each `--kernel`.
    pub kernels: Vec<String>,
    /// Each `--append`.
    pub appends: Vec<String>,
}

impl TestbedFlags {
    /// Each flag with its value.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let hosts = self.hosts.iter().map(|it| ("--hosts", it.as_str()));
        hosts
            .chain(self.address.iter().map(|it| ("--address", it.as_str())))
            .chain(self.kernels.iter().map(|it| ("--kernel", it.as_str())))
            .chain(self.appends.iter().map(|it| ("--append", it.as_str())))
    }

    /// How many guests these flags boot: one for each combination of image and `--append`.
    pub fn guests(&self) -> usize {
        self.kernels.len() * self.appends.len().max(1)
    }
}

/// The flags that compare a run with a reference. `--resume` reuses them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GateFlags {
    /// `--against`, as it was typed.
    pub against: Option<String>,
    /// `--metric`.
    pub metric: Option<Metric>,
    /// `--fail-on-regression`, as a fraction.
    pub fail_on_regression: Option<f64>,
}

/// One build of hotcold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// The release.
    pub version: String,
    /// A digest of the source code. It is the same for builds on different platforms.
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
