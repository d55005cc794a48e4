//! Estimates how long measuring takes, for the progress bar and `--dry-run`.

use std::time::Duration;

use hotcold_analysis::search::USUAL_PROBES;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_model::choice::Rate;
use hotcold_model::wire::host::Host;

use crate::batch::Batch;
use crate::slices::{self, Pace};
use crate::{aside, isolation};

/// The time for a request apart from its `work`, on a real processor and on an emulated one.
const REQUEST: Duration = Duration::from_micros(10);
const EMULATED_REQUEST: Duration = Duration::from_micros(250);

const HANDSHAKE: Duration = Duration::from_micros(500);

/// The expected time for one batch, with this host as the server.
pub fn batch(experiment: &Experiment, plan: &Plan, batch: &Batch, host: &Host) -> Duration {
    let settings = &experiment.settings;
    let bare = if host.guest.as_ref().is_some_and(|guest| guest.emulated) {
        EMULATED_REQUEST
    } else {
        REQUEST
    };
    let request = |planned: &Planned| bare + planned.point.work.unwrap_or_default();
    let (rigs, counts_wakeups) = (batch.rigs(plan), aside::counts_wakeups(plan));
    let trial = |planned: &Planned| {
        let exchange = request(planned) * planned.point.hot_count();
        let points_on_rig = (batch.points().count() / rigs.len()) as u32;
        let pace = Pace { point: &planned.point, exchange, points_on_rig };
        let slices =
            if slices::is_one_piece(planned) { 1 } else { slices::count(settings, [pace]) };
        let is_tool = aside::takes_whole_seconds(experiment, planned);
        let is_alone = planned.point.measures_cold();
        let duration = if is_tool || is_alone {
            Duration::from_secs_f64(settings.duration.as_secs_f64().ceil())
        } else {
            pace.window(settings.duration, 1)
        };
        let each = exchange * 13 / 2 + bare * 100 + pace.warming() / points_on_rig;
        let warmup = settings.warmup.max(isolation::MEAN_SURVEY * u32::from(is_alone));
        let probes = if planned.point.rate == Some(Rate::Max) { USUAL_PROBES } else { 1 };
        let measuring = (warmup + duration + each.saturating_mul(slices + 1)) * probes;
        let warming = pace.warming() / points_on_rig;
        let available = measuring.mul_f64(aside::PROFILE_SHARE).saturating_sub(warming);
        let lengths = [
            aside::profile_length(available, duration),
            aside::COUNTING,
            duration / aside::WAKEUP_DIVISOR,
        ];
        let [profiling, counting, waking] = lengths
            .map(|it| warming + if is_tool { aside::filling_seconds(warming, it) } else { it });
        measuring
            + waking * u32::from(counts_wakeups && planned.point.server_wait.is_some())
            + profiling * u32::from(host.profiling.is_some())
            + counting * u32::from(host.has_counters)
    };
    let rig = |planned: &Planned| {
        let handshake = if planned.point.tls { HANDSHAKE } else { Duration::ZERO };
        bare * 1000 + (request(planned) * 6 + handshake) * planned.point.connections()
    };
    let trials: Duration = batch.points().map(|index| trial(&plan.points[index])).sum();
    trials + rigs.into_iter().map(rig).sum()
}

/// The time that a guest takes to boot, which it does for each repetition.
pub fn boot(host: &Host) -> Duration {
    Duration::from_millis(host.guest.as_ref().map_or(0, |guest| guest.boot_ms))
}
