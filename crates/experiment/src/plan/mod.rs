//! From an experiment to its points, each checked and paired with its baseline.

mod counted;
mod draft;
mod duet;
mod own;
mod placeholders;
mod planned;
mod resolve;
pub mod serving;
pub mod traffic;
pub mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use draft::{Draft, expand};
use std::time::Duration;

use hotcold_model::catalogue::{CONTROL, Catalogue, NATIVE, ServerKind};
use hotcold_model::cell::Cell;
use hotcold_model::{Problem, value};
pub use own::add_own;
pub use planned::Planned;
use resolve::{check_something_applies, resolve, server_of};

use crate::coordinates::Coordinates;
use crate::file::secrets::Secrets;
use crate::file::source::{Mistake, Origin, SourceText};
use crate::file::{Experiment, Sweep};
use crate::parameter::{Param, Point};

/// By default, an idle pool on a server that hotcold does not know is measured for up to this long.
const IDLE_DURATION: Duration = Duration::from_secs(30);
/// That shows two such periods.
const IDLE_WATCH: Duration = Duration::from_secs(65);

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
    /// The longest window for such a pool, unless the user has set `duration`.
    pub idle_duration: Option<Duration>,
    /// How long its server is watched.
    pub idle_watch: Duration,
}

impl Plan {
    /// Expands and checks an experiment. The catalogue includes the experiment's own programs.
    pub fn new(experiment: &Experiment, catalogue: &Catalogue) -> Result<Self, Mistake> {
        let experiment = &serving::with_cores(experiment, catalogue.limits.server_cores);
        experiment.check_whole().and_then(|()| placeholders::check(experiment))?;
        if experiment.settings.is_counted() {
            counted::check_settings(&experiment.settings)
                .map_err(|it| Origin::Default.blame(it))?;
        }
        experiment.settings.check_interval().map_err(|it| Origin::Default.blame(it))?;
        let secrets = &experiment.secrets();
        let default_backends = [backends(&["select", "poll", NATIVE])];
        let drafts = expand(experiment, &default_backends, secrets)?;
        let reference = [backends(&[&reference_backend(experiment, &drafts, catalogue)?])];
        let baseline =
            if experiment.baseline.is_empty() { &reference[..] } else { &experiment.baseline };

        let mut indices: HashMap<Vec<Cell>, usize> = HashMap::new();
        let (mut points, mut baselines) = (Vec::new(), Vec::new());
        for draft in &drafts {
            let is_control = draft.is_control();
            let base = if is_control { draft.with_all(&reference)? } else { draft.clone() }
                .with_all(baseline)?;
            let mut planned =
                resolve(if is_control { &base } else { draft }, experiment, catalogue)?;
            if is_control {
                planned.point.backend = CONTROL.into();
            }
            if *indices.entry(workload(&planned.point)).or_insert(points.len()) == points.len() {
                points.push(planned);
                baselines.push(base);
            }
        }
        let swept = swept(&drafts, &points);
        for (planned, base) in points.iter_mut().zip(&baselines) {
            let index = resolve(base, experiment, catalogue)
                .ok()
                .and_then(|base| indices.get(&workload(&base.point)));
            planned.baseline =
                *index.ok_or_else(|| unmeasured(baseline, &planned.point, &swept, secrets))?;
        }
        check_something_applies(&drafts, &points)?;
        if experiment.settings.is_duet() {
            duet::check(&points).map_err(|(key, problem)| drafts[0].blame(&[key], problem))?;
        }

        let first = Coordinates::new(&points[points[0].baseline].point);
        let keys: Vec<Param> = baseline.iter().map(|sweep| sweep.parameter).collect();
        let typed = |sweep: &Sweep| match sweep.parameter {
            key @ (Param::Backend | Param::Generator) => (key, first.get(key).to_string()),
            key if let Some(alias) = secrets.alias(key, &sweep.values[0].text) => {
                (key, alias.clone())
            }
            key => (key, sweep.values[0].text.clone()),
        };
        let idle_duration = Some(IDLE_DURATION).filter(|_| !experiment.given.contains("duration"));
        let is_default = idle_duration.is_some() && !experiment.given.contains("watch");
        Ok(Self {
            idle_duration,
            idle_watch: if is_default { IDLE_WATCH } else { experiment.settings.watch },
            baseline: baseline.iter().map(typed).collect(),
            baseline_phrase: first.phrase(&keys),
            points,
            swept,
        })
    }

    /// Leaves out the points that need one of these backends or generators.
    pub fn skip(&mut self, lacking: impl Fn(&str) -> bool) -> Result<(), Problem> {
        let lacks =
            |planned: &Planned| lacking(&planned.server.name) || lacking(&planned.point.generator);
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
        .map(|name| SourceText { text: (*name).to_owned(), origin: Origin::Default })
        .collect();
    Sweep { parameter: Param::Backend, values }
}

fn workload(point: &Point) -> Vec<Cell> {
    Coordinates::new(point).workload()
}

/// The backend that `control` copies. This is the backend that `baseline` names. If it names none,
/// it is the native backend if that is listed, and otherwise the first one listed.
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

/// The parameters that the user varied and that still differ between the points.
fn swept(drafts: &[Draft<'_>], points: &[Planned]) -> Vec<Param> {
    let is_swept = |parameter: &Param| {
        let written = drafts.iter().any(|draft| draft.has(*parameter));
        let asked: HashSet<Cell> =
            drafts.iter().map(|draft| parameter.cell(&draft.point)).collect();
        let kept: HashSet<Cell> =
            points.iter().map(|planned| parameter.cell(&planned.point)).collect();
        written && asked.len() > 1 && kept.len() > 1
    };
    let named =
        BTreeSet::from_iter(drafts.iter().flat_map(|draft| draft.point.named.keys().copied()));
    Param::settable().chain(named).filter(is_swept).collect()
}

fn unmeasured(baseline: &[Sweep], point: &Point, swept: &[Param], secrets: &Secrets) -> Mistake {
    let wanted: Vec<String> = baseline
        .iter()
        .map(|sweep| {
            format!(
                "{} = {}",
                sweep.parameter.key(),
                secrets.hide(sweep.parameter, &sweep.values[0].text)
            )
        })
        .collect();
    let others = swept.iter().copied().filter(|key| *key != Param::Backend);
    let keys: Vec<Param> = [Param::Backend].into_iter().chain(others).collect();
    let beside = Coordinates::new(point).phrase(&keys);
    baseline[0].values[0].origin.blame(Problem::new(
        format!("the baseline ({}) is not measured beside {beside}", wanted.join(", ")),
        "add it to the sweep, or name a `baseline` that every point has",
    ))
}
