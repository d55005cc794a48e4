//! `hotcold report`: a run as one HTML file.

use std::path::{Path, PathBuf};

use hotcold_lab::store;
use hotcold_model::comparison::{self, Comparison, DEFAULT_THRESHOLD, Side};
use hotcold_model::finding::finding;
use hotcold_model::host::Host;
use hotcold_model::manifest::Manifest;
use hotcold_model::metric::Metric;
use hotcold_model::summary::Run;
use hotcold_model::table::Table;
use hotcold_model::warning::warnings;
use hotcold_model::{Problem, cost};
use hotcold_plot::{Drawn, Report};

use crate::failure::Failure;
use crate::terminal::{self, quoted};
use crate::{experiments, plot, tables};

pub const FILE: &str = "report.html";

const METRICS: [(Metric, &str); 6] = [
    (Metric::RelativeEfficiency, "efficiency"),
    (Metric::LatencyP50Us, "p50 (µs)"),
    (Metric::LatencyP99Us, "p99 (µs)"),
    (Metric::ServerCpuUsPerRequest, "CPU per request (µs)"),
    (Metric::ServerCpu, "server CPU"),
    (Metric::ClientCpu, "client CPU"),
];

pub fn report(directory: &Path) -> Result<(), Failure> {
    let run = plot::read(directory)?;
    write(&run, &plot::draw(&run)?, directory)?;
    terminal::say(&directory.join(FILE).display().to_string());
    Ok(())
}

pub fn write(run: &Run, drawn: &Drawn, directory: &Path) -> Result<(), Problem> {
    let (manifest, experiment) = (&run.manifest, &run.manifest.experiment);
    let label = manifest.label.as_ref().map(|label| format!("{label}: ")).unwrap_or_default();
    let results = ("Results, with 95% intervals".to_owned(), tables::row_by_row(run, &METRICS));
    let guests = comparison::guests(run);
    let of_guests = (guests.len() > 1)
        .then(|| Comparison::interleaved(&Side::each(&guests), None, DEFAULT_THRESHOLD).ok())
        .flatten();
    let changes = of_guests.iter().flat_map(|comparison| {
        let title = |side: usize| {
            format!(
                "{} against {}. {}",
                comparison.sides[side],
                comparison.sides[0],
                comparison.subject()
            )
        };
        (1..comparison.sides.len()).map(move |side| (title(side), comparison.table(side)))
    });
    let named = |host: &Host| {
        (
            host.name().map_or("Machine".into(), |name| format!("Machine: {name}")),
            facts(host, manifest),
        )
    };
    let report = Report {
        title: experiment.heading(),
        finding: of_guests
            .as_ref()
            .map_or_else(|| finding(experiment, &run.summary), Comparison::finding),
        byline: format!(
            "{label}{}; {}; hotcold {}.",
            machines(manifest).join("; "),
            manifest.started,
            manifest.build.version
        ),
        drawings: &drawn.drawings,
        tables: changes.chain([results]).chain(cost::tables(run)).collect(),
        warnings: warnings(manifest, &run.summary),
        facts: manifest.hosts.iter().chain(&manifest.hypervisor).map(named).collect(),
        listings: vec![
            (format!("Experiment: {}.toml", experiment.name), experiment.source.clone()),
            ("To repeat it".into(), command(manifest, manifest.label.as_deref())),
        ],
    };
    store::replace(&directory.join(FILE), report.html().as_bytes())
}

/// A line for each machine: its kernel, its processor, and its part in the run.
pub fn machines(manifest: &Manifest) -> Vec<String> {
    let machine = |host: &Host| {
        let name = host.name().map_or_else(String::new, |name| format!("{name}: "));
        let about = match (&host.guest, &host.cluster) {
            (Some(guest), _) if guest.emulated => "emulated".into(),
            (Some(_), _) => "with KVM".into(),
            (None, Some(member)) => member.link(),
            (None, None) => host.cpu.as_ref().unwrap_or(&host.architecture).clone(),
        };
        format!("{name}{} {}, {about}", host.system, host.kernel_and_options())
    };
    manifest.hosts.iter().map(machine).collect()
}

fn facts(host: &Host, manifest: &Manifest) -> Table {
    let programs = manifest.programs.iter().map(|(name, program)| {
        (
            name.clone(),
            program.version.iter().chain(&program.features).cloned().collect::<Vec<_>>().join(", "),
        )
    });
    let build = ("hotcold build".to_owned(), manifest.build.to_string());
    let link = host.cluster.as_ref().map(|member| ("network".to_owned(), member.link()));
    let facts = [build]
        .into_iter()
        .chain(link)
        .chain(programs.filter(|(_, about)| !about.is_empty()))
        .chain(host.facts());
    Table {
        header: vec!["fact".into(), "value".into()],
        rows: facts.map(|(name, value)| vec![name, value]).collect(),
        words: vec![0, 1],
    }
}

pub fn command(manifest: &Manifest, label: Option<&str>) -> String {
    let experiment = &manifest.experiment;
    let is_built_in = experiments::is_built_in(&experiment.name, &experiment.source);
    let name =
        if is_built_in { experiment.name.clone() } else { format!("./{}.toml", experiment.name) };
    let sets = experiment.overrides.iter().map(|assignment| ("--set", assignment.as_str()));
    let flags = sets.chain(manifest.placing.flags()).chain(label.map(|label| ("--label", label)));
    let flags: String = flags.map(|(flag, value)| format!(" {flag} {}", quoted(value))).collect();
    format!("hotcold run {}{flags}", quoted(&name))
}

/// The last lines of a command that wrote a report and figures.
pub fn say_where(directory: &Path, figures: &[PathBuf]) {
    terminal::say(&format!("Report:  {}", directory.join(FILE).display()));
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
