//! What the pictures of profiles show.

use std::collections::BTreeSet;

use hotcold_analysis::explain::{Profiled, Subsystem, call_of};
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_chart::Drawn;
use hotcold_chart::profile::{Captions, Flame, Stacked, Unit};
use hotcold_experiment::parameter::Param;
use hotcold_model::{Problem, group};
use hotcold_plot::labels;

use super::{Story, phrase, shortened};

const MAX_LABEL: usize = 200;
const MAX_BARS: usize = 40;
const MAX_PICTURES: usize = 4;

/// Paul Tol's colours. The ways of waiting for events get the strong ones.
fn colour(subsystem: Subsystem) -> u32 {
    match subsystem {
        Subsystem::UserSpace => 0x555555,
        Subsystem::Entry => 0xDDCC77,
        Subsystem::Files => 0x999933,
        Subsystem::Tcp => 0x44AA99,
        Subsystem::Local => 0xAAAA00,
        Subsystem::PeerReceive => 0x88CCEE,
        Subsystem::Memory => 0xAA4499,
        Subsystem::Scheduler => 0x332288,
        Subsystem::Locks => 0x882255,
        Subsystem::Interrupts => 0xFFAABB,
        Subsystem::Other | Subsystem::Unseen => 0xBBBBBB,
        Subsystem::Epoll => 0x0072B2,
        Subsystem::IoUring => 0x117733,
        Subsystem::Scan => 0xD55E00,
    }
}

/// Adds the figure of where a request's time goes at each point, if the run has profiles.
pub fn draw_times(run: &Run, drawn: &mut Drawn) -> Result<(), Problem> {
    let (manifest, keys) = (&run.manifest, run.manifest.experiment.keys());
    let points = run.summary.iter().filter_map(|it| Profiled::new(it, &manifest.hosts, |_| true));
    let times = points.map(|it| (&it.point.at, it.by_subsystem()));
    let groups = group::in_order(times, |(at, _)| phrase(at, &keys[1..]));
    let mut pages = vec![Vec::new()];
    for group in groups.iter().flat_map(|group| group.chunks(MAX_BARS)) {
        let last = pages.len() - 1;
        match pages[last].iter().map(|it: &&[_]| it.len()).sum::<usize>() + group.len() {
            ..=MAX_BARS => pages[last].push(group),
            _ => pages.push(vec![group]),
        }
    }
    if pages.len() > MAX_PICTURES {
        drawn.notes.push(
            "figure `profile`: not all points fit; the folder profiles has the samples of all"
                .into(),
        );
    }
    for page in pages.iter().filter(|page| !page.is_empty()).take(MAX_PICTURES) {
        let bars = page.iter().copied().flatten();
        let parts: BTreeSet<Subsystem> =
            bars.flat_map(|(_, times)| times.keys().copied()).collect();
        let groups = page.iter().map(|group| {
            Vec::from_iter(group.iter().map(|(at, times)| {
                let times = parts.iter().map(|part| times.get(part).copied().unwrap_or(0.0));
                (shortened(&phrase(at, &keys), MAX_LABEL), times.collect())
            }))
        });
        let [title, whole, axis] = match manifest.is_counted() {
            true => [
                "Where a request's instructions go",
                "count",
                "Instructions per request (thousands)",
            ],
            false => {
                ["Where a request's time goes", "CPU time", "Server CPU time per request (µs)"]
            }
        };
        let stacked = Stacked {
            axis: axis.into(),
            groups: groups.collect(),
            parts: parts.iter().map(|part| (part.to_string(), colour(*part))).collect(),
        };
        let method = &format!(
            "Each bar is the mean {whole} that the trials measured, split up in proportion to their samples."
        );
        let words = Captions {
            name: "profile".into(),
            title: title.into(),
            subtitle: labels::heading(&manifest.experiment),
            ..captions(&[manifest], method)
        };
        drawn.add_stacked(&words, &stacked)?;
    }
    Ok(())
}

/// Adds a differential flame graph for the first story with a cause of each backend. `manifests`
/// are those of the runs that the stories come from.
pub fn draw_flames(
    stories: &[Story<'_>],
    manifests: &[&Manifest],
    drawn: &mut Drawn,
) -> Result<(), Problem> {
    let with_cause = stories.iter().filter(|story| story.explanation.cause.is_some());
    let subject = |story: &&Story<'_>| {
        (
            story.sides[1].clone(),
            story.explanation.pair.sides[1].point.at.get(Param::Backend).clone(),
        )
    };
    for story in group::in_order(with_cause, subject).into_iter().map(|it| it[0]).take(MAX_PICTURES)
    {
        let mut root = Flame { name: "a request".into(), ..Flame::default() };
        for (side, profiled) in story.explanation.pair.sides.iter().enumerate() {
            for (chain, ns) in &profiled.chains {
                // Two servers make the same call from different places, so those are left out.
                let (call, frames) = call_of(chain);
                let names = [call.name()].into_iter().chain(frames.iter().map(|it| &*it.name));
                root.add(&Vec::from_iter(names), side, *ns);
            }
        }
        let method = format!(
            "Each box is called by the one above it. Its width adds up the functions in it, each at the larger of its two figures per request. Its number is the change in {}. Red is dearer in {}, and blue is cheaper. The colours of narrow boxes are mostly noise.",
            story.unit(),
            story.sides[1]
        );
        let words = Captions {
            name: format!("flame-{}-{}", story.sides[1], story.setting),
            title: story.heading(),
            subtitle: story.sentence(),
            ..captions(manifests, &method)
        };
        drawn.add_flame(&words, &root, &story.sides)?;
    }
    Ok(())
}

fn captions(manifests: &[&Manifest], method: &str) -> Captions {
    let mut machines = Vec::from_iter(manifests.iter().map(|it| labels::machines(it) + "."));
    let mut warnings = Vec::from_iter(manifests.iter().flat_map(|it| labels::warnings(it)));
    machines.dedup();
    warnings.dedup();
    let unit = if manifests[0].is_counted() { Unit::Instructions } else { Unit::Nanoseconds };
    Captions {
        unit,
        warnings,
        caption: vec![method.into(), machines.join(" ")],
        ..Captions::default()
    }
}
