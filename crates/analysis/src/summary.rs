//! The trials of each point, reduced to estimates.

use std::collections::{BTreeMap, HashMap};

use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::{Metric, Pooling};
use hotcold_model::Problem;
use hotcold_model::catalogue::CONTROL;
use hotcold_model::cell::Cell;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::latency::Histogram;

use crate::drift::{self, MeanSpeed};

use crate::manifest::Manifest;
use crate::percentile::{self, merged};
use crate::statistics::Estimate;
use crate::trial::Trial;
use hotcold_measurement::verdict::{DISTURBED, Verdict};

/// A stored run, summarised.
#[derive(Clone, Debug)]
pub struct Run {
    /// What was run, and where.
    pub manifest: Manifest,
    /// The points that have trials.
    pub summary: Vec<PointSummary>,
}

impl Run {
    /// Splits the run into one run for each guest that has trials, paired with the guest's number.
    pub fn by_guest(&self) -> Vec<(u32, Self)> {
        let alone = |host: &Host| {
            let number = host.guest.as_ref()?.number;
            let mut manifest = Manifest { hosts: vec![host.clone()], ..self.manifest.clone() };
            manifest.experiment.swept.retain(|key| *key != Param::Guest);
            manifest.experiment.points.retain(|at| *at.get(Param::Guest) == number.into());
            manifest.experiment.points.iter_mut().for_each(|at| *at = at.without(&[Param::Guest]));
            let own =
                self.summary.iter().filter(|point| *point.at.get(Param::Guest) == number.into());
            let unnumbered = |point: &PointSummary| PointSummary {
                at: point.at.without(&[Param::Guest]),
                ..point.clone()
            };
            let summary: Vec<PointSummary> = own.map(unnumbered).collect();
            (!summary.is_empty()).then_some((number, Self { manifest, summary }))
        };
        self.manifest.hosts.iter().filter_map(alone).collect()
    }
}

/// All that a run says about one point.
#[derive(Clone, Debug)]
pub struct PointSummary {
    /// The point.
    pub at: Coordinates,
    /// The release of the kernel that served it.
    pub kernel: Cell,
    /// The label of its run. Missing until the run is part of a collection.
    pub label: Cell,
    /// When the first of its runs began. Missing like the label.
    pub started: Cell,
    /// How many runs it pools. With several, each run is one sample of its estimates.
    pub runs: usize,
    /// Its trials, by repetition. Never empty.
    pub trials: Vec<Trial>,
    estimates: Vec<Option<Estimate>>,
    /// The run's mean speed, if it has yardsticks.
    speed: Option<MeanSpeed>,
    is_baseline: bool,
}

impl PointSummary {
    fn new(mut trials: Vec<Trial>, kernel: Cell, is_baseline: bool) -> Result<Self, Problem> {
        trials.sort_by_key(|trial| trial.repetition);
        let histograms = histograms(&trials)?;
        let quantile = quantiles(&histograms);
        let estimate = |metric: Metric| {
            let mut values: Vec<f64> =
                trials.iter().filter_map(|trial| trial.value(metric)).collect();
            // Leaving out the searches that found no rate would flatter the server.
            if metric == Metric::MaxRatePerS && !values.is_empty() {
                values.resize(trials.len(), 0.0);
            }
            let is_search = trials[0].at.get(Param::LatencyLimit).number().is_some();
            match metric.pooling() {
                Pooling::Geometric if is_search && values.len() < trials.len() => None,
                // No metric can be negative, so neither can the end of an interval.
                Pooling::Mean => {
                    Estimate::mean(&values).map(|estimate| estimate.map(|value| value.max(0.0)))
                }
                Pooling::Geometric => Estimate::geometric_mean(&values),
                Pooling::Maximum => Estimate::maximum(&values),
                Pooling::Quantile(_) if trials.iter().any(Trial::lacks_histogram) => None,
                Pooling::Quantile(_) if histograms.is_empty() => Estimate::median(&values),
                Pooling::Quantile(share) => quantile(share),
            }
        };
        let estimates = Metric::ALL.iter().copied().map(estimate).collect();
        let (at, label) = (trials[0].at.clone(), Cell::Missing);
        Ok(Self {
            at,
            kernel,
            label,
            started: Cell::Missing,
            runs: 1,
            trials,
            estimates,
            speed: None,
            is_baseline,
        })
    }

    /// One point from the same point of several runs. Runs differ by more than their trials do, so
    /// each run is one sample.
    pub fn pooled(parts: &[&Self]) -> Result<Self, Problem> {
        let first = parts[0].clone();
        if parts.len() == 1 {
            return Ok(first);
        }
        let mut histograms = parts.iter().map(|it| it.latency()).collect::<Result<Vec<_>, _>>()?;
        histograms.retain(|histogram| histogram.count() > 0);
        let quantile = quantiles(&histograms);
        let estimate = |metric: Metric| {
            let own = Vec::from_iter(parts.iter().filter_map(|part| part.estimate(metric)));
            let mut values = Vec::from_iter(own.iter().map(|estimate| estimate.value));
            if metric == Metric::MaxRatePerS && !values.is_empty() {
                values.resize(parts.len(), 0.0);
            }
            match metric.pooling() {
                Pooling::Geometric if first.is_search() && values.len() < parts.len() => None,
                Pooling::Mean => Estimate::mean(&values).map(|it| it.map(|value| value.max(0.0))),
                Pooling::Geometric => Estimate::geometric_mean(&values),
                Pooling::Maximum => Estimate::maximum(&values),
                Pooling::Quantile(_)
                    if parts.iter().flat_map(|it| &it.trials).any(Trial::lacks_histogram) =>
                {
                    None
                }
                Pooling::Quantile(_) if histograms.len() < values.len() => {
                    Estimate::median(&values)
                }
                Pooling::Quantile(share) => quantile(share),
            }
        };
        Ok(Self {
            estimates: Metric::ALL.iter().copied().map(estimate).collect(),
            runs: parts.len(),
            trials: parts.iter().flat_map(|part| part.trials.iter().cloned()).collect(),
            speed: None,
            ..first
        })
    }

    /// A baseline's results, as if they were those of one of its points. Where that point has a ratio,
    /// they are the values that the ratio was taken from.
    pub(crate) fn in_place_of(&self, point: &Self) -> Self {
        let mut trials = self.trials.clone();
        for trial in &mut trials {
            let Some(other) = point.trials.iter().find(|it| it.repetition == trial.repetition)
            else {
                continue;
            };
            let pair = |metric, ratio| other.value(metric).zip(other.value(ratio));
            let rate = pair(Metric::RequestsPerS, Metric::RelativeThroughput)
                .map(|(it, ratio)| it / ratio);
            let cpu = pair(Metric::ServerCpuUsPerRequest, Metric::RelativeEfficiency)
                .map(|(it, ratio)| it * ratio);
            for (metric, value) in
                [(Metric::RequestsPerS, rate), (Metric::ServerCpuUsPerRequest, cpu)]
            {
                trial.values[metric as usize] = value.or(trial.value(metric));
            }
        }
        Self { at: point.at.clone(), is_baseline: false, trials, ..self.clone() }
    }

    /// Gives it a metric that is fitted over several points.
    pub(crate) fn set(&mut self, metric: Metric, by_repetition: BTreeMap<u32, f64>) {
        for trial in &mut self.trials {
            trial.values[metric as usize] = by_repetition.get(&trial.repetition).copied();
        }
        self.estimates[metric as usize] =
            Estimate::mean(&Vec::from_iter(by_repetition.into_values()));
    }

    /// Whether its cold connections are part of the load, so that it takes no turns.
    pub fn measures_cold(&self) -> bool {
        self.is_idle()
            || [Param::Heartbeat, Param::Storm]
                .iter()
                .any(|key| *self.at.get(*key) != Cell::Missing)
            || *self.at.get(Param::Reconnect) == true.into()
    }

    /// The point's cell in one of the columns that identify it.
    pub fn get(&self, column: Column) -> &Cell {
        match column {
            Column::Param(param) => self.at.get(param),
            Column::Kernel => &self.kernel,
            Column::Label => &self.label,
            Column::Started => &self.started,
        }
    }

    /// The estimate of a metric, unless no trial has it.
    pub fn estimate(&self, metric: Metric) -> Option<Estimate> {
        self.estimates[metric as usize]
    }

    /// The estimate of an absolute metric, had the machine kept its mean speed throughout the run.
    pub fn adjusted(&self, metric: Metric) -> Option<Estimate> {
        self.speed.filter(|_| drift::ADJUSTED.contains(&metric))?.estimate(&self.trials, metric)
    }

    /// Each trial's verdict for this metric. For a ratio, the baseline's verdict counts too.
    fn verdicts(&self, metric: Metric) -> impl Iterator<Item = Verdict> {
        let is_relative = metric.is_relative();
        let of = move |it: &Trial| if is_relative { it.relative_verdict } else { it.verdict };
        self.trials.iter().map(of)
    }

    /// The worst verdict among the trials behind this metric.
    pub fn verdict(&self, metric: Metric) -> Verdict {
        self.verdicts(metric).min().unwrap_or(Verdict::Invalid)
    }

    /// How many of the trials behind this metric are not `ok`.
    pub fn not_ok(&self, metric: Metric) -> usize {
        self.verdicts(metric).filter(|verdict| *verdict != Verdict::Ok).count()
    }

    /// The verdict that tables and figures mark the estimate with. If only a few of many trials are
    /// not `ok`, and none is invalid, the estimate stays unmarked.
    pub fn mark(&self, metric: Metric) -> Verdict {
        let are_few = self.not_ok(metric) as f64 <= self.trials.len() as f64 * DISTURBED;
        match self.verdict(metric) {
            worst if worst == Verdict::Invalid || !are_few => worst,
            _ => Verdict::Ok,
        }
    }

    /// The share of the trials behind this metric that have this verdict.
    pub fn share_with(&self, metric: Metric, verdict: Verdict) -> f64 {
        self.verdicts(metric).filter(|own| *own == verdict).count() as f64
            / self.trials.len() as f64
    }

    /// Whether findings and fits may use this metric. They may not if any trial is invalid, or if
    /// most trials are throttled or unsteady. Such trials measure the quota or the short window,
    /// not the server.
    pub fn is_usable(&self, metric: Metric) -> bool {
        let share = |verdict| self.share_with(metric, verdict);
        share(Verdict::Invalid) == 0.0
            && share(Verdict::Throttled) + share(Verdict::Unsteady) <= 0.5
    }

    /// Whether it has no hot connection.
    pub fn is_idle(&self) -> bool {
        self.at.get(Param::HotCount).number() == Some(0.0)
    }

    /// Whether its trials were searches for the highest rate.
    pub fn is_search(&self) -> bool {
        self.at.get(Param::LatencyLimit).number().is_some()
    }

    /// Whether it is its own baseline.
    pub fn is_baseline(&self) -> bool {
        self.is_baseline
    }

    /// Whether its server has no such setting, so that it may be held against a baseline that has.
    pub fn lacks(&self, key: Param) -> bool {
        // With one thread, the baseline has no sharing either.
        let is_moot =
            key == Param::Sharing && self.at.get(Param::ServerThreads).number() <= Some(1.0);
        *self.at.get(key) == Cell::Missing && !self.is_baseline && !is_moot
    }

    /// Whether it is the second copy of a baseline.
    pub fn is_control(&self) -> bool {
        *self.at.get(Param::Backend) == CONTROL.into()
    }

    /// The latencies of all trials together. Empty under an external load tool.
    pub fn latency(&self) -> Result<Histogram, Problem> {
        Ok(merged(&histograms(&self.trials)?))
    }
}

/// The histogram of each trial that has latencies. Empty if any such trial lacks its histogram.
fn histograms(trials: &[Trial]) -> Result<Vec<Histogram>, Problem> {
    let answered = trials.iter().filter(|trial| trial.value(Metric::LatencyP50Us).is_some());
    let encoded: Option<Vec<&str>> = answered.map(|trial| trial.latency.as_deref()).collect();
    encoded.unwrap_or_default().into_iter().map(Histogram::decode).collect()
}

/// Estimates quantiles of all the histograms together, with each histogram as one sample.
fn quantiles(histograms: &[Histogram]) -> impl Fn(f64) -> Option<Estimate> {
    let whole = merged(histograms);
    move |share| percentile::estimate(histograms, &whole, share)
}

/// The estimates that each point's own trials give.
pub(crate) fn by_point(
    manifest: &Manifest,
    trials: Vec<Trial>,
) -> Result<Vec<PointSummary>, Problem> {
    let (experiment, speed) = (&manifest.experiment, MeanSpeed::of(&trials));
    let mut by_point: HashMap<Coordinates, Vec<Trial>> = HashMap::new();
    for trial in trials {
        by_point.entry(trial.at.clone()).or_default().push(trial);
    }
    let point = |(index, at): (usize, &Coordinates)| {
        let is_baseline = experiment.baselines.get(index) == Some(&Some(index));
        let summary =
            PointSummary::new(by_point.remove(at)?, at.kernel(&manifest.hosts), is_baseline);
        Some(summary.map(|summary| PointSummary { speed, ..summary }))
    };
    experiment.points.iter().enumerate().filter_map(point).collect()
}

#[cfg(test)]
mod tests {
    use hotcold_experiment::parameter::Point;
    use hotcold_measurement::Measurement;
    use hotcold_measurement::metric::Metric;
    use hotcold_model::wire::counts::Tally;

    use super::*;

    fn trial(repetition: u32, requests: u64, latency_ns: u64, baseline: Verdict) -> Trial {
        let mut tally = Tally {
            window_ns: 1_000_000_000,
            replies: requests,
            completed: requests,
            ..Tally::default()
        };
        (0..requests).for_each(|_| tally.latency.record(latency_ns));
        tally.latency_max_ns = latency_ns;
        let measurement = Measurement {
            tally: Some(tally),
            baseline_per_s: Some(100.0),
            ..Measurement::default()
        };
        Trial::new(Coordinates::new(&Point::default()), repetition, &measurement, baseline, |_| {
            String::new()
        })
    }

    fn summary(trials: Vec<Trial>) -> PointSummary {
        PointSummary::new(trials, Cell::Missing, false).unwrap()
    }

    #[test]
    fn percentiles_come_from_merged_histograms() {
        let point =
            summary(vec![trial(1, 1000, 10_000, Verdict::Ok), trial(2, 5, 900_000, Verdict::Ok)]);
        assert!((point.estimate(Metric::LatencyP99Us).unwrap().value - 10.0).abs() < 0.1);
        assert_eq!(point.estimate(Metric::LatencyMaxUs).unwrap().value, 900.0);
    }

    #[test]
    fn ratios_pool_on_a_log_scale_and_carry_the_baselines_verdict() {
        let point =
            summary(vec![trial(1, 50, 1000, Verdict::Ok), trial(2, 200, 1000, Verdict::Noisy)]);
        assert!((point.estimate(Metric::RelativeThroughput).unwrap().value - 1.0).abs() < 1e-12);
        assert_eq!(point.verdict(Metric::RelativeThroughput), Verdict::Noisy);
        assert_eq!(point.verdict(Metric::RequestsPerS), Verdict::Ok);
    }

    #[test]
    fn one_disturbed_trial_in_twenty_is_counted_but_does_not_mark_the_point() {
        let with = |disturbed: u32, verdict: Verdict| {
            let of = |repetition| if repetition <= disturbed { verdict } else { Verdict::Ok };
            let point = summary((1..=20).map(|it| trial(it, 50, 1000, of(it))).collect());
            let metric = Metric::RelativeThroughput;
            (point.verdict(metric), point.not_ok(metric), point.mark(metric))
        };
        assert_eq!(with(1, Verdict::Noisy), (Verdict::Noisy, 1, Verdict::Ok));
        assert_eq!(with(3, Verdict::Noisy), (Verdict::Noisy, 3, Verdict::Noisy));
        assert_eq!(with(1, Verdict::Invalid), (Verdict::Invalid, 1, Verdict::Invalid));
    }

    #[test]
    fn findings_do_not_rest_on_a_throttled_or_unsteady_point() {
        let is_usable = |verdict| {
            summary(vec![trial(1, 50, 1000, verdict)]).is_usable(Metric::RelativeThroughput)
        };
        let verdicts = [Verdict::Throttled, Verdict::Unsteady, Verdict::Noisy];
        assert_eq!(verdicts.map(is_usable), [false, false, true]);
    }

    #[test]
    fn a_search_that_found_no_rate_lowers_the_mean() {
        let limit = Some(std::time::Duration::from_millis(1));
        let at = Coordinates::new(&Point { latency_limit: limit, ..Point::default() });
        let mut trials =
            [1, 2].map(|it| Trial { at: at.clone(), ..trial(it, 50, 1000, Verdict::Ok) });
        trials[0].values[Metric::MaxRatePerS as usize] = Some(50.0);
        trials[1].values[Metric::RelativeThroughput as usize] = None;
        let point = summary(trials.into());
        assert_eq!(point.estimate(Metric::MaxRatePerS).unwrap().value, 25.0);
        assert_eq!(point.estimate(Metric::RelativeThroughput), None);
    }

    #[test]
    fn missing_is_not_zero() {
        let point = summary(vec![trial(1, 0, 0, Verdict::Ok)]);
        assert_eq!(point.estimate(Metric::LatencyP50Us), None);
        assert_eq!(point.estimate(Metric::ServerCpu), None);
    }
}
