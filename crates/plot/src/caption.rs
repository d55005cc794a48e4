//! The words under a figure: the workload, the machine, and how to read the marks.

use hotcold_analysis::collection::{Collection, Group};
use hotcold_analysis::manifest::{Manifest, State};
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::figure::{Figure, Scale};
use hotcold_experiment::file::Settings;
use hotcold_experiment::parameter::{Param, Point, Requirement};
use hotcold_measurement::metric::Metric;
use hotcold_model::catalogue::CONTROL;
use hotcold_model::cell::Cell;
use hotcold_model::group::{distinct, in_order};
use hotcold_model::text;
use hotcold_model::wire::host::Host;

use crate::roles::Roles;
use crate::view::{
    BACKEND, CONNECTIONS, HOT, HOT_COUNT, Points, View, qualified, settings, values,
};
use hotcold_chart::Chart;

/// The notice on every figure and finding that comes from an emulated guest.
pub const EMULATED: &str = "These figures are emulated, and no guide to real speed.";

/// What a reader of counts has to know.
pub const COUNTED: &str =
    "A count is work done, and cannot see cache misses, contention or slow instructions";
/// What the backend `control` is.
pub const CONTROL_IS: &str = "The control is a second copy of the baseline";

/// The most runs, and the most machines, that a caption names.
const MAX_NAMED: usize = 4;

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

/// What a reader of a figure of these groups must not miss.
pub fn warnings_of(runs: &Collection, groups: &[&Group]) -> Vec<String> {
    let said = groups.iter().flat_map(|group| {
        distinct(group.manifests.iter().flat_map(warnings)).into_iter().map(move |it| (it, *group))
    });
    attributed(runs, said.collect(), groups.len())
}

/// Each distinct sentence, after the runs that it is about, unless it is about all `count` of them.
fn attributed(runs: &Collection, said: Vec<(String, &Group)>, count: usize) -> Vec<String> {
    let sentence = |same: Vec<(String, &Group)>| {
        let names = distinct(same.iter().map(|(_, group)| shortened(&runs.name(group), 60)));
        match same.len() < count {
            true => format!("{}: {}", text::listed_at_most(&names, MAX_NAMED), same[0].0),
            false => same[0].0.clone(),
        }
    };
    in_order(said, |(sentence, _)| sentence.clone()).into_iter().map(sentence).collect()
}

/// The machines and kernels of these groups.
pub fn machines_of(runs: &Collection, groups: &[&Group]) -> String {
    let said = groups.iter().map(|group| (machines(group.manifest()), *group));
    let each = attributed(runs, said.collect(), groups.len());
    if each.len() <= MAX_NAMED {
        return each.join(". ");
    }
    let servers = || groups.iter().filter_map(|group| group.manifest().hosts.first());
    let kernels = distinct(servers().map(|host| &host.kernel)).len();
    let hardware = distinct(servers().map(hotcold_analysis::collection::hardware));
    let hardware = match &hardware[..] {
        [only] => shortened(only, 100),
        all => format!("{} kinds of machine", all.len()),
    };
    format!("{} on {hardware}", text::counted(kernels as u64, "kernel"))
}

pub fn caption(view: View<'_>, roles: &Roles, points: &Points<'_>, chart: &Chart) -> Vec<String> {
    let groups = view.runs.groups_of(points);
    let manifests = Vec::from_iter(groups.iter().flat_map(|group| &group.manifests));
    let skipped = distinct(manifests.iter().flat_map(|it| it.skipped.keys().cloned()));
    let is_named = groups.len() == 1 && (view.runs.is_several() || manifests[0].label.is_some());
    let setting = [
        Some(workload(view.runs, &roles.all(), points)),
        Some(machines_of(view.runs, &groups)),
        Some(versions(&manifests, points)),
        is_named.then(|| format!("Run: {}", shortened(&groups[0].label, 200))),
        (!skipped.is_empty())
            .then(|| format!("Skipped as unavailable: {}", text::listed(&skipped))),
    ];
    [sentences(setting), sentences(method(&manifests, roles, points, chart))].into()
}

/// A note for servers to which a swept parameter does not apply. They are measured only once, so
/// their ratios are to just one of the baselines.
pub fn unlike_baseline(runs: &Collection, points: &Points<'_>) -> Option<String> {
    let baselines: Vec<_> = runs.summary.iter().filter(|point| point.is_baseline()).collect();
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
    with_units_attached(&parts.map(|part| part + ".").collect::<Vec<_>>().join(" "))
}

/// A no-break space keeps a number on the same line as its unit.
pub fn with_units_attached(text: &str) -> String {
    let glued = |word: &str| match word.trim_end().ends_with(|c: char| c.is_ascii_digit()) {
        true => word.replace(' ', "\u{a0}"),
        false => word.into(),
    };
    text.split_inclusive(' ').map(glued).collect()
}

fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The parameters that are constant over these points, other than those that are `shown` anyway.
pub fn workload(runs: &Collection, shown: &[Column], points: &Points<'_>) -> String {
    let (defaults, view) = (Coordinates::defaults(), View { runs, figure: &Figure::default() });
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
    let today =
        defaults.replacing(|key, _| key.is_of_method().then(|| key.cell(&Point::default())));
    let others = Param::settable().chain(named).filter(|key| {
        let is_default =
            [defaults, &today].iter().any(|it| settings(points, (*key).into()) == [it.get(*key)]);
        key.caption_rank().is_none() && *key != Param::Backend && !key.sizes_pool() && !is_default
    });
    let phrase = |key: Column| {
        let has_it = |point: &&&PointSummary| point.get(key) == settings(points, key)[0];
        let point = points.iter().find(has_it).unwrap_or(&points[0]);
        let phrase = qualified(runs, view.plain_phrase(key, point), key, point);
        match key.param().and_then(Param::requirement).filter(|_| values(points, key).len() > 1) {
            Some(Requirement::SizedReplies) => format!("{phrase} (where the server can be told)"),
            Some(Requirement::BuiltInServer) => format!("{phrase} (built-in backends only)"),
            Some(Requirement::Work) => format!("{phrase} (where the server can be told)"),
            Some(Requirement::OwnClient) => format!("{phrase} (hotcold's client only)"),
            // Within one run, the axes show where these apply.
            Some(Requirement::OpenLoop | Requirement::SeveralThreads | Requirement::Search)
                if !runs.is_several() =>
            {
                phrase
            }
            None => phrase,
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

fn versions(manifests: &[&Manifest], points: &Points<'_>) -> String {
    let version = |name: &Cell| {
        let name = name.to_string();
        let all = manifests.iter().filter_map(|it| it.programs.get(&name)?.version.as_ref());
        let all = distinct(all.map(|version| shortened(version, 40)));
        let listed = text::listed_at_most(&all, MAX_NAMED);
        (!all.is_empty()).then(|| format!("{}: {listed}", shortened(&name, 40)))
    };
    let names = [values(points, BACKEND), values(points, Param::Generator.into())].concat();
    names.into_iter().filter_map(version).collect::<Vec<_>>().join("; ")
}

/// The least and the greatest of some counts: `3 to 5 repetitions`.
fn count_range(counts: impl Iterator<Item = usize> + Clone, noun: &str) -> String {
    let (least, most) = (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0));
    let start = if least < most { format!("{least} to ") } else { String::new() };
    start + &text::counted(most as u64, noun)
}

/// How often and how long each point was measured: `2 runs of 5 repetitions × 1 s`.
pub fn repetitions(manifests: &[&Manifest], points: &Points<'_>) -> String {
    let mut durations = Vec::from_iter(manifests.iter().map(|it| window(&it.experiment.settings)));
    // A server that is measured alone gets whole seconds, or whole periods.
    let measured = points.iter().filter_map(|it| Some(it.estimate(Metric::MeasuredS)?.value));
    let asked_s = manifests
        .iter()
        .map(|it| it.experiment.settings.duration.as_secs_f64())
        .fold(0.0, f64::max);
    if measured.clone().any(|it| it > asked_s * 1.5) {
        let ends = [f64::min, f64::max].map(|end| measured.clone().reduce(end).unwrap_or_default());
        let shown = ends.map(|it| text::seconds(if it < 1.0 { it } else { it.round() }));
        durations = vec![distinct(shown).join(" to ")];
    }
    let each = format!(
        "{} × {}",
        count_range(points.iter().map(|it| it.trials.len() / it.runs), "repetition"),
        distinct(durations).join(" or ")
    );
    match points.iter().any(|point| point.runs > 1) {
        true => format!("{} of {each}", count_range(points.iter().map(|it| it.runs), "run")),
        false => each,
    }
}

/// How long a point is measured in one repetition.
pub fn window(settings: &Settings) -> String {
    match settings.is_counted() {
        true => {
            format!("{} million instructions", text::rounded(settings.duration.as_secs_f64() * 1e3))
        }
        false => text::duration(settings.duration),
    }
}

/// What the intervals of these points are taken over.
pub fn samples(points: &Points<'_>) -> &'static str {
    match points.iter().filter(|point| point.runs > 1).count() {
        0 => "repetitions",
        pooled if pooled == points.len() => "runs",
        _ => "runs, or over the repetitions of a single run",
    }
}

/// A sentence about the runs that an earlier method measured, if there are any.
pub fn about_old_method(manifests: &[&Manifest]) -> Option<String> {
    match manifests.iter().filter(|it| it.has_old_method()).count() {
        0 => None,
        all if all == manifests.len() => Some("Measured by hotcold's old method".into()),
        _ => Some("Runs of the old method may differ from the others for that reason alone".into()),
    }
}

fn method(
    manifests: &[&Manifest],
    roles: &Roles,
    points: &Points<'_>,
    chart: &Chart,
) -> [Option<String>; 9] {
    let spread = if roles.x.is_empty() {
        ", their histograms merged; a curve ends where ten requests lie beyond it".into()
    } else if chart.marks().any(|mark| mark.interval.is_some()) {
        format!("; whiskers are 95% confidence intervals over {}", samples(points))
    } else {
        "; no intervals".into()
    };
    let said = |applies: bool, sentence: &str| applies.then(|| sentence.to_owned());

    let has_control = values(points, BACKEND).contains(&&CONTROL.into());
    let is_log = chart.x.scale == Scale::Log && !roles.x.is_empty();
    [
        Some(repetitions(manifests, points) + &spread),
        about_old_method(manifests),
        said(manifests.iter().any(|it| it.is_counted()), COUNTED),
        said(chart.marks().any(|mark| !mark.trials.is_empty()), "Faint dots are single trials"),
        said(is_log, "The x axis is logarithmic"),
        said(chart.x.dodge, "Overlapping marks stand side\u{a0}by\u{a0}side"),
        said(has_control, CONTROL_IS),
        said(
            chart.series.iter().any(|series| series.style.is_published()),
            "Stars are published values, from other machines",
        ),
        said(
            chart
                .rows
                .iter()
                .flat_map(|row| row.traces())
                .any(|it| chart.series[it.series].style.is_published() && !it.lines.is_empty()),
            "Dotted curves in their colour are the model of a scan, through our first point and through theirs",
        ),
    ]
}
