//! Prints a comparison, writes its files, and gives the gate's exit status.

use std::path::Path;

use hotcold_analysis::comparison::{Comparison, Incomparable, Side};
use hotcold_report::comparison::differences::differences;
use hotcold_report::comparison::figure::draw_comparison;
use hotcold_report::{comparison, pages};
use hotcold_store::COMPARISON;

use super::{commands, json};
use crate::exit::Exit;
use crate::gate::Gate;
use crate::terminal::{self, BOLD, paragraph, say};
use crate::{plot, report};

/// Where a comparison goes.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub gate: Gate,
    pub out: &'a Path,
    pub is_json: bool,
}

impl Output<'_> {
    /// Under a gate, only a clean comparison succeeds.
    pub fn judge(
        self,
        sides: &[Side<'_>],
        comparison: Result<Comparison, Incomparable>,
    ) -> Result<(), Exit> {
        let comparison = comparison.map_err(comparison::refusal).map_err(Exit::bad_input)?;
        let to_decide = commands::to_decide(sides, &comparison, self);
        match self.is_json {
            true => say(&format!("{:#}", json::describe(sides, &comparison, &to_decide))),
            false => show(sides, &comparison, &to_decide),
        }

        let drawn = draw_comparison(&comparison)?;
        let figures = plot::write(&drawn, &plot::USUAL_FORMATS, &self.out.join(plot::DIRECTORY))?;
        hotcold_store::write_comparison(self.out, &comparison)?;
        let to_repeat = commands::to_repeat(sides, &comparison).join("\n");
        let page = pages::of_comparison(sides, &comparison, &drawn, to_repeat, &to_decide);
        hotcold_store::replace(&self.out.join(report::FILE), page.as_bytes())?;
        if !self.is_json {
            say(&format!("\nResults: {}", self.out.join(COMPARISON).display()));
            report::say_where(self.out, &figures);
        }
        self.gate.decide(comparison.outcome())
    }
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
    say(match differences.is_empty() {
        true => "\nThe sides have the same kernel, machine settings and build.",
        false => "\nWhat differs:",
    });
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
