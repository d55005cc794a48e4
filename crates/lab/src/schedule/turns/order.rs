//! The order of the turns in a session.

use hotcold_model::group;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

/// A point in a group that gets `count` turns, each with `in_a_row` slices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share<P, R> {
    /// The point.
    pub point: P,
    /// Its rig.
    pub rig: R,
    /// Its turns.
    pub count: u32,
    /// The slices in each turn.
    pub in_a_row: u32,
}

/// Yields every turn of a session. A turn is the slices that one rig gets in a row, after one
/// warm-up.
///
/// A round gives a turn to each rig, in shuffled order, except that the rig which is still warm goes
/// first. A turn takes the rig's points in order of `rate`, ascending or descending at random.
pub fn order<P: Copy, R: Copy + Ord + std::hash::Hash>(
    mut shares: Vec<Share<P, R>>,
    rate: impl Fn(P) -> f64,
    rng: &mut impl Rng,
) -> impl Iterator<Item = Vec<Share<P, R>>> {
    shares.sort_by(|a, b| rate(a.point).total_cmp(&rate(b.point)));
    let rounds = u64::from(shares.iter().map(|share| share.count).max().unwrap_or(0));
    let mut warm = None;
    (0..rounds).flat_map(move |round| {
        // A group with fewer turns than there are rounds skips some rounds, evenly spaced.
        let is_due = |share: &Share<P, R>| {
            let due_after = |done: u64| (done * u64::from(share.count) + rounds / 2) / rounds;
            due_after(round + 1) > due_after(round)
        };
        let mut turns = group::in_order(shares.iter().copied().filter(is_due), |it| it.rig);
        // Sort before shuffling, so that the rigs' order depends on the seed and not on measured
        // rates.
        turns.sort_by_key(|turn| turn[0].rig);
        turns.shuffle(rng);
        turns.sort_by_key(|turn| Some(turn[0].rig) != warm);
        warm = turns.last().map(|turn| turn[0].rig).or(warm);
        if rng.random() {
            turns.iter_mut().for_each(|turn| turn.reverse());
        }
        turns
    })
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn a_round_begins_with_the_rig_that_is_still_warm() {
        let order = turns(&[([0, 1], 20)], 1).concat();
        assert!(order[1..39].chunks(2).all(|pair| pair[0] == pair[1]), "{order:?}");
    }

    /// Each group is given as its points and its slice count. A point's last digit is its rig.
    fn turns(groups: &[([u32; 2], u32)], seed: u64) -> Vec<Vec<u32>> {
        let group = |(points, count): &([u32; 2], u32)| {
            points.map(|point| Share { point, rig: point % 10, count: *count, in_a_row: 1 })
        };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let turns = order(groups.iter().flat_map(group).collect(), f64::from, &mut rng);
        turns.map(|turn| turn.iter().map(|slice| slice.point).collect()).collect()
    }

    #[test]
    fn every_point_gets_its_slices_in_shuffled_rounds_spread_over_the_session() {
        let turns = |seed| turns(&[([0, 1], 20), ([2, 3], 2)], seed).concat();
        let order = turns(1);
        assert_eq!(
            [0, 1, 2, 3].map(|point| order.iter().filter(|each| **each == point).count()),
            [20, 20, 2, 2]
        );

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
