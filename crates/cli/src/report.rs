//! `hotcold report`: a run as one HTML file.

use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_model::Problem;
use hotcold_plot::Drawn;
use hotcold_report::explanation::{self, Story};
use hotcold_report::pages;
use hotcold_store::REPORT;

use crate::exit::Exit;
use crate::terminal::{self, quoted};
use crate::{experiments, plot};

pub fn report(directory: &Path) -> Result<(), Exit> {
    let run = plot::read(directory)?;
    let stories = explanation::within(&run);
    write(&run, &stories, &plot::draw(&run, &stories)?, directory)?;
    terminal::say(&directory.join(REPORT).display().to_string());
    Ok(())
}

pub fn write(
    run: &Run,
    stories: &[Story<'_>],
    drawn: &Drawn,
    directory: &Path,
) -> Result<(), Problem> {
    let command = command(&run.manifest, run.manifest.label.as_deref());
    hotcold_store::replace(
        &directory.join(REPORT),
        pages::of_run(run, stories, drawn, command).as_bytes(),
    )
}

pub fn command(manifest: &Manifest, label: Option<&str>) -> String {
    let experiment = &manifest.experiment;
    let is_built_in = experiments::is_built_in(&experiment.name, &experiment.source);
    let name =
        if is_built_in { experiment.name.clone() } else { format!("./{}.toml", experiment.name) };
    command_for(&name, manifest, label)
}

/// The same, with this name or path for the experiment.
pub fn command_for(name: &str, manifest: &Manifest, label: Option<&str>) -> String {
    let sets =
        manifest.experiment.overrides.iter().map(|assignment| ("--set", assignment.as_str()));
    let flags =
        sets.chain(manifest.testbed_flags.flags()).chain(label.map(|label| ("--label", label)));
    let flags: String = flags
        .map(|(flag, value)| {
            let separator = if value.starts_with('-') { '=' } else { ' ' };
            format!(" {flag}{separator}{}", quoted(value))
        })
        .collect();
    let profile = if manifest.is_profiled() { " --profile" } else { "" };
    format!("hotcold run {}{flags}{profile}", quoted(name))
}

/// A command from the functions above, with `--profile`.
pub fn with_profile(command: String, manifest: &Manifest) -> String {
    if manifest.is_profiled() { command } else { command + " --profile" }
}

/// Prints the paths of the report and of the SVG figures.
pub fn say_where(directory: &Path, figures: &[PathBuf]) {
    terminal::say(&format!("Report:  {}", directory.join(REPORT).display()));
    let vectors =
        figures.iter().filter(|file| file.extension().is_some_and(|ending| ending == "svg"));
    for (index, figure) in vectors.enumerate() {
        terminal::say(&format!(
            "{:<9}{}",
            if index == 0 { "Figures:" } else { "" },
            figure.display()
        ));
    }
}
