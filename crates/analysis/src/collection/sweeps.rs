//! The parameters that vary in a collection, within its runs or between them.

use std::collections::HashSet;

use crate::summary::PointSummary;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::{Param, Scope};
use hotcold_model::cell::Cell;
use hotcold_model::group::distinct;

use crate::collection::Group;

/// What any run swept, and then what differs between runs though none swept it.
pub fn swept(groups: &[Group], summary: &[PointSummary]) -> Vec<Param> {
    let manifests = groups.iter().flat_map(|group| &group.manifests);
    let own = manifests.flat_map(|manifest| manifest.experiment.swept.iter().copied());
    let mut swept = distinct(own);
    let count = |keys: &[Param]| {
        let cells = summary.iter().map(|point| point.at.select(keys));
        HashSet::<_>::from_iter(cells).len()
    };
    let has_several_values = |key: Param| {
        let cells = summary.iter().map(|point| point.at.get(key));
        let applies = |cell: &&Cell| key.requirement().is_none() || **cell != Cell::Missing;
        HashSet::<_>::from_iter(cells.filter(applies)).len() > 1
    };
    for key in Coordinates::params(summary.iter().map(|point| &point.at)) {
        let is_set = key.scope() != Scope::Derived && !key.is_of_method() && !key.sizes_pool();
        if is_set && !swept.contains(&key) && has_several_values(key) {
            swept.push(key);
        }
    }
    // A constant number of cold connections leaves the pool's size to follow `hot`.
    let is_sized = swept.iter().any(|key| key.sizes_pool());
    if !is_sized && count(&[Param::Connections]) > 1 && count(&[Param::Cold]) > 1 {
        swept.push(Param::Connections);
    }
    swept
}
