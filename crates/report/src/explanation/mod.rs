//! An explanation as people read it.

mod figures;
mod notes;
mod sentence;
mod tables;

pub use figures::{draw_flames, draw_times};
use hotcold_analysis::explain::{Explanation, Pair, Relation, explain};
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_model::Problem;
use hotcold_model::cell::Cell;
use hotcold_model::wire::call_tree::{Function, Space};
pub use notes::{about_samples, only_user_space, warnings};

use crate::comparison;

/// Longer names of functions and sides lose their middle, except in files.
const MAX_NAME: usize = 44;
const MAX_HEADING: usize = 16;

/// An explanation, with names for what it is about.
#[derive(Clone, Debug)]
pub struct Story<'a> {
    /// The numbers.
    pub explanation: Explanation<'a>,
    /// What tells the reference and the point apart: `epoll` and `select`.
    pub sides: [String; 2],
    /// What they share, and other points do not: `1% hot`. It may be empty.
    pub setting: String,
}

/// The stories of one run: each guest against the first, and each point against its baseline.
pub fn within<'a>(run: &'a Run) -> Vec<Story<'a>> {
    let keys = run.manifest.experiment.keys();
    let story = |explanation: Explanation<'a>| {
        let sides = &explanation.pair.sides;
        let points = sides.each_ref().map(|side| &side.point.at);
        let (shared, differing): (Vec<Param>, Vec<Param>) =
            keys.iter().partition(|key| points[0].get(**key) == points[1].get(**key));
        let sides = match explanation.pair.relation {
            Relation::Guest => {
                sides.each_ref().map(|it| comparison::guest_name(&run.manifest, it.host))
            }
            _ => points.map(|at| phrase(at, &differing)),
        };
        Story { sides, setting: phrase(points[1], &shared), explanation }
    };
    ranked(explain(Pair::within(run)).into_iter().map(story).collect())
}

/// The stories of the second run against the first. Each run comes with its name. `converts` is as
/// in [`Pair::between`].
pub fn between<'a>(runs: [(&str, &'a Run); 2], converts: bool) -> Result<Vec<Story<'a>>, Problem> {
    let pairs = Pair::between(runs, converts).map_err(comparison::refusal)?;
    let sees_kernel = |side: usize| {
        pairs.iter().flat_map(|pair| pair.sides[side].profiles()).all(|it| it.sees_kernel)
    };
    if sees_kernel(0) != sees_kernel(1) {
        let cause =
            format!("only the profiles of {} show the kernel", runs[usize::from(sees_kernel(1))].0);
        return Err(Problem::new(cause, "repeat the other run with the same permissions"));
    }
    let keys = runs[1].1.manifest.experiment.keys();
    let story = |explanation: Explanation<'a>| Story {
        sides: runs.map(|(name, _)| name.into()),
        setting: phrase(&explanation.pair.sides[1].point.at, &keys),
        explanation,
    };
    Ok(ranked(explain(pairs).into_iter().map(story).collect()))
}

/// Stories with a cause come first: those about guests, and then those with the largest cause.
fn ranked(mut stories: Vec<Story<'_>>) -> Vec<Story<'_>> {
    stories.sort_by_cached_key(|Story { explanation, .. }| {
        let share =
            explanation.cause.as_ref().map(|it| it.row.change().abs() / explanation.total.ns[0]);
        let is_of_guests = explanation.pair.relation == Relation::Guest;
        std::cmp::Reverse((
            share.map(|it| (is_of_guests, (it * 1e6) as u64)),
            explanation.total.stands_out(),
        ))
    });
    stories
}

/// Whether any trial of the run has a profile.
pub fn has_profiles(run: &Run) -> bool {
    run.summary.iter().flat_map(|point| &point.trials).any(|trial| trial.profile.is_some())
}

fn phrase(at: &Coordinates, keys: &[Param]) -> String {
    at.phrase(&Vec::from_iter(keys.iter().copied().filter(|key| *at.get(*key) != Cell::Missing)))
}

/// One line of at most `most` characters.
fn shortened(name: &str, most: usize) -> String {
    let chars = Vec::from_iter(name.chars().map(|c| if c.is_control() { ' ' } else { c }));
    if chars.len() <= most {
        return String::from_iter(chars);
    }
    // The end of a path or of a qualified name says most.
    let (start, end) = (&chars[..most / 3], &chars[chars.len() - (most - most / 3 - 1)..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn name_of(function: &Function) -> String {
    let name = shortened(&function.name, MAX_NAME);
    if function.space == Space::SystemCall { format!("{name}: entry and exit") } else { name }
}

impl Story<'_> {
    /// Whether anything differs beyond noise, or one repetition leaves that open.
    pub fn has_tables(&self) -> bool {
        let total = self.explanation.total;
        total.stands_out()
            || total.interval.is_none()
            || self.explanation.cause.is_some()
            || self.client_change().is_some()
    }

    /// `select against epoll (1% hot)`.
    pub fn heading(&self) -> String {
        format!("{} against {}{}", self.sides[1], self.sides[0], self.in_brackets())
    }

    fn in_brackets(&self) -> String {
        if self.setting.is_empty() { String::new() } else { format!(" ({})", self.setting) }
    }
}

fn manifests<'a>(runs: &[&'a Run]) -> impl Iterator<Item = &'a Manifest> + Clone {
    runs.iter().map(|run| &run.manifest)
}
