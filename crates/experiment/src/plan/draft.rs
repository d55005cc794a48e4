//! Expands the sweeps and cases of an experiment into points, as they were written.

use hotcold_model::catalogue::CONTROL;
use hotcold_model::{Problem, text, value};

use crate::file::secrets::Secrets;
use crate::file::source::{Mistake, Origin, SourceText};
use crate::file::{Experiment, Sweep};
use crate::parameter::{Param, Point};

/// The most points that one experiment may sweep.
pub const MAX_POINTS: usize = 10_000;

/// A point as it was written, with the origin of each value for error messages.
#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub point: Point,
    pub given: Vec<(Param, &'a SourceText)>,
    secrets: &'a Secrets,
}

impl<'a> Draft<'a> {
    fn with(&self, parameter: Param, value: &'a SourceText) -> Result<Self, Mistake> {
        let mut draft = self.clone();
        value.read(|typed| parameter.set(&mut draft.point, typed))?;
        draft.point.aliases.remove(&parameter);
        if parameter.may_be_secret() {
            draft.point.aliases.extend(
                self.secrets.alias(parameter, &value.text).map(|it| (parameter, it.clone())),
            );
        }
        draft.given.retain(|(other, _)| !parameter.replaces(*other));
        draft.given.push((parameter, value));
        Ok(draft)
    }

    pub fn with_all(&self, sweeps: &'a [Sweep]) -> Result<Self, Mistake> {
        sweeps
            .iter()
            .try_fold(self.clone(), |draft, sweep| draft.with(sweep.parameter, &sweep.values[0]))
    }

    /// Reports the problem at the first of these keys that the user wrote.
    pub fn blame(&self, keys: &[Param], problem: Problem) -> Mistake {
        let written =
            keys.iter().find_map(|key| self.given.iter().find(|(parameter, _)| parameter == key));
        written.map_or(&Origin::Default, |(_, value)| &value.origin).blame(problem)
    }

    /// Whether the user wrote this key.
    pub fn has(&self, key: Param) -> bool {
        self.given.iter().any(|(parameter, _)| *parameter == key)
    }

    pub fn is_control(&self) -> bool {
        value::word(&self.point.backend) == CONTROL
    }
}

/// Takes the cross product of the sweeps in each case, and concatenates the cases. A case's point
/// count is checked against the limit before the case is expanded.
pub(super) fn expand<'a>(
    experiment: &'a Experiment,
    defaults: &'a [Sweep],
    secrets: &'a Secrets,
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
        let mut product = vec![Draft { point: Point::default(), given: Vec::new(), secrets }];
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
