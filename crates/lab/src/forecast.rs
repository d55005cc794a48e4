//! About how long measuring takes, for the progress bar and `--dry-run`.

use std::time::Duration;

use hotcold_model::experiment::Experiment;
use hotcold_model::host::Host;
use hotcold_model::plan::{Plan, Planned};

use crate::batch::Batch;
use crate::slices;

/// What a request costs beside its work, on a real processor and on an emulated one.
const REQUEST: Duration = Duration::from_micros(10);
const EMULATED_REQUEST: Duration = Duration::from_micros(250);

/// One batch, with this host as its server.
pub fn batch(experiment: &Experiment, plan: &Plan, batch: &Batch, host: &Host) -> Duration {
    let settings = &experiment.settings;
    let bare = if host.guest.as_ref().is_some_and(|guest| guest.emulated) {
        EMULATED_REQUEST
    } else {
        REQUEST
    };
    let request = |planned: &Planned| bare + planned.point.work.unwrap_or_default();
    let trial = |planned: &Planned| {
        let exchange = request(planned) * planned.point.hot_count();
        let slices =
            if slices::is_one_piece(planned) { 0 } else { slices::count(settings, exchange) + 1 };
        let is_tool =
            planned.external && !experiment.generators.contains_key(&planned.point.generator);
        let duration = if is_tool {
            Duration::from_secs_f64(settings.duration.as_secs_f64().ceil())
        } else {
            settings.duration
        };
        settings.warmup + duration + (exchange * 11 / 2 + bare * 100).saturating_mul(slices)
    };
    let rig = |planned: &Planned| bare * 1000 + request(planned) * 6 * planned.point.connections();
    let trials: Duration = batch.points().map(|index| trial(&plan.points[index])).sum();
    trials + batch.rigs(plan).into_iter().map(rig).sum()
}

/// What a guest takes to boot, in each repetition.
pub fn boot(host: &Host) -> Duration {
    Duration::from_millis(host.guest.as_ref().map_or(0, |guest| guest.boot_ms))
}
