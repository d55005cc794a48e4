//! The runs that stand together on one side of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use crate::cell::Cell;
use crate::coordinates::Coordinates;
use crate::group;
use crate::host::Host;
use crate::manifest::Resolved;
use crate::metric::Metric;
use crate::parameter::Param;
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;
use crate::value::duration_text;
use crate::verdict::{DISTURBED, Verdict};

/// Runs of one label.
#[derive(Clone, Debug)]
pub struct Side<'a> {
    /// The label, or the directory of a run without one.
    pub name: String,
    /// Its runs. There is one at least, and each has a point.
    pub runs: Vec<&'a Run>,
}

/// What makes points of different runs the same. The count of clients and their way of waiting
/// follow the machines, so they take no part unless a run sweeps them.
#[derive(Clone, Debug)]
pub struct Matching {
    ignored: Vec<Param>,
}

impl Matching {
    /// For the points of these experiments.
    pub fn among<'a>(experiments: impl IntoIterator<Item = &'a Resolved>) -> Self {
        let swept: Vec<&Param> = experiments.into_iter().flat_map(|it| &it.swept).collect();
        Self {
            ignored: Param::all()
                .filter(|key| key.is_automatic() && !swept.contains(&key))
                .collect(),
        }
    }

    /// Equal for points that match.
    pub fn key(&self, at: &Coordinates) -> Vec<Cell> {
        at.without(&self.ignored).workload()
    }
}

/// One point in every run of a side that has it.
pub(super) struct Pooled<'a> {
    pub at: &'a Coordinates,
    in_runs: Vec<&'a PointSummary>,
}

impl<'a> Side<'a> {
    /// Pools runs by their labels, in order of first appearance. Each run comes with a name to use if it has none.
    pub fn group(runs: impl IntoIterator<Item = (String, &'a Run)>) -> Vec<Self> {
        let mut sides: Vec<Self> = Vec::new();
        for (name, run) in runs {
            let label = &run.manifest.label;
            match sides
                .iter_mut()
                .find(|side| label.is_some() && side.runs[0].manifest.label == *label)
            {
                Some(side) => side.runs.push(run),
                None => sides.push(Self { name: label.clone().unwrap_or(name), runs: vec![run] }),
            }
        }
        sides
    }

    /// A side for each run, whatever its label.
    pub fn each(runs: &'a [(String, Run)]) -> Vec<Self> {
        runs.iter().map(|(name, run)| Self { name: name.clone(), runs: vec![run] }).collect()
    }

    pub(super) fn points(&self, matching: &Matching) -> Vec<Pooled<'a>> {
        let points = group::in_order(self.runs.iter().flat_map(|run| &run.summary), |point| {
            matching.key(&point.at)
        });
        points.into_iter().map(|in_runs| Pooled { at: &in_runs[0].at, in_runs }).collect()
    }
}

impl Pooled<'_> {
    /// A value for each run, or else for each trial.
    pub fn values(&self, metric: Metric, by_run: bool) -> Vec<f64> {
        let points = self.in_runs.iter();
        match by_run {
            true => points.filter_map(|point| Some(point.estimate(metric)?.value)).collect(),
            false => points
                .flat_map(|point| &point.trials)
                .filter_map(|trial| trial.value(metric))
                .collect(),
        }
    }

    /// The other's value over this one's, in each repetition that has both.
    pub fn ratios_of(&self, other: &Self, metric: Metric) -> Vec<f64> {
        let theirs = other.in_runs[0].trials.iter();
        let theirs: BTreeMap<u32, f64> =
            theirs.filter_map(|trial| Some((trial.repetition, trial.value(metric)?))).collect();
        let ratio = |trial: &Trial| Some(theirs.get(&trial.repetition)? / trial.value(metric)?);
        self.in_runs[0].trials.iter().filter_map(ratio).collect()
    }

    pub fn verdict(&self, metric: Metric) -> Verdict {
        self.in_runs.iter().map(|point| point.verdict(metric)).min().unwrap_or(Verdict::Invalid)
    }

    /// Whether so many trials of a run are unsteady that its estimate is marked for it.
    pub fn is_unsteady(&self, metric: Metric) -> bool {
        self.in_runs.iter().any(|point| point.share_with(metric, Verdict::Unsteady) > DISTURBED)
    }

    pub fn kernel(&self) -> Cell {
        self.in_runs[0].kernel.clone()
    }

    pub fn is_baseline(&self) -> bool {
        self.in_runs.iter().all(|point| point.is_baseline())
    }

    pub fn is_control(&self) -> bool {
        self.in_runs[0].is_control()
    }
}

/// With the facts of the first so many `machines`.
fn facts(run: &Run, machines: usize) -> BTreeMap<String, String> {
    let manifest = &run.manifest;
    let of_host = |(place, host): (usize, &Host)| {
        let kind = if host.guest.is_some() { "guest" } else { "machine" };
        let whose = if machines == 1 { String::new() } else { format!("{kind} {}: ", place + 1) };
        host.facts().into_iter().map(move |(name, value)| (format!("{whose}{name}"), value))
    };
    let mut facts: BTreeMap<String, String> =
        manifest.hosts.iter().take(machines).enumerate().flat_map(of_host).collect();
    let (settings, versions) = (&manifest.experiment.settings, manifest.programs.iter());
    facts.extend(
        versions.filter_map(|(name, program)| Some((name.clone(), program.version.clone()?))),
    );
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

/// Each fact on which the runs disagree, with what every side has for it.
pub fn differences(sides: &[Side<'_>]) -> Vec<(String, Vec<String>)> {
    let runs = sides.iter().flat_map(|side| &side.runs);
    let machines = runs.map(|run| run.manifest.hosts.len()).min().unwrap_or(0);
    let all: Vec<Vec<BTreeMap<String, String>>> = sides
        .iter()
        .map(|side| side.runs.iter().map(|run| facts(run, machines)).collect())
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
