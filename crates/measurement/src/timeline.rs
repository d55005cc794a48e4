//! A trial step by step, and what only its steps can show: a trend, growth, and a period.

use std::time::Duration;

/// Trends are judged by the medians of this many equal parts, which no single pause can move.
const PARTS: usize = 5;

/// A change is a jump, and no trend, if more than this share of it lies between two parts.
const JUMP: f64 = 0.7;

/// Memory has to grow by this much to count as growing.
const LEAST_GROWTH_BYTES: f64 = 1e6;

/// Windows of a whole period differ from each other by less than this share of what others do.
const REPEATS: f64 = 0.25;

/// One row of timeline.csv.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// When it ended, counted from the opening of the window.
    pub time_s: f64,
    /// Successful replies.
    pub requests_per_s: f64,
    /// Requests that failed or timed out.
    pub failed: f64,
    /// The median latency of the requests that ended in it.
    pub latency_p50_us: Option<f64>,
    /// Their 99th percentile.
    pub latency_p99_us: Option<f64>,
    /// The longest of them.
    pub latency_max_us: Option<f64>,
    /// The connections that were open at its end.
    pub connections_open: f64,
    /// The server's CPU time, as a share of one core.
    pub server_cpu: Option<f64>,
    /// The server's memory at its end.
    pub server_memory_bytes: Option<f64>,
    /// The length of the server's pauses that ended in it. It is not stored.
    pub paused_s: f64,
    /// The server's CPU time since the step before. It is not stored.
    pub busy_s: f64,
}

impl Step {
    /// The columns of timeline.csv that follow `repetition`.
    pub const COLUMNS: [&str; 9] = [
        "time_s",
        "requests_per_s",
        "failed",
        "latency_p50_us",
        "latency_p99_us",
        "latency_max_us",
        "connections_open",
        "server_cpu",
        "server_memory_bytes",
    ];

    /// Its value in each of those columns.
    pub fn values(&self) -> [Option<f64>; 9] {
        [
            Some(self.time_s),
            Some(self.requests_per_s),
            Some(self.failed),
            self.latency_p50_us,
            self.latency_p99_us,
            self.latency_max_us,
            Some(self.connections_open),
            self.server_cpu,
            self.server_memory_bytes,
        ]
    }

    /// The reverse of [`Self::values`], unless one that every step has is missing.
    pub fn from_values(
        [time_s, rate, failed, p50, p99, max, open, cpu, bytes]: [Option<f64>; 9],
    ) -> Option<Self> {
        Some(Self {
            time_s: time_s?,
            requests_per_s: rate?,
            failed: failed?,
            latency_p50_us: p50,
            latency_p99_us: p99,
            latency_max_us: max,
            connections_open: open?,
            server_cpu: cpu,
            server_memory_bytes: bytes,
            ..Self::default()
        })
    }

    /// How fast the server was. At a fixed rate, only its CPU time shows that.
    pub fn speed(&self, is_open_loop: bool) -> Option<f64> {
        let cpu = if is_open_loop { self.server_cpu? } else { 1.0 };
        Some(self.requests_per_s / cpu).filter(|it| it.is_normal())
    }
}

/// The step for a window of this length: a round one, which gives at most 60 if it can.
pub fn interval_for(window: Duration) -> Duration {
    let round = (2..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let fitting = round.map(Duration::from_millis).find(|step| *step * 60 >= window);
    fitting.expect("the steps grow without end")
}

/// The middle value, or the mean of the two in the middle.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// The median time and the median value of each part.
fn parts(steps: &[Step], value: impl Fn(&Step) -> Option<f64>) -> Option<Vec<(f64, f64)>> {
    let known = Vec::from_iter(steps.iter().filter_map(|it| Some((it.time_s, value(it)?))));
    let part = |number: usize| {
        let part = &known[number * known.len() / PARTS..(number + 1) * known.len() / PARTS];
        median(part.iter().map(|it| it.0)).zip(median(part.iter().map(|it| it.1)))
    };
    (0..PARTS).map(part).collect()
}

/// The change from the first part to the last, if each part went on in the same direction.
fn steady_change(parts: &[(f64, f64)]) -> Option<f64> {
    let whole = parts[PARTS - 1].1 - parts[0].1;
    let goes_on =
        |pair: &[(f64, f64)]| (f64::EPSILON..JUMP).contains(&((pair[1].1 - pair[0].1) / whole));
    parts.windows(2).all(goes_on).then_some(whole)
}

/// The server's speed at the end over that at the start, if it kept changing in one direction.
pub fn trend(steps: &[Step], is_open_loop: bool) -> Option<f64> {
    steady_change(&parts(steps, |it| it.speed(is_open_loop).map(f64::ln))?).map(f64::exp)
}

/// The slope of the server's memory, or zero if that shrank.
pub fn growth_bytes_per_s(steps: &[Step]) -> Option<f64> {
    let parts = parts(steps, |it| it.server_memory_bytes)?;
    let (first, last) = (parts[0], parts[PARTS - 1]);
    Some(((last.1 - first.1) / (last.0 - first.0)).max(0.0))
}

/// Whether the server's memory grew in every part.
pub fn keeps_growing(steps: &[Step]) -> bool {
    parts(steps, |it| it.server_memory_bytes).and_then(|it| steady_change(&it))
        >= Some(LEAST_GROWTH_BYTES)
}

/// After how many steps these amounts of work repeat, if they have been seen to do so.
///
/// That is the shortest window which holds about the same work wherever it begins. So it also covers
/// two timers with different periods.
pub fn period(amounts: &[f64]) -> Option<f64> {
    let mut totals = vec![0.0];
    amounts.iter().for_each(|amount| totals.push(totals[totals.len() - 1] + amount));
    let windows = |length: usize| {
        let sums = totals.windows(length + 1).map(|it| it[length] - it[0]);
        let usual = median(sums.clone()).unwrap_or_default();
        (usual, sums.clone().map(|it| (it - usual).abs()).sum::<f64>() / sums.count() as f64)
    };
    let (longest, mut widest) = (amounts.len() / 2, 0.0f64);
    let first = (1..=longest).find(|length| {
        let spread = windows(*length).1;
        widest = widest.max(spread);
        spread < widest * REPEATS
    })?;
    let steadiest = |from: usize, to: usize| {
        (from..=to.min(longest)).min_by(|a, b| windows(*a).1.total_cmp(&windows(*b).1))
    };
    let best = steadiest(first, first + first / 4)?;
    // Work that came once fits into any long window.
    let (usual, whole) = (windows(best).0, totals[amounts.len()]);
    // Several periods in a row give its length to a fraction of a step.
    let count = (longest / best).min(best / 4).max(1);
    let several = steadiest(count * (best - 1), count * (best + 1))?;
    (usual > 0.0 && whole > 1.5 * usual).then_some(several as f64 / count as f64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn steps(value: impl Fn(f64) -> f64) -> Vec<Step> {
        let step = |time_s| Step {
            time_s,
            requests_per_s: value(time_s),
            server_memory_bytes: Some(value(time_s)),
            ..Step::default()
        };
        (1..=50).map(|number| step(f64::from(number) / 5.0)).collect()
    }

    #[test]
    fn a_trend_is_neither_a_jump_nor_a_pause_nor_a_sawtooth() {
        let falling = trend(&steps(|time_s| 1e4 / time_s.sqrt()), false).unwrap();
        assert!((falling - (1.1f64 / 9.1).sqrt()).abs() < 0.01, "{falling}");
        let jump = |time_s: f64| if time_s < 5.0 { 1e7 + time_s } else { 2e7 + time_s };
        let pause = |time_s: f64| if time_s > 9.5 { 1e3 } else { 1e7 };
        for shape in [&jump as &dyn Fn(f64) -> f64, &pause, &|time_s| 1e7 * (1.0 + time_s % 3.0)] {
            assert_eq!((trend(&steps(shape), false), keeps_growing(&steps(shape))), (None, false));
        }
        let leak = steps(|time_s| 5e6 + 2e5 * time_s);
        assert!(keeps_growing(&leak) && (growth_bytes_per_s(&leak).unwrap() - 2e5).abs() < 1.0);
    }

    #[test]
    fn two_timers_repeat_together_and_one_burst_does_not_repeat() {
        let burst = |step: usize, period: usize| f64::from(step % period == period - 10);
        let both = Vec::from_iter((0..650).map(|it| burst(it, 50) + burst(it + 3, 200)));
        assert_eq!(period(&both), Some(200.0));
        for at in 0..120 {
            assert_eq!(period(&Vec::from_iter((0..120).map(|it| f64::from(it == at)))), None);
        }
        assert_eq!((period(&[0.0; 120]), period(&[])), (None, None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_period_is_found_at_any_phase_and_in_noise(
            length in 15..=150usize, phase in 0..150usize, width in 1..5usize,
            noise in prop::collection::vec(0.0..0.01f64, 325),
        ) {
            let amounts = (0..).zip(noise).map(|(it, noise)| noise + f64::from((it + phase) % length < width));
            let found = period(&Vec::from_iter(amounts)).unwrap();
            prop_assert!((found / length as f64 - 1.0).abs() < 0.01, "{}", found);
        }
    }
}
