//! How uncertain the change in one row is. docs/explaining.md gives the method.
//!
//! A few repetitions say little about the variance of one function. So that is pooled with what its
//! number of samples predicts, and with how much the other functions vary.

use std::f64::consts::SQRT_2;

use crate::statistics::critical_t;

use crate::explain::point::{Breakdown, Key};

/// No row is assumed to vary between repetitions by less than this share of its size.
pub const LEAST_SPREAD: f64 = 0.03;
/// The same in a counted guest.
pub const LEAST_SPREAD_OF_COUNT: f64 = 0.0005;

/// The degrees of freedom that a predicted variance counts as. It counts for more as far as it
/// comes from the number of samples, which is known.
const PRIOR_FREEDOM: f64 = 6.0;
const COUNTING_FREEDOM: f64 = 30.0;

/// Rows with less counting noise than this, relative to their size, weigh about equally.
const TYPICAL_SPREAD: f64 = 0.1;

/// One row on both sides. Each variance is that of the difference between the means.
#[derive(Clone, Copy, Debug)]
pub struct Observed {
    /// The mean nanoseconds for a request, on the reference side and on the other.
    pub means: [f64; 2],
    pub samples: f64,
    /// The variance that the repetitions show, and its degrees of freedom.
    seen: Option<(f64, f64)>,
    /// The variance that comes from counting samples.
    counting: f64,
    /// The variance if each repetition varied by the row's whole size.
    of_size: f64,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance_of_mean(values: &[f64]) -> Option<(f64, f64)> {
    let (mean, n) = (mean(values), values.len() as f64);
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (n > 1.0).then(|| (squares / (n - 1.0) / n, n - 1.0))
}

impl Observed {
    /// Paired sides have the same repetitions, in the same order.
    pub fn of(key: Key<'_>, sides: [&[Breakdown<'_>]; 2], is_paired: bool) -> Self {
        let count = |trial: &Breakdown<'_>, key| trial.samples.get(&key).copied().unwrap_or(0.0);
        let each = |value: &dyn Fn(&Breakdown<'_>) -> f64| {
            sides.map(|trials| Vec::from_iter(trials.iter().map(value)))
        };
        let [theirs, ours] = each(&|trial| count(trial, key) * trial.ns_per_sample);
        let seen = if is_paired {
            variance_of_mean(&Vec::from_iter(ours.iter().zip(&theirs).map(|(a, b)| a - b)))
        } else {
            let both = variance_of_mean(&theirs).zip(variance_of_mean(&ours));
            both.map(|((a, m), (b, n))| {
                (a + b, ((a + b).powi(2) / (a * a / m + b * b / n)).max(m.min(n)))
            })
        };
        let counting = each(&|trial| {
            // The server's rows share a total that is measured, and the client's do not.
            let share = count(trial, key) / count(trial, Key::Total);
            let is_client = matches!(key, Key::Client(_) | Key::ClientTotal);
            let factor = if is_client { 1.0 + share } else { 1.0 - share };
            count(trial, key) * factor * trial.ns_per_sample.powi(2)
        });
        let sides = [theirs, ours];
        Self {
            means: sides.each_ref().map(|values| mean(values)),
            samples: each(&|trial| count(trial, key)).concat().iter().sum(),
            seen,
            counting: counting.iter().map(|it| mean(it) / it.len() as f64).sum(),
            of_size: sides.iter().map(|it| mean(it).powi(2) / it.len() as f64).sum(),
        }
    }

    /// As [`Self::interval`], for a row that has no others to be pooled with.
    pub fn own_interval(
        &self,
        least_spread: f64,
        between_runs: f64,
        alpha: f64,
    ) -> Option<(f64, f64)> {
        let (seen, freedom) = self.seen?;
        let sampled = seen.max(least_spread.powi(2) * self.of_size);
        let variance = sampled + (between_runs * self.means[0]).powi(2);
        let freedom = (freedom * (variance / seen).powi(2)).min(1000.0);
        let (change, reach) = (self.means[1] - self.means[0], critical_t(freedom, alpha));
        Some((change - reach * variance.sqrt(), change + reach * variance.sqrt()))
    }

    /// The change's interval at the level `alpha`. `spread` comes from [`spread`].
    /// `between_runs` is the share by which the reference may differ in ways that its repetitions
    /// cannot show.
    pub fn interval(&self, spread: f64, between_runs: f64, alpha: f64) -> Option<(f64, f64)> {
        let (seen, freedom) = self.seen?;
        let predicted = self.counting + spread.powi(2) * self.of_size;
        if predicted == 0.0 {
            return Some((0.0, 0.0));
        }
        let prior = PRIOR_FREEDOM + COUNTING_FREEDOM * self.counting / predicted;
        // The prior's extra weight must not drown a row that really varies much.
        let pooled = |weight: f64| (weight * predicted + freedom * seen) / (weight + freedom);
        let sampled = pooled(prior).max(pooled(PRIOR_FREEDOM)).max(self.counting);
        let variance = sampled + (between_runs * self.means[0]).powi(2);
        let freedom = ((prior + freedom) * (variance / sampled).powi(2)).min(1000.0);
        let [counting, excess] = [self.counting, variance - self.counting]
            .map(|it| critical_t(freedom, alpha) * it.sqrt());

        // Noise beyond counting multiplies a time, so it cannot bring the dearer side down to zero.
        let [before, after] = self.means;
        let on_log_scale = excess / (before.hypot(after) / SQRT_2);
        let inwards = excess.min(before.max(after) * (1.0 - (-on_log_scale).exp()));
        let [inwards, outwards] = [inwards, 2.0 * excess - inwards].map(|it| it.hypot(counting));
        let (below, above) = if after > before { (inwards, outwards) } else { (outwards, inwards) };
        Some((after - before - below, after - before + above))
    }
}

/// By what share of their size these rows vary between repetitions, beyond counting noise.
pub fn spread<'a>(rows: impl Iterator<Item = &'a Observed>) -> f64 {
    let (mut sum, mut weights) = (0.0, f64::MIN_POSITIVE);
    for row in rows.filter(|row| row.of_size > 0.0) {
        let weight = (row.counting / row.of_size + TYPICAL_SPREAD.powi(2)).powi(-2);
        sum += weight * row.seen.map_or(0.0, |(seen, _)| (seen - row.counting) / row.of_size);
        weights += weight;
    }
    (sum / weights).max(0.0).sqrt()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use hotcold_model::wire::call_tree::{Function, Space};
    use hotcold_model::wire::profile::Profile;
    use proptest::prelude::*;
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    const FUNCTIONS: usize = 80;
    const SAMPLES: usize = 500;
    const RUNS: usize = 200;

    /// Simulates five repetitions of a pair, in which function 0 gains `planted` ns. Each function
    /// varies by about 12 %, and each whole trial by 6 %. Returns every function's interval.
    fn simulate(rng: &mut Xoshiro256PlusPlus, planted: f64, is_paired: bool) -> Vec<(f64, f64)> {
        let names = (0..FUNCTIONS).map(|it| Function::new(Space::Kernel, it.to_string()));
        let (functions, profile) = (Vec::from_iter(names), Profile::default());
        let mut trial = |extra: f64| {
            let (mut sum, speed) = (extra, rng.random_range(0.9..1.1));
            let ends = Vec::from_iter((1..=FUNCTIONS).map(|rank| {
                sum += 2000.0 / rank as f64 * rng.random_range(0.8..1.2);
                sum
            }));
            let mut samples = HashMap::from([(Key::Total, SAMPLES as f64)]);
            for _ in 0..SAMPLES {
                let moment = rng.random_range(0.0..sum);
                let function = &functions[ends.partition_point(|end| *end < moment)];
                *samples.entry(Key::Function(function)).or_default() += 1.0;
            }
            let ns_per_sample = sum * speed / SAMPLES as f64;
            Breakdown { repetition: 0, ns_per_sample, samples, profile: &profile }
        };
        let sides = [0.0, planted].map(|extra| Vec::from_iter((0..5).map(|_| trial(extra))));
        let observe = |it| Observed::of(Key::Function(it), [&sides[0], &sides[1]], is_paired);
        let rows = Vec::from_iter(functions.iter().map(observe));
        let (spread, alpha) = (spread(rows.iter()), 0.01 / FUNCTIONS as f64);
        rows.iter().map(|row| row.interval(spread.max(LEAST_SPREAD), 0.0, alpha).unwrap()).collect()
    }

    #[test]
    fn all_intervals_hold_together_and_a_planted_cost_stands_out() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for (planted, is_paired) in [(0.0, true), (0.0, false), (3000.0, true)] {
            let (mut misses, mut found) = (0, 0);
            for _ in 0..RUNS {
                let intervals = simulate(&mut rng, planted, is_paired);
                let truths = [planted].into_iter().chain(std::iter::repeat(0.0));
                let mut both = intervals.iter().zip(truths);
                misses += usize::from(both.any(|((low, high), it)| !(*low..=*high).contains(&it)));
                found += usize::from(intervals[0].0 > 0.0);
            }
            assert!(misses <= RUNS / 50, "{misses} runs miss a true value");
            assert!(planted == 0.0 || found >= RUNS * 95 / 100, "only {found} runs find it");
        }
    }

    #[test]
    fn a_lone_row_gets_students_interval() {
        // Three pairs whose mean difference has a standard error of 1,000 ns. t is 4.303.
        let (means, seen) = ([5000.0, 9000.0], Some((1e6, 2.0)));
        let row = Observed { means, samples: 1e4, seen, counting: 0.0, of_size: 3.5e7 };
        let (low, high) = row.own_interval(LEAST_SPREAD, 0.0, 0.05).unwrap();
        assert_eq!((low.round(), high.round()), (-303.0, 8303.0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn swapping_the_sides_mirrors_the_interval(
            a in 0.0..1e4f64, b in 1.0..1e4f64, seen in 0.0..1e7f64, counting in 1.0..1e6f64,
        ) {
            let interval = |means| {
                let of_size = (a * a + b * b) / 5.0;
                let row = Observed { means, samples: 100.0, seen: Some((seen, 4.0)), counting, of_size };
                row.interval(0.1, 0.0, 0.001).unwrap()
            };
            let ((low, high), (mirrored_low, mirrored_high)) = (interval([a, b]), interval([b, a]));
            prop_assert!(low < b - a && b - a < high);
            prop_assert!((low + mirrored_high).abs() + (high + mirrored_low).abs() < 1e-6);
        }
    }
}
