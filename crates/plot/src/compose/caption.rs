//! The words under a figure: the workload, the machine, and how to read the marks.

use hotcold_analysis::manifest::{Manifest, State};
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::figure::Scale;
use hotcold_experiment::parameter::{Param, Requirement};
use hotcold_measurement::metric::Metric;
use hotcold_model::catalogue::CONTROL;
use hotcold_model::cell::Cell;
use hotcold_model::text;
use hotcold_model::wire::host::Host;

use super::roles::Roles;
use super::run::{BACKEND, CONNECTIONS, HOT, HOT_COUNT, Points, RunView, settings, values};
use crate::chart::Chart;
use crate::labels::EMULATED;

/// What a reader of any figure of this run must not miss.
pub fn warnings(manifest: &Manifest) -> Vec<String> {
    let unfinished = match manifest.state {
        State::Complete => None,
        State::Running => Some("The run is not complete.".into()),
        state => Some(format!("The run is not complete ({state}).")),
    };
    let debug = "The build was not optimised, so these values mean little.";
    let emulated = manifest.is_emulated().then(|| EMULATED.into());
    emulated
        .into_iter()
        .chain(unfinished)
        .chain((!manifest.build.optimised).then(|| debug.into()))
        .collect()
}

pub fn caption(run: RunView<'_>, roles: &Roles, points: &Points<'_>, chart: &Chart) -> Vec<String> {
    let manifest = run.manifest;
    let skipped: Vec<String> = manifest.skipped.keys().cloned().collect();
    let setting = [
        Some(workload(run, roles, points)),
        Some(machines(manifest)),
        Some(versions(manifest, points)),
        manifest.label.as_ref().map(|label| format!("Run: {}", shortened(label, 200))),
        (!skipped.is_empty())
            .then(|| format!("Skipped as unavailable: {}", text::listed(&skipped))),
    ];
    [sentences(setting), sentences(method(run, roles, points, chart))].into()
}

/// A note for servers to which a swept parameter does not apply. They are measured only once, so
/// their ratios are to just one of the baselines.
pub fn unlike_baseline(run: RunView<'_>, points: &Points<'_>) -> Option<String> {
    let baselines: Vec<_> = run.summary.iter().filter(|point| point.is_baseline()).collect();
    let key = params(points).into_iter().filter(|key| key.is_of_some_servers()).find(|key| {
        points.iter().any(|it| it.lacks(*key)) && settings(&baselines, (*key).into()).len() > 1
    })?;
    Some(format!("Servers with no {key} setting are relative to the baseline at its first value."))
}

fn params(points: &Points<'_>) -> Vec<Param> {
    Coordinates::params(points.iter().map(|point| &point.at))
}

fn sentences(parts: impl IntoIterator<Item = Option<String>>) -> String {
    let parts = parts.into_iter().flatten().filter(|part| !part.is_empty());
    let text = parts.map(|part| part + ".").collect::<Vec<_>>().join(" ");
    // A no-break space keeps a number on the same line as its unit.
    let glued = |word: &str| match word.trim_end().ends_with(|c: char| c.is_ascii_digit()) {
        true => word.replace(' ', "\u{a0}"),
        false => word.into(),
    };
    text.split_inclusive(' ').map(glued).collect()
}

fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The parameters that are constant, and that no axis, legend or heading shows.
fn workload(run: RunView<'_>, roles: &Roles, points: &Points<'_>) -> String {
    let (defaults, shown) = (Coordinates::defaults(), roles.all());
    let is_fixed = |key: Column| settings(points, key).len() == 1;
    let mut always: Vec<Param> = Param::all().filter(|key| key.caption_rank().is_some()).collect();
    always.sort_by_key(|key| key.caption_rank());
    // If the pool size varies, try the cold count instead. If the hot share varies, try the hot
    // count.
    let keys = always.into_iter().map(|key| match key.into() {
        CONNECTIONS if !is_fixed(CONNECTIONS) => Param::Cold.into(),
        HOT if !is_fixed(HOT) => HOT_COUNT,
        column => column,
    });
    let named = params(points).into_iter().filter(|key| key.is_named());
    let others = Param::settable().chain(named).filter(|key| {
        let is_default = settings(points, (*key).into()) == [defaults.get(*key)];
        key.caption_rank().is_none() && *key != Param::Backend && !key.sizes_pool() && !is_default
    });
    let phrase = |key: Column| {
        let phrase = run.phrase(key, settings(points, key)[0]);
        match key.param().and_then(Param::requirement).filter(|_| values(points, key).len() > 1) {
            Some(Requirement::SizedReplies) => format!("{phrase} (where the server can be told)"),
            Some(Requirement::BuiltInServer) => format!("{phrase} (built-in backends only)"),
            Some(Requirement::OwnClient) => format!("{phrase} (hotcold's client only)"),
            Some(Requirement::OpenLoop | Requirement::SeveralThreads | Requirement::Search)
            | None => phrase,
            Some(_) => format!("{phrase} (where it applies)"),
        }
    };
    let keys = [BACKEND].into_iter().chain(keys).chain(others.map(Column::from));
    let of_hot =
        [Param::Rate, Param::MessageBytes, Param::MessageKind, Param::Delivery].map(Column::from);
    let is_moot = |key: &Column| of_hot.contains(key) && points.iter().all(|point| point.is_idle());
    let stated = keys.filter(|key| is_fixed(*key) && !shown.contains(key) && !is_moot(key));
    stated.map(phrase).collect::<Vec<_>>().join(", ")
}

/// The machines and kernels of a run, for a caption.
pub fn machines(manifest: &Manifest) -> String {
    let guest = |host: &Host| {
        let guest = host.guest.as_ref()?;
        Some(format!(
            "Guest {}: Linux {}, from {}",
            guest.number,
            shortened(&host.kernel_and_options(), 120),
            shortened(&guest.image, 60)
        ))
    };
    let (Some(first), members) =
        (manifest.hosts.first(), manifest.hosts.iter().filter_map(|host| host.cluster.as_ref()))
    else {
        return String::new();
    };
    if let Some((real, booted)) = manifest.hypervisor.as_ref().zip(first.guest.as_ref()) {
        let cores = text::counted(first.cores as u64, "virtual CPU");
        let under =
            format!("QEMU {}, {cores}, on {}", shortened(&booted.machinery(), 100), machine(real));
        return manifest
            .hosts
            .iter()
            .filter_map(guest)
            .chain([under])
            .collect::<Vec<_>>()
            .join(". ");
    }
    let trips: Vec<u64> = members.clone().filter_map(|member| member.round_trip_ns).collect();
    let Some(longest) = trips.iter().max() else { return machine(first) };
    let is_virtual = members.skip(1).all(|member| member.same_machine_as.is_some());
    format!(
        "Server: {}. {}{}, round trip up to {}",
        machine(first),
        text::counted(trips.len() as u64, "client host"),
        if is_virtual { " on the same machine" } else { "" },
        text::duration(std::time::Duration::from_nanos(*longest))
    )
}

fn machine(host: &Host) -> String {
    let virtualisation = host.virtualisation.as_deref().map(|name| match name {
        "none" => "bare metal".into(),
        name => format!("virtual machine ({name})"),
    });
    let parts = [
        Some(format!("{} {}", host.system, host.kernel)),
        Some(host.cpu.clone().unwrap_or_else(|| host.architecture.clone())),
        Some(text::counted(host.cores as u64, "core")),
        virtualisation,
    ];
    let parts = parts.into_iter().flatten().filter(|part| !part.trim().is_empty());
    parts.map(|part| shortened(&part, 100)).collect::<Vec<_>>().join(", ")
}

fn versions(manifest: &Manifest, points: &Points<'_>) -> String {
    let version = |name: &Cell| {
        let version = manifest.programs.get(&name.to_string())?.version.as_ref()?;
        Some(format!("{}: {}", shortened(&name.to_string(), 40), shortened(version, 40)))
    };
    let names = [values(points, BACKEND), values(points, Param::Generator.into())].concat();
    names.into_iter().filter_map(version).collect::<Vec<_>>().join("; ")
}

fn method(
    run: RunView<'_>,
    roles: &Roles,
    points: &Points<'_>,
    chart: &Chart,
) -> [Option<String>; 7] {
    let counts = || points.iter().map(|point| point.trials.len() as u64);
    let (least, most) = (counts().min().unwrap_or(0), counts().max().unwrap_or(0));
    let repetitions = format!(
        "{}{} × {}",
        if least < most { format!("{least} to ") } else { String::new() },
        text::counted(most, "repetition"),
        text::duration(run.manifest.experiment.settings.duration),
    );
    let spread = if roles.x.is_empty() {
        ", their histograms merged; a curve ends where ten requests lie beyond it"
    } else if chart.marks().any(|mark| mark.interval.is_some()) {
        "; whiskers are 95% Student-t intervals over repetitions"
    } else {
        "; no intervals"
    };
    let said = |applies: bool, sentence: &str| applies.then(|| sentence.to_owned());
    let is_corrected =
        chart.rows.iter().any(|row| row.is_ratio && row.marks().any(|it| it.trials.len() > 2))
            && points.iter().any(|point| point.estimate(Metric::YardstickCodeRatio).is_some());
    let has_control = values(points, BACKEND).contains(&&CONTROL.into());
    let is_log = chart.x.scale == Scale::Log && !roles.x.is_empty();
    [
        Some(repetitions + spread),
        said(chart.marks().any(|mark| !mark.trials.is_empty()), "Faint dots are single trials"),
        said(is_corrected, "Ratios are corrected for the machine's drift, but the dots are not"),
        said(is_log, "The x axis is logarithmic"),
        said(chart.x.dodge, "Overlapping marks stand side by side"),
        said(has_control, "The control is a second copy of the baseline"),
        said(
            chart.series.iter().any(|series| series.style.is_published()),
            "Stars are published values, from other machines",
        ),
    ]
}
