//! Estimates over repetitions, with 95 % Student-t intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The confidence of every interval.
pub const CONFIDENCE: f64 = 0.95;

/// A value with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The number of repetitions that it rests on.
    pub n: usize,
    /// The point estimate.
    pub value: f64,
    /// The interval's ends. One repetition gives none.
    pub interval: Option<(f64, f64)>,
}

/// The two-sided critical value of Student's t, for these degrees of freedom and level `alpha`.
pub fn critical_t(freedom: f64, alpha: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |t| t.inverse_cdf(1.0 - alpha / 2.0))
}

pub(crate) fn average(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard error of the mean of two or more values.
pub(crate) fn standard_error(values: &[f64]) -> f64 {
    let (mean, n) = (average(values), values.len() as f64);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0) / n).sqrt()
}

pub(crate) fn logs(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.ln()).collect()
}

impl Estimate {
    fn around(value: f64, n: usize, error: impl FnOnce() -> f64) -> Self {
        let half = (n > 1).then(|| critical_t(n as f64 - 1.0, 1.0 - CONFIDENCE) * error());
        let interval =
            half.filter(|half| half.is_finite()).map(|half| (value - half, value + half));
        Self { n, value, interval }
    }

    /// A value whose error has this variance, known with these degrees of freedom.
    pub fn with_error(value: f64, n: usize, variance: f64, freedom: f64) -> Self {
        let half = critical_t(freedom, 1.0 - CONFIDENCE) * variance.sqrt();
        Self { n, value, interval: Some((value - half, value + half)) }
    }

    /// Whether it has an interval, and the value lies outside it.
    pub fn excludes(&self, value: f64) -> bool {
        self.interval.is_some_and(|(low, high)| !(low..=high).contains(&value))
    }

    /// Applies an increasing function to the value and to both ends of the interval.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        let interval = self.interval.map(|(low, high)| (rising(low), rising(high)));
        Self { n: self.n, value: rising(self.value), interval }
    }

    /// The arithmetic mean.
    pub fn mean(values: &[f64]) -> Option<Self> {
        (!values.is_empty())
            .then(|| Self::around(average(values), values.len(), || standard_error(values)))
    }

    /// The geometric mean of positive values, whose interval is symmetric on a log scale.
    pub fn geometric_mean(values: &[f64]) -> Option<Self> {
        Self::mean(&logs(values)).map(|estimate| estimate.map(f64::exp))
    }

    /// The median, with no interval.
    pub fn median(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let value = sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]);
        Some(Self { n: values.len(), value, interval: None })
    }

    /// The largest, with no interval.
    pub fn maximum(values: &[f64]) -> Option<Self> {
        values.iter().copied().reduce(f64::max).map(|value| Self {
            n: values.len(),
            value,
            interval: None,
        })
    }
}

/// Which p-values are significant by Holm's method. The probability of any false positive is at
/// most `alpha`.
pub fn holm(p_values: &[f64], alpha: f64) -> Vec<bool> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut stands_out = vec![false; p_values.len()];
    let passing = order
        .iter()
        .zip((1..=p_values.len()).rev())
        .take_while(|(index, left)| p_values[**index] <= alpha / *left as f64);
    passing.for_each(|(index, _)| stands_out[*index] = true);
    stands_out
}

/// A least-squares line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    /// Its slope.
    pub slope: f64,
    /// The share of the variation in y that it explains.
    pub r_squared: f64,
}

impl Line {
    /// The line through two or more points that differ in x.
    pub fn through(points: &[(f64, f64)]) -> Option<Self> {
        let (xs, ys): (Vec<f64>, Vec<f64>) = points.iter().copied().unzip();
        let (x, y) = (average(&xs), average(&ys));
        let sum = |term: &dyn Fn(f64, f64) -> f64| {
            points.iter().map(|point| term(point.0 - x, point.1 - y)).sum::<f64>()
        };
        let (xx, xy, yy) = (sum(&|x, _| x * x), sum(&|x, y| x * y), sum(&|_, y| y * y));
        (xx > 0.0 && yy > 0.0).then(|| Self { slope: xy / xx, r_squared: xy * xy / (xx * yy) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::contrast::Contrast;

    /// The expected values are SciPy 1.17.1's: t.interval, gmean, ttest_ind on the logs with
    /// equal_var=False, linregress and t.ppf.
    #[test]
    fn the_statistics_agree_with_scipy() {
        let old = [0.431, 0.452, 0.418, 0.447, 0.439];
        let new = [0.401, 0.372, 0.415, 0.388, 0.395, 0.362, 0.409];
        let agree = |ours: &[f64], scipy: &[f64]| {
            assert!(
                ours.iter().zip(scipy).all(|(ours, scipy)| (ours / scipy - 1.0).abs() < 1e-7),
                "{ours:?} {scipy:?}"
            );
        };
        let all = |estimate: Estimate| {
            [estimate.value, estimate.interval.unwrap().0, estimate.interval.unwrap().1]
        };
        agree(
            &all(Estimate::mean(&old).unwrap()),
            &[0.4374, 0.42068128128330007, 0.45411871871669984],
        );
        agree(
            &all(Estimate::geometric_mean(&old).unwrap()),
            &[0.4372328724358216, 0.42073672553075875, 0.45437579640169395],
        );
        let contrast = Contrast::between(&old, &new).unwrap();
        agree(
            &all(contrast.estimate()),
            &[0.894954433506537, 0.8495752292934268, 0.9427575221550819],
        );
        agree(&[contrast.p_value(0.95).unwrap()], &[0.028611317121880184]);
        let line =
            Line::through(&[(20.0, 11.9), (50.0, 13.4), (100.0, 16.8), (400.0, 33.1)]).unwrap();
        agree(&[line.slope, line.r_squared], &[0.05576220343605127, 0.9992862089500597]);
        agree(&[critical_t(3.5, 0.05 / 10_000.0)], &[46.971992773873275]);
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_values() {
        let median = |values: &[f64]| Estimate::median(values).map(|it| it.value);
        assert_eq!(median(&[9.0, 1.0, 4.0, 2.0]), Some(3.0));
        assert_eq!((median(&[9.0, 1.0, 4.0]), median(&[])), (Some(4.0), None));
    }

    #[test]
    fn holm_steps_down_and_stops_at_the_first_that_fails() {
        assert_eq!(holm(&[0.04, 0.01, 0.016, 0.03], 0.05), [false, true, true, false]);
        assert_eq!(holm(&[0.03, 0.03], 0.05), [false, false]);
    }

    #[test]
    fn one_repetition_has_no_interval_and_none_has_no_estimate() {
        assert_eq!(Estimate::mean(&[7.0]), Some(Estimate { n: 1, value: 7.0, interval: None }));
        assert_eq!(Estimate::geometric_mean(&[]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn swapping_the_sides_of_a_ratio_inverts_its_interval(ratios in prop::collection::vec(0.1..10.0f64, 2..20)) {
            let inverse: Vec<f64> = ratios.iter().map(|ratio| ratio.recip()).collect();
            let (low, _) = Estimate::geometric_mean(&ratios).unwrap().interval.unwrap();
            let (_, high) = Estimate::geometric_mean(&inverse).unwrap().interval.unwrap();
            prop_assert!((low * high - 1.0).abs() < 1e-9);
        }


    }
}
