//! How long a rig warms up, how long its slices are, and in which order they come.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hotcold_experiment::file::Settings;
use hotcold_experiment::parameter::Point;
use hotcold_experiment::plan::Planned;
use hotcold_model::choice::Rotation;
use hotcold_model::group;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

/// Shorter slices cancel the machine's drift better, but only down to about this length.
const SHORTEST: Duration = Duration::from_millis(10);

/// A window holds at least this many exchanges of each hot slot.
const EXCHANGES: u32 = 4;

/// The yardsticks run about this often, unless settling and draining would then take most of the
/// time.
const BETWEEN_YARDSTICKS: Duration = Duration::from_millis(20);
const EXCHANGES_BETWEEN_YARDSTICKS: u32 = 20;

/// TCP delays acknowledgements by 40 ms. For that long after a switch of rigs, the cores are still
/// sending the previous rig's acknowledgements, and not yet the new rig's.
const LEAST_WARMING: Duration = Duration::from_millis(50);

/// This is TCP's minimum retransmission timeout. A socket that is idle for longer gets no colder.
const MOST_WARMING: Duration = Duration::from_millis(200);

/// How many requests per connection it takes to warm up a rotating pool.
const WARMING_PASSES: f64 = 2.0;

/// The highest ratio of warm-up time to slice length. A shorter `slice` setting is lengthened.
const MOST_WARMING_FOR_SLICE: u32 = 8;

/// A load needs no new warm-up if its rate is within this factor of the previous load's rate.
const LIKE_RATES: f64 = 1.5;

/// Whether the trial has to be a single slice. An open loop needs time to build its queue, and
/// neither heartbeats nor an external tool can be paused.
pub fn is_one_piece(planned: &Planned) -> bool {
    planned.external || planned.point.rate.is_some() || planned.point.measures_cold()
}

/// A point, with the speed at which it runs.
#[derive(Clone, Copy)]
pub struct Pace<'a> {
    /// The point.
    pub point: &'a Point,
    /// How long a hot slot takes for one exchange. Zero if that is not known.
    pub exchange: Duration,
    /// How many points share the rig, including this one.
    pub points_on_rig: u32,
}

impl Pace<'_> {
    /// The rate that it is offered, or else the one that it reaches.
    pub fn exchanges_per_s(&self) -> f64 {
        self.point
            .offered_per_s()
            .unwrap_or(f64::from(self.point.hot_count()) / self.exchange.as_secs_f64())
    }

    /// How long the rig has to be loaded until it runs as if no other rig had run before it.
    pub fn warming(&self) -> Duration {
        let moves_per_s = match self.point.rotation {
            _ if self.point.cold_count() == 0 => return LEAST_WARMING,
            Rotation::Never => return LEAST_WARMING,
            Rotation::Request => self.exchanges_per_s(),
            Rotation::Every(period) => {
                self.exchanges_per_s().min(f64::from(self.point.hot_count()) / period.as_secs_f64())
            }
        };
        let seconds = WARMING_PASSES * f64::from(self.point.connections()) / moves_per_s;
        Duration::from_secs_f64(seconds.min(MOST_WARMING.as_secs_f64())).max(LEAST_WARMING)
    }

    /// Whether this point can follow `earlier` on the same rig without another warm-up.
    pub fn is_warmed_by(&self, earlier: &Self) -> bool {
        let pattern = |Self { point, .. }: &Self| (point.rotation, point.requests_per_connection);
        let factor = self.exchanges_per_s() / earlier.exchanges_per_s();
        pattern(self) == pattern(earlier)
            && self.point.rate.is_none()
            && (1.0 / LIKE_RATES..=LIKE_RATES).contains(&factor)
    }

    /// The length of each window, if the trial has `count` slices.
    pub fn window(&self, duration: Duration, count: u32) -> Duration {
        (duration / count).max(self.exchange * EXCHANGES)
    }
}

/// The number of slices in each trial of a group. Unless `slice` is set, a rig is measured for
/// about as long as it warms up. Shorter slices would spend more time on warm-ups, and longer
/// slices would cancel less drift.
pub fn count<'a>(settings: &Settings, group: impl IntoIterator<Item = Pace<'a>>) -> u32 {
    let length = |pace: Pace<'_>| {
        let warming = pace.warming() / pace.points_on_rig;
        let wanted = match settings.slice {
            Some(slice) => slice.max(warming / MOST_WARMING_FOR_SLICE),
            None => SHORTEST.max(warming),
        };
        wanted.max(pace.exchange * EXCHANGES)
    };
    let longest = group.into_iter().map(length).max().unwrap_or(SHORTEST);
    (settings.duration.div_duration_f64(longest).round() as u32).max(1)
}

/// Into how many slices in a row each of those `count` is cut. The machine's speed can change
/// within a turn, and the yardsticks see it only between slices.
pub fn in_a_row<'a>(
    settings: &Settings,
    count: u32,
    group: impl IntoIterator<Item = Pace<'a>>,
) -> u32 {
    let exchanges = group.into_iter().map(|pace| pace.exchange * EXCHANGES_BETWEEN_YARDSTICKS);
    let length = exchanges.fold(BETWEEN_YARDSTICKS, Duration::max);
    let fitting = (settings.duration / count).div_duration_f64(length).round() as u32;
    if settings.slice.is_some() { 1 } else { fitting.max(1) }
}

/// A point in a group that gets `count` turns, each with `in_a_row` slices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slice<P, R> {
    /// The point.
    pub point: P,
    /// Its rig.
    pub rig: R,
    /// Its turns.
    pub count: u32,
    /// The slices in each turn.
    pub in_a_row: u32,
}

/// Yields every turn of a batch. A turn is the slices that one rig gets in a row, after one
/// warm-up.
///
/// Rigs that are compared, directly or through other rigs, form a set. A round gives a turn to each rig of
/// one set, in shuffled order, except that the rig which is still warm goes first. Each set's rounds are spread over the whole batch, so that
/// drift cancels between sets too. A turn takes the rig's points in order of `rate`, ascending or
/// descending at random.
pub fn order<P: Copy, R: Copy + Ord + std::hash::Hash>(
    groups: Vec<Vec<Slice<P, R>>>,
    rate: impl Fn(P) -> f64,
    rng: &mut impl Rng,
) -> impl Iterator<Item = Vec<Slice<P, R>>> {
    let mut sets = linked(groups);
    sets.iter_mut().for_each(|set| set.sort_by(|a, b| rate(a.point).total_cmp(&rate(b.point))));
    let rounds = |set: &[Slice<P, R>]| set.iter().map(|slice| slice.count).max().unwrap_or(1);
    let rounds: Vec<u32> = sets.iter().map(|set| rounds(set)).collect();
    let mut rounds_done: Vec<f64> = sets.iter().map(|_| rng.random()).collect();
    let mut warm = None;
    let round = move || {
        let progress = |set: &usize| rounds_done[*set] / f64::from(rounds[*set]);
        let behind = (0..sets.len()).filter(|set| progress(set) < 1.0);
        let set = behind.min_by(|a, b| progress(a).total_cmp(&progress(b)))?;
        let number = rounds_done[set] as u64;
        rounds_done[set] = number as f64 + 1.0 + rng.random_range(0.0..0.999);
        // A group with fewer slices than there are rounds skips some rounds, evenly spaced.
        let is_due = |slice: &Slice<P, R>| {
            let due_after = |rounds_done: u64| {
                let all = u64::from(rounds[set]);
                (rounds_done * u64::from(slice.count) + all / 2) / all
            };
            due_after(number + 1) > due_after(number)
        };
        let mut turns = group::in_order(sets[set].iter().copied().filter(is_due), |it| it.rig);
        // Sort before shuffling, so that the rigs' order depends on the seed and not on measured
        // rates.
        turns.sort_by_key(|turn| turn[0].rig);
        turns.shuffle(rng);
        turns.sort_by_key(|turn| Some(turn[0].rig) != warm);
        warm = turns.last().map(|turn| turn[0].rig).or(warm);
        if rng.random() {
            turns.iter_mut().for_each(|turn| turn.reverse());
        }
        Some(turns)
    };
    std::iter::from_fn(round).flatten()
}

/// Merges the groups that have a rig in common.
fn linked<P, R: Copy + Ord>(groups: Vec<Vec<Slice<P, R>>>) -> Vec<Vec<Slice<P, R>>> {
    let mut sets: BTreeMap<BTreeSet<R>, Vec<Slice<P, R>>> = BTreeMap::new();
    for mut set in groups {
        let own: BTreeSet<R> = set.iter().map(|slice| slice.rig).collect();
        set.extend(sets.extract_if(.., |rigs, _| !rigs.is_disjoint(&own)).flat_map(|(_, it)| it));
        sets.insert(set.iter().map(|slice| slice.rig).collect(), set);
    }
    sets.into_values().collect()
}

#[cfg(test)]
mod tests {
    use hotcold_experiment::parameter::Pool;
    use hotcold_model::choice::Hot;
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn point(cold: u32, rotation: Rotation) -> Point {
        Point { pool: Pool::Cold(cold), hot: Hot::Count(20), rotation, ..Point::default() }
    }

    fn pace(point: &Point, exchange_us: u64) -> Pace<'_> {
        Pace { point, exchange: Duration::from_micros(exchange_us), points_on_rig: 1 }
    }

    #[test]
    fn warming_follows_the_pool_that_the_load_rotates_over() {
        let ms = |cold, rotation| pace(&point(cold, rotation), 400).warming().as_millis();
        assert_eq!(
            [0, 500, 1980, 50_000].map(|cold| ms(cold, Rotation::Request)),
            [50, 50, 80, 200]
        );
        assert_eq!(ms(50_000, Rotation::Never), 50);
    }

    #[test]
    fn only_a_like_load_leaves_the_pool_warm() {
        let (rotating, fixed) = (point(500, Rotation::Request), point(500, Rotation::Never));
        let follows = |earlier| pace(&rotating, 400).is_warmed_by(&earlier);
        assert!(follows(pace(&rotating, 500)));
        assert!(!follows(pace(&rotating, 900)) && !follows(pace(&fixed, 400)));
    }

    #[test]
    fn the_window_grows_with_the_exchange_and_the_warming_even_if_it_is_set() {
        let settings = Settings { duration: Duration::from_millis(400), ..Settings::default() };
        let point = point(0, Rotation::Request);
        let shared = |ms: u64| Pace { points_on_rig: 10, ..pace(&point, ms * 1000) };
        assert_eq!([1, 5, 900].map(|ms| count(&settings, [shared(ms)])), [40, 20, 1]);
        assert_eq!(count(&settings, [shared(1), pace(&point, 1000)]), 8);
        assert_eq!(shared(900).window(settings.duration, 1), Duration::from_millis(3600));
        let set = |ms| Settings { slice: Some(Duration::from_millis(ms)), ..settings.clone() };
        assert_eq!([200, 1].map(|ms| count(&set(ms), [pace(&point, 1000)])), [2, 64]);
    }

    #[test]
    fn a_long_turn_is_cut_for_the_yardsticks_unless_exchanges_are_slow_or_the_slice_is_set() {
        let (settings, point) = (Settings::default(), point(0, Rotation::Request));
        assert_eq!(
            [300, 2000, 9000].map(|us| in_a_row(&settings, 5, [pace(&point, us)])),
            [4, 2, 1]
        );
        let set = Settings { slice: Some(Duration::from_millis(80)), ..settings };
        assert_eq!(in_a_row(&set, 5, [pace(&point, 300)]), 1);
    }

    #[test]
    fn a_round_begins_with_the_rig_that_is_still_warm() {
        let order = turns(&[([0, 1], 20)], 1).concat();
        assert!(order[1..39].chunks(2).all(|pair| pair[0] == pair[1]), "{order:?}");
    }

    /// Each group is given as its points and its slice count. A point's last digit is its rig.
    fn turns(groups: &[([u32; 2], u32)], seed: u64) -> Vec<Vec<u32>> {
        let group = |(points, count): &([u32; 2], u32)| {
            points.map(|point| Slice { point, rig: point % 10, count: *count, in_a_row: 1 }).into()
        };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let turns = order(groups.iter().map(group).collect(), f64::from, &mut rng);
        turns.map(|turn| turn.iter().map(|slice| slice.point).collect()).collect()
    }

    #[test]
    fn every_point_gets_its_slices_in_shuffled_rounds_spread_over_the_batch() {
        let turns = |seed| turns(&[([0, 1], 20), ([2, 3], 2)], seed).concat();
        let order = turns(1);
        assert_eq!(
            [0, 1, 2, 3].map(|point| order.iter().filter(|each| **each == point).count()),
            [20, 20, 2, 2]
        );
        assert!(order.chunks(2).all(|round| round[0] / 2 == round[1] / 2 && round[0] != round[1]));
        assert!(
            order.chunks(2).any(|round| round == [0, 1])
                && order.chunks(2).any(|round| round == [1, 0])
        );
        assert!(order[..24].contains(&2) && order[20..].contains(&2));
        assert_eq!(order, turns(1));
        assert_ne!(order, turns(2));
    }

    #[test]
    fn the_points_of_a_rig_share_its_turns_and_compared_points_share_their_rounds() {
        let turns = turns(&[([20, 21], 3), ([0, 1], 12), ([10, 11], 12)], 1);
        assert_eq!((turns.len(), turns.concat().len()), (24, 54));
        for round in turns.chunks(2) {
            let loads = |turn: &[u32]| turn.iter().map(|point| point / 10).collect::<Vec<_>>();
            assert_eq!(loads(&round[0]), loads(&round[1]));
            assert!(round[0].is_sorted() || round[0].iter().rev().is_sorted());
        }
    }
}
