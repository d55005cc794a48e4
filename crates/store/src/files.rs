//! The names of the files in a run's directory.

/// The file that makes a directory a run.
pub const MANIFEST: &str = "run.json";
/// A row a trial.
pub const TRIALS: &str = "trials.csv";
/// A row for each metric of each point.
pub const SUMMARY: &str = "summary.csv";
/// A latency histogram a trial.
pub const LATENCY: &str = "latency.csv";
/// The fit of the cost model.
pub const COST: &str = "cost.csv";
/// A row for each point of a comparison.
pub const COMPARISON: &str = "comparison.csv";
