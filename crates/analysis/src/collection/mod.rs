//! Puts runs together as one set of points, for figures, tables and reports. It decides which runs
//! pool, what each group of runs is called, and which points a filter means.

mod facts;
pub mod filter;
mod group;
mod sweeps;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::comparison::Matching;
use crate::manifest::Manifest;
use crate::summary::{PointSummary, Run};
pub use facts::{facts, importance};
pub use group::{Group, OLD_METHOD, hardware};
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::figure::Filter;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::group::{distinct, in_order};
use hotcold_model::{Problem, text};

/// A run, and the directory that it was read from.
#[derive(Clone, Debug)]
pub struct Stored {
    /// As the user typed it.
    pub directory: String,
    /// It has at least one trial.
    pub run: Run,
}

/// The points of one run or of several.
#[derive(Clone, Debug)]
pub struct Collection {
    /// The groups of runs that pool. There is at least one.
    pub groups: Vec<Group>,
    /// Each group's points. A point's label and kernel tell which group it belongs to.
    pub summary: Vec<PointSummary>,
    /// The parameters that tell the points of a group apart, or that differ between the groups.
    pub swept: Vec<Param>,
    /// What a reader should know about how the runs were put together.
    pub warnings: Vec<Problem>,
    by_origin: HashMap<(Cell, Cell), usize>,
}

impl Collection {
    /// One run as it is, with its guests as values of the parameter `guest`.
    pub fn of_run(run: &Run) -> Self {
        let name = &run.manifest.experiment.name;
        Self::of_one(name, run)
    }

    fn of_one(directory: &str, Run { manifest, summary }: &Run) -> Self {
        let group = Group::of(directory, manifest);
        let mut summary = summary.clone();
        for point in &mut summary {
            (point.label, point.started) = (group.label.as_str().into(), group.started(false));
        }
        Self {
            summary,
            groups: vec![group],
            swept: manifest.experiment.swept.clone(),
            warnings: Vec::new(),
            by_origin: HashMap::new(),
        }
    }

    /// One run or several. Among several, each guest counts as a run of its own.
    pub fn new(stored: &[Stored]) -> Result<Self, Problem> {
        if let [only] = stored {
            return Ok(Self::of_one(&only.directory, &only.run));
        }
        let guests = Vec::from_iter(stored.iter().map(|it| it.run.by_guest()));
        let runs = stored.iter().zip(&guests).flat_map(|(stored, guests)| {
            let whole = guests.is_empty().then_some(&stored.run);
            let runs = whole.into_iter().chain(guests.iter().map(|(_, guest)| guest));
            runs.map(|run| (stored.directory.as_str(), run))
        });
        let (groups, mut warnings) = group::groups(runs.collect());
        warnings.extend(groups.iter().filter_map(|(group, _)| facts::about_mixture(group)));
        let matching = Matching::among(stored.iter().map(|it| &it.run.manifest.experiment));
        let mut spellings: HashMap<Vec<Cell>, &Coordinates> = HashMap::new();
        let are_days_enough =
            distinct(groups.iter().map(|it| it.0.started(true))).len() == groups.len();
        let (mut summary, mut by_origin) = (Vec::new(), HashMap::new());
        for (index, (group, runs)) in groups.iter().enumerate() {
            let label = Cell::from(group.label.as_str());
            by_origin.insert((label.clone(), runs[0].summary[0].kernel.clone()), index);
            let points = runs.iter().flat_map(|run| &run.summary);
            for parts in in_order(points, |point| matching.key(&point.at)) {
                let own = &parts[0].at;
                let at = own.spelled_like(spellings.entry(matching.key(own)).or_insert(own));
                let mut pooled = PointSummary::pooled(&parts)?;
                (pooled.at, pooled.label, pooled.started) =
                    (at, label.clone(), group.started(are_days_enough));
                summary.push(pooled);
            }
        }
        let groups = Vec::from_iter(groups.into_iter().map(|(group, _)| group));
        let swept = sweeps::swept(&groups, &summary);
        warnings.extend(facts::about_engines(&groups, &swept));
        Ok(Self { groups, summary, swept, warnings, by_origin })
    }

    /// Whether it has more than one group.
    pub fn is_several(&self) -> bool {
        self.groups.len() > 1
    }

    /// The group that a point of this collection belongs to.
    pub fn group_of(&self, point: &PointSummary) -> &Group {
        let index = self.by_origin.get(&(point.label.clone(), point.kernel.clone()));
        &self.groups[index.copied().unwrap_or(0)]
    }

    /// The groups that these points belong to, in order.
    pub fn groups_of(&self, points: &[&PointSummary]) -> Vec<&Group> {
        let groups = points.iter().map(|point| self.group_of(point));
        in_order(groups, |group| std::ptr::from_ref(*group)).into_iter().map(|it| it[0]).collect()
    }

    /// The manifest of every run.
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.groups.iter().flat_map(|group| &group.manifests)
    }

    /// The column that best tells the groups apart. That is the kernel if it is enough to do so,
    /// and the user's labels are not.
    pub fn run_column(&self) -> Column {
        let distinct =
            |of: fn(&Group) -> &str| HashSet::<_>::from_iter(self.groups.iter().map(of)).len();
        let are_unnamed = self.groups.iter().all(|group| group.manifest().label.is_none());
        let are_kernels_enough = distinct(Group::kernel) == self.groups.len();
        let are_labels_enough = distinct(|group| &group.label) == self.groups.len();
        match are_kernels_enough && (are_unnamed || !are_labels_enough) {
            true => Column::Kernel,
            false => Column::Label,
        }
    }

    /// A name that tells a group from the others, and says if the old method measured it.
    pub fn name(&self, group: &Group) -> String {
        let is_shared = self.groups.iter().filter(|it| it.label == group.label).count() > 1;
        group.marked(&match self.run_column() {
            Column::Kernel => group.kernel().to_owned(),
            _ if is_shared => format!("{}, {}", group.label, group.kernel()),
            _ => group.label.clone(),
        })
    }

    /// The baseline of these points in words. Each run keeps its own.
    pub fn baseline_phrase(&self, points: &[&PointSummary]) -> String {
        let groups = self.groups_of(points);
        let phrases = groups.iter().map(|group| &group.manifest().experiment.baseline_phrase);
        match &Vec::from_iter(HashSet::<_>::from_iter(phrases))[..] {
            [only] => (*only).clone(),
            _ => "each run's own baseline".into(),
        }
    }

    /// Whether a point has the value that the user typed. See [`filter::has`].
    pub fn has(&self, point: &PointSummary, key: Column, typed: &Cell) -> bool {
        filter::has(self.group_of(point).manifest(), point, key, typed)
    }

    /// The points that match a `where` filter.
    pub fn matching(&self, filter: &Filter) -> Vec<&PointSummary> {
        // A point that lacks a parameter goes with those that have the value, if any has.
        let is_met = |(column, cells): (&Column, &Vec<Cell>)| {
            self.summary.iter().all(|it| *it.get(*column) == Cell::Missing)
                || cells.iter().any(|it| self.any_has(*column, it))
        };
        let is_met = filter.iter().all(is_met);
        self.summary.iter().filter(|point| is_met && self.passes(point, filter)).collect()
    }

    fn any_has(&self, column: Column, typed: &Cell) -> bool {
        self.summary.iter().any(|point| self.has(point, column, typed))
    }

    /// Refuses a `--where` with a value that no point has.
    pub fn check(&self, filter: &Filter) -> Result<(), Problem> {
        for (column, cells) in filter {
            let mut lacking = cells.iter().filter(|it| !self.any_has(*column, it));
            // A label or a message is tried both whole and as a list.
            let is_tried_twice = *column == Column::Label || *column == Param::Message.into();
            let is_lacking = !is_tried_twice || lacking.clone().count() == cells.len();
            if let Some(cell) = lacking.next().filter(|_| is_lacking) {
                let cause =
                    format!("`--where` matches no point with {cell}: {}", self.values_of(*column));
                return Err(Problem::new(cause, "leave it out to see every point"));
            }
        }
        Ok(())
    }

    fn values_of(&self, column: Column) -> String {
        let cells = self.summary.iter().map(|it| it.get(column)).filter(|it| **it != Cell::Missing);
        let values = distinct(cells.map(Cell::to_string));
        let whose = if self.is_several() { "these runs'" } else { "this run's" };
        let (name, listed) = (column.name(), text::listed_at_most(&values, 40));
        match values.len() {
            0 => format!("{name} applies to none of {whose} points"),
            1 => format!("{whose} only value of {name} is {listed}"),
            _ => format!("{whose} values of {name} are {listed}"),
        }
    }

    /// Whether a point matches a `where` filter. See [`filter::passes`].
    pub fn passes(&self, point: &PointSummary, filter: &Filter) -> bool {
        filter::passes(self.group_of(point).manifest(), point, filter)
    }
}

/// Divides the runs into sets that have no point in common with each other. Returns a run of the
/// largest set, paired with a run of each other set.
pub fn strangers(stored: &[Stored]) -> Vec<[&Stored; 2]> {
    let matching = Matching::among(stored.iter().map(|it| &it.run.manifest.experiment));
    let key = |point: &PointSummary| matching.key(&point.at.without(&[Param::Guest]));
    let mut sets: Vec<(BTreeSet<usize>, HashSet<Vec<Cell>>)> = Vec::new();
    for (index, Stored { run, .. }) in stored.iter().enumerate() {
        let own = HashSet::from_iter(run.summary.iter().map(key));
        let joined = sets.extract_if(.., |(_, keys)| !keys.is_disjoint(&own)).collect::<Vec<_>>();
        let all = joined.into_iter().chain([([index].into(), own)]);
        sets.extend(all.reduce(|mut set, (runs, keys)| {
            set.0.extend(runs);
            set.1.extend(keys);
            set
        }));
    }
    sets.sort_by_key(|(runs, _)| (Reverse(runs.len()), runs.first().copied()));
    let mut firsts = sets.iter().filter_map(|(runs, _)| Some(&stored[*runs.first()?]));
    let Some(usual) = firsts.next() else { return Vec::new() };
    firsts.map(|other| [usual, other]).collect()
}
