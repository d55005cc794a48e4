//! The explanation of a regression, or the commands that would give one.

use std::path::Path;

use hotcold_analysis::comparison::{Comparison, Decision, Side};
use hotcold_analysis::explain::Relation;
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_experiment::parameter::Param;
use hotcold_model::Problem;
use hotcold_report::explanation::{self, Story, has_profiles};

use super::commands;
use crate::explain::say_tables;
use crate::report;
use crate::terminal::{self, paragraph, quoted, say};

/// How many regressed points are shown, and how many functions of each.
const POINTS: usize = 2;
const FUNCTIONS: usize = 5;

/// A run with its directory.
pub type Stored<'a> = (&'a Path, &'a Run);

/// All of it is empty unless there is a regression.
#[derive(Default)]
pub struct Why<'a> {
    /// Those of the regressed points. With several runs on a side, they come from its first.
    pub stories: Vec<Story<'a>>,
    pub manifests: Vec<&'a Manifest>,
    /// The commands that give the whole explanation.
    pub commands: Vec<String>,
    warnings: Vec<Problem>,
    is_of_first_runs: bool,
}

impl<'a> Why<'a> {
    pub fn of(
        sides: &[Side<'_>],
        comparison: &Comparison,
        stored: &[Stored<'a>],
        out: &Path,
    ) -> Self {
        let regressed =
            || comparison.changes.iter().filter(|it| it.outcome == Decision::Regression);
        let Some(side) = regressed().map(|change| change.side).next() else {
            return Self::default();
        };
        let first_run = |side: usize| {
            let found = stored.iter().find(|(_, run)| std::ptr::eq(*run, sides[side].runs[0]));
            *found.unwrap_or(&stored[0])
        };
        let (runs, names) = ([first_run(0), first_run(side)], [&sides[0].name, &sides[side].name]);
        // Where the kernel itself moved the yardsticks, converting by them would hide its change.
        let converts = !comparison.by_run || regressed().any(|change| change.is_adjusted);
        let stories = match comparison.is_interleaved {
            true => Ok(explanation::within(runs[0].1)),
            false if runs.iter().all(|(_, run)| has_profiles(run)) => {
                explanation::between([0, 1].map(|it| (&**names[it], runs[it].1)), converts)
            }
            false => Ok(Vec::new()),
        };
        let (mut stories, mut warnings) = match stories {
            Ok(stories) => (stories, Vec::new()),
            Err(refusal) => (Vec::new(), vec![refusal]),
        };
        let guest = &sides[side].runs[0].manifest.hosts.first().and_then(|it| it.guest.as_ref());
        stories.retain(|Story { explanation, .. }| {
            let [theirs, ours] = &explanation.pair.sides;
            let at = match explanation.pair.relation {
                Relation::Run(_) => theirs.point.at.clone(),
                Relation::Baseline if comparison.is_against_baseline => ours.point.at.clone(),
                Relation::Guest if ours.host.guest.as_ref() == *guest => {
                    ours.point.at.without(&[Param::Guest])
                }
                _ => return false,
            };
            regressed().any(|change| change.side == side && change.at == at)
        });

        let runs = &runs[..if comparison.is_interleaved { 1 } else { 2 }];
        if !stories.is_empty() {
            warnings = explanation::warnings(&Vec::from_iter(runs.iter().map(|(_, run)| *run)));
        }
        let (mut commands, mut explain) = (Vec::new(), "hotcold explain".to_owned());
        for (((directory, run), name), number) in runs.iter().zip(names).zip(1..) {
            let again = out.join(format!("profiled{number}"));
            let directory = if has_profiles(run) { directory } else { &*again };
            let directory = quoted(&directory.display().to_string());
            if !has_profiles(run) {
                let label =
                    if runs.len() > 1 { Some(&**name) } else { run.manifest.label.as_deref() };
                let command = commands::to_run(&run.manifest, sides, label);
                let command = report::with_profile(command, &run.manifest);
                commands.push(format!("{command} --out {directory}"));
            }
            explain += &format!(" {directory}");
        }
        if commands.len() > 1 {
            commands.insert(0, "# each side on its own kernel or build:".into());
        }
        commands.push(explain);
        let manifests = runs.iter().map(|(_, run)| &run.manifest).collect();
        let is_of_first_runs = [0, side].iter().any(|side| sides[*side].runs.len() > 1);
        Self { stories, manifests, commands, warnings, is_of_first_runs }
    }

    pub fn show(&self) {
        if self.commands.is_empty() {
            return;
        }
        say("");
        for story in self.stories.iter().take(POINTS) {
            say(&format!("{}\n", paragraph(&story.sentence(), "")));
            if story.has_tables() {
                say_tables(vec![story.functions(FUNCTIONS)]);
            }
            story.notes().iter().for_each(|note| say(&format!("{}\n", paragraph(note, "  "))));
        }
        if self.is_of_first_runs && !self.stories.is_empty() {
            say("  This explanation uses only the first run of each side.\n");
        }
        self.warnings.iter().for_each(|it| say(&format!("{}\n", terminal::warning(it))));
        say(if self.stories.is_empty() {
            "To find the cause:"
        } else {
            "For the whole explanation:"
        });
        self.commands.iter().for_each(|command| say(&format!("  {}", terminal::plain(command))));
    }
}
