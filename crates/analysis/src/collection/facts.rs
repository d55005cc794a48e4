//! The facts about a run that can differ from those of another.

use std::collections::{BTreeMap, BTreeSet};

use crate::manifest::Manifest;
use hotcold_experiment::parameter::Param;
use hotcold_model::value::duration_text;
use hotcold_model::wire::host::Host;
use hotcold_model::{Problem, text};

use crate::collection::Group;

/// The facts that a reader looks for first.
const FOREMOST: [&str; 7] =
    ["experiment", "kernel", "kernel options", "processor", "cores", "method", "hotcold build"];

/// A run's settings and versions, and the facts about its first `machines` hosts.
pub fn facts(manifest: &Manifest, machines: usize) -> BTreeMap<String, String> {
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
    let emulations = manifest.programs.iter().filter_map(|(name, program)| {
        Some((format!("mechanism under {name}"), program.emulated_over.clone()?))
    });
    facts.extend(emulations);
    let own = manifest.programs.iter().filter(|(_, program)| !program.sha256.is_empty());
    facts.extend(own.map(|(name, program)| {
        let digests = Vec::from_iter(program.sha256.iter().map(|digest| format!("{digest:.12}")));
        (format!("build of {name}"), digests.join("+"))
    }));
    for (name, files) in &manifest.files {
        let file = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        facts.extend(
            files.iter().map(|(path, digest)| {
                (format!("{} of {name}", file(path)), format!("{digest:.12}"))
            }),
        );
    }
    facts.extend(manifest.experiment.running.clone());
    let commands = manifest.experiment.servers.iter().chain(&manifest.experiment.generators);
    facts.extend(commands.map(|(name, words)| (name.clone(), words.join(" "))));
    let clients =
        manifest.experiment.points.iter().filter_map(|at| at.get(Param::ClientWorkers).number());
    facts.extend(clients.reduce(f64::max).map(|most| ("client workers".into(), most.to_string())));
    for key in [Param::ClientWait, Param::ClientEngine] {
        facts.insert(key.column().into(), values(manifest, key));
    }
    facts.insert("method".into(), manifest.method.to_string());
    facts.insert("machines".into(), manifest.hosts.len().to_string());
    facts.insert("hotcold build".into(), manifest.build.to_string());
    facts.insert("duration".into(), duration_text(settings.duration));
    facts.insert("slice".into(), settings.slice.map_or_else(|| "auto".into(), duration_text));
    facts
}

/// The values that a run gave a parameter, in words. Empty if it applied to no point.
fn values(manifest: &Manifest, key: Param) -> String {
    let values = manifest.experiment.points.iter().map(|at| at.get(key).to_string());
    let values: BTreeSet<String> = values.filter(|value| !value.is_empty()).collect();
    Vec::from_iter(values).join(" and ")
}

/// Sorts the facts that matter most to the front, and the many mitigations to the back.
pub fn importance(fact: &str) -> usize {
    let name = fact.rsplit(": ").next().unwrap_or(fact);
    let rank = FOREMOST.iter().position(|it| *it == name);
    rank.unwrap_or(FOREMOST.len() + usize::from(name.starts_with("mitigation")))
}

/// Warns if runs that share a label, and so are pooled, were not measured alike.
pub(crate) fn about_mixture(group: &Group) -> Option<Problem> {
    let others = group.manifests.get(1..).filter(|others| !others.is_empty())?;
    let mut known = facts(group.manifest(), group.manifest().hosts.len());
    let mut differing = BTreeSet::new();
    for (name, value) in others.iter().flat_map(|it| facts(it, it.hosts.len())) {
        let is_harmless = matches!(&*name, "duration" | "slice");
        if !is_harmless && *known.entry(name.clone()).or_insert_with(|| value.clone()) != value {
            differing.insert((importance(&name), name));
        }
    }
    let differing = Vec::from_iter(differing.into_iter().map(|(_, name)| name));
    let cause = format!(
        "{} are pooled as `{}`, although they differ in {}",
        text::listed_at_most(&group.directories, 4),
        group.label,
        text::listed_at_most(&differing, 4)
    );
    (!differing.is_empty()).then(|| Problem::new(cause, "Different labels would keep them apart."))
}

/// Warns if runs stand side by side whose clients had different engines, unless a run swept those.
pub(crate) fn about_engines(groups: &[Group], swept: &[Param]) -> Option<Problem> {
    let engines = groups.iter().map(|it| (&it.label, values(it.manifest(), Param::ClientEngine)));
    let mut known = engines.filter(|(_, engine)| !engine.is_empty());
    let (first, ours) = known.next().filter(|_| !swept.contains(&Param::ClientEngine))?;
    let (other, theirs) = known.find(|(_, theirs)| *theirs != ours)?;
    Some(Problem::new(
        format!("`{first}` used the client engine {ours}, but `{other}` used {theirs}"),
        "The engine can change a fast server's results. Give every run the same `client_engine`.",
    ))
}
