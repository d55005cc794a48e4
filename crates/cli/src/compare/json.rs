//! `hotcold compare --json`. docs/comparing.md lists the keys.

use hotcold_analysis::comparison::{ALLOWANCE, Change, Comparison, Obstacle, Side};
use hotcold_analysis::contrast::Contrast;
use hotcold_model::Problem;
use hotcold_report::comparison::differences::differences;
use hotcold_report::comparison::{about_obstacle, finding, warnings};
use serde_json::{Map, Value, json};

pub fn describe(
    sides: &[Side<'_>],
    comparison: &Comparison,
    to_decide: &[String],
    to_explain: &[String],
) -> Value {
    let doubt = |obstacle: &Obstacle| {
        let Problem { cause, remedy, .. } = about_obstacle(comparison, obstacle);
        let side = &comparison.sides[obstacle.side];
        json!({"side": side, "reason": obstacle.flaw.name(), "cause": cause, "remedy": remedy})
    };
    let drifts = comparison.drifts.iter().flatten().zip(&comparison.sides[1..]).map(|(drift, side)| {
        let [code, bounce] = drift.yardsticks.map(|ratio| ratio.map(|ratio| ratio - 1.0));
        json!({"side": side, "code_change": code, "bounce_change": bounce, "steal_cpu": drift.steal, "other_cpu": drift.others})
    });
    let warning = |it: Problem| json!({"cause": it.cause, "remedy": it.remedy});
    let unmatched =
        comparison.unmatched.iter().map(|(side, at)| json!({"side": side, "point": at}));
    let differences = differences(sides).into_iter().map(|(fact, values)| (fact, values.into()));
    json!({
        "decision": comparison.outcome(),
        "summary": finding(comparison),
        "metric": comparison.metric,
        "threshold": comparison.threshold,
        "unit": comparison.unit(),
        "sides": comparison.sides,
        "step": comparison.step.as_ref().map(|step| {
            let (low, high) = step.ratio.map(|ratio| ratio - 1.0).interval.unzip();
            let [before, after] = [step.side - 1, step.side].map(|side| &comparison.sides[side]);
            json!({"before": before, "after": after, "metric": step.metric, "scope": hotcold_report::comparison::scope(comparison, step), "is_adjusted": step.is_adjusted, "change": step.ratio.value - 1.0, "ci_low": low, "ci_high": high})
        }),
        "points": Vec::from_iter(comparison.changes.iter().map(|it| point(comparison, it))),
        "yardsticks": Vec::from_iter(drifts),
        "unadjusted": comparison.drifts.as_ref().err(),
        "allowance": comparison.is_adjusted().then_some(ALLOWANCE),
        "doubts": Vec::from_iter(comparison.obstacles.iter().map(doubt)),
        "warnings": Vec::from_iter(warnings(comparison).into_iter().map(warning)),
        "unmatched": Vec::from_iter(unmatched),
        "differences": Map::from_iter(differences),
        "to_decide": to_decide,
        "to_explain": to_explain,
    })
}

fn point(comparison: &Comparison, change: &Change) -> Value {
    let fraction = |contrast: Option<Contrast>| contrast.map(|it| it.ratio() - 1.0);
    let interval = change.deciding().and_then(|it| it.estimate().map(|ratio| ratio - 1.0).interval);
    let (low, high) = interval.unzip();
    json!({
        "side": comparison.sides[change.side],
        "point": change.at,
    "metric": change.metric,
        "result": change.outcome,
        "reason": change.doubt,
        "change": fraction(change.deciding()),
        "ci_low": low,
        "ci_high": high,
        "is_adjusted": change.is_adjusted,
        "raw_change": fraction(change.raw),
        "n_needed": change.needed,
        "verdict": change.verdict,
    })
}
