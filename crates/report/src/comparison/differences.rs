//! The facts in which the sides of a comparison differ.

use std::collections::{BTreeMap, BTreeSet};

use hotcold_analysis::collection::facts;
use hotcold_analysis::comparison::Side;

/// Each fact that differs between the runs, with its value on every side.
pub fn differences(sides: &[Side<'_>]) -> Vec<(String, Vec<String>)> {
    let runs = sides.iter().flat_map(|side| &side.runs);
    let machines = runs.map(|run| run.manifest.hosts.len()).min().unwrap_or(0);
    let all: Vec<Vec<BTreeMap<String, String>>> = sides
        .iter()
        .map(|side| side.runs.iter().map(|run| facts(&run.manifest, machines)).collect())
        .collect();
    let names: BTreeSet<&String> = all.iter().flatten().flat_map(BTreeMap::keys).collect();
    let difference = |name: &String| {
        let of_side = |runs: &'_ Vec<BTreeMap<String, String>>| -> BTreeSet<String> {
            runs.iter()
                .map(|facts| facts.get(name).cloned().unwrap_or_else(|| "-".into()))
                .collect()
        };
        let values: Vec<BTreeSet<String>> = all.iter().map(of_side).collect();
        let differ = values.iter().flatten().collect::<BTreeSet<_>>().len() > 1;
        differ.then(|| {
            (
                name.clone(),
                values.into_iter().map(|side| Vec::from_iter(side).join(" and ")).collect(),
            )
        })
    };
    names.into_iter().filter_map(difference).collect()
}
