//! What a comparison has found.

use std::collections::BTreeSet;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::{Direction, Metric};
use hotcold_model::cell::Cell;
use hotcold_model::{group, words};

use super::adjust::{Adjusted, Drift};
use crate::completeness::Gap;
use crate::contrast::Contrast;

use crate::statistics::Estimate;
use hotcold_measurement::verdict::Verdict;

words! {
    /// The decision about one change.
    Decision "outcome" {
        /// The whole interval is beyond the threshold on the bad side, after correcting for the
        /// number of points compared.
        Regression = "regression",
        /// The same on the good side.
        Improvement = "improvement",
        /// Its interval rules a regression out.
        Clean = "clean",
        /// There is not enough evidence for a decision. A [`Doubt`] says why.
        Undecided = "undecided",
        /// The baseline, whose ratio cannot change.
        Baseline = "baseline",
        /// The baseline's copy, which shows the noise and is not judged.
        Control = "control",
    }
}

words! {
    /// Why a change is undecided, as comparison.csv names it.
    Doubt "reason" {
        /// A trial is invalid.
        Invalid = "invalid",
        /// A trial was throttled.
        Throttled = "throttled",
        /// Too many trials are unsteady.
        Unsteady = "unsteady",
        /// One side has no value to compare.
        NoValue = "zero or missing",
        /// The sides were measured by different methods.
        Method = "method",
        /// One side was measured by a debug build, and another by a release build.
        Build = "build",
        /// The metric is absolute, and the sides ran on different processors.
        Machine = "machine",
        /// The metric is CPU time, and only some of the kernels leave interrupts out of it.
        Accounting = "accounting",
        /// The loss is no larger than the threshold plus the amount by which a control has moved.
        Control = "control",
        /// The metric is absolute and a side has a single run, so drift could explain the change.
        Drift = "drift",
        /// The result would rest on an adjustment beyond the range that the runs saw.
        Yardstick = "yardstick",
        /// The result could be due to other processes, which took more on one side.
        Load = "load",
        /// The client was the limit, which can hide a loss.
        ClientBound = "client-bound",
        /// The interval includes the threshold.
        TooClose = "too close",
        /// There are too few repetitions for an interval.
        NoInterval = "no interval",
    }
}

words! {
    /// Why the yardsticks play no part in a comparison.
    Unadjusted "yardsticks" {
        /// The sides took turns and saw the same drift, or they are counts.
        Interleaved = "not needed",
        /// A trial has no yardsticks.
        Missing = "missing",
        /// The yardsticks differ in their code, their compiler or its optimisation.
        Versions = "versions differ",
        /// The sides ran on different processors.
        Machines = "machines differ",
    }
}

/// Something that keeps a comparison from being clean, whatever its points show.
#[derive(Clone, Debug)]
pub struct Obstacle {
    /// The index of the side that it concerns.
    pub side: usize,
    /// What is wrong.
    pub flaw: Flaw,
}

/// What is wrong with one side.
#[derive(Clone, Debug)]
pub enum Flaw {
    /// Its trials.csv lacks rows or cells.
    Gap(Gap),
    /// It asked for a backend or a generator, and `skip_unavailable` left that out.
    Skipped {
        /// The backend or generator.
        name: String,
        /// Why it could not run.
        why: String,
    },
    /// It ran on another processor than the reference.
    Machine,
    /// A control is far from 100 %.
    ControlMoved {
        /// The control.
        at: Coordinates,
        /// Its ratio to the baseline.
        ratio: Estimate,
    },
    /// Ratios decide, and a baseline's own throughput may have fallen beyond the threshold.
    BaselineFell {
        /// The baseline.
        at: Coordinates,
        /// Its throughput divided by the reference side's.
        fall: Contrast,
    },
}

impl Flaw {
    /// Its kind, as `compare --json` names it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Gap(Gap::Rows { .. } | Gap::Histogram { .. }) => "missing rows",
            Self::Gap(Gap::Cell { .. }) => "blank cell",
            Self::Skipped { .. } => "skipped",
            Self::Machine => "machine",
            Self::ControlMoved { .. } => "control",
            Self::BaselineFell { .. } => "baseline fell",
        }
    }
}

/// How one point differs between the reference side and one other side.
#[derive(Clone, Debug)]
pub struct Change {
    /// The other side's index among the sides.
    pub side: usize,
    /// The point, as the reference side has it.
    pub at: Coordinates,
    /// The metric that it is judged by.
    pub metric: Metric,
    /// Whether its interval allows for the machine's drift, or there is none to allow for.
    pub(super) is_free_of_drift: bool,
    /// The kernel releases of the reference side and of the other side.
    pub kernels: [Cell; 2],
    /// The other side divided by the reference, in that metric, as measured.
    pub raw: Option<Contrast>,
    /// The change in that metric, or in throughput beside a ratio, with the machine's drift taken out.
    pub adjusted: Option<Adjusted>,
    /// Whether the adjusted change decides, and not the raw one.
    pub is_adjusted: bool,
    /// Whether the metric only shows an open loop's rate, which both sides met.
    pub is_paced: bool,
    /// On a log scale, the most by which other processes' load can have moved the absolute change.
    pub by_load: f64,
    /// The raw change, with its interval stretched by that where it could decide.
    pub(super) guarded: Option<Contrast>,
    /// The same ratio in a second metric, [`Comparison::beside`].
    pub beside: Option<Contrast>,
    /// The worst verdict that marks the point on either side.
    pub verdict: Verdict,
    /// Whether either side failed to show a steady state.
    pub is_unsteady: bool,
    /// The decision.
    pub outcome: Decision,
    /// Why it is undecided, if it is.
    pub doubt: Option<Doubt>,
    /// The repetitions, or runs, that each side would need to decide it.
    pub needed: Option<u32>,
}

impl Change {
    /// Whether less is better. That holds for an idle server's CPU time too.
    pub fn is_less_better(&self) -> bool {
        self.metric.direction() != Direction::Higher
    }

    /// The change that decides.
    pub fn deciding(&self) -> Option<Contrast> {
        self.adjusted.filter(|_| self.is_adjusted).map(|it| it.contrast).or(self.guarded)
    }
}

/// A comparison of every other side with the first.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The sides' names. The first is the reference.
    pub sides: Vec<String>,
    /// The metric that decides, or that of the first point if they have different ones.
    pub metric: Metric,
    /// The metric that the user named.
    pub chosen: Option<Metric>,
    /// The metric shown for context. It is absolute throughput, or relative throughput when
    /// absolute throughput is the deciding metric.
    pub beside: Metric,
    /// The smallest change that matters, as a fraction.
    pub threshold: f64,
    /// Whether each run counts as one sample, because every side has several runs.
    pub by_run: bool,
    /// Whether the sides took turns within one run, so that their repetitions pair up.
    pub is_interleaved: bool,
    /// Whether those sides are the baselines and the points that are held against them.
    pub is_against_baseline: bool,
    /// Whether only some runs were duets, whose absolute figures are not those of a rig alone.
    pub mixes_schedules: bool,
    /// Whether any side ran on an emulated processor.
    pub is_emulated: bool,
    /// Whether the sides are counts of instructions.
    pub is_counted: bool,
    /// The methods that measured the sides, each once.
    pub methods: BTreeSet<u32>,
    /// Whether some runs were measured by a debug build and others by a release build.
    pub mixes_builds: bool,
    /// Whether the runs were measured by builds of different source code.
    pub mixes_sources: bool,
    /// Whether a metric is CPU time, and only some of the kernels leave interrupts out of it.
    pub mixes_accounting: bool,
    /// How the machine's speed differs on each side after the first, or why that is not known.
    pub drifts: Result<Vec<Drift>, Unadjusted>,
    /// The system and kernel release that served, each once.
    pub kernels: Vec<String>,
    /// The processor that served the reference.
    pub processor: Option<String>,
    /// The baseline in words.
    pub baseline: String,
    /// The keys that tell the matched points apart, `backend` first.
    pub keys: Vec<Param>,
    /// The matched points.
    pub changes: Vec<Change>,
    /// Each point that only some sides have, with the name of a side that has it.
    pub unmatched: Vec<(String, Coordinates)>,
    /// What keeps the comparison from being clean.
    pub obstacles: Vec<Obstacle>,
    /// One point from each group of backends whose ratios all rose, as they would if their shared
    /// baseline had become slower.
    pub suspect_baselines: Vec<Coordinates>,
    /// The number of such groups in which every backend lost relative to the baseline.
    pub all_lost: usize,
    /// Where a change came, if the sides are a series and one stands out.
    pub step: Option<super::Step>,
    /// How many points that search left out, because some run has no sound value of them.
    pub unsearched: usize,
}

impl Comparison {
    /// Whether the sides are a series of comparable runs, in which a change can be placed.
    pub fn is_series(&self) -> bool {
        self.sides.len() > 2 && !self.is_interleaved && super::decide::doubt_of_all(self).is_none()
    }

    /// Whether ratios to the baseline decide.
    pub fn is_relative(&self) -> bool {
        self.metric.is_relative()
    }

    /// The metrics by which its points are judged, each once.
    pub fn metrics(&self) -> Vec<Metric> {
        group::distinct(self.changes.iter().map(|change| change.metric))
    }

    /// Whether the sides were measured by different methods, which by itself can change a result.
    pub fn mixes_methods(&self) -> bool {
        self.methods.len() > 1 || self.mixes_schedules
    }

    /// Whether absolute values are free of the machine's drift, or their intervals include it.
    pub fn allows_for_drift(&self) -> bool {
        self.by_run || self.is_interleaved || self.is_counted
    }

    /// Whether an adjusted change decides at any point.
    pub fn is_adjusted(&self) -> bool {
        self.changes.iter().any(|change| change.is_adjusted)
    }

    /// What counts as one sample in the statistics.
    pub fn unit(&self) -> &'static str {
        if self.by_run { "run" } else { "repetition" }
    }

    /// The overall decision: regression, clean or undecided.
    pub fn outcome(&self) -> Decision {
        let any = |outcome: Decision| self.changes.iter().any(|change| change.outcome == outcome);
        let nothing_judged = !any(Decision::Clean) && !any(Decision::Improvement);
        match () {
            () if any(Decision::Regression) => Decision::Regression,
            () if any(Decision::Undecided) || nothing_judged || !self.obstacles.is_empty() => {
                Decision::Undecided
            }
            () => Decision::Clean,
        }
    }
}
