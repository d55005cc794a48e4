//! Prints a comparison, writes its files, and gives the gate's exit status.

use std::fs;
use std::path::{Path, PathBuf};

use hotcold_analysis::comparison::{Comparison, Incomparable, Side};
use hotcold_chart::Format;
use hotcold_model::{Context, Problem};
use hotcold_report::comparison::differences::differences;
use hotcold_report::comparison::figure::draw_comparison;
use hotcold_report::{comparison, explanation, pages};
use hotcold_store::{COMPARISON, REPORT};

use super::why::{Stored, Why};
use super::{commands, json};
use crate::directory::fresh_directory;
use crate::exit::Exit;
use crate::gate::Gate;
use crate::terminal::{self, BOLD, paragraph, say};
use crate::{plot, report};

/// Where a comparison goes.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub gate: Gate,
    /// Without one, a new directory is made.
    pub out: Option<&'a Path>,
    pub is_json: bool,
    /// The runs that are compared, or the one run whose guests are.
    pub stored: &'a [Stored<'a>],
}

impl Output<'_> {
    /// Under a gate, only a clean comparison succeeds.
    pub fn judge(
        self,
        sides: &[Side<'_>],
        comparison: Result<Comparison, Incomparable>,
    ) -> Result<(), Exit> {
        let comparison = comparison.map_err(comparison::refusal).map_err(Exit::bad_input)?;
        let out = &self.out.map_or_else(|| fresh_directory("compare"), |out| Ok(out.into()))?;
        let to_decide = commands::to_decide(sides, &comparison, self.gate, out);
        let why = Why::of(sides, &comparison, self.stored, out);
        if self.is_json {
            say(&format!("{:#}", json::describe(sides, &comparison, &to_decide, &why.commands)));
        } else {
            show(sides, &comparison, &to_decide);
            why.show();
        }

        let mut drawn = draw_comparison(&comparison)?;
        explanation::draw_flames(&why.stories, &why.manifests, &mut drawn)?;
        let is_again = out.join(COMPARISON).exists();
        plot::refuse_foreign(&drawn, &plot::USUAL_FORMATS, &out.join(plot::DIRECTORY), is_again)?;
        if is_again {
            remove_earlier_figures(&out.join(plot::DIRECTORY))?;
        }
        let figures = plot::write(&drawn, &plot::USUAL_FORMATS, &out.join(plot::DIRECTORY))?;
        hotcold_store::write_comparison(out, &comparison)?;
        let to_repeat = commands::to_repeat(sides, &comparison).join("\n");
        let page = pages::of_comparison(
            sides,
            &comparison,
            &drawn,
            to_repeat,
            &to_decide,
            (&why.stories, &why.commands),
        );
        hotcold_store::replace(&out.join(REPORT), page.as_bytes())?;
        if !self.is_json {
            say(&format!("\nResults: {}", out.join(COMPARISON).display()));
            report::say_where(out, &figures);
        }
        self.gate.decide(comparison.outcome())
    }
}

/// An earlier comparison may have had more figures than this one.
fn remove_earlier_figures(directory: &Path) -> Result<(), Problem> {
    let is_ours = |file: &PathBuf| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let is_numbered =
            stem.strip_prefix("comparison-").is_some_and(|it| it.parse::<u32>().is_ok());
        let endings = plot::USUAL_FORMATS.map(Format::extension).into_iter().chain(["csv"]);
        (stem == "comparison" || is_numbered || stem.starts_with("flame-"))
            && endings.into_iter().any(|ending| file.extension().is_some_and(|it| it == ending))
    };
    let files = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut earlier = files.filter(is_ours);
    earlier.try_for_each(|file| fs::remove_file(&file).cannot(format!("remove {}", file.display())))
}

fn show(sides: &[Side<'_>], comparison: &Comparison, to_decide: &[String]) {
    say(&format!("{BOLD}{}{BOLD:#}", paragraph(&comparison::finding(comparison), "")));
    for side in 1..sides.len() {
        let heading = format!(
            "{}\n{}",
            paragraph(&comparison::heading(sides, side), ""),
            paragraph(&comparison::subject(comparison), "")
        );
        say(&format!("\n{heading}\n"));
        terminal::say_start_of(comparison::table(comparison, side), COMPARISON);
        if let Some(note) = comparison::about_drift(comparison, side) {
            say(&format!("\n{}", paragraph(&note, "")));
        }
    }
    let differences = differences(sides);
    if !comparison.is_against_baseline {
        say(match differences.is_empty() {
            true => "\nThe sides have the same kernel, machine settings and build.",
            false => "\nWhat differs:",
        });
    }
    for (fact, values) in differences {
        say(&paragraph(&format!("{fact}: {}", values.join(" -> ")), "  "));
    }
    for warning in comparison::warnings(comparison) {
        say(&format!("\n{}", terminal::warning(&warning)));
    }
    if !to_decide.is_empty() {
        say("\nTo decide it:");
        to_decide.iter().for_each(|command| say(&format!("  {}", terminal::plain(command))));
    }
}
