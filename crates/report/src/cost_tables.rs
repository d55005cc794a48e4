//! The cost model and the catch-up ratios as tables.

use hotcold_analysis::catch_up::{CAUGHT_UP, CatchUp, catch_ups};
use hotcold_analysis::cost::{Cost, costs, fitted_along};
use hotcold_analysis::curve::{Along, keys_beside};

use hotcold_analysis::summary::Run;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_model::text;

use crate::estimate::with_interval;
use crate::table::Table;

/// The cost table and the catch-up table, each with its title. An empty table is left out.
pub fn tables(run: &Run) -> Vec<(String, Table)> {
    let table = |along: Along, header: &[&str], rows: Vec<(Coordinates, Vec<String>)>| {
        let keys = keys_beside(&run.manifest.experiment, along);
        let header = Table::headings(&keys)
            .into_iter()
            .chain(header.iter().map(|name| (*name).to_owned()))
            .collect();
        Table {
            header,
            rows: rows
                .into_iter()
                .map(|(at, cells)| [Table::cells(&at, &keys), cells].concat())
                .collect(),
            words: vec![0],
        }
    };
    let cost = |cost: Cost| {
        let r_squared = cost.r_squared.map_or_else(|| "-".into(), |share| format!("{share:.2}"));
        Some((cost.at, vec![with_interval(cost.ns_per_cold_per_wait.ok()?), r_squared]))
    };
    let catch_up = |found: CatchUp| {
        // Only two significant digits, because the ratio is interpolated.
        let shown = |ratio: f64| text::percent(format!("{ratio:.1e}").parse().unwrap_or(ratio));
        let word = if found.from_the_start { "from" } else { "about" };
        Some((found.at, vec![format!("{word} {}", shown(found.hot_ratio?))]))
    };
    let within = format!(
        "Hot ratio at which each comes within {} of {}",
        text::percent(1.0 - CAUGHT_UP),
        run.manifest.experiment.baseline_phrase
    );
    let tables = [
        (
            "Cost of a cold connection in each wait".to_owned(),
            table(
                fitted_along(run),
                &[if run.manifest.is_counted() { "instructions" } else { "ns" }, "R²"],
                costs(run).into_iter().filter_map(cost).collect(),
            ),
        ),
        (
            within,
            table(
                Along::Hot,
                &["hot ratio"],
                catch_ups(run).into_iter().filter_map(catch_up).collect(),
            ),
        ),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}
