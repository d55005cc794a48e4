//! Which runs pool, and what each group of them is called.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::manifest::Manifest;
use crate::summary::Run;
use hotcold_model::cell::Cell;
use hotcold_model::group::{distinct, in_order};
use hotcold_model::wire::host::Host;
use hotcold_model::{Problem, text};

/// What follows the name of a run that an earlier method measured.
pub const OLD_METHOD: &str = " (old method)";

/// Runs that have the same label, kernel, machine, method and baseline.
#[derive(Clone, Debug)]
pub struct Group {
    /// The runs' label, or the directory of a run without one. If another group has the same label
    /// and kernel, what differs is added in brackets.
    pub label: String,
    /// The directory of each run.
    pub directories: Vec<String>,
    /// The manifest of each run. There is at least one.
    pub manifests: Vec<Manifest>,
}

impl Group {
    pub(crate) fn of(directory: &str, manifest: &Manifest) -> Self {
        Self {
            label: given_label(manifest).unwrap_or(last_part(directory)).to_owned(),
            directories: vec![directory.to_owned()],
            manifests: vec![manifest.clone()],
        }
    }

    /// The manifest of its first run.
    pub fn manifest(&self) -> &Manifest {
        &self.manifests[0]
    }

    /// When its first run began, in UTC: the day, or also the time.
    pub(crate) fn started(&self, is_day_enough: bool) -> Cell {
        let first = self.manifests.iter().map(|it| it.started.as_str()).min().unwrap_or_default();
        let (day, time) = first.trim_end_matches('Z').split_once('T').unwrap_or((first, ""));
        if is_day_enough { day.into() } else { format!("{day} {time}").as_str().into() }
    }

    /// The release of its server's kernel.
    pub fn kernel(&self) -> &str {
        self.manifest().hosts.first().map_or("", |host| &host.kernel)
    }

    /// A name for this group, with [`OLD_METHOD`] after it if that applies.
    pub fn marked(&self, name: &str) -> String {
        let is_due = self.manifest().has_old_method() && !name.contains(OLD_METHOD);
        format!("{name}{}", if is_due { OLD_METHOD } else { "" })
    }
}

fn given_label(manifest: &Manifest) -> Option<&str> {
    manifest.label.as_deref().map(str::trim).filter(|label| !label.is_empty())
}

fn last_part(directory: &str) -> &str {
    Path::new(directory).file_name().and_then(|name| name.to_str()).unwrap_or(directory)
}

/// A machine's processor and its number of cores.
pub fn hardware(host: &Host) -> String {
    let processor = host.cpu.as_ref().unwrap_or(&host.architecture);
    format!("{processor}, {}", text::counted(host.cores as u64, "core"))
}

/// Something that the runs of a group share, by its name and its value in a run.
type Aspect = (&'static str, fn(&Manifest) -> String);

/// Describes each machine of a run, the real one under a guest included.
fn of_hosts(manifest: &Manifest, describe: fn(&Host) -> Option<String>) -> String {
    let hosts = manifest.hypervisor.iter().chain(&manifest.hosts);
    Vec::from_iter(hosts.filter_map(describe)).join(" and ")
}

/// The first that tells two groups apart goes into their names.
const ASPECTS: [Aspect; 11] = [
    ("method", |it| format!("method {}", it.method)),
    ("kernel", |it| of_hosts(it, |host| Some(format!("{} {}", host.system, host.kernel)))),
    ("kernel", |it| of_hosts(it, |host| Some(host.guest.as_ref()?.append.clone()))),
    ("machine", |it| of_hosts(it, |host| Some(hardware(host)))),
    ("machine", |it| of_hosts(it, |host| Some(host.cluster.as_ref()?.name.clone()))),
    // The memory that Linux reports moves a little from one boot to the next.
    ("machine", |it| {
        of_hosts(it, |host| Some(format!("{} GiB", host.memory_bytes?.div_ceil(1 << 30))))
    }),
    ("machine", |it| {
        if it.is_counted() {
            "counted".into()
        } else if it.is_emulated() {
            "emulated".into()
        } else {
            of_hosts(it, |host| host.virtualisation.clone())
        }
    }),
    ("kernel", |it| of_hosts(it, |host| Some(host.kernel_build.clone()))),
    ("kernel", |it| of_hosts(it, |host| Some(format!("image {:.8}", host.guest.as_ref()?.sha256)))),
    ("baseline", |it| format!("against {}", it.experiment.baseline_phrase)),
    ("build", |it| if it.build.optimised { "release build" } else { "debug build" }.into()),
];

type Member<'a> = (Group, Vec<&'a Run>);

/// Groups runs in order of first appearance, and warns of each label whose runs do not all pool.
pub(crate) fn groups<'a>(runs: Vec<(&str, &'a Run)>) -> (Vec<Member<'a>>, Vec<Problem>) {
    let mut namesakes: HashMap<&str, HashSet<&str>> = HashMap::new();
    runs.iter().for_each(|(it, _)| _ = namesakes.entry(last_part(it)).or_default().insert(it));
    let pooling = in_order(runs, |(directory, run)| {
        (given_label(&run.manifest).ok_or(*directory), ASPECTS.map(|(_, of)| of(&run.manifest)))
    });
    let group = |same: Vec<(&str, &'a Run)>| {
        let (directory, first) = same[0];
        let short = Some(last_part(directory)).filter(|name| namesakes[name].len() == 1);
        let group = Group {
            label: given_label(&first.manifest).or(short).unwrap_or(directory).to_owned(),
            directories: same.iter().map(|(directory, _)| (*directory).to_owned()).collect(),
            manifests: same.iter().map(|(_, run)| run.manifest.clone()).collect(),
        };
        (group, same.into_iter().map(|(_, run)| run).collect())
    };
    let mut members = Vec::from_iter(pooling.into_iter().map(group));
    let mut warnings = Vec::new();
    let groups = members.iter_mut().map(|(group, _)| group);
    for mut namesakes in in_order(groups, |group| group.label.clone()) {
        warnings.extend(about_split(&namesakes));
        if namesakes.iter().any(|group| !group.manifest().has_old_method()) {
            namesakes.iter_mut().for_each(|group| group.label = group.marked(&group.label));
        }
        in_order(namesakes, origin).into_iter().for_each(tell_apart);
    }
    // A label of the user's may happen to equal one that was made above.
    let mut taken = HashSet::new();
    for (group, _) in &mut members {
        let name = group.label.clone();
        for number in 2.. {
            if taken.insert(origin(&group)) {
                break;
            }
            group.label = format!("{name} ({number})");
        }
    }
    (members, warnings)
}

fn origin(group: &&mut Group) -> (String, String) {
    (group.label.clone(), group.kernel().to_owned())
}

fn differs(groups: &[&mut Group], of: fn(&Manifest) -> String) -> bool {
    groups.iter().any(|group| of(group.manifest()) != of(groups[0].manifest()))
}

/// Adds to each label what differs, until the labels do.
fn tell_apart(mut alike: Vec<&mut Group>) {
    let Some((_, of)) = ASPECTS.into_iter().find(|(_, of)| differs(&alike, *of)) else { return };
    for group in &mut alike {
        group.label += &Some(of(group.manifest()))
            .filter(|value| !value.is_empty())
            .map_or_else(String::new, |value| format!(" ({value})"));
    }
    in_order(alike, |group| of(group.manifest())).into_iter().for_each(tell_apart);
}

fn about_split(namesakes: &[&mut Group]) -> Option<Problem> {
    // The guests of a run are meant to differ.
    if namesakes.iter().all(|group| group.directories == namesakes[0].directories) {
        return None;
    }
    let directories = distinct(namesakes.iter().flat_map(|group| group.directories.clone()));
    let aspects = ASPECTS.into_iter().filter(|(_, of)| differs(namesakes, *of));
    let aspects = distinct(aspects.map(|(name, _)| name.to_owned()));
    let cause = format!(
        "{} share the label `{}`, but differ in {}, so they are not all pooled",
        text::listed_at_most(&directories, 4),
        namesakes[0].label,
        text::listed(&aspects)
    );
    (!aspects.is_empty()).then(|| Problem::new(cause, ""))
}
