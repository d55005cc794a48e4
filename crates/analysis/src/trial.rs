//! One point in one repetition, as it is stored. A trial is one sample in the statistics.

use std::sync::Arc;

use hotcold_experiment::coordinates::Coordinates;
use hotcold_measurement::Measurement;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::timeline::Step;
use hotcold_model::wire::profile::Profile;

use hotcold_measurement::verdict::Verdict;
use hotcold_measurement::verdict::reason::Reason;

/// Puts the reasons for a verdict into words.
pub type Explain = fn(&[Reason]) -> String;

/// A row of trials.csv.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The point.
    pub at: Coordinates,
    /// The repetition, from 1.
    pub repetition: u32,
    /// A value for each of [`Metric::ALL`].
    pub values: Vec<Option<f64>>,
    /// Whether it measured what it was meant to.
    pub verdict: Verdict,
    /// Why, unless the verdict is `ok`.
    pub reason: String,
    /// The worse of this trial's verdict and its baseline's. It applies to the relative metrics.
    pub relative_verdict: Verdict,
    /// Its encoded latency histogram. An external load tool gives none.
    pub latency: Option<String>,
    /// Its call chains, in a run under `--profile`.
    pub profile: Option<Arc<Profile>>,
    /// Its steps, if it was measured alone.
    pub timeline: Arc<[Step]>,
    /// Its line in trials.csv, if it was read from there.
    pub line: Option<u64>,
}

impl Trial {
    /// Computes every metric and the verdict. `explain` puts the verdict's reasons into words.
    pub fn new(
        at: Coordinates,
        repetition: u32,
        measurement: &Measurement,
        baseline: Verdict,
        explain: Explain,
    ) -> Self {
        let ((verdict, reasons), has_times) =
            (Verdict::of(measurement), measurement.count.is_none());
        let value = |metric: Metric| {
            measurement.metric(metric).filter(|_| has_times || metric.is_countable())
        };
        Self {
            at,
            repetition,
            values: Metric::ALL.iter().copied().map(value).collect(),
            verdict,
            reason: explain(&reasons),
            relative_verdict: verdict.min(baseline),
            latency: measurement
                .tally
                .as_ref()
                .filter(|_| has_times)
                .map(|tally| tally.latency.encode()),
            profile: measurement.profile.clone(),
            timeline: measurement.timeline[..].into(),
            line: None,
        }
    }

    /// Whether hotcold's own client measured it, but its row in latency.csv is gone.
    pub fn lacks_histogram(&self) -> bool {
        self.latency.is_none() && self.value(Metric::SettlingS).is_some()
    }

    /// The value of a metric.
    pub fn value(&self, metric: Metric) -> Option<f64> {
        self.values[metric as usize]
    }
}
