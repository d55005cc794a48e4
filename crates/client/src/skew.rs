//! Uneven activity: some connections are picked far more often than others.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Zipf;
use rand_xoshiro::Xoshiro256PlusPlus;

/// How often a slot draws before it gives up and keeps its connection, if the draws are taken.
const SKEWED_DRAWS: usize = 8;

/// Picks connections by a Zipf law over a fixed, random ranking.
pub struct Skew {
    ranks: Zipf<f64>,
    by_rank: Vec<u32>,
    is_hot: Vec<bool>,
}

impl Skew {
    pub fn new(
        exponent: f64,
        connections: u32,
        hot: &[u32],
        rng: &mut Xoshiro256PlusPlus,
    ) -> Option<Self> {
        let ranks = Zipf::new(connections.into(), exponent).ok().filter(|_| exponent > 0.0)?;
        let (mut by_rank, mut is_hot) =
            (Vec::from_iter(0..connections), vec![false; connections as usize]);
        by_rank.shuffle(rng);
        hot.iter().for_each(|connection| is_hot[*connection as usize] = true);
        Some(Self { ranks, by_rank, is_hot })
    }

    /// The connection that follows `current`, which may be the same again.
    pub fn after(
        &mut self,
        current: u32,
        rng: &mut Xoshiro256PlusPlus,
        is_busy: impl Fn(u32) -> bool,
    ) -> u32 {
        let draws = (0..SKEWED_DRAWS).map(|_| self.by_rank[rng.sample(self.ranks) as usize - 1]);
        let is_free = |it: &u32| *it == current || !(self.is_hot[*it as usize] || is_busy(*it));
        let next = { draws }.find(is_free).unwrap_or(current);
        self.is_hot[current as usize] = false;
        self.is_hot[next as usize] = true;
        next
    }
}
