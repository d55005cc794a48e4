//! The change in each function, system call and subsystem.

mod cause;

use std::collections::BTreeSet;
use std::mem::discriminant;

use crate::contrast::Contrast;
use crate::statistics::critical_t;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::group;
use hotcold_model::wire::call_tree::{Function, Space};

use crate::explain::attribution::Call;
use crate::explain::pair::Pair;
use crate::explain::point::{Key, Profiled};
use crate::explain::subsystem::Subsystem;
use crate::explain::uncertainty::{LEAST_SPREAD, LEAST_SPREAD_OF_COUNT, Observed, spread};
pub use cause::{Cause, Place};

/// The chance that any row of any pair stands out by luck. It is low because a culprit gets named.
const ALPHA: f64 = 0.01;

/// The same for the totals.
const ALPHA_OF_TOTALS: f64 = 0.05;

/// A row with fewer samples cannot stand out, so the correction does not count it.
const LEAST_SAMPLES: f64 = 10.0;

/// The standard deviation of a row between like runs, beyond the drift of the whole machine.
const BETWEEN_RUNS: f64 = 0.05;

/// A smaller gap between the changes in throughput and in CPU time is not worth a remark.
const NOTABLE_GAP: f64 = 1.05;

/// The nanoseconds for a request that one thing takes on each side.
#[derive(Clone, Copy, Debug)]
pub struct Row<T> {
    /// The thing.
    pub of: T,
    /// The reference's time, and then the point's.
    pub ns: [f64; 2],
    /// The ends of the change's interval. One repetition gives none.
    pub interval: Option<(f64, f64)>,
}

impl<T> Row<T> {
    /// Positive where the point is dearer than its reference.
    pub fn change(&self) -> f64 {
        self.ns[1] - self.ns[0]
    }

    /// Whether the change is beyond noise.
    pub fn stands_out(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }

    /// The same numbers for another thing.
    pub fn about<U>(&self, of: U) -> Row<U> {
        Row { of, ns: self.ns, interval: self.interval }
    }
}

/// A time as files give it.
pub fn to_tenths(ns: f64) -> f64 {
    (ns * 10.0).round() / 10.0 + 0.0
}

/// A change in throughput that the change in CPU time does not account for.
#[derive(Clone, Copy, Debug)]
pub struct Throughput {
    /// The point's throughput divided by the reference's.
    pub measured: f64,
    /// The same, had both servers been equally busy.
    pub predicted: f64,
    /// The CPU time of each side's server: 1.0 is one core.
    pub busy: [f64; 2],
}

/// What differs between a point and its reference. Each list has the largest change first.
#[derive(Clone, Debug)]
pub struct Explanation<'a> {
    /// The two sides.
    pub pair: Pair<'a>,
    /// All of the server's time. The rows of each of the next three lists add up to it.
    pub total: Row<()>,
    /// By system call.
    pub calls: Vec<Row<Call<'a>>>,
    /// By subsystem.
    pub subsystems: Vec<Row<Subsystem>>,
    /// By each function's own time.
    pub functions: Vec<Row<&'a Function>>,
    /// All the time in the client's sends, if both sides had their clients on the server's machine.
    pub client_total: Option<Row<()>>,
    /// That time by function.
    pub client: Vec<Row<&'a Function>>,
    /// Missing if no place in the server stands out from the noise.
    pub cause: Option<Cause<'a>>,
}

/// Explains each pair. The intervals are corrected for the rows of all these pairs together.
pub fn explain(pairs: Vec<Pair<'_>>) -> Vec<Explanation<'_>> {
    let observed: Vec<_> = pairs.iter().map(observe).collect();
    let rows = observed.iter().flatten().filter(|(_, row)| row.samples >= LEAST_SAMPLES).count();
    let alphas = [ALPHA / rows.max(1) as f64, ALPHA_OF_TOTALS / pairs.len() as f64];
    pairs.into_iter().zip(observed).map(|(pair, it)| Explanation::new(pair, it, alphas)).collect()
}

fn observe<'a>(pair: &Pair<'a>) -> Vec<(Key<'a>, Observed)> {
    let sides = pair.sides.each_ref().map(|side| &side.trials[..]);
    let has_clients =
        sides.iter().all(|side| side.iter().any(|it| it.profile.client.samples() > 0));
    let keys = sides.iter().copied().flatten().flat_map(|trial| trial.samples.keys().copied());
    let keys = keys.filter(|key| has_clients || !matches!(key, Key::Client(_) | Key::ClientTotal));
    let observed = |key| (key, Observed::of(key, sides, pair.drift().is_none()));
    BTreeSet::from_iter(keys).into_iter().map(observed).collect()
}

impl<'a> Explanation<'a> {
    fn new(pair: Pair<'a>, observed: Vec<(Key<'a>, Observed)>, alphas: [f64; 2]) -> Self {
        let drift = pair.drift();
        let between_runs = drift
            .filter(|_| !pair.is_counted())
            .map_or(0.0, |drift| drift.deviation.hypot(BETWEEN_RUNS));
        let least_spread = if pair.is_counted() { LEAST_SPREAD_OF_COUNT } else { LEAST_SPREAD };
        let mut rows = Vec::new();
        let (least, most) = drift.map_or((1.0, 1.0), |drift| drift.slack);
        // The client's total borrows the spread of its functions.
        let section_of = |key: &Key<'a>| match key {
            Key::Client(_) => discriminant(&Key::ClientTotal),
            _ => discriminant(key),
        };
        for section in group::in_order(observed, |(key, _)| section_of(key)) {
            let spread = spread(section.iter().map(|(_, row)| row)).max(least_spread);
            rows.extend(section.iter().map(|(key, row)| {
                let interval = match (key, drift) {
                    // The drift's deviation already holds the noise of both totals.
                    (Key::Total, Some(drift)) if drift.factor.is_some() => {
                        let factor = (critical_t(1000.0, alphas[1]) * drift.deviation).exp();
                        let [before, after] = row.means;
                        Some((after - before * factor, after - before / factor))
                    }
                    (Key::Total, _) => row.own_interval(least_spread, between_runs, alphas[1]),
                    _ => row.interval(spread, between_runs, alphas[0]),
                };
                let [below, above] = [most, least].map(|slack| row.means[0] * (1.0 - slack));
                let interval = interval.map(|(low, high)| (low + below, high + above));
                Row { of: *key, ns: row.means, interval }
            }));
        }
        rows.sort_by(|a, b| b.change().abs().total_cmp(&a.change().abs()));

        let total = Row { of: (), ns: [0.0; 2], interval: None };
        let (calls, subsystems, functions, client_total, client) = Default::default();
        let mut all =
            Self { pair, total, calls, subsystems, functions, client_total, client, cause: None };
        for row in rows {
            match row.of {
                Key::Total => all.total = row.about(()),
                Key::Call(call) => all.calls.push(row.about(call)),
                Key::Subsystem(subsystem) => all.subsystems.push(row.about(subsystem)),
                Key::Function(function) => all.functions.push(row.about(function)),
                Key::ClientTotal => all.client_total = Some(row.about(())),
                Key::Client(function) => all.client.push(row.about(function)),
            }
        }
        all.cause = all.find_cause();
        all
    }

    /// The side whose kernel alone has this function, if only one has it.
    pub fn only_on(&self, function: &Function) -> Option<usize> {
        let lacks =
            |side: &Profiled<'_>| Some(side.host.kernel_functions.as_ref()?.lacks(&function.name));
        let [theirs, ours] = self.pair.sides.each_ref().map(lacks);
        (function.space == Space::Kernel && theirs? != ours?).then_some(usize::from(theirs?))
    }

    /// The same, as files name that side.
    pub fn only_in(&self, function: &Function) -> Option<&'static str> {
        self.only_on(function).map(|side| ["reference", "point"][side])
    }

    /// The part of the measured change that came from the machine's own speed, and is in no row.
    pub fn drift_ns(&self) -> Option<f64> {
        Some(self.total.ns[0] - self.total.ns[0] / self.pair.drift()?.factor?)
    }

    /// The change in throughput, if CPU time does not account for it. Throughput is the server's
    /// CPU time divided by that for a request, so this is when one server was busier than the other.
    pub fn unaccounted(&self) -> Option<Throughput> {
        let points = self.pair.sides.each_ref().map(|side| side.point);
        let contrast = |metric: Metric| {
            let [theirs, ours] = points.map(|point| {
                Vec::from_iter(point.trials.iter().filter_map(|trial| trial.value(metric)))
            });
            Contrast::between(&theirs, &ours)
        };
        let (gap, measured) =
            (contrast(Metric::ServerCpu)?, contrast(Metric::RequestsPerS)?.ratio());
        let [theirs, ours] = points.map(|point| Some(point.estimate(Metric::ServerCpu)?.value));
        let is_paced = points.iter().any(|point| point.at.get(Param::Rate).number().is_some());
        let is_notable = gap.ratio().max(gap.ratio().recip()) > NOTABLE_GAP;
        (!is_paced && is_notable && gap.p_value(1.0)? < ALPHA).then_some(Throughput {
            measured,
            predicted: measured / gap.ratio(),
            busy: [theirs?, ours?],
        })
    }
}
