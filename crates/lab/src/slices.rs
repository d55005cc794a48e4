//! How long slices are, and in which order the rigs are visited.

use std::time::Duration;

use hotcold_model::experiment::Settings;
use hotcold_model::plan::Planned;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

/// The machine's drift cancels better the shorter the slices, down to about this.
const SHORTEST: Duration = Duration::from_millis(10);

/// A window holds at least this many exchanges of each hot slot.
const EXCHANGES: u32 = 4;

/// An open loop needs time to build its queue, and an outside tool cannot be paused.
pub fn is_one_piece(planned: &Planned) -> bool {
    planned.external || planned.point.rate.is_some()
}

/// The slices in a trial, given how long the slowest point of its group takes for an exchange.
pub fn count(settings: &Settings, exchange: Duration) -> u32 {
    let length = settings.slice.unwrap_or(SHORTEST.max(exchange * EXCHANGES));
    (settings.duration.div_duration_f64(length).round() as u32).max(1)
}

/// Yields every slice of a batch, as its group and its point.
///
/// A round visits each point of one group once, in shuffled order. Each group's rounds are spread
/// over the whole batch, so that drift cancels between groups too.
pub fn order<P: Clone>(
    groups: Vec<(Vec<P>, u32)>,
    rng: &mut impl Rng,
) -> impl Iterator<Item = (usize, P)> {
    let mut rounds_done: Vec<f64> = groups.iter().map(|_| rng.random()).collect();
    let round = move || {
        let progress = |group: &usize| rounds_done[*group] / f64::from(groups[*group].1);
        let behind = (0..groups.len()).filter(|group| progress(group) < 1.0);
        let group = behind.min_by(|a, b| progress(a).total_cmp(&progress(b)))?;
        rounds_done[group] = rounds_done[group].floor() + 1.0 + rng.random_range(0.0..0.999);
        let mut points = groups[group].0.clone();
        points.shuffle(rng);
        Some(points.into_iter().map(move |point| (group, point)))
    };
    std::iter::from_fn(round).flatten()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn the_window_grows_with_the_exchange_unless_it_is_set() {
        let settings = Settings { duration: Duration::from_millis(400), ..Settings::default() };
        let counts = [1, 5, 900].map(|ms| count(&settings, Duration::from_millis(ms)));
        assert_eq!(counts, [40, 20, 1]);
        let set = Settings { slice: Some(Duration::from_millis(200)), ..settings };
        assert_eq!(count(&set, Duration::from_millis(1)), 2);
    }

    #[test]
    fn every_point_gets_its_slices_in_shuffled_rounds_spread_over_the_batch() {
        let visits = |seed| -> Vec<usize> {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            order(vec![(vec![0, 1], 20), (vec![2, 3], 2)], &mut rng)
                .map(|(_, point)| point)
                .collect()
        };
        let order = visits(1);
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
        assert_eq!(order, visits(1));
        assert_ne!(order, visits(2));
    }
}
