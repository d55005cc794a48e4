//! Writes a run's directory as trials are measured, and reads it back.
//!
//! It must not know the runner.
#![forbid(unsafe_code)]

mod csv_file;
mod disk;
mod explanation;
mod files;
mod json;
mod listing;
mod profiles;
mod read;
mod rows;
mod write;

pub use disk::{make_directory, replace};
pub use explanation::{write_explanation, write_folded};
pub use files::{
    COMPARISON, COST, ESTIMATES, EXPLANATION, IDLE, LATENCY, MANIFEST, PROFILES, REPORT, SUMMARY,
    TIMELINE, TRIALS,
};
pub use listing::{Listing, find_runs};
pub use read::{read_manifest, read_run, read_trials};
pub use rows::csv;
pub use write::{
    Writer, in_the_way, is_foreign, refuse_foreign_comparison, refuse_foreign_report,
    refuse_occupied, write_comparison,
};
