//! explanation.csv, and the folded stacks that other viewers read.

use std::collections::BTreeMap;
use std::path::Path;

use hotcold_analysis::explain::{Explanation, Row};
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_model::Problem;
use hotcold_model::wire::call_tree::{CallTree, Function, Space};

use crate::disk::replace;
use crate::files::{EXPLANATION, PROFILES};
use crate::rows::{columns, in_unit, number, table, text};

const COLUMNS: [&str; 10] = [
    "against",
    "section",
    "name",
    "space",
    "only_in",
    "reference_ns_per_request",
    "ns_per_request",
    "change_ns_per_request",
    "ci_low",
    "ci_high",
];

/// Writes explanation.csv.
pub fn write_explanation<'a>(
    directory: &Path,
    manifest: &Manifest,
    explanations: impl Iterator<Item = &'a Explanation<'a>>,
) -> Result<(), Problem> {
    let rows = explanations.flat_map(|all| {
        let point = all.pair.sides[1].point;
        rows(all).into_iter().map(|cells| (&point.at, point.kernel.clone(), cells))
    });
    let header = COLUMNS.map(|name| in_unit(name, manifest));
    replace(
        &directory.join(EXPLANATION),
        &table(&columns(manifest), Some(header.iter().map(String::as_str).collect()), rows),
    )
}

fn rows(all: &Explanation<'_>) -> Vec<Vec<String>> {
    let cells = |section: &str, row: Row<&str>, function: Option<&Function>| {
        let (low, high) = row.interval.unzip();
        let space = function.map_or("", |it| it.space.name());
        let only_in = function.and_then(|it| all.only_in(it)).unwrap_or("");
        let words = [all.pair.relation.name(), section, row.of, space, only_in].map(text);
        let numbers = [Some(row.ns[0]), Some(row.ns[1]), Some(row.change()), low, high];
        words
            .into_iter()
            .chain(numbers.map(|ns| number(ns.map(hotcold_analysis::explain::to_tenths))))
            .collect()
    };
    let functions = |section: &str, rows: &[Row<&Function>]| {
        Vec::from_iter(rows.iter().map(|it| cells(section, it.about(&it.of.name), Some(it.of))))
    };
    let mut rows = vec![cells("total", all.total.about(""), None)];
    rows.extend(all.calls.iter().map(|it| cells("system call", it.about(it.of.name()), None)));
    rows.extend(all.subsystems.iter().map(|it| cells("subsystem", it.about(it.of.name()), None)));
    rows.extend(functions("function", &all.functions));
    rows.extend(all.client_total.map(|it| cells("client total", it.about(""), None)));
    rows.extend(functions("client function", &all.client));
    rows
}

/// Writes each point's samples as folded stacks, with the server's and the client's apart.
pub fn write_folded(directory: &Path, run: &Run) -> Result<(), Problem> {
    let keys = run.manifest.experiment.keys();
    for (point, number) in run.summary.iter().zip(1..) {
        let phrase = point.at.phrase(&keys);
        let words = phrase.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let stem = format!("{number}-{:.100}", Vec::from_iter(words).join("-"));
        let profiles = || point.trials.iter().filter_map(|it| it.profile.as_deref());
        let server = folded(profiles().map(|it| &it.server));
        for (side, lines) in [("", server), (".client", folded(profiles().map(|it| &it.client)))] {
            if !lines.is_empty() {
                let file = directory.join(PROFILES).join(format!("{stem}{side}.folded"));
                replace(&file, lines.as_bytes())?;
            }
        }
    }
    Ok(())
}

fn folded<'a>(trees: impl Iterator<Item = &'a CallTree>) -> String {
    let frame = |function: &Function| {
        let name = function.name.replace(|c: char| c == ';' || c.is_control(), "_");
        match function.space {
            Space::User => Some(name),
            Space::SystemCall => None,
            Space::Kernel => Some(name + "_[k]"),
        }
    };
    let mut stacks: BTreeMap<String, u64> = BTreeMap::new();
    for (chain, samples) in trees.flat_map(CallTree::chains) {
        let stack = Vec::from_iter(chain.into_iter().filter_map(frame)).join(";");
        *stacks.entry(stack).or_default() += u64::from(samples);
    }
    stacks.iter().map(|(stack, samples)| format!("{stack} {samples}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_a_frame_or_a_line() {
        let frames =
            [(Space::User, "a;b\nc"), (Space::SystemCall, "read"), (Space::Kernel, "vfs_read")];
        let tree =
            CallTree::from_iter([frames.map(|(space, name)| Function::new(space, name)).into()]);
        assert_eq!(folded([&tree, &tree].into_iter()), "a_b_c;vfs_read_[k] 2\n");
    }
}
