//! The shell commands that repeat a comparison, or that would decide an open one.

use std::path::Path;

use hotcold_analysis::comparison::{Comparison, Side};
use hotcold_analysis::manifest::Manifest;

use hotcold_report::comparison::{Remedy, remedy};

use crate::gate::Gate;
use crate::terminal::quoted;
use crate::{experiments, report};

/// A command for each side, or one for all guests.
pub fn to_repeat(sides: &[Side<'_>], comparison: &Comparison) -> Vec<String> {
    let first = &sides[0].runs[0].manifest;
    match comparison.is_interleaved {
        true => vec![report::command(first, first.label.as_deref())],
        false => {
            sides.iter().map(|it| report::command(&it.runs[0].manifest, Some(&it.name))).collect()
        }
    }
}

/// The command that measures a run again.
pub fn to_run(manifest: &Manifest, sides: &[Side<'_>], label: Option<&str>) -> String {
    // A run made with `--against` took its experiment from the reference, which knows the path.
    let known = [manifest, &sides[0].runs[0].manifest].into_iter();
    let same = known.filter(|it| it.experiment.source == manifest.experiment.source);
    match same.filter_map(|it| it.experiment_path.as_ref()).next() {
        Some(path) => report::command_for(path, manifest, label),
        None => report::command(manifest, label),
    }
}

/// Empty if the comparison is decided.
pub fn to_decide(
    sides: &[Side<'_>],
    comparison: &Comparison,
    gate: Gate,
    out: &Path,
) -> Vec<String> {
    let Some(remedy) = remedy(comparison) else { return Vec::new() };
    let again = quoted(&out.join("again").display().to_string());
    let run = |manifest: &Manifest, label: Option<&str>| {
        let mut manifest = manifest.clone();
        if let Remedy::Repetitions(count) = remedy {
            let overrides = &mut manifest.experiment.overrides;
            overrides.retain(|it| it.split('=').next().map(str::trim) != Some("repetitions"));
            overrides.push(format!("repetitions={count}"));
        }
        to_run(&manifest, sides, label)
    };
    let metric = comparison.chosen.map(|metric| format!(" --metric {metric}"));
    let flags = String::from_iter(metric.into_iter().chain(gate.flag()));
    if comparison.is_interleaved {
        let first = &sides[0].runs[0].manifest;
        let run = run(first, first.label.as_deref());
        return vec![format!("{run} --out {again}"), format!("hotcold compare {again}{flags}")];
    }

    let (heading, round) = match remedy {
        Remedy::Runs(count) => (
            format!("# {count} times over, in turn, each side on its own kernel or build:"),
            "$(date +%s)-",
        ),
        _ => ("# each side on its own kernel or build:".into(), ""),
    };
    // Once a step has been placed, only the sides next to it are in question.
    let open = comparison.step.as_ref().map_or(sides, |it| &sides[it.side - 1..=it.side]);
    let each = open.iter().zip(1..).map(|(side, number)| {
        format!(
            "{} --out {again}/{round}side{number}",
            run(&side.runs[0].manifest, Some(&side.name))
        )
    });
    let edited = open.iter().filter_map(|side| {
        let manifest = &side.runs[0].manifest;
        let experiment = &manifest.experiment;
        let Some(path) = &manifest.experiment_path else {
            let has_file = experiments::is_built_in(&experiment.name, &experiment.source)
                || sides[0].runs[0].manifest.experiment_path.is_some();
            return (!has_file).then(|| {
                format!(
                    "# for {:?}, save the experiment in its report.html as {}.toml",
                    side.name, experiment.name
                )
            });
        };
        let now = experiments::read(Path::new(path)).ok()?;
        let has_changed = !experiments::is_unchanged(&now, &manifest.experiment.source());
        has_changed.then(|| {
            format!(
                "# {path:?} has changed since {:?} ran; its report.html has the old text",
                side.name
            )
        })
    });
    edited
        .chain([heading])
        .chain(each)
        .chain([format!("hotcold compare {again}/*{flags}")])
        .collect()
}
