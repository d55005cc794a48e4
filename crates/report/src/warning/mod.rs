//! Warnings: what a reader should know before trusting a run, and what to do about it.

mod method;
mod spread;

use hotcold_analysis::comparison::CONTROL_DRIFT;
use hotcold_analysis::completeness::{self, Gap};
use hotcold_analysis::manifest::{Manifest, State};
use hotcold_analysis::summary::PointSummary;
use hotcold_analysis::trial::Trial;
use hotcold_analysis::{paired, precision};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::Problem;
use hotcold_model::text::{self, counted, grouped};
use hotcold_model::wire::host::Host;

use crate::{estimate, verdict};

/// The command that stops the CPU frequency from varying with the load.
pub const SET_GOVERNOR: &str = "sudo cpupower frequency-set -g performance";

/// The warning about a CPU quota that is smaller than the number of cores that a run uses.
pub fn about_quota(host: &Host) -> Option<Problem> {
    let place = host.name().map_or_else(String::new, |name| format!("on {name}, "));
    let quota = text::cores(host.short_quota()?);
    Some(Problem::new(
        format!("{place}a cgroup's CPU quota of {quota} is less than the cores that a run uses"),
        "Remove or raise the quota: `docker run --cpus`, systemd's `CPUQuota`, or the cgroup's \
         cpu.max.",
    ))
}

/// The warning about a host whose cores are all hardware threads of one physical core.
pub fn about_siblings(host: &Host) -> Option<Problem> {
    let place = host.name().map_or_else(String::new, |name| format!("on {name}, "));
    (host.physical_cores == Some(1) && host.core_order.len() > 1).then(|| {
        Problem::new(
            format!("{place}the cores are hardware threads of one physical core, so the workers slow each other down"),
            "Give hotcold two physical cores. In a cloud, that often takes four virtual CPUs.",
        )
    })
}

/// The warning about guests that ran without KVM.
pub fn emulated() -> Problem {
    Problem::new(
        "the guests have no KVM, so the figures are emulated and no guide to real speed",
        "Use a machine where KVM is available: see `hotcold doctor`.",
    )
}

/// Every warning about a run, the most serious first.
pub fn warnings(manifest: &Manifest, summary: &[PointSummary]) -> Vec<Problem> {
    let emulated = manifest.is_emulated().then(emulated);
    emulated
        .into_iter()
        .chain(about_gaps(manifest, summary))
        .chain(spread::about_link(manifest, summary))
        .chain(about_verdicts(manifest, summary).or_else(|| about_control(manifest, summary)))
        .chain(spread::about_workers(manifest, summary))
        .chain(method::about_isolation(manifest))
        .chain(method::about_duration(manifest, summary))
        .chain(method::about_slices(manifest, summary))
        .chain(method::about_client_wait(manifest))
        .chain(about_precision(manifest, summary))
        .chain(method::about_first_method(manifest, summary))
        .chain(about_pairing(manifest, summary))
        .chain(about_hidden_cpu_time(manifest, summary))
        .chain(about_overflows(summary))
        .chain(about_setup(manifest))
        .collect()
}

/// What is missing from trials.csv. `keys` tell the points apart.
pub fn about_gap(gap: &Gap, keys: &[Param]) -> Problem {
    let cause = match gap {
        Gap::Rows { at, found, promised } => format!(
            "trials.csv has {found} of the {} that run.json promises for {}",
            counted(*promised as u64, "row"),
            at.phrase(keys)
        ),
        Gap::Histogram { at, repetition } => format!(
            "latency.csv has no row for {} in repetition {repetition}, so that point has no percentiles",
            at.phrase(keys)
        ),
        Gap::Cell { at, repetition, line, metric } => format!(
            "trials.csv has no {metric}{} ({}, repetition {repetition})",
            String::from_iter(line.map(|line| format!(" in line {line}"))),
            at.phrase(keys)
        ),
    };
    Problem::new(cause, "Restore the file as hotcold wrote it, or measure that run again.")
}

fn about_gaps(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    // CPU time that hotcold itself left out has a warning of its own.
    let lacks_cpu_time = about_hidden_cpu_time(manifest, summary).is_some();
    let mut metrics = completeness::judged_metrics();
    metrics.retain(|it| !(lacks_cpu_time && hotcold_analysis::paired::absolute(*it).is_cpu_time()));
    let gaps = completeness::gaps(manifest, summary, &metrics, &[]);
    let mut warning = about_gap(gaps.first()?, &manifest.experiment.keys());
    if gaps.len() > 1 {
        warning.cause += &format!(", and {}", counted(gaps.len() as u64 - 1, "more gap"));
    }
    Some(warning)
}

/// One note on the worst verdict that marks a figure. The others are only counted.
fn about_verdicts(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let verdict = summary.iter().map(|point| point.mark(Metric::RelativeThroughput)).min()?;
    let trials = || summary.iter().flat_map(|point| &point.trials);
    let example = trials().find(|trial| trial.verdict == verdict && verdict != Verdict::Ok)?;
    let count = |verdict: Verdict| trials().filter(|trial| trial.verdict == verdict).count() as u64;
    let others =
        Verdict::ALL.iter().filter(|it| ![verdict, Verdict::Ok].contains(it) && count(**it) > 0);
    let others = String::from_iter(others.map(|it| format!(", {} {it}", grouped(count(*it)))));
    let (verb, instance) =
        if count(verdict) == 1 { ("is", "At") } else { ("are", "For instance at") };
    let (all, place) =
        (counted(trials().count() as u64, "trial"), example.at.phrase(&manifest.experiment.keys()));
    Some(Problem::new(
        format!(
            "{} of {all} {verb} {verdict}{others}. {instance} {place}: {}",
            grouped(count(verdict)),
            example.reason
        ),
        verdict::remedy(verdict),
    ))
}

fn about_control(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let controls = summary.iter().filter(|point| point.is_control());
    let baselines = manifest.experiment.baselines_by_point();
    let of_counts = |point: &PointSummary| {
        let baseline = summary.iter().find(|it| baselines.get(&point.at) == Some(&it.at))?;
        paired::ratio(&point.trials, &baseline.trials, Metric::GuestInstructionsPerRequest)
    };
    let ratios = controls
        .filter_map(|point| {
            Some((point, point.estimate(Metric::RelativeThroughput).or_else(|| of_counts(point))?))
        })
        .filter(|it| it.1.excludes(1.0));
    let (point, ratio) =
        ratios.max_by(|a, b| (a.1.value - 1.0).abs().total_cmp(&(b.1.value - 1.0).abs()))?;
    ((ratio.value - 1.0).abs() > CONTROL_DRIFT).then(|| {
        let place = point.at.phrase(&manifest.experiment.swept);
        let cause = format!(
            "two identical servers drifted apart: {place} is at {}",
            estimate::ratio_with_interval(ratio)
        );
        Problem::new(
            cause,
            "In this run, differences of that size may be just noise. Raise `repetitions` or \
             `duration`.",
        )
    })
}

fn about_precision(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let settings = &manifest.experiment.settings;
    let (asked, baselines) = (settings.precision?, manifest.experiment.baselines_by_point());
    let reached = precision::reached(settings, summary, &baselines)?;
    let wanted =
        precision::needed(settings, summary.iter().flat_map(|point| &point.trials), &baselines);
    let widths = format!(
        "the widest interval is ±{}%, for a `precision` of {asked}%",
        text::rounded(reached)
    );
    if wanted > settings.max_repetitions && reached > asked {
        let cause = format!(
            "the cap of {} repetitions was hit, where the pilot asked for {}: {widths}",
            settings.max_repetitions,
            grouped(wanted.into())
        );
        return Some(Problem::new(cause, "Raise `max_repetitions` or `duration`."));
    }
    let remedy = "The pilot underestimated the noise. Raise `repetitions`, which sets the size of \
         the pilot.";
    (reached > asked).then(|| Problem::new(widths, remedy))
}

/// A server to which a swept parameter does not apply is measured only once. Its ratio is to the
/// baseline at that parameter's first value.
fn about_pairing(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    manifest.experiment.swept.iter().copied().filter(|key| key.is_of_some_servers()).find_map(
        |key| {
            let lacking = summary.iter().find(|point| point.lacks(key))?;
            let mut baselines = summary.iter().filter(|point| point.is_baseline());
            let first = baselines.next()?;
            baselines.find(|other| other.at.get(key) != first.at.get(key))?;
            let cause = format!(
                "{} has no `{key}` setting, so it is compared only with the baseline that has {}",
                lacking.at.get(Param::Backend),
                first.at.phrase(&[key])
            );
            Some(Problem::new(
                cause,
                if key == Param::ResponseBytes {
                    "Put {response_bytes} in its command."
                } else {
                    ""
                },
            ))
        },
    )
}

fn about_hidden_cpu_time(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let lacks = |trial: &Trial| {
        let cpu_metrics = [Metric::ServerCpu, Metric::ServerCpuUsPerRequest];
        !manifest.is_counted()
            && trial.verdict != Verdict::Invalid
            && cpu_metrics.iter().all(|it| trial.value(*it).is_none())
    };
    let point = summary.iter().find(|point| point.trials.iter().any(lacks))?;
    let server = manifest.experiment.server_of(&point.at);
    if manifest.experiment.running.contains_key(&server)
        && !manifest.processes.contains_key(&server)
    {
        return Some(Problem::new(
            format!(
                "no process was charged for {server}, so its CPU time and its memory are missing"
            ),
            "If it runs on this machine, give it a `pid` or a `cgroup`.",
        ));
    }
    Some(Problem::new(
        format!(
            "the CPU time of {} could not be counted: it seems not to wait for its children, and the kernel then discards their time",
            point.at.get(Param::Backend)
        ),
        "Its throughput and latency are not affected. To get its CPU time, have it wait for them, without ignoring SIGCHLD or setting SA_NOCLDWAIT.",
    ))
}

fn about_overflows(summary: &[PointSummary]) -> Option<Problem> {
    let trials = summary.iter().flat_map(|point| &point.trials);
    // A server that has hung accepts nothing, however long its queue is.
    let batches_with_invalid = Vec::from_iter(
        trials.clone().filter(|it| it.verdict == Verdict::Invalid).map(|it| it.repetition),
    );
    let most = trials
        .filter(|trial| !batches_with_invalid.contains(&trial.repetition))
        // In a storm, they are part of the result.
        .filter(|trial| trial.at.get(Param::Storm).number().is_none())
        .filter_map(|trial| trial.value(Metric::ListenOverflows))
        .reduce(f64::max)
        .filter(|most| *most > 0.0)?;
    let cause = format!(
        "full accept queues dropped up to {} in a batch, and each drop delays a connection by a \
         second or more",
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
            "this is a debug build, so hotcold's own overhead hides the kernel's costs".into(),
            "Build with `--release`.",
        );
    }
    if precision::pilot(&manifest.experiment.settings) == 1 {
        warn("one repetition gives no intervals".into(), "Set `repetitions` to 5 or more.");
    }
    for (name, reason) in &manifest.skipped {
        warn(format!("{name} was left out: {reason}"), "");
    }
    for (name, program) in &manifest.programs {
        if let Some(real) = &program.emulated_over {
            warn(
                format!("{name} ran as an emulation over {real}"),
                "These figures measure the emulation library. Run on FreeBSD or macOS to measure \
                 the kernel's implementation.",
            );
        }
    }
    for guest in manifest.guests().filter(|guest| !guest.unknown_options.is_empty()) {
        warn(
            format!(
                "the kernel of guest {} does not know `{}`",
                guest.number,
                guest.unknown_options.join(" ")
            ),
            "Check the spelling. A few early options, such as nokaslr, take effect even though the \
             kernel reports them as unknown.",
        );
    }
    // No core's speed changes a count.
    for host in manifest.hosts.iter().chain(&manifest.hypervisor).filter(|_| !manifest.is_counted())
    {
        let place = host.name().map_or_else(String::new, |name| format!("on {name}, "));
        if host.pinning.is_none() && host.core_order.is_empty() {
            warn(
                format!("{place}the system cannot pin processes to cores"),
                "Expect wider intervals, and raise `repetitions`.",
            );
        }
        about_quota(host)
            .into_iter()
            .chain(about_siblings(host))
            .for_each(|it| warn(it.cause, &it.remedy));
        if let Some(governor) = host.governor.as_ref().filter(|governor| *governor != "performance")
        {
            warn(
                format!(
                    "{place}the CPU governor is {governor}, so the clock speed follows the load"
                ),
                &format!("Run `{SET_GOVERNOR}`."),
            );
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_threads_of_one_core_do_not_pass_for_two_cores() {
        let warns = |physical_cores, core_order| {
            about_siblings(&Host { physical_cores, core_order, ..Host::default() }).is_some()
        };
        assert!(warns(Some(1), vec![1, 0]));
        assert!(
            !warns(Some(2), vec![1, 0]) && !warns(Some(1), vec![0]) && !warns(None, vec![1, 0])
        );
    }
}
