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
        /// The metric is absolute and a side has a single run, so drift could explain the change.
        Drift = "drift",
        /// The client was the limit, which can hide a loss.
        ClientBound = "client-bound",
        /// The interval includes the threshold.
        TooClose = "too close",
        /// There are too few repetitions for an interval.
        NoInterval = "no interval",
    }
}

/// How one point differs between the reference side and one other side.
#[derive(Clone, Debug)]
pub struct Change {
    /// The other side's index among the sides.
    pub side: usize,
    /// The point, as the reference side has it.
    pub at: Coordinates,
    /// The kernel releases of the reference side and of the other side.
    pub kernels: [Cell; 2],
    /// The other side divided by the reference, in the deciding metric.
    pub deciding: Option<Contrast>,
    /// The same ratio in a second metric, [`Comparison::beside`].
    pub beside: Option<Contrast>,
    /// The worst verdict on either side.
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

/// A comparison of every other side with the first.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The sides' names. The first is the reference.
    pub sides: Vec<String>,
    /// The metric that decides.
    pub metric: Metric,
    /// The metric shown for context. It is absolute throughput, or relative throughput when
    /// absolute throughput is the deciding metric.
    pub beside: Metric,
    /// The smallest change that matters, as a fraction.
    pub threshold: f64,
    /// Whether each run counts as one sample, because every side has several runs.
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
    /// Each point that only some sides have, with the name of a side that has it.
    pub unmatched: Vec<(String, Coordinates)>,
    /// One point from each group of backends whose shared baseline may have become slower.
    pub suspect_baselines: Vec<Coordinates>,
    /// The number of such groups in which every backend lost relative to the baseline.
    pub all_lost: usize,
}

impl Comparison {
    /// Whether ratios to the baseline decide.
    pub fn is_relative(&self) -> bool {
        self.metric.is_relative()
    }

    /// Whether the sides were measured by different methods, which by itself can change a result.
    pub fn mixes_methods(&self) -> bool {
        self.methods.len() > 1
    }

    /// Whether absolute values are free of the machine's drift, or their intervals include it.
    pub fn allows_for_drift(&self) -> bool {
        self.by_run || self.is_interleaved
    }

    /// The overall decision: regression, clean or undecided.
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
