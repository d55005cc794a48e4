//! A percentile of several histograms together, with each histogram as one sample.
//!
//! The interval is Woodruff's. The share of all latencies that lie below the estimate is a ratio
//! with an ordinary standard error over the samples, and the percentiles at the ends of its
//! interval bound the percentile. Unlike a jackknife, this needs no smooth statistic.

use hotcold_model::wire::latency::Histogram;

use crate::statistics::{CONFIDENCE, Estimate, critical_t};

/// All of these histograms in one.
pub fn merged(histograms: &[Histogram]) -> Histogram {
    let mut whole = Histogram::default();
    histograms.iter().for_each(|part| whole.merge(part));
    whole
}

/// The estimate of a quantile of `parts`, whose sum is `whole`.
pub fn estimate(parts: &[Histogram], whole: &Histogram, quantile: f64) -> Option<Estimate> {
    let (value, n) = (whole.quantile_us(quantile)?, parts.len());
    let (total, count) = (whole.count() as f64, n as f64);
    let share = whole.count_below(value) / total;
    let squares =
        parts.iter().map(|it| (it.count_below(value) - share * it.count() as f64).powi(2));
    let between = squares.sum::<f64>() * count / (count - 1.0) / total.powi(2);
    // Few samples can agree by chance, but never better than independent requests would.
    let error = between.max(quantile * (1.0 - quantile) / total).sqrt();
    let half = critical_t(count - 1.0, 1.0 - CONFIDENCE) * error;
    let (low, high) = (whole.bucket_us(quantile - half).0, whole.bucket_us(quantile + half).1);
    // That interval cannot reach beyond the samples, though with few of them the truth may lie there.
    let own = Vec::from_iter(parts.iter().filter_map(|it| it.quantile_us(quantile)));
    let spread = Estimate::geometric_mean(&own).and_then(|it| Some(it.interval?.1 / it.value));
    // Where it would have to, one more sample's own percentile stands in for its upper end.
    let reach = if quantile + half >= 1.0 { count.sqrt() } else { 1.0 };
    let interval =
        spread.map(|factor| (low.min(value / factor), high.max(value * factor.powf(reach))));
    Some(Estimate { n, value, interval })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    /// Log-normal latencies around 100 µs. `between` is the spread of the trials' scales.
    fn coverage(repetitions: usize, within: f64, between: f64, (quantile, z): (f64, f64)) -> f64 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut normal = || {
            (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt()
                * (std::f64::consts::TAU * rng.random::<f64>()).cos()
        };
        let truth = 100.0 * (z * within.hypot(between)).exp();
        let covers = |_: &u32| {
            let trial = |_| {
                let (mut histogram, scale) = (Histogram::default(), between * normal());
                (0..1000).for_each(|_| {
                    histogram.record((1e5 * (scale + within * normal()).exp()) as u64)
                });
                histogram
            };
            let parts = Vec::from_iter((0..repetitions).map(trial));
            let (low, high) =
                estimate(&parts, &merged(&parts), quantile).unwrap().interval.unwrap();
            assert!(low < high && (repetitions < 20 || high / low < 1.1), "{low} to {high}");
            (low..=high).contains(&truth)
        };
        (0..100).filter(covers).count() as f64 / 100.0
    }

    #[test]
    fn intervals_have_a_width_and_cover_the_true_percentile() {
        for (repetitions, within, between) in [(20, 0.02, 0.01), (3, 0.3, 0.01), (5, 0.1, 0.1)] {
            for quantile in [(0.5, 0.0), (0.99, 2.3263), (0.999, 3.0902)] {
                let covered = coverage(repetitions, within, between, quantile);
                assert!(covered >= 0.9, "{covered} for {quantile:?} of {repetitions} repetitions");
            }
        }
    }

    #[test]
    fn equal_trials_leave_the_width_of_a_bucket() {
        let mut part = Histogram::default();
        (0..1000).for_each(|_| part.record(100_000));
        let parts = [part.clone(), part];
        let (low, high) = estimate(&parts, &merged(&parts), 0.99).unwrap().interval.unwrap();
        assert!(low <= 100.0 && 100.0 < high && high / low < 1.01);
    }
}
