//! Latency histograms, which merge exactly and are stored in HdrHistogram's own encoding.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};

use crate::{Context, Problem};

/// Buckets under 1 % wide: far finer than the noise, and small enough to stay in the cache.
const SIGNIFICANT_DIGITS: u8 = 2;

/// The variance, on a log scale, that such a bucket adds to a quantile.
pub const BUCKET_VARIANCE: f64 = 1.0 / (128.0 * 128.0 * 12.0);
/// 26 days, which is beyond any duration that hotcold accepts, so that nothing is clamped.
const HIGHEST_NS: u64 = 1 << 51;

/// Durations in nanoseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Histogram(hdrhistogram::Histogram<u64>);

impl Default for Histogram {
    fn default() -> Self {
        Self(
            hdrhistogram::Histogram::new_with_max(HIGHEST_NS, SIGNIFICANT_DIGITS)
                .expect("the bounds are valid"),
        )
    }
}

impl Histogram {
    /// Adds one duration, without allocating.
    #[inline]
    pub fn record(&mut self, nanoseconds: u64) {
        self.0.saturating_record(nanoseconds);
    }

    /// Adds all of another histogram.
    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all histograms have the same bounds");
    }

    /// Adds what a later state of this histogram has gained, and returns that: a value in each bucket,
    /// and its count.
    pub fn catch_up_with(&mut self, later: &Self) -> Vec<(u64, u64)> {
        let buckets =
            later.0.iter_recorded().map(|it| (it.value_iterated_to(), it.count_at_value()));
        let gains = buckets.map(|(value, count)| (value, count - self.0.count_at(value)));
        let gains = Vec::from_iter(gains.filter(|(_, count)| *count > 0));
        self.add_buckets(&gains);
        gains
    }

    /// Adds so many of each of these durations.
    pub fn add_buckets(&mut self, buckets: &[(u64, u64)]) {
        buckets.iter().for_each(|(value, count)| self.0.saturating_record_n(*value, *count));
    }

    /// How many durations lie below one in microseconds. Those in its own bucket count half.
    pub fn count_below(&self, microseconds: f64) -> f64 {
        let nanoseconds = (microseconds * 1e3).round() as u64;
        self.0.count_between(0, nanoseconds) as f64 - self.0.count_at(nanoseconds) as f64 / 2.0
    }

    /// The ends of the bucket that holds a quantile, in microseconds.
    pub fn bucket_us(&self, quantile: f64) -> (f64, f64) {
        let value = self.0.value_at_quantile(quantile.clamp(0.0, 1.0));
        (
            self.0.lowest_equivalent(value) as f64 / 1e3,
            self.0.next_non_equivalent(value) as f64 / 1e3,
        )
    }

    /// How many durations it holds.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The duration in microseconds that this share of the values does not exceed.
    pub fn quantile_us(&self, quantile: f64) -> Option<f64> {
        (self.count() > 0)
            .then(|| self.0.median_equivalent(self.0.value_at_quantile(quantile)) as f64 / 1e3)
    }

    /// The midpoint in microseconds and the count of each non-empty bucket, in ascending order.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> + '_ {
        let middle = |value: u64| self.0.median_equivalent(value) as f64 / 1e3;
        self.0
            .iter_recorded()
            .map(move |step| (middle(step.value_iterated_to()), step.count_at_value()))
    }

    /// Compressed V2 encoding in base64, as HdrHistogram's libraries read it.
    pub fn encode(&self) -> String {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new()
            .serialize(&self.0, &mut bytes)
            .expect("a vector takes any write");
        BASE64_STANDARD.encode(bytes)
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(encoded: &str) -> Result<Self, Problem> {
        let action = "read a latency histogram";
        let bytes = BASE64_STANDARD.decode(encoded).cannot(action)?;
        let read: hdrhistogram::Histogram<u64> =
            Deserializer::new().deserialize(&mut bytes.as_slice()).cannot(action)?;
        if (read.low(), read.high(), read.sigfig()) != (1, HIGHEST_NS, SIGNIFICANT_DIGITS) {
            return Err(Problem::new(format!("cannot {action}: its bounds are not hotcold's"), ""));
        }
        Ok(Self(read))
    }
}

impl From<Histogram> for String {
    fn from(histogram: Histogram) -> Self {
        histogram.encode()
    }
}

impl TryFrom<String> for Histogram {
    type Error = Problem;

    fn try_from(encoded: String) -> Result<Self, Problem> {
        Self::decode(&encoded)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stored_median_is_within_half_a_percent(mut values in prop::collection::vec(1000..100_000_000_000u64, 1..200)) {
            let mut histogram = Histogram::default();
            values.iter().for_each(|value| histogram.record(*value));
            values.sort_unstable();
            let exact = values[values.len().div_ceil(2) - 1] as f64 / 1e3;
            let stored = Histogram::decode(&histogram.encode()).unwrap().quantile_us(0.5).unwrap();
            prop_assert!((stored / exact - 1.0).abs() < 0.005);
        }
    }
}
