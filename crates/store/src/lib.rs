//! Writes a run's directory as trials are measured, and reads it back.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

mod files;
mod json;
mod read;
mod rows;
mod write;

pub use files::{COMPARISON, COST, LATENCY, MANIFEST, REPORT, SUMMARY, TRIALS};
pub use read::{read_manifest, read_run, read_trials};
pub use write::{Writer, make_directory, refuse_foreign_report, replace, write_comparison};
