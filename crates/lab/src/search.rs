//! The search for the highest rate that keeps within a latency limit. It sends nothing itself.
//!
//! A closed loop first shows about how high the rate can be. Open loops then halve the range. One
//! stall of the machine can fail a probe far below the true rate, so the lowest failure is tried
//! again before it is believed.

use std::time::Duration;

use hotcold_experiment::parameter::Point;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::{Capacity, Ceiling, Counters, Measurement};
use hotcold_model::choice::Rate;
use hotcold_model::wire::load::Load;

use hotcold_measurement::verdict::{self, SATURATED, Verdict};

/// The search ends when a rate that failed is within this factor of one that passed.
const RESOLUTION: f64 = 1.02;

/// The first open loop offers this share of the closed loop's throughput.
const FIRST_SHARE: f64 = 0.75;

/// Until a probe has failed, each offers this many times the last. Until one has passed, each offers
/// that many times less.
const STEP_UP: f64 = 1.2;
const STEP_DOWN: f64 = 3.0;

/// A probe is lengthened until this many of its requests lie beyond the percentile. A shorter one
/// would pass by luck, or end before its queue has built up.
const BEYOND_PERCENTILE: f64 = 3.0;
const LONGEST_LENGTHENED: Duration = Duration::from_secs(10);
/// A search gives up at this share of the closed loop's throughput.
const LOWEST_SHARE: f64 = 0.01;
/// It also does where a probe would hold fewer requests than this.
const FEWEST_REQUESTS: f64 = 30.0;

/// The number of probes that a search usually takes, and the most.
pub const USUAL_PROBES: u32 = 9;
const MOST_PROBES: u64 = 30;

/// From this share of the closed loop's throughput on, what limited that loop limits the search too.
const NEAR_CLOSED_LOOP: f64 = 0.8;

/// Requests queue in the server if they take this many times as long as at a low rate.
const QUEUEING: f64 = 1.5;

/// A load to try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    /// Counts the probes of a search, from 0.
    pub number: u64,
    /// Missing for the closed loop.
    pub rate_per_s: Option<f64>,
    /// How long to measure.
    pub length: Duration,
}

impl Probe {
    /// The point's load at this probe's rate, with arrivals of its own.
    pub fn applied_to(self, load: Load, point: &Point) -> Load {
        // Each client adds its own number to the seed.
        let seed = load.seed.wrapping_add(self.number << 32);
        Load { rate: self.rate_per_s.zip(point.arrivals), seed, ..load }
    }
}

struct Tried {
    rate_per_s: f64,
    measurement: Measurement,
    is_repeat: bool,
}

/// A search under way.
pub struct Search {
    limit_us: f64,
    quantile: f64,
    duration: Duration,
    /// The highest throughput that the server has shown.
    fastest_per_s: f64,
    probes: u64,
    closed: Option<Measurement>,
    passed: Option<Tried>,
    /// The failures above `passed`, the lowest last.
    failed: Vec<Tried>,
    quickest_us: f64,
}

impl Search {
    /// The search of a point, if it has one. Each probe lasts at least `duration`.
    pub fn of(point: &Point, duration: Duration) -> Option<Self> {
        Some(Self {
            limit_us: point.latency_limit.filter(|_| point.rate == Some(Rate::Max))?.as_secs_f64()
                * 1e6,
            quantile: point.latency_percentile? / 100.0,
            duration,
            fastest_per_s: 0.0,
            probes: 0,
            closed: None,
            passed: None,
            failed: Vec::new(),
            quickest_us: f64::INFINITY,
        })
    }

    /// The next load to try, or `None` if the search is over.
    pub fn next_probe(&self) -> Option<Probe> {
        let rate_per_s = match &self.closed {
            Some(closed) => Some(self.next_rate(closed)?),
            None => None,
        };
        let needed_s =
            rate_per_s.map_or(0.0, |rate| BEYOND_PERCENTILE / (1.0 - self.quantile) / rate);
        let length = Duration::from_secs_f64(needed_s.min(LONGEST_LENGTHENED.as_secs_f64()))
            .max(self.duration);
        (self.probes < MOST_PROBES).then_some(Probe { number: self.probes, rate_per_s, length })
    }

    fn next_rate(&self, closed: &Measurement) -> Option<f64> {
        let longest_s = self.duration.max(LONGEST_LENGTHENED).as_secs_f64();
        let usual_lowest =
            (FEWEST_REQUESTS / self.duration.as_secs_f64()).min(throughput(closed) * LOWEST_SHARE);
        let lowest_per_s = usual_lowest.max(FEWEST_REQUESTS / longest_s);
        // If even the quickest request was too slow, no lower rate can help.
        let may_go_lower = |failed: &Tried| {
            let quickest_us =
                failed.measurement.tally.as_ref().and_then(|it| it.latency.quantile_us(0.0));
            let is_queueing = verdict::missed_rate(&failed.measurement).is_some();
            failed.rate_per_s > lowest_per_s
                && (is_queueing || quickest_us.is_none_or(|us| us <= self.limit_us))
        };
        match (self.passed.as_ref().map(|it| it.rate_per_s), self.failed.last()) {
            (None, None) => Some(throughput(closed) * FIRST_SHARE).filter(|rate| *rate > 0.0),
            (Some(passed), None) => Some(passed * STEP_UP),
            (None, Some(failed)) if may_go_lower(failed) => {
                Some((failed.rate_per_s / STEP_DOWN).max(lowest_per_s))
            }
            (Some(passed), Some(failed)) if failed.rate_per_s > passed * RESOLUTION => {
                Some((passed * failed.rate_per_s).sqrt())
            }
            (_, Some(failed)) => (!failed.is_repeat).then_some(failed.rate_per_s),
        }
    }

    /// Takes the result of the probe that [`Self::next_probe`] gave.
    pub fn record(&mut self, measurement: Measurement) {
        self.probes += 1;
        // An open loop's window does not begin on a reply, so it can hold one too many.
        let edge_per_s = measurement
            .offered_per_s
            .and(measurement.metric(Metric::MeasuredS))
            .map_or(0.0, f64::recip);
        self.fastest_per_s = self.fastest_per_s.max(throughput(&measurement) - edge_per_s);
        let Some(rate_per_s) = measurement.offered_per_s else {
            self.closed = Some(measurement);
            return;
        };
        let median_us = measurement.metric(Metric::LatencyP50Us);
        self.quickest_us = median_us.into_iter().fold(self.quickest_us, f64::min);
        let is_repeat = self.failed.pop_if(|it| it.rate_per_s == rate_per_s).is_some();
        let tried = Tried { rate_per_s, measurement, is_repeat };
        match self.is_within_limit(&tried.measurement) {
            true => self.passed = Some(tried),
            false => self.failed.push(tried),
        }
    }

    /// A request that failed or was never sent counts as over the limit.
    fn is_within_limit(&self, measurement: &Measurement) -> bool {
        let Some(tally) = measurement.tally.as_ref().filter(|it| it.completed > 0) else {
            return false;
        };
        let quantile =
            self.quantile * (tally.sent + tally.unsent) as f64 / tally.latency.count() as f64;
        quantile <= 1.0
            && tally.latency.quantile_us(quantile).is_some_and(|us| us <= self.limit_us)
            && verdict::missed_rate(measurement).is_none()
    }

    fn ceiling(&self) -> Ceiling {
        let is_client_bound = |it: &Measurement| Verdict::of(it).0 == Verdict::ClientBound;
        let was_sent_late = |it: &Measurement| {
            let lag_us = it.tally.as_ref().and_then(|it| it.send_lag.quantile_us(self.quantile));
            lag_us > Some(self.limit_us / 2.0)
        };
        let found_per_s = self.passed.as_ref().map_or(0.0, |it| it.rate_per_s);
        let closed =
            self.closed.as_ref().filter(|it| found_per_s >= throughput(it) * NEAR_CLOSED_LOOP);
        let has_room = |it: &Measurement| {
            verdict::server_busy(it).is_none_or(|busy| busy < SATURATED)
                && it
                    .metric(Metric::LatencyP50Us)
                    .is_some_and(|us| us < self.quickest_us * QUEUEING)
        };
        let failure = self.failed.last().map(|it| &it.measurement);
        if failure.is_some_and(|it| is_client_bound(it) || was_sent_late(it))
            || closed.is_some_and(is_client_bound)
        {
            Ceiling::Client
        } else if closed.is_some_and(has_room) {
            Ceiling::HotSlots
        } else {
            Ceiling::Server
        }
    }

    /// The probe at the rate that was found, or else the slowest. `None` if nothing was measured.
    pub fn finish(mut self) -> Option<Measurement> {
        let (is_met, ceiling) = (self.passed.is_some(), self.ceiling());
        let Some(Tried { rate_per_s, measurement, .. }) = self.passed.or(self.failed.pop()) else {
            return self.closed;
        };
        // A probe that happened to get few arrivals shows no more than those, or than the server delivered.
        let shown_per_s =
            measurement.metric(Metric::OfferedPerS).into_iter().fold(self.fastest_per_s, f64::min);
        let rate_per_s = if is_met { rate_per_s.min(shown_per_s) } else { rate_per_s };
        Some(Measurement {
            capacity: Some(Capacity { rate_per_s, is_met, ceiling }),
            ..measurement
        })
    }
}

/// A search's result, with what became known of its rig afterwards.
pub fn completed(found: Measurement, later: Measurement) -> Measurement {
    let Counters { processor, wakeups, .. } = later.counters;
    Measurement {
        counters: Counters { processor, wakeups, ..found.counters },
        noise: found.noise.or(later.noise),
        pool: later.pool,
        profile: later.profile,
        server_bytes: later.server_bytes,
        throttling: later.throttling,
        packet_drops: later.packet_drops,
        listen_overflows: later.listen_overflows,
        unrest: later.unrest,
        all_replies: later.all_replies,
        ..found
    }
}

fn throughput(measurement: &Measurement) -> f64 {
    measurement.metric(Metric::RequestsPerS).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use hotcold_model::wire::counts::Tally;
    use proptest::prelude::*;
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    /// A second of load on a server that can answer 1,000 requests in it.
    fn probe(rate_per_s: Option<f64>, latency_us: u64, lag_us: u64) -> Measurement {
        let sent = rate_per_s.unwrap_or(1000.0).ceil() as u64 + u64::from(rate_per_s.is_some());
        let mut tally = Tally {
            window_ns: 1_000_000_000,
            sent,
            completed: sent,
            replies: sent,
            ..Tally::default()
        };
        // Some request always finds the server free.
        tally.latency.record(100_000);
        (1..sent).for_each(|_| tally.latency.record(latency_us * 1000));
        tally.latency_max_ns = latency_us * 1000;
        tally.send_lag.record(lag_us * 1000);
        Measurement { tally: Some(tally), offered_per_s: rate_per_s, ..Measurement::default() }
    }

    fn search(mut server: impl FnMut(Probe) -> Measurement) -> (Capacity, Verdict) {
        let point = Point {
            rate: Some(Rate::Max),
            latency_limit: Some(Duration::from_millis(1)),
            ..Point::default()
        };
        let mut search = Search::of(&point, Duration::from_secs(1)).unwrap();
        while let Some(next) = search.next_probe() {
            search.record(server(next));
        }
        let found = search.finish().unwrap();
        (found.capacity.unwrap(), Verdict::of(&found).0)
    }

    fn with_knee(knee: f64, Probe { rate_per_s, .. }: Probe) -> Measurement {
        probe(rate_per_s, if rate_per_s.is_some_and(|it| it <= knee) { 100 } else { 5000 }, 1)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_knee_is_found_though_any_one_probe_stalls(knee in 35.0..1500.0, stalled in 0..5u64) {
            let (found, verdict) = search(|it| with_knee(if it.number == stalled { 0.0 } else { knee }, it));
            prop_assert!(found.is_met && (knee / RESOLUTION..=knee).contains(&found.rate_per_s), "{:?}", found);
            prop_assert_eq!(verdict, Verdict::Ok);
        }
    }

    #[test]
    fn a_search_says_what_stopped_it() {
        let (found, verdict) = search(|it| with_knee(0.0, it));
        assert_eq!((found.is_met, verdict), (false, Verdict::Overloaded));
        let is_high = |it: Probe| it.rate_per_s > Some(500.0);
        let late = |it: Probe| {
            if is_high(it) { probe(it.rate_per_s, 5000, 900) } else { with_knee(500.0, it) }
        };
        assert_eq!(search(late).1, Verdict::ClientBound);
        let far =
            |it: Probe| if it.number == 0 { probe(None, 100, 0) } else { with_knee(950.0, it) };
        assert_eq!(search(far).1, Verdict::LatencyBound);
    }

    /// A queue that takes 14 ms for each request, in simulated time.
    fn queue(probe: Probe, rng: &mut Xoshiro256PlusPlus) -> Measurement {
        let (length_s, mut tally) = (probe.length.as_secs_f64(), Tally::default());
        let (mut due_s, mut free_s) = (0.0, 0.0);
        loop {
            due_s = probe
                .rate_per_s
                .map_or(free_s, |rate| due_s - (1.0 - rng.random::<f64>()).ln() / rate);
            if due_s >= length_s {
                break;
            }
            free_s = f64::max(free_s, due_s) + 0.014;
            tally.latency.record(((free_s - due_s) * 1e9) as u64);
            (tally.sent, tally.completed) = (tally.sent + 1, tally.completed + 1);
            tally.replies += u64::from(free_s <= length_s);
        }
        tally.window_ns = probe.length.as_nanos() as u64;
        Measurement {
            tally: Some(tally),
            offered_per_s: probe.rate_per_s,
            ..Measurement::default()
        }
    }

    #[test]
    fn a_slow_server_is_given_no_more_than_it_can_do() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut found = |limit_ms| {
            let point = Point {
                rate: Some(Rate::Max),
                latency_limit: Some(Duration::from_millis(limit_ms)),
                ..Point::default()
            };
            let mut search = Search::of(&point, Duration::from_millis(400)).unwrap();
            while let Some(next) = search.next_probe() {
                search.record(queue(next, &mut rng));
            }
            search.finish().unwrap().metric(Metric::MaxRatePerS)
        };
        assert!((0..50).all(|_| (50.0..=1.0 / 0.014).contains(&found(1000).unwrap())));
        // By Erlang's formula for M/D/1, p99 reaches 70 ms at a load of 0.56, or 40 requests a second.
        let mean = (0..50).map(|_| found(70).unwrap()).sum::<f64>() / 50.0;
        assert!((35.0..46.0).contains(&mean), "{mean}");
        assert_eq!(found(10), None);
    }

    #[test]
    fn quick_errors_are_over_the_limit() {
        let (found, _) = search(|it| {
            let mut measurement = with_knee(2000.0, it);
            let tally = measurement.tally.as_mut().unwrap();
            let errors = if it.rate_per_s > Some(500.0) { tally.sent / 50 } else { 0 };
            (tally.sent, tally.failed[3]) = (tally.sent + errors, errors);
            measurement
        });
        assert!((490.0..=500.0).contains(&found.rate_per_s), "{found:?}");
    }
}
