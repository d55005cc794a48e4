//! Turns trials into estimates and decisions. Everything here returns data, and `hotcold-report`
//! puts it into words. This crate does no I/O and reads no clock.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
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
mod percentile;
pub mod precision;
pub mod record;
pub mod search;
pub mod statistics;
mod summarise;
pub mod summary;
pub mod trial;

pub use summarise::summarise;
