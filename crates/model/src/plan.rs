//! From an experiment to its points, each checked and paired with its baseline.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use crate::catalogue::{CONTROL, Catalogue, GeneratorKind, NATIVE, ServerKind};
use crate::cell::Cell;
use crate::coordinates::Coordinates;
use crate::experiment::{Experiment, Mistake, Origin, Sweep, Typed};
use crate::message::Subject;
use crate::parameter::{Param, Point, Requirement, Scope};
use crate::value::{self, Placement, Rotation, Transport};
use crate::{Problem, text, workers};

/// The most points that one experiment may sweep.
pub const MAX_POINTS: usize = 10_000;

/// A point that will be measured.
#[derive(Clone, Debug)]
pub struct Planned {
    /// Its parameters, with those that do not apply left empty.
    pub point: Point,
    /// The backend that runs: the point's own, or the one that `control` copies.
    pub server: String,
    /// Whether an outside load tool opens the hot connections.
    pub external: bool,
    /// The place of its baseline among the plan's points.
    pub baseline: usize,
}

impl Planned {
    /// Whether its server is hotcold's own responder, which alone has `work`.
    pub fn is_built_in(&self) -> bool {
        self.point.work.is_some()
    }

    /// The server to start.
    pub fn server_spec(&self, experiment: &Experiment) -> Subject {
        let command = experiment.servers.get(&self.server).map(|command| command.words.clone());
        Subject { name: self.server.clone(), command }
    }

    /// The generator to start.
    pub fn generator_spec(&self, experiment: &Experiment) -> Subject {
        let name = self.point.generator.clone();
        Subject {
            command: experiment.generators.get(&name).map(|command| command.words.clone()),
            name,
        }
    }

    /// A key that is equal for points that can share a rig.
    pub fn rig(&self) -> impl Eq + Hash + use<> {
        let of_rig = Param::all().filter(|param| param.scope() == Scope::Rig);
        let cells: Vec<Cell> = of_rig.map(|param| param.cell(&self.point)).collect();
        (cells, self.server.clone(), self.external, self.pool_size())
    }

    /// The connections of hotcold's own pool. An outside load tool opens the hot ones itself.
    pub fn pool_size(&self) -> u32 {
        if self.external { self.point.cold_count() } else { self.point.connections() }
    }
}

/// Everything that a run will measure.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The points, each once, in the order of the file.
    pub points: Vec<Planned>,
    /// The keys and typed values that turn a point into its baseline.
    pub baseline: BTreeMap<Param, String>,
    /// The baseline in words.
    pub baseline_phrase: String,
    /// The parameters that take more than one value.
    pub swept: Vec<Param>,
}

/// A point as it was written, which remembers where its values stand.
#[derive(Clone)]
struct Draft<'a> {
    point: Point,
    given: Vec<(Param, &'a Typed)>,
}

impl<'a> Draft<'a> {
    fn with(&self, parameter: Param, value: &'a Typed) -> Result<Self, Mistake> {
        let mut draft = self.clone();
        value.read(|typed| parameter.set(&mut draft.point, typed))?;
        draft.given.retain(|(other, _)| !parameter.replaces(*other));
        draft.given.push((parameter, value));
        Ok(draft)
    }

    fn with_all(&self, sweeps: &'a [Sweep]) -> Result<Self, Mistake> {
        sweeps
            .iter()
            .try_fold(self.clone(), |draft, sweep| draft.with(sweep.parameter, &sweep.values[0]))
    }

    /// Blames the first of these keys that the user wrote.
    fn blame(&self, keys: &[Param], problem: Problem) -> Mistake {
        let written =
            keys.iter().find_map(|key| self.given.iter().find(|(parameter, _)| parameter == key));
        written.map_or(&Origin::Default, |(_, value)| &value.origin).blame(problem)
    }

    fn is_control(&self) -> bool {
        value::word(&self.point.backend) == CONTROL
    }
}

impl Plan {
    /// Expands and checks an experiment. The catalogue includes the experiment's own programs.
    pub fn new(experiment: &Experiment, catalogue: &Catalogue) -> Result<Self, Mistake> {
        let default_backends = [backends(&["select", "poll", NATIVE])];
        let drafts = expand(experiment, &default_backends)?;
        let reference = [backends(&[&reference_backend(experiment, &drafts, catalogue)?])];
        let baseline =
            if experiment.baseline.is_empty() { &reference[..] } else { &experiment.baseline };

        let mut places: HashMap<Vec<Cell>, usize> = HashMap::new();
        let (mut points, mut baselines) = (Vec::new(), Vec::new());
        for draft in &drafts {
            let is_control = draft.is_control();
            let base = if is_control { draft.with_all(&reference)? } else { draft.clone() }
                .with_all(baseline)?;
            let mut planned = resolve(if is_control { &base } else { draft }, catalogue)?;
            if is_control {
                planned.point.backend = CONTROL.into();
            }
            if *places.entry(workload(&planned.point)).or_insert(points.len()) == points.len() {
                points.push(planned);
                baselines.push(base);
            }
        }
        let swept = swept(&drafts, &points);
        for (planned, base) in points.iter_mut().zip(&baselines) {
            let place =
                resolve(base, catalogue).ok().and_then(|base| places.get(&workload(&base.point)));
            planned.baseline =
                *place.ok_or_else(|| unmeasured(baseline, &planned.point, &swept))?;
        }
        check_something_applies(&drafts, &points)?;

        let first = Coordinates::new(&points[points[0].baseline].point);
        let keys: Vec<Param> = baseline.iter().map(|sweep| sweep.parameter).collect();
        let typed = |sweep: &Sweep| match sweep.parameter {
            key @ (Param::Backend | Param::Generator) => (key, first.get(key).to_string()),
            key => (key, sweep.values[0].text.clone()),
        };
        Ok(Self {
            baseline: baseline.iter().map(typed).collect(),
            baseline_phrase: first.phrase(&keys),
            points,
            swept,
        })
    }

    /// Leaves out the points that need one of these backends or generators.
    pub fn skip(&mut self, lacking: impl Fn(&str) -> bool) -> Result<(), Problem> {
        let lacks =
            |planned: &Planned| lacking(&planned.server) || lacking(&planned.point.generator);
        let kept: Vec<usize> =
            (0..self.points.len()).filter(|index| !lacks(&self.points[*index])).collect();
        let renumbered = |index: &usize| {
            let baseline = kept.binary_search(&self.points[*index].baseline).ok()?;
            Some(Planned { baseline, ..self.points[*index].clone() })
        };
        let points: Option<Vec<Planned>> = kept.iter().map(renumbered).collect();
        self.points = points.filter(|points| !points.is_empty()).ok_or_else(|| {
            Problem::new(
                "the baseline cannot be skipped",
                "choose one that this machine has, with `--set baseline=NAME`",
            )
        })?;
        Ok(())
    }
}

fn backends(names: &[&str]) -> Sweep {
    let values = names
        .iter()
        .map(|name| Typed { text: (*name).to_owned(), origin: Origin::Default })
        .collect();
    Sweep { parameter: Param::Backend, values }
}

fn workload(point: &Point) -> Vec<Cell> {
    Coordinates::new(point).workload()
}

/// Lists multiply and cases add. The count is checked before anything is expanded.
fn expand<'a>(
    experiment: &'a Experiment,
    defaults: &'a [Sweep],
) -> Result<Vec<Draft<'a>>, Mistake> {
    let own: Vec<&[Sweep]> = if experiment.cases.is_empty() {
        vec![&[]]
    } else {
        experiment.cases.iter().map(Vec::as_slice).collect()
    };
    let mut drafts = Vec::new();
    for case in own {
        let mut sweeps: Vec<&Sweep> = Vec::new();
        for sweep in defaults.iter().chain(&experiment.sweeps).chain(case) {
            sweeps.retain(|other| !sweep.parameter.replaces(other.parameter));
            sweeps.push(sweep);
        }
        let count =
            sweeps.iter().fold(1, |count: usize, sweep| count.saturating_mul(sweep.values.len()));
        if count > MAX_POINTS - drafts.len() {
            let longest = sweeps.iter().max_by_key(|sweep| sweep.values.len());
            return Err(longest.map_or(&Origin::Default, |sweep| &sweep.values[0].origin).blame(
                Problem::new(
                    format!(
                        "the sweeps multiply into more than {} points, which is the limit",
                        text::grouped(MAX_POINTS as u64)
                    ),
                    "shorten the lists, or pick combinations with [[case]]",
                ),
            ));
        }
        let mut product = vec![Draft { point: Point::default(), given: Vec::new() }];
        for sweep in sweeps {
            let pairs = product
                .iter()
                .flat_map(|draft| sweep.values.iter().map(move |value| (draft, value)));
            product = pairs
                .map(|(draft, value)| draft.with(sweep.parameter, value))
                .collect::<Result<_, _>>()?;
        }
        drafts.extend(product);
    }
    Ok(drafts)
}

/// The backend that `control` copies: the baseline's, else the native one if listed, else the first.
fn reference_backend(
    experiment: &Experiment,
    drafts: &[Draft<'_>],
    catalogue: &Catalogue,
) -> Result<String, Mistake> {
    if let Some(sweep) = experiment.baseline.iter().find(|sweep| sweep.parameter == Param::Backend)
    {
        return sweep.values[0].read(|typed| match value::word(typed).as_str() {
            CONTROL => Err(Problem::new(
                "`control` is a copy of the baseline",
                "name another backend as the baseline",
            )),
            _ => Ok(catalogue.server(typed)?.name.clone()),
        });
    }
    let listed =
        drafts.iter().filter(|draft| !draft.is_control()).map(|draft| server_of(draft, catalogue));
    let listed: Vec<&ServerKind> = listed.collect::<Result<_, _>>()?;
    let chosen = listed.iter().find(|kind| kind.name == catalogue.native).or(listed.first());
    chosen.map(|kind| kind.name.clone()).ok_or_else(|| {
        drafts[0].blame(
            &[Param::Backend],
            Problem::new(
                "`control` has no backend to copy",
                "list one beside it, such as \"native\"",
            ),
        )
    })
}

fn server_of<'c>(draft: &Draft<'_>, catalogue: &'c Catalogue) -> Result<&'c ServerKind, Mistake> {
    catalogue
        .server(&draft.point.backend)
        .map_err(|problem| draft.blame(&[Param::Backend], problem))
}

/// Spells the names, empties what does not apply, and refuses what cannot be done.
fn resolve(draft: &Draft<'_>, catalogue: &Catalogue) -> Result<Planned, Mistake> {
    let server = server_of(draft, catalogue)?;
    let generator = catalogue
        .generator(&draft.point.generator)
        .map_err(|problem| draft.blame(&[Param::Generator], problem))?;
    draft.point.check_pool().map_err(|problem| draft.blame(&[Param::Hot, Param::Cold], problem))?;
    check_support(draft, server, generator)?;

    let mut point = Point {
        backend: server.name.clone(),
        generator: generator.name.clone(),
        ..draft.point.clone()
    };
    let has_rate = point.rate.is_some();
    let is_met = |requirement| match requirement {
        Requirement::BuiltInServer => server.built_in,
        Requirement::SizedReplies => server.sizes_replies,
        Requirement::OpenLoop => has_rate,
        Requirement::OwnClient => !generator.external,
    };
    if generator.external {
        // An outside tool opens its own connections, after the pool, and keeps to them.
        (point.rotation, point.placement) = (Rotation::Never, Placement::Last);
    }
    let mut planned =
        Planned { point, server: server.name.clone(), external: generator.external, baseline: 0 };
    let (pool, ground) = (planned.pool_size(), &catalogue.ground);
    let automatic = workers::automatic_clients(&planned.point, pool, ground);
    planned.point.client_workers.get_or_insert(automatic);
    let wait = planned.point.client_wait.unwrap_or(workers::automatic_wait(&planned.point, ground));
    planned.point.client_wait = Some(wait);
    planned.point.keep_applicable(is_met);
    workers::check_ground(&planned.point, server, generator, ground)
        .and_then(|()| workers::check(&planned.point, pool, generator))
        .map_err(|(key, problem)| draft.blame(&[key, Param::Generator], problem))?;
    Ok(planned)
}

fn check_support(
    draft: &Draft<'_>,
    server: &ServerKind,
    generator: &GeneratorKind,
) -> Result<(), Mistake> {
    let point = &draft.point;
    let refuse = |key: Param, cause: String| {
        let remedy = format!("change `{key}`, or keep the two apart with [[case]]");
        Err(draft.blame(&[key, Param::Generator, Param::Backend], Problem::new(cause, remedy)))
    };
    let (tool, transport) = (&generator.name, point.transport);
    let written = |key: Param| draft.given.iter().any(|(parameter, _)| *parameter == key);
    if !server.transports.contains(&transport) {
        return refuse(Param::Transport, format!("{} cannot serve over {transport}", server.name));
    }
    if !generator.transports.contains(&transport) {
        return refuse(Param::Transport, format!("{tool} cannot connect over {transport}"));
    }
    if point.rate.is_some() && !generator.rate {
        return refuse(Param::Rate, format!("{tool} cannot offer a rate"));
    }
    if point.pipeline > 1 && !generator.pipeline {
        return refuse(Param::Pipeline, format!("{tool} cannot pipeline"));
    }
    if point.pipeline > 1 && point.rate.is_some() {
        return refuse(
            Param::Pipeline,
            "an open loop sends each request at its own moment, so it cannot pipeline".into(),
        );
    }
    if let Some(limit) = point.requests_per_connection {
        let key = Param::RequestsPerConnection;
        if limit > generator.requests_per_connection {
            return refuse(
                key,
                format!(
                    "{tool} cannot replace a connection after {}",
                    text::counted(limit.into(), "request")
                ),
            );
        }
        if limit < point.pipeline {
            return refuse(
                key,
                format!(
                    "a pipeline of {} does not fit in {limit} requests per connection",
                    point.pipeline
                ),
            );
        }
        if transport == Transport::Pipe {
            return refuse(key, "pipes have no connect to measure".into());
        }
    }
    if generator.external && written(Param::Rotation) && point.rotation != Rotation::Never {
        return refuse(
            Param::Rotation,
            format!("{tool} keeps to its own connections, so its rotation is \"never\""),
        );
    }
    if generator.external && written(Param::Placement) && point.placement != Placement::Last {
        return refuse(
            Param::Placement,
            format!("{tool} connects after the cold pool, so its placement is \"last\""),
        );
    }
    Ok(())
}

/// A value that no point can use is a misunderstanding, not something to drop in silence.
fn check_something_applies(drafts: &[Draft<'_>], points: &[Planned]) -> Result<(), Mistake> {
    let default = Point::default();
    for (key, requirement) in Param::all().filter_map(|key| Some((key, key.requirement()?))) {
        let (cell, need) = (|point: &Point| key.cell(point), requirement.phrase());
        let asking = drafts.iter().find(|draft| cell(&draft.point) != cell(&default));
        if let Some(draft) =
            asking.filter(|_| points.iter().all(|planned| cell(&planned.point) == Cell::Missing))
        {
            let cause = format!("`{key}` applies to no point of this experiment");
            return Err(draft.blame(
                &[key],
                Problem::new(
                    cause,
                    format!(
                        "it needs {need}; add that, or set it back with `--set {key}={}`",
                        key.default_text()
                    ),
                ),
            ));
        }
    }
    Ok(())
}

/// The parameters that the user varied and that still differ between the points.
fn swept(drafts: &[Draft<'_>], points: &[Planned]) -> Vec<Param> {
    let is_swept = |parameter: &Param| {
        let written =
            drafts.iter().any(|draft| draft.given.iter().any(|(given, _)| given == parameter));
        let asked: HashSet<Cell> =
            drafts.iter().map(|draft| parameter.cell(&draft.point)).collect();
        let kept: HashSet<Cell> =
            points.iter().map(|planned| parameter.cell(&planned.point)).collect();
        written && asked.len() > 1 && kept.len() > 1
    };
    Param::settable().filter(is_swept).collect()
}

fn unmeasured(baseline: &[Sweep], point: &Point, swept: &[Param]) -> Mistake {
    let wanted: Vec<String> = baseline
        .iter()
        .map(|sweep| format!("{} = {}", sweep.parameter.key(), sweep.values[0].text))
        .collect();
    let others = swept.iter().copied().filter(|key| *key != Param::Backend);
    let keys: Vec<Param> = [Param::Backend].into_iter().chain(others).collect();
    let beside = Coordinates::new(point).phrase(&keys);
    baseline[0].values[0].origin.blame(Problem::new(
        format!("the baseline ({}) is not measured beside {beside}", wanted.join(", ")),
        "add it to the sweep, or name a `baseline` that every point has",
    ))
}
