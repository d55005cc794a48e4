//! Grouping that keeps the order of the experiment.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

/// Groups items by key, in order of first appearance. No group is empty.
pub fn in_order<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut indices, mut groups) = (HashMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let index = *indices.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(item);
    }
    groups
}

/// The distinct items, in order of first appearance.
pub fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
