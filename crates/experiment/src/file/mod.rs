//! An experiment as its author wrote it: settings, sweeps, cases and figures.

mod appearance;
mod figures;
mod headers;
pub mod list;
mod masking;
pub(crate) mod node;
mod programs;
mod scripts;
pub mod secrets;
mod settings;
pub mod source;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use figures::FIGURE_KEYS;
use hotcold_model::secret::HIDDEN;
use hotcold_model::template::Template;
use hotcold_model::{Problem, placeholder};
pub use masking::{masked, masked_override};
use node::Node;
pub use programs::{Command, RunningServer, SERVER_KEYS};
pub use scripts::{OwnScript, SCRIPT_KEYS, TEXT_KEYS};
use secrets::Secrets;
pub use settings::{SETTINGS, SHORTEST_INTERVAL, Setting, Settings};
use source::{Mistake, Origin, SourceText};

use crate::figure::Figure;
use crate::parameter::named::{self, SYSCTL, VARIABLE, canonical};
use crate::parameter::{Param, Point};

/// The largest experiment file.
pub const MAX_SOURCE_BYTES: usize = 1 << 20;

const SECTIONS: [&str; 8] =
    ["baseline", "figure", "case", "server", "tool", "script", SYSCTL, VARIABLE];

/// The most sysctls and variables in one experiment.
const MAX_NAMED: usize = 100;

/// One parameter with the values to try.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The parameter.
    pub parameter: Param,
    /// Its values, each of which parses. Never empty.
    pub values: Vec<SourceText>,
}

/// An experiment in which every value parses. [`crate::plan::Plan`] checks how they combine.
#[derive(Clone, Debug, Default)]
pub struct Experiment {
    /// The settings.
    pub settings: Settings,
    /// The keys of those that are not left at their defaults.
    pub given: HashSet<&'static str>,
    /// The values that turn a point into its baseline, one per parameter. Empty for the default
    /// baseline.
    pub baseline: Vec<Sweep>,
    /// The sweeps that all cases share.
    pub sweeps: Vec<Sweep>,
    /// Each case's own sweeps, which replace shared sweeps of the same parameters.
    pub cases: Vec<Vec<Sweep>>,
    /// The figures.
    pub figures: Vec<Figure>,
    /// The user's own servers, each with its command line.
    pub servers: BTreeMap<String, Command>,
    /// The servers that are running already.
    pub running: BTreeMap<String, RunningServer>,
    /// The user's own load tools.
    pub generators: BTreeMap<String, Command>,
    /// The user's own protocols.
    pub scripts: BTreeMap<String, OwnScript>,
    /// The content of each `body_file`, which the caller has to read.
    pub bodies: BTreeMap<String, Template>,
}

impl Experiment {
    /// Reads an experiment file and applies each `KEY=VALUE` of `overrides`.
    pub fn parse(source: &str, overrides: &[String]) -> Result<Self, Mistake> {
        let mut experiment = Self::default();
        for (key, node) in Node::parse(source)?.entries()? {
            match key.text.as_str() {
                "case" => {
                    experiment.cases =
                        node.tables()?.into_iter().map(sweeps).collect::<Result<_, _>>()?
                }
                "figure" => experiment.figures = figures::read(node)?,
                "server" => (experiment.servers, experiment.running) = programs::servers(node)?,
                "script" => experiment.scripts = scripts::read(node)?,
                "tool" => experiment.generators = programs::tools(node)?,
                "generator" if node.is_table() => {
                    return Err(
                        node.mistake("`generator` names a load tool", "define one as [tool.NAME]")
                    );
                }
                "baseline" if node.is_table() => experiment.baseline = baseline(node)?,
                _ => {
                    if let Some(sweep) = experiment.assign(&key, node)? {
                        add(&mut experiment.sweeps, sweep)?;
                    }
                }
            }
        }
        experiment.use_own_generators();
        overrides.iter().try_for_each(|assignment| experiment.apply(assignment))?;
        if let Some(sweep) = experiment.baseline.iter().find(|it| it.parameter == Param::Headers) {
            let cause = "`headers` cannot be part of the baseline";
            return Err(sweep.values[0]
                .origin
                .blame(Problem::new(cause, "choose it by another key")));
        }
        experiment.check_named().map(|()| experiment)
    }

    /// Only the figures of an experiment file.
    pub fn figures_in(source: &str) -> Result<Vec<Figure>, Mistake> {
        let root = Node::parse(source)?;
        let found = root.entries()?.into_iter().find(|(key, _)| key.text == "figure");
        found.map_or(Ok(Vec::new()), |(_, node)| figures::read(node))
    }

    /// What its secrets are stored as.
    pub fn secrets(&self) -> Secrets {
        let commands = self.servers.values().chain(self.generators.values());
        let values = self
            .all_sweeps()
            .flat_map(|sweep| sweep.values.iter().map(|it| (sweep.parameter, it.text.as_str())));
        let mut secrets = Secrets::new(commands.map(|it| it.words.clone()).collect(), values);
        secrets.spoken.extend(self.scripts.values().flat_map(|it| it.script.secrets()));
        secrets
    }

    /// Refuses an experiment that still lacks a part which a run did not store.
    pub fn check_whole(&self) -> Result<(), Mistake> {
        let values = self.all_sweeps().flat_map(|it| &it.values).map(|it| (&it.text, &it.origin));
        let commands = self.servers.values().chain(self.generators.values());
        let words = commands.flat_map(|it| it.words.iter().map(|word| (word, &it.origin)));
        let texts = values.chain(words).filter(|it| secrets::is_incomplete(it.0)).map(|it| it.1);
        let scripts = self.scripts.values().filter(|it| it.is_incomplete).map(|it| &it.origin);
        texts.chain(scripts).next().map_or(Ok(()), |origin| {
            let remedy = match origin {
                Origin::Override(_) => "give that `--set` again",
                _ => "name the experiment's own file",
            };
            Err(origin.blame(Problem::new(
                "the run did not store this, because it may be secret",
                remedy,
            )))
        })
    }

    /// Whether it has a variable with this name.
    pub fn has_variable(&self, name: &str) -> bool {
        self.all_sweeps()
            .any(|it| matches!(it.parameter, Param::Variable(_)) && it.parameter.label() == name)
    }

    /// Every sweep: the shared ones, those of the cases, and the baseline's values.
    pub fn all_sweeps(&self) -> impl Iterator<Item = &Sweep> {
        self.sweeps.iter().chain(self.cases.iter().flatten()).chain(&self.baseline)
    }

    /// Like [`Self::all_sweeps`].
    pub fn all_sweeps_mut(&mut self) -> impl Iterator<Item = &mut Sweep> {
        self.sweeps.iter_mut().chain(self.cases.iter_mut().flatten()).chain(&mut self.baseline)
    }

    /// Refuses variables that no command uses, and values that the CSV files could not tell apart.
    fn check_named(&self) -> Result<(), Mistake> {
        let mut seen: HashMap<Param, HashMap<String, &str>> = HashMap::new();
        for Sweep { parameter, values } in self.all_sweeps().filter(|it| it.parameter.is_named()) {
            let (name, origin) = (parameter.label(), &values[0].origin);
            let mut commands = self.servers.values().chain(self.generators.values());
            let is_variable = matches!(parameter, Param::Variable(_));
            if !is_variable || !commands.any(|it| placeholder::uses(&it.words, name)) {
                let unused = is_variable.then(|| {
                    let remedy = format!(
                        "put {{{name}}} in the command of a [server.NAME] or a [tool.NAME]"
                    );
                    Problem::new(format!("no command uses the variable `{name}`"), remedy)
                });
                node::in_wrong_section(name)
                    .or(unused)
                    .map_or(Ok(()), |it| Err(origin.blame(it)))?;
            }
            if seen.len() == MAX_NAMED && !seen.contains_key(parameter) {
                let cause = format!("there are more than {MAX_NAMED} sysctls and variables");
                return Err(origin.blame(Problem::new(cause, "use fewer")));
            }
            let spellings = seen.entry(*parameter).or_default();
            for value in values.iter().filter(|_| is_variable) {
                let stored = named::cell(value.text.trim()).to_string();
                let first = *spellings.entry(stored).or_insert(&value.text);
                if first != value.text {
                    let [ours, theirs] = [&*value.text, first].map(|it| parameter.hide(it));
                    let cause = format!("the results could not tell {ours:?} from {theirs:?}");
                    return Err(value.origin.blame(Problem::new(cause, "write both alike")));
                }
            }
        }
        Ok(())
    }

    /// A file that defines its own load tools sweeps all of them, unless it sets `generator`.
    fn use_own_generators(&mut self) {
        let parameter = Param::Generator;
        let mut sweeps = self.cases.iter().flatten().chain(&self.sweeps);
        let chosen = sweeps.any(|sweep| sweep.parameter.replaces(parameter));
        if !chosen && !self.generators.is_empty() {
            let name = |(name, command): (&String, &Command)| SourceText {
                text: name.clone(),
                origin: command.origin.clone(),
            };
            self.sweeps
                .push(Sweep { parameter, values: self.generators.iter().map(name).collect() });
        }
    }

    /// Stores a setting or a baseline. For a parameter, returns its sweep for the caller to add.
    fn assign(&mut self, key: &SourceText, node: &Node) -> Result<Option<Sweep>, Mistake> {
        if let Some(parameter) = key.read(Param::find)? {
            return sweep(parameter, node).map(Some);
        }
        if let Some(setting) = SETTINGS.iter().find(|setting| setting.key == key.text) {
            let set = |typed: &str| {
                (setting.set)(&mut self.settings, typed).map_err(|p| p.within(setting.key))
            };
            node.value()?.read(set)?;
            self.given.insert(setting.key);
        } else if key.text == "baseline" {
            self.baseline = baseline(&Node::baseline(node.value()?))?;
        } else {
            let named = self
                .all_sweeps()
                .map(|it| it.parameter)
                .find(|it| it.is_named() && it.label() == key.text);
            let whole = named
                .map(|it| it.to_string())
                .or(key.text.starts_with("net.").then(|| format!("{SYSCTL}.{}", key.text)));
            if let Some(whole) = whole {
                let problem = Problem::new(
                    format!("unknown key `{}`", key.text),
                    format!("did you mean `{whole}`?"),
                );
                return Err(key.origin.blame(problem));
            }
            let settings = SETTINGS.iter().map(|setting| setting.key);
            let known =
                Param::settable().map(|parameter| parameter.key()).chain(settings).chain(SECTIONS);
            let mut seen = HashSet::new();
            let known = known.filter(|known| *known != key.text && seen.insert(*known));
            return Err(key.origin.blame(Problem::unknown("key", &key.text, known)));
        }
        Ok(None)
    }

    /// Applies one `--set`, which overrides the file everywhere, including in the cases.
    fn apply(&mut self, assignment: &str) -> Result<(), Mistake> {
        let origin = Origin::Override(assignment.to_owned());
        let (key, text) =
            assignment.split_once('=').filter(|(key, _)| !key.contains(':')).ok_or_else(|| {
                origin.blame(Problem::new(
                    "a value is missing",
                    "write KEY=VALUE, as in `--set hot=1%,5%`",
                ))
            })?;
        let key = SourceText { text: canonical(key), origin: origin.clone() };
        let node = Node::from_override(text, key.read(Param::find)?, &origin)?;
        if let Some(sweep) = self.assign(&key, &node)? {
            for sweeps in self.cases.iter_mut().chain([&mut self.sweeps]) {
                sweeps.retain(|other| !sweep.parameter.replaces(other.parameter));
            }
            self.sweeps.push(sweep);
        }
        Ok(())
    }
}

/// The value of `server_threads` that stands for a sweep up to the cores of the server's host.
const UP_TO_CORES: &str = "1..cores";

pub(crate) fn is_up_to_cores(parameter: Param, value: &SourceText) -> bool {
    parameter == Param::ServerThreads
        && value.text.replace(' ', "").eq_ignore_ascii_case(UP_TO_CORES)
}

fn sweep(parameter: Param, node: &Node) -> Result<Sweep, Mistake> {
    if parameter == Param::Headers {
        return headers::read(node);
    }
    let (mut values, mut scratch) = (node.values()?, Point::default());
    // Statuses are a set, so a list of them is no sweep.
    if parameter == Param::Status {
        let text = Vec::from_iter(values.iter().map(|it| it.text.as_str())).join(" ");
        values = vec![SourceText { text, ..values.swap_remove(0) }];
    }
    for value in values.iter().filter(|value| !is_up_to_cores(parameter, value)) {
        let mut set =
            |typed: &str| parameter.set(&mut scratch, typed).map_err(|it| it.within(parameter));
        value.read(|typed| match (set(typed), &value.origin) {
            (Err(problem), Origin::Override(whole))
                if parameter == Param::Path && values.len() > 1 =>
            {
                let shown = if whole.contains('?') { HIDDEN } else { typed.trim() };
                Err(Problem::new(problem.cause.replace(typed.trim(), shown), list::QUOTE_THE_PATH))
            }
            (set, _) => set,
        })?;
    }
    Ok(Sweep { parameter, values })
}

fn add(sweeps: &mut Vec<Sweep>, sweep: Sweep) -> Result<(), Mistake> {
    if sweeps.iter().any(|other| sweep.parameter.replaces(other.parameter)) {
        let problem =
            Problem::new("`connections` and `cold` both set the pool's size", "keep one of them");
        return Err(sweep.values[0].origin.blame(problem));
    }
    sweeps.push(sweep);
    Ok(())
}

/// Reads a table that may hold only parameters.
fn sweeps(table: &Node) -> Result<Vec<Sweep>, Mistake> {
    let mut sweeps = Vec::new();
    for (key, node) in table.entries()? {
        let known = Param::settable().map(|parameter| parameter.key());
        let parameter =
            key.read(Param::find)?.ok_or_else(|| node::misplaced(&key, "parameter", known))?;
        add(&mut sweeps, sweep(parameter, node)?)?;
    }
    Ok(sweeps)
}

fn baseline(table: &Node) -> Result<Vec<Sweep>, Mistake> {
    table.entries()?.iter().try_for_each(|(_, node)| node.value().map(drop))?;
    sweeps(table)
}
