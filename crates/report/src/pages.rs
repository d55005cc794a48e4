//! What goes into report.html, for a run and for a comparison.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::comparison::{Comparison, DEFAULT_THRESHOLD, Side};
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_chart::Drawn;
use hotcold_measurement::metric::Metric;
use hotcold_model::text;
use hotcold_model::wire::host::Host;
use hotcold_plot::labels;

use crate::comparison::differences::differences;
use crate::explanation::{self, Story};
use crate::finding::finding;
use crate::html::Report;
use crate::table::Table;
use crate::warning::warnings;
use crate::{comparison, cost_tables, idle, method, result_tables};

const METRICS: [(Metric, &str); 6] = [
    (Metric::RelativeEfficiency, "efficiency"),
    (Metric::LatencyP50Us, "p50 (µs)"),
    (Metric::LatencyP99Us, "p99 (µs)"),
    (Metric::ServerCpuUsPerRequest, "CPU per request (µs)"),
    (Metric::ServerCpu, "server CPU"),
    (Metric::ClientCpu, "client CPU"),
];

/// The page of a run, with the `command` that repeats it.
pub fn of_run(run: &Run, stories: &[Story<'_>], drawn: &Drawn, command: String) -> String {
    let (manifest, experiment) = (&run.manifest, &run.manifest.experiment);
    let label = manifest.label.as_ref().map(|label| format!("{label}: ")).unwrap_or_default();
    let results = (
        "Results, with 95% intervals".to_owned(),
        result_tables::row_by_row(run, &Vec::from_iter(&run.summary), &METRICS),
    );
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
                comparison::subject(comparison)
            )
        };
        (1..comparison.sides.len())
            .map(move |side| (title(side), comparison::table(comparison, side)))
    });
    let named = |host: &Host| {
        (
            host.name().map_or("Machine".into(), |name| format!("Machine: {name}")),
            facts(host, manifest),
        )
    };
    let report = Report {
        title: labels::heading(experiment),
        finding: of_guests.as_ref().map_or_else(|| finding(run), comparison::finding),
        byline: format!(
            "{label}{}; {}; hotcold {}.",
            machines(manifest).join("; "),
            manifest.started,
            manifest.build.version
        ),
        drawings: &drawn.drawings,
        tables: changes
            .chain([results])
            .chain(idle::table(run))
            .chain(cost_tables::tables(run))
            .collect(),
        table_notes: Vec::new(),
        method: method::paragraph(&Collection::of_run(run), std::slice::from_ref(&command)),
        stories,
        about_stories: explanation::about_samples(&[run]),
        warnings: [warnings(manifest, &run.summary), explanation::warnings(&[run])].concat(),
        facts: manifest.hosts.iter().chain(&manifest.hypervisor).map(named).collect(),
        listings: vec![
            (format!("Experiment: {}.toml", experiment.name), experiment.source.clone()),
            ("To repeat it".into(), command),
        ],
    };
    report.html()
}

/// The page of a comparison, with the `commands` that repeat it.
pub fn of_comparison(
    sides: &[Side<'_>],
    comparison: &Comparison,
    drawn: &Drawn,
    commands: String,
    to_decide: &[String],
    (stories, to_explain): (&[Story<'_>], &[String]),
) -> String {
    let header: Vec<String> =
        ["fact".to_owned()].into_iter().chain(comparison.sides.clone()).collect();
    let rows: Vec<Vec<String>> = differences(sides)
        .into_iter()
        .map(|(fact, values)| [vec![fact], values].concat())
        .collect();
    let first = &sides[0].runs[0].manifest;
    let table =
        |side: usize| (comparison::heading(sides, side), comparison::table(comparison, side));
    let report = Report {
        title: format!("{} against {}", text::listed(&comparison.sides[1..]), comparison.sides[0]),
        finding: comparison::finding(comparison),
        byline: format!(
            "{}. The reference ran on {}. {}",
            comparison::subject(comparison),
            machines(first).join("; "),
            Vec::from_iter(
                (1..sides.len()).filter_map(|it| comparison::about_drift(comparison, it))
            )
            .join(" ")
        ),
        drawings: &drawn.drawings,
        tables: (1..sides.len()).map(table).collect(),
        stories,
        about_stories: "These are the points that regressed. All figures are for one request."
            .into(),
        warnings: comparison::warnings(comparison),
        facts: Vec::from_iter((!rows.is_empty()).then(|| {
            ("What differs".into(), Table { words: (0..header.len()).collect(), header, rows })
        })),
        listings: vec![
            (
                format!("Experiment: {}.toml", first.experiment.name),
                first.experiment.source.clone(),
            ),
            ("To repeat it".into(), commands),
        ]
        .into_iter()
        .chain((!to_decide.is_empty()).then(|| ("To decide it".into(), to_decide.join("\n"))))
        .chain((!to_explain.is_empty()).then(|| ("To explain it".into(), to_explain.join("\n"))))
        .collect(),
        ..Report::default()
    };
    report.html()
}

/// A line for each machine, with its kernel and one detail: the processor, a cluster member's
/// network link, or whether a guest is emulated.
pub fn machines(manifest: &Manifest) -> Vec<String> {
    let machine = |host: &Host| {
        let name = host.name().map_or_else(String::new, |name| format!("{name}: "));
        let about = match (&host.guest, &host.cluster) {
            (Some(guest), _) => guest.acceleration().into(),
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
    let tls =
        manifest.tls.iter().map(|(name, agreed)| (format!("TLS of {name}"), agreed.to_string()));
    let build = ("hotcold build".to_owned(), manifest.build.to_string());
    let link = host.cluster.as_ref().map(|member| ("network".to_owned(), member.link()));
    let facts = [build]
        .into_iter()
        .chain(link)
        .chain(programs.filter(|(_, about)| !about.is_empty()))
        .chain(tls)
        .chain(host.facts());
    Table {
        header: vec!["fact".into(), "value".into()],
        rows: facts.map(|(name, value)| vec![name, value]).collect(),
        words: vec![0, 1],
    }
}
