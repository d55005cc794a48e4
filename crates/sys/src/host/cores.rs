//! The order in which workers are given cores.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Where a logical core sits.
#[derive(Clone, Copy)]
pub struct CoreLocation {
    pub package: u64,
    /// Its NUMA node, where the system has them.
    pub node: Option<u32>,
    pub physical_core: u64,
    /// Its top frequency, which tells the fast cores of a hybrid processor from the slow ones.
    pub top_khz: u64,
}

impl CoreLocation {
    /// Equal for the threads of one physical core, even if they report different frequencies.
    fn place(&self) -> (u64, u64) {
        (self.package, self.physical_core)
    }
}

/// How many physical cores these logical ones belong to.
pub fn count_physical(allowed: &[usize], location_of: impl Fn(usize) -> CoreLocation) -> usize {
    allowed.iter().map(|core| location_of(*core).place()).collect::<BTreeSet<_>>().len()
}

/// These logical cores by their NUMA node.
pub fn by_node(
    allowed: &[usize],
    location_of: impl Fn(usize) -> CoreLocation,
) -> BTreeMap<u32, Vec<usize>> {
    let mut nodes: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (node, core) in allowed.iter().filter_map(|it| Some((location_of(*it).node?, *it))) {
        nodes.entry(node).or_default().push(core);
    }
    nodes
}

/// Orders the cores from best to worst. It fills one NUMA node and one package after another, and
/// prefers fast cores. Among equals it prefers high numbers, because core 0 takes most interrupts.
///
/// Sibling threads slow each other down, so only one thread of each physical core is listed, unless
/// there is only one physical core.
pub fn order_cores(allowed: &[usize], location_of: impl Fn(usize) -> CoreLocation) -> Vec<usize> {
    let mut locations: Vec<(usize, CoreLocation)> =
        allowed.iter().map(|core| (*core, location_of(*core))).collect();
    let Some(&(_, home)) =
        locations.iter().max_by_key(|(core, location)| (location.top_khz, *core))
    else {
        return Vec::new();
    };
    locations.sort_by_key(|(core, location)| {
        let package = (location.package == home.package, location.package);
        Reverse((package, location.node == home.node, location.node, location.top_khz, *core))
    });
    let is_alone = locations.iter().all(|(_, location)| location.place() == home.place());
    let mut taken = BTreeSet::new();
    locations.retain(|(_, location)| is_alone || taken.insert(location.place()));
    locations.into_iter().map(|(core, _)| core).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_avoid_sibling_threads_and_other_packages() {
        let location = |core: usize| CoreLocation {
            package: core as u64 % 8 / 4,
            node: None,
            physical_core: core as u64 / 2,
            top_khz: 0,
        };
        let order = |allowed: &[usize]| order_cores(allowed, location);
        assert_eq!(order(&[0, 1, 2, 3, 4, 5, 6, 7, 8]), [8, 3, 1, 7, 5]);
        assert_eq!(order(&[0, 1]), [1, 0]);
        assert_eq!(order(&[3]), [3]);
        assert!(order(&[]).is_empty());
    }

    #[test]
    fn threads_that_report_different_frequencies_are_still_one_core() {
        let location = |core: usize| CoreLocation {
            package: 0,
            node: None,
            physical_core: core as u64 / 2,
            top_khz: 3_000_000 + core as u64,
        };
        assert_eq!(order_cores(&[0, 1, 2, 3], location), [3, 1]);
        assert_eq!((count_physical(&[0, 1], location), count_physical(&[1, 2], location)), (1, 2));
    }
}
