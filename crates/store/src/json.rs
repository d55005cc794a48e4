//! Reads the run.json of any release.
//!
//! Earlier ones list `kernel` as swept. The first does not say which points are baselines.

use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::record::ExperimentRecord;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_model::catalogue::CONTROL;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Hot;
use serde_json::Value;

const SWEPT: &str = "/experiment/swept";

pub fn decode(text: &str) -> serde_json::Result<Manifest> {
    let mut json: Value = serde_json::from_str(text)?;
    if let Some(Value::Array(swept)) = json.pointer_mut(SWEPT) {
        swept.retain(|key| key != Column::Kernel.key());
    }
    let mut manifest: Manifest = serde_json::from_value(json)?;
    let experiment = &manifest.experiment;
    if experiment.baselines.is_empty() {
        let own = |(index, at)| has_baseline_values(experiment, at).then_some(index);
        manifest.experiment.baselines = experiment.points.iter().enumerate().map(own).collect();
    }
    Ok(manifest)
}

/// Whether the point has each value of the experiment's `baseline` that applies to it.
fn has_baseline_values(experiment: &ExperimentRecord, at: &Coordinates) -> bool {
    let pool = at.get(Param::Connections).number().unwrap_or_default() as u32;
    let holds = |(&param, typed): (&Param, &String)| match Hot::parse(typed) {
        // A share may be stored as the count that it comes to.
        Ok(hot) if param == Param::Hot => *at.get(Param::HotCount) == hot.of(pool).into(),
        _ if param.requirement().is_some() && *at.get(param) == Cell::Missing => true,
        _ => param.read(typed).is_ok_and(|cell| cell == *at.get(param)),
    };
    *at.get(Param::Backend) != CONTROL.into() && experiment.baseline.iter().all(holds)
}
