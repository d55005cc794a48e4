//! An experiment as run.json stores it, with every point spelled out.

use std::collections::{BTreeMap, HashMap};

use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::figure::Figure;
use hotcold_experiment::file::secrets::Secrets;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::file::{Command, Experiment, Settings, list};
use hotcold_experiment::parameter::Param;
use hotcold_experiment::plan::Plan;
use hotcold_model::catalogue::CONTROL;
use hotcold_model::cell::Cell;
use hotcold_model::secret;
use hotcold_model::wire::host::Host;
use serde::{Deserialize, Serialize};

/// An experiment with its overrides applied and its sweeps expanded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExperimentRecord {
    /// The built-in name, or the file's name without its extension.
    pub name: String,
    /// Its settings.
    #[serde(flatten)]
    pub settings: Settings,
    /// The keys and typed values that turn a point into its baseline.
    pub baseline: BTreeMap<Param, String>,
    /// The baseline in words: `epoll`, or `0 cold`.
    pub baseline_phrase: String,
    /// The parameters that take more than one value.
    pub swept: Vec<Param>,
    /// The command line of each `[server.NAME]`.
    pub servers: BTreeMap<String, Vec<String>>,
    /// The address of each `[server.NAME]` that was running already.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub running: BTreeMap<String, String>,
    /// The command line of each `[tool.NAME]`.
    pub generators: BTreeMap<String, Vec<String>>,
    /// The figures that it asks for.
    pub figures: Vec<Figure>,
    /// The file's text, without its comments and secrets.
    pub source: String,
    /// Each `--set`.
    pub overrides: Vec<String>,
    /// Every point.
    pub points: Vec<Coordinates>,
    /// For each point, the index of its baseline among the points, as the plan decided it. Runs
    /// stored by the first release lack this field. For those, only points that are their own
    /// baseline get an index.
    #[serde(default)]
    pub baselines: Vec<Option<usize>>,
}

impl ExperimentRecord {
    /// Builds the record. Every point is listed once for each of `servers`, which is either one
    /// machine or several guests.
    pub fn new(source: Source, experiment: &Experiment, plan: &Plan, servers: &[&Host]) -> Self {
        let points = |host: &&Host| -> Vec<Coordinates> {
            plan.points.iter().map(|planned| Coordinates::on(&planned.point, host)).collect()
        };
        let baselines = |server: usize| {
            plan.points.iter().map(move |it| Some(server * plan.points.len() + it.baseline))
        };
        let words = |commands: &BTreeMap<String, Command>| {
            commands.iter().map(|(name, command)| (name.clone(), command.words.clone())).collect()
        };
        let mut record = Self {
            name: source.name,
            settings: experiment.settings.clone(),
            baseline: plan.baseline.clone(),
            baseline_phrase: plan.baseline_phrase.clone(),
            swept: plan
                .swept
                .iter()
                .copied()
                .chain((servers.len() > 1).then_some(Param::Guest))
                .collect(),
            servers: words(&experiment.servers),
            running: experiment
                .running
                .iter()
                .map(|(name, it)| (name.clone(), it.spec.address.clone()))
                .collect(),
            generators: words(&experiment.generators),
            figures: experiment.figures.clone(),
            source: source.text,
            overrides: source.overrides,
            points: servers.iter().flat_map(points).collect(),
            baselines: (0..servers.len()).flat_map(baselines).collect(),
        };
        record.hide(&experiment.secrets());
        record
    }

    /// Takes the secrets out of a record that an earlier release stored with them. Its points then
    /// match those of a new run.
    pub fn migrate(&mut self) {
        let params = Coordinates::params(&self.points).into_iter();
        let params =
            Vec::from_iter(params.filter(|it| it.may_be_secret() && *it != Param::Headers));
        let cells =
            self.points.iter().flat_map(|at| params.iter().map(|param| (*param, at.get(*param))));
        let values = Vec::from_iter(
            cells
                .filter(|it| *it.1 != Cell::Missing)
                .map(|(param, cell)| (param, cell.to_string())),
        );
        let commands = self.servers.values().chain(self.generators.values()).cloned().collect();
        let secrets =
            Secrets::new(commands, values.iter().map(|(param, typed)| (*param, typed.as_str())));
        let alias = |param: Param, cell: &Cell| {
            secrets.alias(param, &cell.to_string()).map(|it| it.as_str().into())
        };
        self.points.iter_mut().for_each(|at| *at = at.replacing(alias));
        for (param, typed) in &mut self.baseline {
            if let Some(alias) = secrets.alias(*param, typed) {
                *typed = alias.clone();
            }
        }
        if let Some(first) = self.baselines.iter().flatten().find_map(|it| self.points.get(*it))
            && self.baseline.values().any(|typed| secret::is_hidden(typed))
        {
            self.baseline_phrase = first.phrase(&Vec::from_iter(self.baseline.keys().copied()));
        }

        self.hide(&secrets);
    }

    fn hide(&mut self, secrets: &Secrets) {
        Source { text: self.source, overrides: self.overrides, .. } =
            secrets.source(&self.source());
        let commands = self.servers.values_mut().chain(self.generators.values_mut());
        commands.for_each(|words| *words = secret::in_command(words));
        // A figure may name a point by its secret.
        if secret::is_hidden(&self.source)
            && let Ok(figures) = Experiment::figures_in(&self.source)
        {
            self.figures = figures;
        }
    }

    /// The experiment as it was given.
    pub fn source(&self) -> Source {
        Source {
            name: self.name.clone(),
            path: format!("{}.toml", self.name),
            // Earlier releases had this name for the table too.
            text: self.source.replace("[generator.", "[tool."),
            overrides: self.overrides.iter().map(|it| list::as_stored(it)).collect(),
        }
    }

    /// The baseline of each point that is not its own.
    pub fn baselines_by_point(&self) -> HashMap<Coordinates, Coordinates> {
        let pairs = self
            .points
            .iter()
            .zip(&self.baselines)
            .filter_map(|(at, index)| Some((at, self.points.get((*index)?)?)));
        pairs
            .filter(|(at, baseline)| at != baseline)
            .map(|(at, baseline)| (at.clone(), baseline.clone()))
            .collect()
    }

    /// The name of a point's server: its backend, or the one that a control copies.
    pub fn server_of(&self, at: &Coordinates) -> String {
        let backend = at.get(Param::Backend).to_string();
        let index = self.points.iter().position(|it| it == at).filter(|_| backend == CONTROL);
        let baseline = index.and_then(|index| self.points.get((*self.baselines.get(index)?)?));
        baseline.map_or(backend, |it| it.get(Param::Backend).to_string())
    }

    /// The parameters that tell its points apart, `backend` first.
    pub fn keys(&self) -> Vec<Param> {
        [vec![Param::Backend], self.swept_beside_backend()].concat()
    }

    /// The swept parameters other than `backend`.
    pub fn swept_beside_backend(&self) -> Vec<Param> {
        self.swept.iter().copied().filter(|key| *key != Param::Backend).collect()
    }
}
