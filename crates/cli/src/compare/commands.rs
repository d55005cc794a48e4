//! The shell commands that repeat a comparison, or that would decide an open one.

use hotcold_analysis::comparison::{Comparison, Side};
use hotcold_analysis::manifest::Manifest;
use hotcold_experiment::metric::Metric;
use hotcold_report::comparison::{Remedy, remedy};

use super::Output;
use crate::report;
use crate::terminal::quoted;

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

/// Empty if the comparison is decided.
pub fn to_decide(sides: &[Side<'_>], comparison: &Comparison, output: Output<'_>) -> Vec<String> {
    let Some(remedy) = remedy(comparison) else { return Vec::new() };
    let again = quoted(&output.out.join("again").display().to_string());
    let run = |manifest: &Manifest, label: Option<&str>| {
        let more = match remedy {
            Remedy::Repetitions(count) => format!(" --set repetitions={count}"),
            _ => String::new(),
        };
        // A run made with `--against` took its experiment from the reference, which knows the path.
        let known = [manifest, &sides[0].runs[0].manifest].into_iter();
        let same = known.filter(|it| it.experiment.source == manifest.experiment.source);
        let command = match same.filter_map(|it| it.experiment_path.as_ref()).next() {
            Some(path) => report::command_for(path, manifest, label),
            None => report::command(manifest, label),
        };
        command + &more
    };
    let is_default = matches!(comparison.metric, Metric::RequestsPerS | Metric::RelativeThroughput);
    let metric = (!is_default).then(|| format!(" --metric {}", comparison.metric));
    let flags = String::from_iter(metric.into_iter().chain(output.gate.flag()));
    if comparison.is_interleaved {
        let first = &sides[0].runs[0].manifest;
        let run = run(first, first.label.as_deref());
        return vec![format!("{run} --out {again}"), format!("hotcold compare {again}{flags}")];
    }

    let (heading, round) = match remedy {
        Remedy::Runs(count) => {
            (format!("# for N from 1 to {count}, each side on its own kernel or build:"), "$N-")
        }
        _ => ("# each side on its own kernel or build:".into(), ""),
    };
    let each = sides.iter().zip(1..).map(|(side, number)| {
        format!(
            "{} --out {again}/{round}side{number}",
            run(&side.runs[0].manifest, Some(&side.name))
        )
    });
    [heading].into_iter().chain(each).chain([format!("hotcold compare {again}/*{flags}")]).collect()
}
