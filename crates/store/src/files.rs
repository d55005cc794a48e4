//! The names of the files in a run's directory.

/// Describes the run. A directory counts as a run if it has this file.
pub const MANIFEST: &str = "run.json";
/// A row for each trial.
pub const TRIALS: &str = "trials.csv";
/// A row for each metric of each point.
pub const SUMMARY: &str = "summary.csv";
/// A latency histogram for each trial.
pub const LATENCY: &str = "latency.csv";
/// A row for each step of each trial that was measured alone.
pub const TIMELINE: &str = "timeline.csv";
/// The fit of the cost model.
pub const COST: &str = "cost.csv";
/// The cost of an idle connection, if some points have no hot one.
pub const IDLE: &str = "idle.csv";
/// A row for each point of a comparison.
pub const COMPARISON: &str = "comparison.csv";
/// A row for each metric of each point, beside the report of several runs.
pub const ESTIMATES: &str = "estimates.csv";
/// The directory of a profiled run's samples.
pub const PROFILES: &str = "profiles";
/// A row for each function, system call and subsystem of each explained point.
pub const EXPLANATION: &str = "explanation.csv";
/// The directories within a run, with the endings of the files that it writes there. The guests'
/// logs are only ever appended to.
pub const SUBDIRECTORIES: [(&str, &[&str]); 4] = [
    ("plots", &["svg", "png", "csv"]),
    ("servers", &["conf"]),
    (PROFILES, &["json", "jsonl", "folded"]),
    ("comparison", &["csv", "html"]),
];
/// All the results on one page.
pub const REPORT: &str = "report.html";
