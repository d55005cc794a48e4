//! `hotcold run`: from an experiment to a directory of results.

mod progress;
mod results;
mod resume;
mod testbed;

use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::{GateFlags, Manifest, State};
use hotcold_analysis::summary::Run;
use hotcold_analysis::trial::Trial;
use hotcold_lab::live::LiveRigs;

use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::secrets::is_incomplete;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::parameter::named::canonical;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_external::Scratch;
use hotcold_lab::{Admission, Runner, admit};
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::catalogue::{CONTROL, Catalogue};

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
use crate::recording::{self, Recording};
use crate::{args, experiments, launch, planning, terminal};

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
    let (source, path) = source(arguments, earlier)?;
    let arguments = &args::RunArgs { experiment: path, ..arguments.clone() };
    let experiment = experiments::parse(&source)?;
    let secrets = experiment.secrets();
    let steps = || {
        let ready = prepare(arguments, launcher, (source, experiment), unfinished.as_ref())?;
        reference.iter().try_for_each(|reference| reference.admits(&ready.manifest.experiment))?;
        if arguments.dry_run {
            preview(arguments, &ready);
            return Ok(());
        }
        let (run, directory) = record(arguments, launcher, ready, unfinished)?;
        judge(arguments, &run, &directory, reference)
    };
    steps().map_err(|it| it.without(&secrets))
}

/// The experiment that is named, or else that of the `earlier` run. Its path is returned only if it
/// has just been read, and so is known to be right.
fn source(
    arguments: &args::RunArgs,
    earlier: Option<&Manifest>,
) -> Result<(Source, Option<PathBuf>), Exit> {
    let (mut source, path) = match (&arguments.experiment, earlier) {
        (Some(path), _) => (experiments::find(path)?, Some(path.clone())),
        (None, Some(earlier)) => {
            let path = earlier
                .experiment_path
                .as_ref()
                .filter(|_| is_incomplete(&earlier.experiment.source));
            (experiments::of_run(earlier)?, path.map(PathBuf::from))
        }
        (None, None) => (experiments::find(Path::new(experiments::DEFAULT))?, None),
    };
    let key = |it: &String| canonical(it.split('=').next().unwrap_or_default());
    source
        .overrides
        .retain(|old| !is_incomplete(old) || arguments.set.iter().all(|new| key(new) != key(old)));
    source.overrides.extend(arguments.set.iter().cloned());
    source.overrides.extend(arguments.count.then(|| "guest_accelerator=count".into()));
    Ok((source, path))
}

fn runner<'a>(
    testbeds: &Testbeds,
    experiment: &Experiment,
    plan: &'a Plan,
    stored: Vec<Trial>,
) -> Runner<'a> {
    let room = (testbeds.servers(), hotcold_lab::budget(testbeds, plan));
    Runner::new((&experiment.settings, plan), room, stored, verdict::explain)
}

fn preview(arguments: &args::RunArgs, Ready { testbeds, experiment, plan, manifest, .. }: &Ready) {
    results::preview(manifest, runner(testbeds, experiment, plan, Vec::new()).expected_time());
    arguments
        .out
        .iter()
        .filter_map(|out| hotcold_store::refuse_occupied(out).err())
        .for_each(|it| terminal::warn(&it));
}

/// Measures what is missing, and shows the results. Returns the run with its directory.
fn record(
    arguments: &args::RunArgs,
    launcher: &Launcher,
    Ready { mut testbeds, experiment, plan, manifest: fresh, writer, .. }: Ready,
    unfinished: Option<Unfinished>,
) -> Result<(Run, PathBuf), Exit> {
    build_runtimes(&mut testbeds, &plan, &experiment)?;
    let (writer, manifest, stored) = match unfinished {
        Some(unfinished) => unfinished.continue_as(&fresh).map_err(Exit::bad_input)?,
        None => (
            writer.map_or_else(|| claim(arguments, &fresh.experiment.name), Ok)?,
            fresh,
            Vec::new(),
        ),
    };
    for host in manifest.hosts.iter().chain(&manifest.hypervisor) {
        warning::about_quota(host).iter().for_each(|it| terminal::progress(&terminal::warning(it)));
    }
    let mut runner = runner(&testbeds, &experiment, &plan, stored);
    let mut recording = Recording::begin(writer, manifest, runner.trials())?;
    let mut rigs = LiveRigs::new(&mut testbeds, &experiment, &plan, recording.facts());
    let measured = measure(&mut runner, &mut rigs, &mut recording);
    // A server's configuration may show why it failed.
    let measured = measured.and(recording.keep_facts(&rigs.facts));
    drop(rigs);
    drop(testbeds);
    let finished = recording.finish(match measured {
        Ok(()) => State::Complete,
        Err(_) if launcher.is_interrupted() => State::Interrupted,
        Err(_) => State::Failed,
    });
    // If measuring failed, report that error: on a full disk, finishing fails as well.
    let (run, files) =
        measured.and(finished).map_err(|problem| Exit::from(problem).noting(&kept(&recording)))?;
    results::show(&run, recording.directory(), &files);
    Ok((run, recording.directory().into()))
}

fn measure(
    runner: &mut Runner<'_>,
    rigs: &mut LiveRigs<'_>,
    recording: &mut Recording,
) -> Result<(), Problem> {
    let choice = match recording.choice() {
        Some(stored) => stored,
        None => {
            let time = runner.choosing_time();
            if !time.is_zero() {
                let time = progress::rough(time);
                terminal::progress(&format!(
                    "watching your servers for timers, pauses and leaks: about {time}"
                ));
            }
            runner.choose(rigs)?
        }
    };
    recording.keep_choice(&choice)?;
    let mut meter = Meter::new(&recording.manifest.experiment);
    while let Some(batch) =
        runner.next_batch(rigs, &choice, &mut |progress| meter.show(progress))?
    {
        recording.add(batch, &rigs.facts)?;
    }
    Ok(())
}

/// Compares the run with its reference or within itself, and fails on an invalid trial.
fn judge(
    arguments: &args::RunArgs,
    run: &Run,
    directory: &Path,
    reference: Option<Reference>,
) -> Result<(), Exit> {
    let (gate, out, metric) =
        (Gate(arguments.fail_on_regression), directory.join(COMPARISON), run.manifest.gate.metric);
    let output = Output { gate, out: Some(&out), is_json: false, stored: &[(directory, run)] };
    match reference {
        Some(reference) => reference.judge(run, directory, metric, output)?,
        None if run.manifest.guests().count() > 1 || gate.is_set() => {
            terminal::say("");
            compare::judge_within(run, metric, output)?
        }
        None => {}
    }
    if run.summary.iter().any(|point| point.verdict(Metric::RequestsPerS) == Verdict::Invalid) {
        let remedy = format!("the column `reason` in {} says why", hotcold_store::TRIALS);
        return Err(Problem::new("some trials are invalid", remedy).into());
    }
    Ok(())
}

/// Plans twice: first to find mistakes before anything starts, and then for the real machines.
fn prepare(
    arguments: &args::RunArgs,
    launcher: &Launcher,
    (source, mut experiment): (Source, Experiment),
    unfinished: Option<&Unfinished>,
) -> Result<Ready, Exit> {
    let testbed_flags =
        testbed::testbed_flags(arguments, unfinished.map(Unfinished::testbed_flags))
            .map_err(Exit::bad_input)?;
    let resumed = unfinished.map(Unfinished::directory);
    let metric = arguments.metric.as_deref().map(compare::metric).transpose()?;
    // A run keeps the metric that its precision began with.
    experiment.settings.metric = unfinished.map_or(metric.or(experiment.settings.metric), |it| {
        it.manifest().experiment.settings.metric
    });
    experiments::warnings(&source, &experiment).iter().for_each(terminal::warn);
    let assumed =
        Catalogue { limits: testbed::first_limits(&testbed_flags), ..planning::known_catalogue() };
    let uncounted = testbed::choose_accelerator(&testbed_flags, &mut experiment, &assumed)
        .map_err(Exit::bad_input)?;
    let first = planning::plan(&source, &experiment, assumed)?;
    let is_gated = arguments.fail_on_regression.is_some();
    let is_judged =
        |(index, it): (usize, &Planned)| it.baseline != index && it.point.backend != CONTROL;
    if is_gated
        && arguments.against.is_none()
        && testbed_flags.guests() < 2
        && !first.points.iter().enumerate().any(is_judged)
    {
        return Err(Exit::bad_input(Problem::new(
            "`--fail-on-regression` has nothing to compare with",
            "name a second `backend`, or add `--against DIR` or a second `--kernel`",
        )));
    }
    let spec = TestbedSpec::new(launcher, &testbed_flags, &mut experiment, &first, is_gated)
        .map_err(|failure| match resumed {
            Some(_) => failure.noting(SAME_DIRECTORY),
            None => failure,
        })?;

    spec.announce(uncounted);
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
    hotcold_lab::live::probe_network(&mut testbeds)?;
    let manifest = Manifest {
        label: arguments.label.clone(),
        programs,
        skipped,
        gate: GateFlags {
            against: arguments.against.as_ref().map(|path| path.display().to_string()),
            metric,
            fail_on_regression: arguments.fail_on_regression,
        },
        experiment_path: arguments.experiment.as_ref().map(|path| path.display().to_string()),
        ..recording::manifest(launcher, &testbeds, testbed_flags, (source, &experiment, &plan))?
    };
    Ok(Ready { testbeds, experiment, plan, manifest, writer, _scratch: scratch })
}

fn build_runtimes(
    testbeds: &mut Testbeds,
    plan: &Plan,
    experiment: &Experiment,
) -> Result<(), Exit> {
    if plan.points.iter().any(|planned| planned.server.is_runtime) {
        terminal::progress(
            "Preparing the runtimes' servers. A first build can take a few minutes.",
        );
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
    recording::claim(&arguments.out.clone().map_or_else(|| fresh_directory(name), Ok)?)
}

/// Says how many trials were saved, and how to resume.
fn kept(recording: &Recording) -> String {
    let secret = recording.manifest.experiment.overrides.iter().filter(|it| is_incomplete(it));
    let sets = String::from_iter(secret.map(|it| format!(" --set {}", terminal::quoted(it))));
    let directory = recording.directory().display().to_string();
    format!(
        "Kept {} in {directory}. To continue: hotcold run{sets} --resume --out {}",
        text::counted(recording.saved as u64, "finished trial"),
        terminal::quoted(&directory)
    )
}
