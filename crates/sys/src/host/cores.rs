//! The order in which workers are given cores.

use std::cmp::Reverse;

/// Where a logical core sits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub package: u64,
    pub physical_core: u64,
    /// Its top frequency, which tells the fast cores of a hybrid processor from the slow ones.
    pub top_khz: u64,
}

/// Prefers fast cores, then late ones, because core 0 takes most interrupts, and keeps to one
/// package while it can. Sibling threads slow each other, so each physical core counts once,
/// unless there is only one.
pub fn order_cores(allowed: &[usize], place_of: impl Fn(usize) -> Place) -> Vec<usize> {
    let mut places: Vec<(usize, Place)> =
        allowed.iter().map(|core| (*core, place_of(*core))).collect();
    let Some(&(_, home)) = places.iter().max_by_key(|(core, place)| (place.top_khz, *core)) else {
        return Vec::new();
    };
    places.sort_by_key(|(core, place)| {
        Reverse((place.package == home.package, place.top_khz, *core))
    });
    let is_alone = places.iter().all(|(_, place)| *place == home);
    let is_first = |index: &usize| {
        is_alone || places[..*index].iter().all(|(_, place)| *place != places[*index].1)
    };
    (0..places.len()).filter(is_first).map(|index| places[index].0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_avoid_sibling_threads_and_other_packages() {
        let place = |core: usize| Place {
            package: core as u64 % 8 / 4,
            physical_core: core as u64 / 2,
            top_khz: 0,
        };
        let order = |allowed: &[usize]| order_cores(allowed, place);
        assert_eq!(order(&[0, 1, 2, 3, 4, 5, 6, 7, 8]), [8, 3, 1, 7, 5]);
        assert_eq!(order(&[0, 1]), [1, 0]);
        assert_eq!(order(&[3]), [3]);
        assert!(order(&[]).is_empty());
    }
}
