//! What a reader has to know beside the tables.

use hotcold_analysis::explain::Throughput;
use hotcold_analysis::summary::Run;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::wire::profile::{ALLOW_PROFILES, Profile};
use hotcold_model::{Problem, text};

use super::{Story, manifests};

/// Beyond this share of lost samples, or of CPU time without samples, a profile may be skewed.
const NOTABLE_LOSS: f64 = 0.01;
const LEAST_COVERAGE: f64 = 0.75;

/// A conversion of this size is mentioned even if nothing else differs: it may hide a change.
const NOTABLE_DRIFT: f64 = 0.03;

impl Story<'_> {
    /// The remarks on this pair alone.
    pub fn notes(&self) -> Vec<String> {
        let (all, [reference, point]) = (&self.explanation, &self.sides);
        let percent = |share: f64| format!("{:.0}%", share * 100.0);
        let throughput = all.unaccounted().map(|Throughput { measured, predicted, busy }| {
            let idler = usize::from(busy[1] < busy[0]);
            format!(
                "CPU time does not account for the throughput. By CPU time alone, {point} would have {} of the throughput of {reference}, but it has {}. The server of {} used only {} of a core, against {}. It waited more: for the client, a lock or a timer.",
                percent(predicted), percent(measured), self.sides[idler], percent(busy[idler]), percent(busy[1 - idler])
            )
        });
        let client = self.client_change().map(|row| {
            format!("The client's sends take {} per request. On loopback they run the server's receive path, and wake it.", self.amount(&row))
        });
        let is_notable =
            all.drift_ns().is_some_and(|ns| ns.abs() > all.total.ns[0] * NOTABLE_DRIFT);
        let drift = all.pair.drift().filter(|_| !all.pair.is_counted() && (self.has_tables() || is_notable)).map(|_| match all.drift_ns() {
            Some(ns) => format!(
                "The times of {reference} are converted to the machine's speed in {point}. That {} their total by {} ns. Without it, the change would be {} ns.",
                if ns > 0.0 { "raises" } else { "lowers" },
                text::grouped(ns.abs().round() as u64),
                text::signed(all.total.change() + ns)
            ),
            None => "The times are as measured, so any change in the machine's speed between the runs is in every row.".into(),
        });
        let marks =
            all.pair.sides.iter().map(|side| side.point.mark(Metric::ServerCpuUsPerRequest));
        let verdict = marks
            .min()
            .filter(|it| ![Verdict::Ok, Verdict::ClientBound].contains(it) && self.has_tables());
        let verdict = verdict.map(|it| format!("Some trials behind this have the verdict `{it}`."));
        [throughput, client, drift, verdict].into_iter().flatten().collect()
    }
}

fn profiles<'a>(runs: &[&'a Run]) -> impl Iterator<Item = &'a Profile> + Clone {
    let trials = runs.iter().flat_map(|run| &run.summary).flat_map(|point| &point.trials);
    trials.filter_map(|trial| trial.profile.as_deref())
}

/// The samples that were kept, and those that were lost.
fn samples(runs: &[&Run]) -> (u64, u64) {
    let kept = profiles(runs).map(|it| it.server.samples() + it.client.samples()).sum();
    (kept, profiles(runs).map(|it| it.lost).fold(0, u64::saturating_add))
}

/// What the profiles of these runs rest on, and how to read their intervals.
pub fn about_samples(runs: &[&Run]) -> String {
    let (kept, lost) = samples(runs);
    let figures = match runs[0].manifest.is_counted() {
        true => {
            "Figures are instructions per request in the whole guest, and a function's count is its own"
        }
        false => "Times are nanoseconds per request, and a function's time is its own",
    };
    format!(
        "From {}, with {} lost. {figures}. The intervals of all functions, calls and subsystems hold together with 99% confidence.",
        text::counted(kept, "sample"),
        if lost == 0 { "none".into() } else { text::grouped(lost) }
    )
}

/// The warning for a machine that hides its kernel from the sampler.
pub fn only_user_space() -> Problem {
    Problem::new(
        "only user space can be sampled, so all time in the kernel is one row",
        format!("To see the kernel's functions, run `{ALLOW_PROFILES}` before measuring."),
    )
}

/// What is wrong with the profiles of these runs.
pub fn warnings(runs: &[&Run]) -> Vec<Problem> {
    let (kept, lost) = samples(runs);
    let loss = (lost as f64 > kept as f64 * NOTABLE_LOSS).then(|| {
        Problem::new(
            format!("{} were lost, so the profiles may be skewed", text::counted(lost, "sample")),
            "Give hotcold a free core to read them on, or raise `ulimit -l` for larger buffers.",
        )
    });
    let coverages = profiles(runs).filter(|it| it.sees_kernel).filter_map(Profile::coverage);
    let short = coverages.clone().filter(|share| *share < LEAST_COVERAGE).count();
    let coverage = (short * 10 > coverages.count()).then(|| {
        Problem::new(
            format!("in {}, the samples stand for less than {} of the server's CPU time", text::counted(short as u64, "profile"), text::percent(LEAST_COVERAGE)),
            "The rows spread the rest evenly. The kernel may be throttling the sampler: see kernel.perf_event_max_sample_rate.",
        )
    });
    let hosts = || {
        manifests(runs)
            .flat_map(|it| &it.hosts)
            .filter(|it| it.profiling.is_some() && !it.is_counted())
    };
    let accounting = hosts().any(|host| host.irq_time_accounting == Some(true)).then(|| {
        Problem::new(
            "the kernel leaves soft interrupts out of a process's CPU time, but the profiles have them",
            "So the totals here are above `server_cpu_us_per_request`.",
        )
    });
    let first = &runs[0].manifest;
    let unlike = manifests(runs)
        .any(|it| (it.method, it.build.optimised) != (first.method, first.build.optimised));
    let unlike = unlike.then(|| {
        Problem::new(
            "unlike builds of hotcold measured these runs",
            "Repeat one of them with the other's build.",
        )
    });
    let user_space = profiles(runs).any(|it| !it.sees_kernel).then(only_user_space);
    [user_space, loss, coverage, accounting, unlike].into_iter().flatten().collect()
}
