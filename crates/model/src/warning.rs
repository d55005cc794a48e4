//! What a reader has to know before trusting a run, each with its remedy.

use crate::Problem;
use crate::manifest::{Manifest, State};
use crate::metric::RELATIVE_THROUGHPUT;
use crate::summary::PointSummary;
use crate::text::{self, counted, grouped};
use crate::verdict::{CONTROL_DRIFT, OVERRUN, Verdict};

/// Every warning about a run, the gravest first.
pub fn warnings(manifest: &Manifest, summary: &[PointSummary]) -> Vec<Problem> {
    let verdicts =
        Verdict::ALL.iter().filter_map(|verdict| about_verdict(*verdict, manifest, summary));
    verdicts
        .chain(about_control(manifest, summary))
        .chain(about_duration(manifest, summary))
        .chain(about_overflows(summary))
        .chain(about_setup(manifest))
        .collect()
}

fn about_verdict(
    verdict: Verdict,
    manifest: &Manifest,
    summary: &[PointSummary],
) -> Option<Problem> {
    let trials = || summary.iter().flat_map(|point| &point.trials);
    let example = trials().find(|trial| trial.verdict == verdict && verdict != Verdict::Ok)?;
    let count = trials().filter(|trial| trial.verdict == verdict).count() as u64;
    let keys = [&["backend"], &manifest.experiment.swept_beside_backend()[..]].concat();
    let (verb, instance) = if count == 1 { ("is", "At") } else { ("are", "For instance at") };
    let (all, place) = (counted(trials().count() as u64, "trial"), example.at.phrase(&keys));
    Some(Problem::new(
        format!(
            "{} of {all} {verb} {verdict}. {instance} {place}: {}",
            grouped(count),
            example.reason
        ),
        verdict.remedy(),
    ))
}

fn about_control(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let controls = summary.iter().filter(|point| point.is_control());
    let ratios = controls.filter_map(|point| Some((point, point.estimate(RELATIVE_THROUGHPUT)?)));
    let (point, ratio) =
        ratios.max_by(|a, b| (a.1.value - 1.0).abs().total_cmp(&(b.1.value - 1.0).abs()))?;
    ((ratio.value - 1.0).abs() > CONTROL_DRIFT).then(|| {
        let place = point.at.phrase(&manifest.experiment.swept);
        let cause = format!(
            "two identical servers drifted apart: {place} is at {}",
            text::ratio_with_interval(ratio)
        );
        Problem::new(
            cause,
            "Gaps of that size mean nothing in this run. Raise `repetitions` or `duration`.",
        )
    })
}

fn about_duration(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let asked = manifest.experiment.settings.duration;
    let lengths =
        summary.iter().filter_map(|point| Some((point, point.estimate("measured_s")?.value)));
    let (point, seconds) = lengths
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .filter(|(_, seconds)| *seconds > asked.as_secs_f64() * OVERRUN)?;
    let cause = format!(
        "{} measured for {} s, not {}",
        point.at.get("generator"),
        text::rounded(seconds),
        text::duration(asked)
    );
    Some(Problem::new(cause, "ab and wrk take whole seconds: set `duration` to such."))
}

fn about_overflows(summary: &[PointSummary]) -> Option<Problem> {
    let trials = summary.iter().flat_map(|point| &point.trials);
    let most = trials
        .filter_map(|trial| trial.value("listen_overflows"))
        .reduce(f64::max)
        .filter(|most| *most > 0.0)?;
    let cause = format!(
        "full accept queues dropped up to {} in a batch, each of which waits a second or more",
        counted(most as u64, "connect")
    );
    Some(Problem::new(cause, "Raise net.core.somaxconn above the hot count."))
}

fn about_setup(manifest: &Manifest) -> Vec<Problem> {
    let mut warnings = Vec::new();
    let mut warn = |cause: String, remedy: &str| warnings.push(Problem::new(cause, remedy));
    if manifest.state != State::Complete {
        warn(
            "the run is not complete".into(),
            "Complete it with `hotcold run --resume --out DIR`.",
        );
    }
    if !manifest.build.optimised {
        warn(
            "this is a debug build, whose own overhead hides the kernel's".into(),
            "Build with `--release`.",
        );
    }
    if manifest.experiment.settings.repetitions == 1 {
        warn("one repetition gives no intervals".into(), "Set `repetitions` to 5 or more.");
    }
    for (name, reason) in &manifest.skipped {
        warn(format!("{name} was left out: {reason}"), "");
    }
    for (name, program) in &manifest.programs {
        if let Some(real) = &program.emulated_over {
            warn(
                format!("{name} ran as an emulation over {real}"),
                "Its figures are the library's. Run on FreeBSD or macOS for the kernel's own.",
            );
        }
    }
    for host in &manifest.hosts {
        if host.pinning.is_none() {
            warn(
                "this system cannot pin processes to cores".into(),
                "Expect wider intervals, and raise `repetitions`.",
            );
        }
        if let Some(governor) = host.governor.as_ref().filter(|governor| *governor != "performance")
        {
            warn(
                format!("the CPU governor is {governor}, so the clock follows the load"),
                "Run `sudo cpupower frequency-set -g performance`.",
            );
        }
    }
    warnings
}
