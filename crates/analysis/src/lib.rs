//! Turns trials into estimates and decisions, for one run or for several. It returns data.
//!
//! It must not know processes, clocks or sentences.
#![forbid(unsafe_code)]

pub mod catch_up;
pub mod collection;
pub mod comparison;
pub mod completeness;
pub mod contrast;
pub mod cost;
mod covariance;
pub mod curve;
pub mod drift;
pub mod explain;
pub mod idle;
pub mod manifest;
pub mod paired;
mod percentile;
pub mod precision;
pub mod record;
pub mod statistics;
mod summarise;
pub mod summary;
pub mod trial;
pub mod watch;

pub use summarise::summarise;
