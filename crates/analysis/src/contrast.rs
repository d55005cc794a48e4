//! The ratio between two samples, with its interval and its tests.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::statistics::{Estimate, average, critical_t, logs, standard_error};

/// The largest sample size that [`Contrast::units_to_tell_from`] will ask for.
const MAX_UNITS: u32 = 1000;

/// Beyond this many degrees of freedom, Student's t is as good as normal.
const MAX_FREEDOM: f64 = 1000.0;

/// The standard normal's 90th percentile: the margin that gives a test 90 % power.
const NINE_IN_TEN: f64 = 1.2816;

/// The ratio between two samples of positive values, by Welch's test on their logs, or by a
/// paired t-test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contrast {
    log_ratio: f64,
    /// Each side's count and, with two values or more, the variance of its mean.
    sides: [(usize, Option<f64>); 2],
    /// The variance of `log_ratio` that larger samples would reduce, and its degrees of freedom.
    sampled: Option<(f64, f64)>,
    /// The variance that they would not reduce.
    fixed: f64,
    /// Bounds on a systematic error, below and above `log_ratio`.
    slack: (f64, f64),
    is_paired: bool,
}

impl Contrast {
    /// The second sample divided by the first. `None` if either is empty, or has a value that is
    /// not positive.
    pub fn between(first: &[f64], second: &[f64]) -> Option<Self> {
        let (first, second) = (logs(first), logs(second));
        let log_ratio =
            Some(average(&second) - average(&first)).filter(|log_ratio| log_ratio.is_finite())?;
        // A floor far below any real spread keeps identical values from dividing by zero.
        let sides @ [(m, a), (n, b)] = [first, second].map(|logs| {
            (logs.len(), (logs.len() > 1).then(|| standard_error(&logs).powi(2).max(1e-30)))
        });
        let sampled = a.zip(b).map(|(a, b)| {
            (a + b, (a + b).powi(2) / (a * a / (m as f64 - 1.0) + b * b / (n as f64 - 1.0)))
        });
        Some(Self { log_ratio, sides, sampled, fixed: 0.0, slack: (0.0, 0.0), is_paired: false })
    }

    /// The second sample's mean divided by the first's, where values may be zero or negative. A mean
    /// below `floor` counts as that. The error of each log is taken to first order.
    pub fn of_means(first: &[f64], second: &[f64], floor: f64) -> Option<Self> {
        let [first, second] = [first, second].map(|values| {
            let (mean, level) = (average(values), average(values).max(floor));
            Vec::from_iter(
                values
                    .iter()
                    .map(|value| level * ((value - mean) / level).clamp(-100.0, 100.0).exp()),
            )
        });
        Self::between(&first, &second)
    }

    /// A paired t-test on the ratios within the pairs. Welch's test reduces to that test when the
    /// other sample is constant.
    pub fn paired(ratios: &[f64]) -> Option<Self> {
        Self::between(&vec![1.0; ratios.len()], ratios)
            .map(|contrast| Self { is_paired: true, ..contrast })
    }

    /// Allows for a fit to the same values, which left them only this share of their freedom.
    pub(crate) fn keeping_freedom(self, share: f64) -> Self {
        let kept = |(variance, freedom): (f64, f64)| (variance / share, (freedom * share).max(1.0));
        Self { sampled: self.sampled.map(kept), ..self }
    }

    /// Pools the samples' variance with an expected one, which counts as `weight` degrees of
    /// freedom.
    pub(crate) fn moderated(self, expected: f64, weight: f64) -> Self {
        let sum = |term: fn(f64, f64) -> f64| {
            self.sides
                .iter()
                .map(|(n, of_mean)| term(*n as f64, of_mean.unwrap_or(0.0)))
                .sum::<f64>()
        };
        let freedom = weight + sum(|n, _| n - 1.0);
        let variance = (weight * expected + sum(|n, of_mean| of_mean * n * (n - 1.0))) / freedom;
        Self { sampled: Some((variance * sum(|n, _| 1.0 / n), freedom)), ..self }
    }

    /// Adds variance that larger samples would reduce, and variance that they would not.
    pub(crate) fn widened(self, sampled: f64, fixed: f64) -> Self {
        let sampled = self.sampled.map(|(variance, freedom)| (variance + sampled, freedom));
        Self { sampled, fixed: self.fixed + fixed, ..self }
    }

    /// Stretches the interval, so that it also holds if the log of the ratio is off by `shift`.
    pub(crate) fn or_shifted(self, shift: f64) -> Self {
        Self { slack: (self.slack.0 + shift.min(0.0), self.slack.1 + shift.max(0.0)), ..self }
    }

    /// The same, before any such stretch.
    pub fn unshifted(self) -> Self {
        Self { slack: (0.0, 0.0), ..self }
    }

    /// The point estimate of the ratio.
    pub fn ratio(&self) -> f64 {
        self.log_ratio.exp()
    }

    /// The whole variance, and its degrees of freedom by Satterthwaite's rule.
    fn error(&self, (sampled, freedom): (f64, f64)) -> (f64, f64) {
        let variance = sampled + self.fixed;
        (variance, (freedom * (variance / sampled).powi(2)).min(MAX_FREEDOM))
    }

    /// The least distance from this ratio that the slack allows, on a log scale.
    fn gap_to(&self, ratio: f64) -> f64 {
        let distance = ratio.ln() - self.log_ratio;
        (distance - distance.clamp(self.slack.0, self.slack.1)).abs()
    }

    /// The ratio with its interval.
    pub fn estimate(&self) -> Estimate {
        let (n, value) = (self.sides[0].0.min(self.sides[1].0), self.log_ratio);
        let interval = self.sampled.and_then(|sampled| {
            let (variance, freedom) = self.error(sampled);
            let (low, high) = Estimate::with_error(value, n, variance, freedom).interval?;
            Some((low + self.slack.0, high + self.slack.1))
        });
        Estimate { n, value, interval }.map(f64::exp)
    }

    /// The two-sided p-value against a true ratio of `ratio`.
    pub fn p_value(&self, ratio: f64) -> Option<f64> {
        let (variance, freedom) = self.error(self.sampled?);
        Some(2.0 * StudentsT::new(0.0, 1.0, freedom).ok()?.sf(self.gap_to(ratio) / variance.sqrt()))
    }

    /// The sample size that each side would need to distinguish this ratio from `ratio` with 90 %
    /// power, if the spread and the estimate stayed the same. `None` if that is too many to be
    /// useful.
    pub fn units_to_tell_from(&self, ratio: f64, alpha: f64) -> Option<u32> {
        let [(m, _), (n, _)] = self.sides;
        let (of_one, gap) = (self.sampled?.0 * (m as f64).midpoint(n as f64), self.gap_to(ratio));
        let suffices = |units: &u32| {
            let units = f64::from(*units);
            let freedom = if self.is_paired { units - 1.0 } else { 2.0 * units - 2.0 };
            let (variance, freedom) = self.error((of_one / units, freedom));
            variance.sqrt() * (critical_t(freedom, alpha) + NINE_IN_TEN) <= gap
        };
        let sizes: Vec<u32> = (m.min(n) as u32 + 1..=MAX_UNITS).collect();
        sizes.get(sizes.partition_point(|units| !suffices(units))).copied()
    }
}
