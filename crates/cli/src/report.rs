//! `hotcold report`: one run or several as one HTML file.

use std::path::{Path, PathBuf};

use hotcold_analysis::collection::Collection;
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_chart::Drawn;
use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_report::explanation::{self, Story};
use hotcold_report::pages;
use hotcold_report::typeset::Request;
use hotcold_store::{ESTIMATES, REPORT};

use crate::exit::Exit;
use crate::stored::{self, Several};
use crate::terminal::{self, quoted};
use crate::{experiments, plot};

pub fn report(paths: &[PathBuf], out: Option<&Path>) -> Result<(), Exit> {
    let written = match stored::single(paths) {
        Some(directory) => of_run(directory, out)?,
        None => of_several(paths, out)?,
    };
    terminal::say(&written.join(REPORT).display().to_string());
    Ok(())
}

fn of_run(directory: &Path, out: Option<&Path>) -> Result<PathBuf, Exit> {
    let run = stored::read(directory)?;
    let out = match out.filter(|out| out.canonicalize().ok() != directory.canonicalize().ok()) {
        Some(out) => apart(Some(out), &Collection::of_run(&run))?,
        None => directory.into(),
    };
    let stories = explanation::within(&run);
    write(&run, &stories, &plot::draw(&run, &stories, None)?, &out)?;
    Ok(out)
}

fn of_several(paths: &[PathBuf], out: Option<&Path>) -> Result<PathBuf, Exit> {
    let mut several = Several::read(paths)?;
    several.check_overlap(true)?;
    let Several { stored, runs, warnings } = &several;
    let (out, drawn) = (apart(out, runs)?, hotcold_plot::draw_usual(runs, None)?);
    plot::say_notes(&drawn);
    let manifests = stored.iter().map(|it| &it.run.manifest);
    let commands = Vec::from_iter(manifests.map(|it| command(it, it.label.as_deref())));
    let page = hotcold_report::several::page(stored, runs, &drawn, &commands, warnings);
    hotcold_store::replace(&out.join(REPORT), page.as_bytes())?;
    Ok(out)
}

/// Makes the directory of a report that stands apart from its runs, and writes their estimates there.
fn apart(out: Option<&Path>, runs: &Collection) -> Result<PathBuf, Exit> {
    let out = stored::output(out, "report")?;
    hotcold_store::refuse_foreign_report(&out, ESTIMATES).map_err(Exit::bad_input)?;
    let estimates = out.join(ESTIMATES);
    if hotcold_store::is_foreign(&estimates, "label,") {
        return Err(Exit::bad_input(hotcold_store::in_the_way(&estimates)));
    }
    hotcold_store::make_directory(&out)?;
    let is_known = |metric: &Metric| runs.summary.iter().any(|it| it.estimate(*metric).is_some());
    let metrics = Metric::ALL.iter().copied().filter(is_known).collect();
    let (header, rows) =
        hotcold_report::typeset::records(runs, &Request { metrics, ..Request::default() })?;
    hotcold_store::replace(&estimates, &hotcold_store::csv(&header, &rows))?;
    Ok(out)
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
    // Where `auto` chose to count, a machine with KVM would not.
    let is_asked =
        [&manifest.experiment.source, &flags].iter().any(|it| it.contains("guest_accelerator"));
    let count = if manifest.is_counted() && !is_asked { " --count" } else { "" };
    format!("hotcold run {}{flags}{count}{profile}", quoted(name))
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
