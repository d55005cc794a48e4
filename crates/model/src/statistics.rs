//! Estimates over repetitions, with 95 % Student-t intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The confidence of every interval.
pub const CONFIDENCE: f64 = 0.95;

/// A value with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The repetitions behind it.
    pub n: usize,
    /// The best guess.
    pub value: f64,
    /// The interval's ends. One repetition gives none.
    pub interval: Option<(f64, f64)>,
}

/// The value that Student's t with these degrees of freedom exceeds, in size, with probability `alpha`.
pub fn critical_t(freedom: f64, alpha: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |t| t.inverse_cdf(1.0 - alpha / 2.0))
}

fn average(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard error of the mean of two or more values.
fn standard_error(values: &[f64]) -> f64 {
    let (mean, n) = (average(values), values.len() as f64);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0) / n).sqrt()
}

fn logs(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.ln()).collect()
}

impl Estimate {
    fn around(value: f64, n: usize, error: impl FnOnce() -> f64) -> Self {
        let half = (n > 1).then(|| critical_t(n as f64 - 1.0, 1.0 - CONFIDENCE) * error());
        let interval =
            half.filter(|half| half.is_finite()).map(|half| (value - half, value + half));
        Self { n, value, interval }
    }

    /// Applies a rising function to the value and to both ends.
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

    /// A positive statistic of all repetitions pooled, given its value with each one left out.
    pub fn jackknife(pooled: f64, left_out: &[f64]) -> Self {
        let n = left_out.len();
        let error = || (n as f64 - 1.0) * standard_error(&logs(left_out));
        Self { value: pooled, ..Self::around(pooled.ln(), n.max(1), error).map(f64::exp) }
    }

    /// The median, with no interval.
    pub fn median(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let value = *sorted.get(sorted.len() / 2)?;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn critical_values_are_those_of_the_tables() {
        for (freedom, expected) in [(1.0, 12.7062), (4.0, 2.7764), (30.0, 2.0423)] {
            assert!((critical_t(freedom, 0.05) - expected).abs() < 1e-4);
        }
    }

    #[test]
    fn a_mean_has_its_textbook_interval() {
        let (low, high) = Estimate::mean(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap().interval.unwrap();
        assert!((low - 1.0368).abs() < 1e-4 && (high - 4.9632).abs() < 1e-4);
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

        #[test]
        fn the_jackknife_of_a_geometric_mean_is_its_t_interval(values in prop::collection::vec(0.1..10.0f64, 2..12)) {
            let direct = Estimate::geometric_mean(&values).unwrap();
            let without = |index| [&values[..index], &values[index + 1..]].concat();
            let left_out: Vec<f64> = (0..values.len()).map(|index| Estimate::geometric_mean(&without(index)).unwrap().value).collect();
            let jackknifed = Estimate::jackknife(direct.value, &left_out);
            prop_assert!((jackknifed.interval.unwrap().1 / direct.interval.unwrap().1 - 1.0).abs() < 1e-6);
        }
    }
}
