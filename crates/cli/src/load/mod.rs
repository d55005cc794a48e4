//! `hotcold load`: an experiment of one point on a running server, with a summary like wrk's.

mod flags;
mod script;
mod url;

use hotcold_analysis::manifest::{Manifest, State, TestbedFlags};
use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::{Mistake, Source};
use hotcold_experiment::parameter::Point;
use hotcold_experiment::plan::{Plan, add_own};
use hotcold_lab::live::{Facts, LiveRigs};
use hotcold_lab::{Choice, Runner};
use hotcold_measurement::verdict::Verdict;
use hotcold_measurement::{LEAST_WEIGHED, Measurement};
use hotcold_model::choice::{Rate, ScheduleKind};
use hotcold_model::wire::server::{Address, Charge, Running};
use hotcold_model::{Problem, secret, text};
use hotcold_report::load::LoadResult;
use hotcold_report::verdict;
use hotcold_sys::listeners::{self, Owner};
use hotcold_sys::process_tree::{descendants_of, names_of};
use hotcold_testbed::launcher::Launcher;
use hotcold_testbed::testbeds::Testbeds;

use self::flags::SERVER;
use crate::args::LoadArgs;
use crate::exit::Exit;
use crate::recording::{self, Recording};
use crate::terminal::{BOLD, say};
use crate::{experiments, launch, planning, terminal};

pub fn load(arguments: &LoadArgs) -> Result<(), Exit> {
    let (url, source, script) = flags::experiment(arguments)?;
    let (experiment, plan) =
        plan(&source, script).map_err(|it| Exit::bad_input(in_flags(it.problem)))?;
    let launcher = launch::interruptible_launcher()?;
    let url = secret::in_url(url.as_str());
    let outcome = measure(arguments, &launcher, &url, (source, &experiment, &plan));
    let failed = |it: Exit| if launcher.is_interrupted() { it.interrupting() } else { it };
    outcome.map_err(|it| failed(it).without(&experiment.secrets()))
}

fn plan(source: &Source, script: Option<script::Named>) -> Result<(Experiment, Plan), Mistake> {
    let mut experiment = experiments::parse_with_files(source)?;
    experiment.scripts.extend(script);
    for server in experiment.running.values_mut().filter(|it| it.spec.charge == Charge::Owners) {
        server.spec.charge = Charge::Nothing;
    }
    let mut catalogue = planning::own_catalogue();
    add_own(&mut catalogue, &experiment)?;
    Plan::new(&experiment, &catalogue).map(|plan| (experiment, plan))
}

fn measure(
    arguments: &LoadArgs,
    launcher: &Launcher,
    url: &str,
    (source, experiment, plan): (Source, &Experiment, &Plan),
) -> Result<(), Exit> {
    let (planned, server) = (&plan.points[0], &experiment.running[SERVER].spec);
    let mut testbeds = Testbeds::local(launcher)?;
    let found = testbeds.each[0].machines[0].check(planned.server_spec(experiment))?;
    let program = found
        .and_then(|it| check_owner(server).map(|()| it))
        .map_err(|it| Exit::bad_input(in_flags(it)))?;
    let choice = Choice {
        schedules: [(SERVER.into(), ScheduleKind::Alone)].into(),
        is_literal: true,
        ..Choice::default()
    };
    let mut recording = None;
    if let Some(out) = &arguments.out {
        let manifest = recording::manifest(
            launcher,
            &testbeds,
            TestbedFlags::default(),
            (source, experiment, plan),
        )?;
        let (programs, schedules) = ([(SERVER.into(), program)].into(), choice.schedules.clone());
        recording = Some(Recording::begin(
            recording::claim(out)?,
            Manifest { programs, schedules, ..manifest },
            &[],
        )?);
    }

    let mut runner = Runner::new(
        (&experiment.settings, plan),
        (testbeds.servers(), u64::MAX),
        Vec::new(),
        verdict::explain,
    );
    let mut rigs = LiveRigs::new(&mut testbeds, experiment, plan, Facts::default());
    rigs.cuts_windows = planned.point.rate != Some(Rate::Max);
    if arguments.interval.is_some() {
        let mut lines = hotcold_report::timeline::Lines::default();
        // Standard output holds nothing but the JSON.
        let print = if arguments.json { terminal::note } else { say };
        rigs.report_step = Box::new(move |step| print(&lines.next(step)));
    }
    let mut announcement = Some(announcement(url, &planned.point, experiment));
    let measured = runner.next_batch(&mut rigs, &choice, &mut |progress| {
        announcement.take_if(|_| progress.has_pools).iter().for_each(|it| terminal::progress(it));
    });
    let (facts, measured) =
        (rigs.facts.clone(), measured.map(Option::unwrap_or_default).map_err(in_flags));
    let shown = measured
        .clone()
        .map_err(Exit::from)
        .and_then(|it| show(arguments, url, &planned.point, &it[0].1, &facts));
    if let Some(mut recording) = recording {
        let state = match measured {
            Ok(trials) if !facts.was_cut => {
                recording.add(trials, &facts).map(|()| State::Complete)?
            }
            _ if facts.was_cut || launcher.is_interrupted() => State::Interrupted,
            _ => State::Failed,
        };
        recording.finish(state)?;
        if state == State::Complete {
            terminal::progress(&format!("Results: {}", recording.directory().display()));
        }
    }
    shown
}

/// Refuses processes that are not the server. If nobody listens, connecting will say so.
fn check_owner(server: &Running) -> Result<(), Problem> {
    let Charge::Processes(named) = &server.charge else { return Ok(()) };
    let pids = [named.clone(), descendants_of(named)].concat();
    let addresses = hotcold_external::resolve(&server.address).unwrap_or_default();
    let is_remote = |it: &Address| matches!(it, Address::Tcp(it) if !it.ip().is_loopback());
    let owner = match addresses
        .iter()
        .map(|it| listeners::owner(it, &pids))
        .find(|it| *it != Owner::Nobody)
    {
        _ if listeners::listens_elsewhere(&pids) => return Ok(()),
        Some(Owner::Others(names)) => format!("that is {names}"),
        None if addresses.iter().any(is_remote) => "nothing on this machine listens there".into(),
        _ => return Ok(()),
    };
    let process = |pid: &u32| format!("{pid} ({})", names_of(&[*pid]).concat());
    Err(Problem::new(
        format!(
            "the process {} is not the server behind this URL: {owner}",
            Vec::from_iter(named.iter().map(process)).join(" or ")
        ),
        "give --pid the id of the server's main process, on this machine",
    ))
}

fn announcement(url: &str, point: &Point, experiment: &Experiment) -> String {
    format!(
        "{url}: {} verified, {} hot, {} {}",
        text::counted(point.connections().into(), "connection"),
        text::grouped(point.hot_count().into()),
        if point.rate == Some(Rate::Max) { "searching in probes of" } else { "measuring for" },
        text::duration(experiment.settings.duration)
    )
}

fn show(
    arguments: &LoadArgs,
    url: &str,
    point: &Point,
    measurement: &Measurement,
    facts: &Facts,
) -> Result<(), Exit> {
    let is_charged = !arguments.pid.is_empty() || arguments.cgroup.is_some();
    if is_charged && !facts.was_cut {
        doubts(measurement, point).for_each(|it| terminal::warn(&it));
    }
    let result = LoadResult {
        url,
        processes: is_charged.then(|| facts.processes.get(SERVER).map_or(&[][..], Vec::as_slice)),
        point,
        measurement,
        negotiated: facts.tls.get(SERVER).cloned(),
    };
    if arguments.json {
        say(&result.json())
    } else {
        arguments.interval.iter().for_each(|_| say(""));
        print_summary(&result, arguments.latency)
    }
    match Verdict::of(measurement) {
        _ if facts.was_cut => Err(Exit::interrupted()),
        (Verdict::Invalid, reasons) => Err(in_flags(Problem::new(
            format!("the result is invalid: {}", verdict::explain(&reasons)),
            verdict::remedy_for_load(Verdict::Invalid),
        ))
        .into()),
        _ => Ok(()),
    }
}

/// Why some figures of the server are missing.
fn doubts(measurement: &Measurement, point: &Point) -> impl Iterator<Item = Problem> {
    let is_read = measurement.server_bytes.is_some();
    let doubts = [
        (
            !is_read && Verdict::of(measurement).0 != Verdict::Invalid,
            "the server's memory cannot be read",
            "That takes Linux, and the rights of the server's user or of root.",
        ),
        (
            is_read && measurement.server_growth.is_none() && point.connections() >= LEAST_WEIGHED,
            "the server has held many connections before and may reuse their memory, so its growth is left out",
            "Start it anew to see what a connection takes.",
        ),
        (
            measurement.server.is_none(),
            "the server's CPU time is left out, because it has ended without a successor, or does not wait for its children",
            "The kernel discards a child's CPU time if its parent ignores SIGCHLD or sets SA_NOCLDWAIT.",
        ),
    ];
    doubts.into_iter().filter(|it| it.0).map(|it| Problem::new(it.1, it.2))
}

fn in_flags(Problem { cause, remedy }: Problem) -> Problem {
    Problem::new(planning::with_flags(&cause), planning::with_flags(&remedy))
}

fn print_summary(result: &LoadResult<'_>, with_percentiles: bool) {
    for (title, rows) in result.sections(with_percentiles) {
        say(&format!("{BOLD}{title}{BOLD:#}"));
        rows.iter().for_each(|(label, value)| say(&format!("  {label:<17}{value}")));
        say("");
    }
    let (verdict, reasons) = Verdict::of(result.measurement);
    say(&format!("{BOLD}Verdict{BOLD:#}: {verdict}"));
    // An invalid result ends in an error, which gives the reason.
    if ![Verdict::Ok, Verdict::Invalid].contains(&verdict) {
        let problem = Problem::new(verdict::explain(&reasons), verdict::remedy_for_load(verdict));
        say(&terminal::warning(&in_flags(problem)));
    }
}
