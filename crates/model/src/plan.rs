//! From an experiment to its points, each checked and paired with its baseline.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::catalogue::{CONTROL, Catalogue, GeneratorKind, NATIVE, ServerKind};
use crate::coordinates::{Cell, Coordinates};
use crate::experiment::{Experiment, Mistake, Origin, Sweep, Typed};
use crate::parameter::{PARAMETERS, Parameter, Point};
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
    pub baseline: BTreeMap<String, String>,
    /// The baseline in words.
    pub baseline_phrase: String,
    /// The keys of the parameters that take more than one value.
    pub swept: Vec<String>,
}

/// A point as it was written, which remembers where its values stand.
#[derive(Clone)]
struct Draft<'a> {
    point: Point,
    given: Vec<(&'static Parameter, &'a Typed)>,
}

impl<'a> Draft<'a> {
    fn with(&self, parameter: &'static Parameter, value: &'a Typed) -> Result<Self, Mistake> {
        let mut draft = self.clone();
        value.read(|typed| (parameter.set)(&mut draft.point, typed))?;
        draft.given.retain(|(other, _)| !parameter.replaces(other));
        draft.given.push((parameter, value));
        Ok(draft)
    }

    fn with_all(&self, sweeps: &'a [Sweep]) -> Result<Self, Mistake> {
        sweeps
            .iter()
            .try_fold(self.clone(), |draft, sweep| draft.with(sweep.parameter, &sweep.values[0]))
    }

    /// Blames the first of these keys that the user wrote.
    fn blame(&self, keys: &[&str], problem: Problem) -> Mistake {
        let written = keys
            .iter()
            .find_map(|key| self.given.iter().find(|(parameter, _)| parameter.key == *key));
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

        let first = Coordinates::new(&points[points[0].baseline].point, "");
        let keys: Vec<&str> = baseline.iter().map(|sweep| sweep.parameter.key).collect();
        let typed = |sweep: &Sweep| match sweep.parameter.key {
            key @ ("backend" | "generator") => (key.to_owned(), first.get(key).to_string()),
            key => (key.to_owned(), sweep.values[0].text.clone()),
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
    Sweep { parameter: Parameter::find("backend").expect("backend is a parameter"), values }
}

fn workload(point: &Point) -> Vec<Cell> {
    Coordinates::new(point, "").workload()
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
    if let Some(sweep) = experiment.baseline.iter().find(|sweep| sweep.parameter.key == "backend") {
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
            &["backend"],
            Problem::new(
                "`control` has no backend to copy",
                "list one beside it, such as \"native\"",
            ),
        )
    })
}

fn server_of<'c>(draft: &Draft<'_>, catalogue: &'c Catalogue) -> Result<&'c ServerKind, Mistake> {
    catalogue.server(&draft.point.backend).map_err(|problem| draft.blame(&["backend"], problem))
}

/// Spells the names, empties what does not apply, and refuses what cannot be done.
fn resolve(draft: &Draft<'_>, catalogue: &Catalogue) -> Result<Planned, Mistake> {
    let server = server_of(draft, catalogue)?;
    let generator = catalogue
        .generator(&draft.point.generator)
        .map_err(|problem| draft.blame(&["generator"], problem))?;
    draft.point.check_pool().map_err(|problem| draft.blame(&["hot", "cold"], problem))?;
    check_support(draft, server, generator)?;

    let mut point = Point {
        backend: server.name.clone(),
        generator: generator.name.clone(),
        ..draft.point.clone()
    };
    point.work = point.work.filter(|_| server.built_in);
    point.open_files = point.open_files.filter(|_| server.built_in);
    point.response_bytes = point.response_bytes.filter(|_| server.sizes_replies);
    point.arrivals = point.arrivals.filter(|_| point.rate.is_some());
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
    planned.point.client_wait = Some(wait).filter(|_| !generator.external);
    workers::check_ground(&planned.point, server, generator, ground)
        .and_then(|()| workers::check(&planned.point, pool, generator))
        .map_err(|(key, problem)| draft.blame(&[key, "generator"], problem))?;
    Ok(planned)
}

fn check_support(
    draft: &Draft<'_>,
    server: &ServerKind,
    generator: &GeneratorKind,
) -> Result<(), Mistake> {
    let point = &draft.point;
    let refuse = |key: &str, cause: String| {
        let remedy = format!("change `{key}`, or keep the two apart with [[case]]");
        Err(draft.blame(&[key, "generator", "backend"], Problem::new(cause, remedy)))
    };
    let (tool, transport) = (&generator.name, point.transport);
    let written = |key: &str| draft.given.iter().any(|(parameter, _)| parameter.key == key);
    if !server.transports.contains(&transport) {
        return refuse("transport", format!("{} cannot serve over {transport}", server.name));
    }
    if !generator.transports.contains(&transport) {
        return refuse("transport", format!("{tool} cannot connect over {transport}"));
    }
    if point.rate.is_some() && !generator.rate {
        return refuse("rate", format!("{tool} cannot offer a rate"));
    }
    if point.pipeline > 1 && !generator.pipeline {
        return refuse("pipeline", format!("{tool} cannot pipeline"));
    }
    if point.pipeline > 1 && point.rate.is_some() {
        return refuse(
            "pipeline",
            "an open loop sends each request at its own moment, so it cannot pipeline".into(),
        );
    }
    if let Some(limit) = point.requests_per_connection {
        let key = "requests_per_connection";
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
    if generator.external && written("rotation") && point.rotation != Rotation::Never {
        return refuse(
            "rotation",
            format!("{tool} keeps to its own connections, so its rotation is \"never\""),
        );
    }
    if generator.external && written("placement") && point.placement != Placement::Last {
        return refuse(
            "placement",
            format!("{tool} connects after the cold pool, so its placement is \"last\""),
        );
    }
    Ok(())
}

/// A value that no point can use is a misunderstanding, not something to drop in silence.
fn check_something_applies(drafts: &[Draft<'_>], points: &[Planned]) -> Result<(), Mistake> {
    let needs = [
        ("work", "a built-in backend such as \"epoll\""),
        ("open_files", "a built-in backend such as \"epoll\""),
        ("response_bytes", "a server whose command takes {response_bytes}"),
        ("arrivals", "a `rate`"),
        ("client_wait", "hotcold's own client as the `generator`"),
    ];
    let default = Point::default();
    for (key, need) in needs {
        let parameter = Parameter::find(key).expect("these are parameters");
        let cell = parameter.cell;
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
                        parameter.default
                    ),
                ),
            ));
        }
    }
    Ok(())
}

/// The parameters that the user varied and that still differ between the points.
fn swept(drafts: &[Draft<'_>], points: &[Planned]) -> Vec<String> {
    let is_swept = |parameter: &&Parameter| {
        let written = drafts
            .iter()
            .any(|draft| draft.given.iter().any(|(given, _)| given.key == parameter.key));
        let asked: HashSet<Cell> =
            drafts.iter().map(|draft| (parameter.cell)(&draft.point)).collect();
        let kept: HashSet<Cell> =
            points.iter().map(|planned| (parameter.cell)(&planned.point)).collect();
        written && asked.len() > 1 && kept.len() > 1
    };
    PARAMETERS.iter().filter(is_swept).map(|parameter| parameter.key.to_owned()).collect()
}

fn unmeasured(baseline: &[Sweep], point: &Point, swept: &[String]) -> Mistake {
    let wanted: Vec<String> = baseline
        .iter()
        .map(|sweep| format!("{} = {}", sweep.parameter.key, sweep.values[0].text))
        .collect();
    let keys: Vec<&str> =
        swept.iter().map(String::as_str).filter(|key| *key != "backend").collect();
    let beside = Coordinates::new(point, "").phrase(&[&["backend"], &keys[..]].concat());
    baseline[0].values[0].origin.blame(Problem::new(
        format!("the baseline ({}) is not measured beside {beside}", wanted.join(", ")),
        "add it to the sweep, or name a `baseline` that every point has",
    ))
}
