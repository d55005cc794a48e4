//! What an idle connection costs, as a finding and as a table.

use hotcold_analysis::curve::{Along, keys_beside};
use hotcold_analysis::idle::{IdleCost, idle_costs};
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::summary::Run;
use hotcold_experiment::parameter::Param;
use hotcold_model::text::grouped;

use crate::table::Table;
use crate::typeset::Rounded;

/// A cost is shown to this many of its unit: 1 byte, or a thousandth of a percent of a core.
const FINEST: f64 = 1e-3;

/// A cost with its unit and its interval: `4.1 kB (3.9 to 4.3)`.
fn shown(cost: Estimate, factor: f64, unit: &str) -> String {
    let magnitude = FINEST.log10().round() as i32;
    let rounded = Rounded::new(cost.map(|value| (value * factor / FINEST).round() * FINEST))
        .no_finer_than(magnitude);
    format!("{}{unit}{}", rounded.value(), rounded.range())
}

fn kilobytes(bytes: Estimate) -> String {
    shown(bytes, 1e-3, " kB")
}

fn percent(share: Estimate) -> String {
    shown(share, 100.0, "%")
}

fn pools(cost: &IdleCost) -> String {
    let ends = cost.pools.first().into_iter().chain(cost.pools.iter().skip(1).next_back());
    Vec::from_iter(ends.map(|size| grouped(*size))).join(" to ")
}

/// The backend, and the other parameters that tell these costs apart.
fn keys(run: &Run, costs: &[IdleCost]) -> Vec<Param> {
    let varies = |key: Param| costs.iter().any(|it| it.at.get(key) != costs[0].at.get(key));
    keys_beside(&run.manifest.experiment, Along::Pool)
        .into_iter()
        .filter(|key| *key == Param::Backend || varies(*key))
        .collect()
}

fn sentence(cost: &IdleCost, keys: &[Param]) -> String {
    let setting = Vec::from_iter(keys.iter().map(|key| key.phrase(cost.at.get(*key))));
    let opening = format!("With {} connections, {}", pools(cost), setting.join(", "));
    let server = cost.at.get(Param::Backend);
    let tls =
        cost.tls_bytes.map(|it| format!(", which is {} more than without TLS", kilobytes(it)));
    let memory = cost.bytes.map(|it| {
        format!("each idle connection costs {server} {}{}", kilobytes(it), tls.unwrap_or_default())
    });
    let cpu = cost.cpu_per_thousand.map(|it| {
        let (low, high) = it.interval.unwrap_or((it.value, it.value));
        let most = Estimate { value: high.max(FINEST / 100.0), interval: None, ..it };
        match low * 100.0 {
            FINEST.. => format!("{} of a core", percent(it)),
            _ => format!("at most {} of a core", percent(most)),
        }
    });
    match (memory, cpu) {
        (Some(memory), Some(cpu)) => format!("{opening}: {memory}, and each 1,000 of them {cpu}."),
        (None, Some(cpu)) => format!("{opening}: each 1,000 idle connections cost {server} {cpu}."),
        (Some(memory), None) => format!("{opening}: {memory}."),
        (None, None) => format!("{opening}: {server} held the pool."),
    }
}

/// The costs where a connection takes the most memory, and where it takes the least.
pub fn finding(run: &Run) -> Option<String> {
    let mut costs = idle_costs(run);
    let bytes = |cost: &IdleCost| cost.bytes.map_or(0.0, |it| it.value);
    costs.sort_by(|a, b| bytes(b).total_cmp(&bytes(a)));
    let mut keys = keys(run, &costs);
    keys.retain(|key| ![Param::Backend, Param::Heartbeat].contains(key));
    keys.push(Param::Heartbeat);
    let ends = [costs.first()?].into_iter().chain(costs.iter().skip(1).next_back());
    let advice = (costs.iter().all(|it| it.pools.len() == 1))
        .then(|| "To tell the CPU cost from the server's background, sweep `connections`.".into());
    Some(Vec::from_iter(ends.map(|it| sentence(it, &keys)).chain(advice)).join(" "))
}

/// The table of all costs, with its title, if the run has any.
pub fn table(run: &Run) -> Option<(String, Table)> {
    type Shown = fn(&IdleCost) -> Option<String>;
    let costs = idle_costs(run);
    let keys = keys(run, &costs);
    let columns: [(&str, Shown); 5] = [
        ("connections", |it| Some(pools(it))),
        ("memory of each", |it| it.bytes.map(kilobytes)),
        ("due to TLS", |it| it.tls_bytes.map(kilobytes)),
        ("CPU of 1,000", |it| it.cpu_per_thousand.map(percent)),
        ("background CPU", |it| it.background_cpu.map(percent)),
    ];
    let columns =
        Vec::from_iter(columns.iter().filter(|it| costs.iter().any(|cost| it.1(cost).is_some())));
    let row = |cost: &IdleCost| {
        let cells = columns.iter().map(|it| it.1(cost).unwrap_or("-".into()));
        Table::cells(&cost.at, &keys).into_iter().chain(cells).collect()
    };
    let table = Table {
        header: Table::headings(&keys)
            .into_iter()
            .chain(columns.iter().map(|it| it.0.into()))
            .collect(),
        rows: costs.iter().map(row).collect(),
        words: vec![0],
    };
    let title =
        "Cost of idle connections in the server's own processes, without the kernel's sockets";
    (columns.len() > 1).then(|| (title.into(), table))
}
