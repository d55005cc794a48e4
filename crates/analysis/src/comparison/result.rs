//! What a comparison has found.

use std::collections::BTreeSet;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::metric::Metric;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::words;

use crate::statistics::Contrast;
use crate::verdict::Verdict;

words! {
    /// What a change comes to.
    Decision "outcome" {
        /// Its interval lies wholly beyond the threshold on the bad side, allowing for the number of points.
        Regression = "regression",
        /// The same on the good side.
        Improvement = "improvement",
        /// Its interval rules a regression out.
        Clean = "clean",
        /// Neither.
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
        /// Absolute values of single runs differ by the machine's drift.
        Drift = "drift",
        /// The client was the limit, which can hide a loss.
        ClientBound = "client-bound",
        /// The interval includes the threshold.
        TooClose = "too close",
        /// There are too few repetitions for an interval.
        NoInterval = "no interval",
    }
}

/// One point on the reference side and on one other.
#[derive(Clone, Debug)]
pub struct Change {
    /// The other side's place among the sides.
    pub side: usize,
    /// The point, as the reference side has it.
    pub at: Coordinates,
    /// The releases of the reference's kernel and of the other side's.
    pub kernels: [Cell; 2],
    /// The other side over the reference, in the metric that decides.
    pub deciding: Option<Contrast>,
    /// The same in absolute throughput, or in relative throughput if that is not what decides.
    pub beside: Option<Contrast>,
    /// The worst verdict on either side.
    pub verdict: Verdict,
    /// Whether either side failed to show a steady state.
    pub is_unsteady: bool,
    /// What it comes to.
    pub outcome: Decision,
    /// Why it is undecided, if it is.
    pub doubt: Option<Doubt>,
    /// The repetitions, or runs, that each side would need to decide it.
    pub needed: Option<u32>,
}

/// Every side against the first.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The sides' names. The first is the reference.
    pub sides: Vec<String>,
    /// The metric that decides.
    pub metric: Metric,
    /// The metric that is shown beside it.
    pub beside: Metric,
    /// The least change that matters, as a share.
    pub threshold: f64,
    /// Whether the unit of statistics is the run, because every side has several.
    pub by_run: bool,
    /// Whether the sides took turns within one run, so that their repetitions pair up.
    pub is_interleaved: bool,
    /// Whether any side ran on an emulated processor.
    pub is_emulated: bool,
    /// The methods that measured the sides, each once.
    pub methods: BTreeSet<u32>,
    /// The baseline in words.
    pub baseline: String,
    /// The keys that tell the matched points apart, `backend` first.
    pub keys: Vec<Param>,
    /// The matched points.
    pub changes: Vec<Change>,
    /// Each point that only some sides have, with the name of one that has it.
    pub unmatched: Vec<(String, Coordinates)>,
    /// A point of each setting in which all other backends may have gained on the baseline.
    pub suspect_baselines: Vec<Coordinates>,
    /// How many settings had all other backends lose on the baseline.
    pub all_lost: usize,
}

impl Comparison {
    /// Whether ratios to the baseline decide.
    pub fn is_relative(&self) -> bool {
        self.metric.is_relative()
    }

    /// Whether the sides were measured by different methods, which alone can move a point.
    pub fn mixes_methods(&self) -> bool {
        self.methods.len() > 1
    }

    /// Whether absolute values are free of the machine's drift, or their intervals include it.
    pub fn allows_for_drift(&self) -> bool {
        self.by_run || self.is_interleaved
    }

    /// What the whole comparison comes to: a regression, clean, or undecided.
    pub fn outcome(&self) -> Decision {
        let any = |outcome: Decision| self.changes.iter().any(|change| change.outcome == outcome);
        let nothing_judged = !any(Decision::Clean) && !any(Decision::Improvement);
        match () {
            () if any(Decision::Regression) => Decision::Regression,
            () if any(Decision::Undecided)
                || nothing_judged
                || !self.suspect_baselines.is_empty() =>
            {
                Decision::Undecided
            }
            () => Decision::Clean,
        }
    }
}
