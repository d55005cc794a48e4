//! `hotcold run`: from an experiment to a directory of results.

mod progress;
mod results;
mod resume;
mod testbed;

use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::{FORMAT, GateFlags, METHOD, Manifest, State, TestbedFlags};
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summary::Run;
use hotcold_chart::Drawn;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::secrets::is_incomplete;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::parameter::named::canonical;
use hotcold_experiment::plan::Plan;
use hotcold_external::Scratch;
use hotcold_lab::{Admission, Runner, admit};
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::catalogue::Catalogue;

use hotcold_model::wire::profile::Reach;
use hotcold_model::{Problem, text};
use hotcold_report::{explanation, verdict, warning};
use hotcold_store::Writer;
use hotcold_testbed::launcher::Launcher;
use hotcold_testbed::sysctls::try_sysctls;
use hotcold_testbed::testbeds::Testbeds;
use progress::Meter;
use resume::Unfinished;
use testbed::TestbedSpec;

use crate::compare::{self, Output, Reference};
use crate::directory::fresh_directory;
use crate::exit::Exit;
use crate::gate::Gate;
use crate::{args, experiments, identity, launch, planning, plot, report, terminal};

/// The subdirectory for a run's comparison with `--against`, or between its guests.
const COMPARISON: &str = "comparison";

const SAME_DIRECTORY: &str =
    "A run stores paths as they were typed, so resume it from the same working directory.";

pub fn run(arguments: &args::RunArgs) -> Result<(), Exit> {
    let launcher = launch::interruptible_launcher()?;
    let unfinished = arguments.resume.then(|| Unfinished::open(arguments)).transpose()?;
    let stored = unfinished.as_ref().map(Unfinished::gate_flags).cloned().unwrap_or_default();
    let arguments = &args::RunArgs {
        against: arguments.against.clone().or(stored.against.map(PathBuf::from)),
        fail_on_regression: arguments.fail_on_regression.or(stored.fail_on_regression),
        metric: arguments.metric.clone().or(stored.metric.map(|it| it.to_string())),
        profile: arguments.profile || unfinished.as_ref().is_some_and(Unfinished::is_profiled),
        ..arguments.clone()
    };
    let outcome = carry_out(arguments, &launcher, unfinished).map_err(|failure| {
        if launcher.is_interrupted() { failure.interrupting() } else { failure }
    });
    Gate(arguments.fail_on_regression).translate(outcome)
}

/// A planned experiment, with testbeds that are up and able to run it.
struct Ready {
    testbeds: Testbeds,
    experiment: Experiment,
    plan: Plan,
    manifest: Manifest,
    /// The new run's directory, if it was claimed early to hold the guests' console logs.
    writer: Option<Writer>,
    /// Holds the guests' console logs in a dry run.
    _scratch: Option<Scratch>,
}

fn carry_out(
    arguments: &args::RunArgs,
    launcher: &Launcher,
    unfinished: Option<Unfinished>,
) -> Result<(), Exit> {
    let hint =
        |failure: Exit| if arguments.resume { failure.noting(SAME_DIRECTORY) } else { failure };
    let reference = arguments.against.as_deref().map(Reference::open).transpose().map_err(hint)?;
    let earlier =
        unfinished.as_ref().map(Unfinished::manifest).or(reference.as_ref().map(|it| &it.manifest));
    let (mut source, path) = match (&arguments.experiment, earlier) {
        (Some(path), _) => (experiments::find(path)?, Some(path.display().to_string())),
        (None, Some(earlier)) => {
            // The path is known to be right only if it has just been read.
            let is_read = is_incomplete(&earlier.experiment.source);
            (experiments::of_run(earlier)?, earlier.experiment_path.clone().filter(|_| is_read))
        }
        (None, None) => (experiments::find(Path::new(experiments::DEFAULT))?, None),
    };
    let key = |it: &String| canonical(it.split('=').next().unwrap_or_default());
    source
        .overrides
        .retain(|old| !is_incomplete(old) || arguments.set.iter().all(|new| key(new) != key(old)));
    source.overrides.extend(arguments.set.iter().cloned());
    let arguments = &args::RunArgs { experiment: path.map(PathBuf::from), ..arguments.clone() };
    let secrets = experiments::parse(&source)?.secrets();
    measure(arguments, launcher, source, (unfinished, reference)).map_err(|it| it.without(&secrets))
}

fn measure(
    arguments: &args::RunArgs,
    launcher: &Launcher,
    source: Source,
    (unfinished, reference): (Option<Unfinished>, Option<Reference>),
) -> Result<(), Exit> {
    let testbed_flags =
        testbed::testbed_flags(arguments, unfinished.as_ref().map(Unfinished::testbed_flags))
            .map_err(Exit::bad_input)?;
    let Ready { mut testbeds, experiment, plan, manifest: fresh, writer, _scratch } = prepare(
        arguments,
        launcher,
        source,
        testbed_flags,
        unfinished.as_ref().map(Unfinished::directory),
    )?;
    reference.iter().try_for_each(|reference| reference.admits(&fresh.experiment))?;
    if !arguments.dry_run {
        build_runtimes(&mut testbeds, &plan, &experiment)?;
    }
    let mut runner = Runner::new(&mut testbeds, &experiment, &plan, verdict::explain);
    if arguments.dry_run {
        results::preview(&fresh, runner.expected_time());
        let out = arguments.out.as_deref().filter(|_| unfinished.is_none());
        out.and_then(|out| hotcold_store::refuse_occupied(out).err())
            .iter()
            .for_each(terminal::warn);
        return Ok(());
    }

    runner.expect_builds(&fresh.programs);
    let (mut writer, mut manifest, stored) = match unfinished {
        Some(unfinished) => unfinished.continue_as(&fresh).map_err(Exit::bad_input)?,
        None => (
            writer.map_or_else(|| claim(arguments, &fresh.experiment.name), Ok)?,
            fresh,
            Vec::new(),
        ),
    };
    writer.write_manifest(&manifest)?;
    for host in manifest.hosts.iter().chain(&manifest.hypervisor) {
        warning::about_quota(host).iter().for_each(|it| terminal::progress(&terminal::warning(it)));
    }
    let mut meter = Meter::new(&manifest.experiment);
    runner.isolated().clone_from(&manifest.isolated);
    let measured = runner.measure(&mut writer, stored, &mut |progress| meter.show(progress));
    let saved = meter.finish();
    manifest.isolated.clone_from(runner.isolated());
    manifest.tls.extend(runner.tls().clone());
    manifest.processes.extend(runner.processes().clone());
    drop(testbeds);
    let trials = measured.iter().flatten();
    manifest.repetitions = trials.map(|trial| trial.repetition).max();
    manifest.state = match measured {
        Ok(_) => State::Complete,
        Err(_) if launcher.is_interrupted() => State::Interrupted,
        Err(_) => State::Failed,
    };
    // If measuring failed, report that error: on a full disk, `wrap_up` fails as well.
    let wrapped_up = wrap_up(&writer, &manifest);
    let (run, files) = measured.and(wrapped_up).map_err(|problem| {
        Exit::from(problem).noting(&kept(saved, writer.directory(), &manifest))
    })?;
    results::show(&run, writer.directory(), &files);
    let (gate, out) = (Gate(arguments.fail_on_regression), writer.directory().join(COMPARISON));
    let output =
        Output { gate, out: Some(&out), is_json: false, stored: &[(writer.directory(), &run)] };
    match reference {
        Some(reference) => {
            reference.judge(&run, writer.directory(), manifest.gate.metric, output)?
        }
        None if run.manifest.guests().count() > 1 => {
            terminal::say("");
            compare::judge_guests(&run, manifest.gate.metric, output)?
        }
        None => {}
    }
    if run.summary.iter().any(|point| point.verdict(Metric::RequestsPerS) == Verdict::Invalid) {
        return Err(Problem::new(
            "some trials are invalid",
            format!("the column `reason` in {} says why", hotcold_store::TRIALS),
        )
        .into());
    }
    Ok(())
}

/// Plans twice: first to find mistakes before anything starts, and then for the real machines.
fn prepare(
    arguments: &args::RunArgs,
    launcher: &Launcher,
    source: Source,
    testbed_flags: TestbedFlags,
    resumed: Option<&Path>,
) -> Result<Ready, Exit> {
    let mut experiment = experiments::parse(&source)?;
    let metric = arguments.metric.as_deref().map(compare::metric).transpose()?;
    experiments::warnings(&source, &experiment).iter().for_each(terminal::warn);
    let assumed =
        Catalogue { limits: testbed::first_limits(&testbed_flags), ..planning::known_catalogue() };
    let first = planning::plan(&source, &experiment, assumed)?;
    let is_gated = arguments.fail_on_regression.is_some();
    let spec = TestbedSpec::new(launcher, &testbed_flags, &mut experiment, &first, is_gated)
        .map_err(|failure| match resumed {
            Some(_) => failure.noting(SAME_DIRECTORY),
            None => failure,
        })?;

    let needs_directory = testbed_flags.guests() > 0 && resumed.is_none();
    let scratch = (needs_directory && arguments.dry_run).then(Scratch::new).transpose()?;
    let writer = (needs_directory && !arguments.dry_run)
        .then(|| claim(arguments, &source.name))
        .transpose()?;
    let logs =
        resumed.or(writer.as_ref().map(Writer::directory)).or(scratch.as_ref().map(Scratch::path));
    let mut testbeds = spec.open(launcher, logs.unwrap_or(Path::new("")))?;

    try_sysctls(&mut testbeds, &mut experiment)?.map_err(|it| Exit::mistake(&source, it))?;
    let mut plan = planning::plan(&source, &experiment, planning::catalogue_at(&testbeds))?;
    let Admission { programs, skipped } = admit(&mut testbeds, &mut plan, &experiment, is_gated)?;
    if arguments.profile {
        enable_profiles(&mut testbeds)?;
    }
    hotcold_lab::probe_network(&mut testbeds)?;
    let manifest = Manifest {
        format: FORMAT,
        method: METHOD,
        state: State::Running,
        label: arguments.label.clone(),
        seed: experiment.settings.seed,
        started: format!("{:.0}", jiff::Timestamp::now()),
        build: identity::build(launcher)?,
        testbed_flags,
        hosts: testbeds.hosts(),
        hypervisor: testbeds.hypervisor.clone(),
        programs,
        skipped,
        isolated: Default::default(),
        tls: Default::default(),
        processes: Default::default(),
        repetitions: None,
        gate: GateFlags {
            against: arguments.against.as_ref().map(|path| path.display().to_string()),
            metric,
            fail_on_regression: arguments.fail_on_regression,
        },
        experiment_path: arguments.experiment.as_ref().map(|path| path.display().to_string()),
        experiment: ExperimentRecord::new(source, &experiment, &plan, &testbeds.servers()),
    };
    Ok(Ready { testbeds, experiment, plan, manifest, writer, _scratch: scratch })
}

fn build_runtimes(
    testbeds: &mut Testbeds,
    plan: &Plan,
    experiment: &Experiment,
) -> Result<(), Exit> {
    let is_slow = |name: &String| name == "tokio" && !experiment.servers.contains_key(name);
    if plan.points.iter().any(|planned| is_slow(&planned.server)) {
        terminal::progress("Preparing the server for tokio. Its first build takes a few minutes.");
    }
    Ok(hotcold_lab::build_runtimes(testbeds, plan, experiment)?)
}

fn enable_profiles(testbeds: &mut Testbeds) -> Result<(), Exit> {
    for machine in testbeds.each.iter_mut().map(|testbed| &mut testbed.machines[0]) {
        let place = machine.host.name().map_or(String::new(), |name| format!(" on {name}"));
        let refused = |problem: Problem| problem.within(format!("cannot use `--profile`{place}"));
        if machine.enable_profiles()?.map_err(refused)? == Reach::UserSpace {
            terminal::warn(&explanation::only_user_space());
        }
    }
    Ok(())
}

fn claim(arguments: &args::RunArgs, name: &str) -> Result<Writer, Exit> {
    let directory = arguments.out.clone().map_or_else(|| fresh_directory(name), Ok)?;
    hotcold_store::make_directory(&directory)?;
    Writer::claim(&directory).map_err(Exit::bad_input)
}

/// Derives the summary, the figures and the report from what is on disk, so that they match it.
fn wrap_up(writer: &Writer, manifest: &Manifest) -> Result<(Run, Vec<PathBuf>), Problem> {
    writer.write_manifest(manifest)?;
    let (directory, run) = (writer.directory(), hotcold_store::read_run(writer.directory())?);
    writer.write_summary(&run)?;
    if manifest.state != State::Complete {
        return Ok((run, Vec::new()));
    }
    let stories = explanation::within(&run);
    if manifest.is_profiled() {
        hotcold_store::write_explanation(
            directory,
            manifest,
            stories.iter().map(|it| &it.explanation),
        )?;
        hotcold_store::write_folded(directory, &run)?;
    }
    // The report is written even if a figure cannot be.
    let drawn = plot::draw(&run, &stories, None);
    report::write(&run, &stories, drawn.as_ref().unwrap_or(&Drawn::default()), directory)?;
    let files = plot::write(&drawn?, &plot::USUAL_FORMATS, &directory.join(plot::DIRECTORY))?;
    Ok((run, files))
}

/// Says how many trials were saved, and how to resume.
fn kept(saved: usize, directory: &Path, manifest: &Manifest) -> String {
    let secret = manifest.experiment.overrides.iter().filter(|it| is_incomplete(it));
    let sets = String::from_iter(secret.map(|it| format!(" --set {}", terminal::quoted(it))));
    let directory = directory.display().to_string();
    format!(
        "Kept {} in {directory}. To continue: hotcold run{sets} --resume --out {}",
        text::counted(saved as u64, "finished trial"),
        terminal::quoted(&directory)
    )
}
