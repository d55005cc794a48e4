//! `hotcold run`: from an experiment to a directory of results.

mod progress;
mod results;
mod resume;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hotcold_lab::store::{self, Writer};
use hotcold_lab::{Launcher, Runner, Site};
use hotcold_model::manifest::{Build, FORMAT, Manifest, Resolved, State};
use hotcold_model::metric::REQUESTS_PER_S;
use hotcold_model::summary::Run;
use hotcold_model::verdict::Verdict;
use hotcold_model::{Context, Problem, text};
use progress::Meter;
use resume::Unfinished;
use sha2::{Digest, Sha256};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use crate::compare::Reference;
use crate::failure::Failure;
use crate::{args, experiments, plot, report, terminal};

/// Where runs go unless `--out` says otherwise.
const RESULTS: &str = "results";

pub fn run(arguments: &args::Run) -> Result<(), Failure> {
    carry_out(arguments).map_err(|failure| {
        if arguments.fail_on_regression.is_some() { failure.gated() } else { failure }
    })
}

fn carry_out(arguments: &args::Run) -> Result<(), Failure> {
    let reference = arguments.against.as_deref().map(Reference::open).transpose()?;
    let unfinished = arguments.resume.then(|| Unfinished::open(arguments)).transpose()?;
    let mut source = match (&arguments.experiment, &unfinished, &reference) {
        (Some(path), ..) => experiments::find(path)?,
        (None, Some(unfinished), _) => unfinished.source(),
        (None, None, Some(reference)) => reference.source(),
        (None, None, None) => experiments::find(Path::new(experiments::DEFAULT))?,
    };
    source.overrides.extend(arguments.set.iter().cloned());
    let launcher = launcher()?;
    let (experiment, mut plan) = experiments::plan(&source)?;
    let failure = |problem: Problem| {
        if launcher.is_interrupted() { Failure::interrupted() } else { problem.into() }
    };
    let mut site = Site::survey(launcher.clone()).map_err(failure)?;
    site.admit(&mut plan, &experiment).map_err(failure)?;
    let fresh =
        manifest(Resolved::new(source, &experiment, &plan, &site.host.kernel), arguments, &site)?;
    reference.iter().try_for_each(|reference| reference.admits(&fresh.experiment))?;
    let mut runner = Runner::new(&mut site, &experiment, &plan);
    if arguments.dry_run {
        results::preview(&fresh, runner.expected_time());
        return Ok(());
    }

    let (mut writer, mut manifest, stored) = match unfinished {
        Some(unfinished) => unfinished.continue_as(&fresh).map_err(Failure::bad_input)?,
        None => (create(arguments, &fresh)?, fresh, Vec::new()),
    };
    let mut meter = Meter::new(&manifest.experiment);
    let measured = runner.measure(&mut writer, stored, &mut |progress| meter.show(progress));
    let saved = meter.finish();
    manifest.state = match measured {
        Ok(_) => State::Complete,
        Err(_) if launcher.is_interrupted() => State::Interrupted,
        Err(_) => State::Failed,
    };
    // The first problem is the one to report: on a full disk, wrapping up fails too.
    let wrapped_up = wrap_up(&writer, &manifest);
    let (run, files) = measured
        .and(wrapped_up)
        .map_err(|problem| failure(problem).noting(&kept(saved, writer.directory())))?;
    results::show(&run, writer.directory(), &files);
    reference.iter().try_for_each(|reference| {
        reference.judge(&run, writer.directory(), arguments.fail_on_regression)
    })?;
    if run.summary.iter().any(|point| point.verdict(REQUESTS_PER_S) == Verdict::Invalid) {
        return Err(Problem::new(
            "some trials are invalid",
            format!("the column `reason` in {} says why", store::TRIALS),
        )
        .into());
    }
    Ok(())
}

/// Starts workers here, and stops waiting for them on Ctrl-C.
pub fn launcher() -> Result<Launcher, Problem> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted)).cannot("catch signals")?;
    }
    // Caught, a file size limit becomes an error from the write.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).cannot("catch signals")?;
    Ok(Launcher::local(std::env::current_exe().cannot("find hotcold's executable")?, interrupted))
}

fn manifest(experiment: Resolved, arguments: &args::Run, site: &Site) -> Result<Manifest, Problem> {
    let executable =
        std::env::current_exe().and_then(|path| std::fs::read(hotcold_sys::program::image(&path)));
    let digest = Sha256::digest(executable.cannot("read hotcold's executable")?);
    Ok(Manifest {
        format: FORMAT,
        state: State::Running,
        label: arguments.label.clone(),
        seed: experiment.settings.seed,
        started: format!("{:.0}", jiff::Timestamp::now()),
        build: Build {
            version: env!("CARGO_PKG_VERSION").into(),
            sha256: digest.iter().map(|byte| format!("{byte:02x}")).collect(),
            optimised: !cfg!(debug_assertions),
        },
        hosts: vec![site.host.clone()],
        programs: site.programs.clone(),
        skipped: site.skipped.clone(),
        experiment,
    })
}

/// A directory in results/ that does not exist yet, named after the time.
pub fn fresh_directory(name: &str) -> PathBuf {
    let stem = format!("{name}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    names
        .map(|name| Path::new(RESULTS).join(name))
        .find(|directory| !directory.exists())
        .unwrap_or_default()
}

fn create(arguments: &args::Run, manifest: &Manifest) -> Result<Writer, Failure> {
    let directory =
        arguments.out.clone().unwrap_or_else(|| fresh_directory(&manifest.experiment.name));
    store::make_directory(&directory)?;
    let writer = Writer::claim(&directory).map_err(Failure::bad_input)?;
    writer.write_manifest(manifest)?;
    Ok(writer)
}

/// Derives the summary, the figures and the report from what is on disk, so that they match it.
fn wrap_up(writer: &Writer, manifest: &Manifest) -> Result<(Run, Vec<PathBuf>), Problem> {
    writer.write_manifest(manifest)?;
    let (directory, run) = (writer.directory(), store::read_run(writer.directory())?);
    writer.write_summary(&run)?;
    if manifest.state != State::Complete {
        return Ok((run, Vec::new()));
    }
    let drawn = plot::draw(&run)?;
    let files = plot::write(&drawn, &plot::USUAL_FORMATS, &directory.join(plot::DIRECTORY))?;
    report::write(&run, &drawn, directory)?;
    Ok((run, files))
}

fn kept(saved: usize, directory: &Path) -> String {
    let directory = directory.display().to_string();
    let quoted = terminal::quoted(&directory);
    format!(
        "Kept {} in {directory}. To go on: hotcold run --resume --out {quoted}",
        text::counted(saved as u64, "finished trial")
    )
}
