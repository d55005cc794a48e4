//! The facts in which the sides of a comparison differ.

use std::collections::{BTreeMap, BTreeSet};

use hotcold_analysis::comparison::Side;
use hotcold_analysis::manifest::Manifest;
use hotcold_experiment::parameter::Param;
use hotcold_model::value::duration_text;
use hotcold_model::wire::host::Host;

/// A run's settings and versions, and the facts about its first `machines` hosts.
pub(crate) fn facts(manifest: &Manifest, machines: usize) -> BTreeMap<String, String> {
    let of_host = |(index, host): (usize, &Host)| {
        let kind = if host.guest.is_some() { "guest" } else { "machine" };
        let whose = if machines == 1 { String::new() } else { format!("{kind} {}: ", index + 1) };
        host.facts().into_iter().map(move |(name, value)| (format!("{whose}{name}"), value))
    };
    let mut facts: BTreeMap<String, String> =
        manifest.hosts.iter().take(machines).enumerate().flat_map(of_host).collect();
    let (settings, versions) = (&manifest.experiment.settings, manifest.programs.iter());
    facts.extend(
        versions.filter_map(|(name, program)| Some((name.clone(), program.version.clone()?))),
    );
    let own = manifest.programs.iter().filter(|(_, program)| !program.sha256.is_empty());
    facts.extend(own.map(|(name, program)| {
        let digests = Vec::from_iter(program.sha256.iter().map(|digest| format!("{digest:.12}")));
        (format!("build of {name}"), digests.join("+"))
    }));
    let commands = manifest.experiment.servers.iter().chain(&manifest.experiment.generators);
    facts.extend(commands.map(|(name, words)| (name.clone(), words.join(" "))));
    let clients =
        manifest.experiment.points.iter().filter_map(|at| at.get(Param::ClientWorkers).number());
    facts.extend(clients.reduce(f64::max).map(|most| ("client workers".into(), most.to_string())));
    let waits = manifest.experiment.points.iter().map(|at| at.get(Param::ClientWait).to_string());
    let waits: BTreeSet<String> = waits.filter(|wait| !wait.is_empty()).collect();
    facts.insert("client_wait".into(), Vec::from_iter(waits).join(" and "));
    facts.insert("method".into(), manifest.method.to_string());
    facts.insert("machines".into(), manifest.hosts.len().to_string());
    facts.insert("hotcold build".into(), manifest.build.to_string());
    facts.insert("duration".into(), duration_text(settings.duration));
    facts.insert("slice".into(), settings.slice.map_or_else(|| "auto".into(), duration_text));
    facts
}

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
