//! What hotcold means, with no I/O, no clock and no unsafe code: experiments and their plans,
//! metrics, verdicts, statistics, and the messages that workers exchange.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

pub mod catalogue;
pub mod catch_up;
pub mod cell;
pub mod choice;
pub mod cluster;
pub mod column;
pub mod comparison;
pub mod coordinates;
pub mod cost;
pub mod cost_tables;
pub mod curve;
pub mod differences;
pub mod estimate;
pub mod experiment;
pub mod figure;
pub mod finding;
pub mod group;
pub mod http;
pub mod labels;
pub mod manifest;
pub mod measurement;
pub mod metric;
pub mod noise;
pub mod parameter;
pub mod plan;
pub mod precision;
mod problem;
pub mod record;
pub mod share;
pub mod statistics;
pub mod summary;
pub mod table;
pub mod text;
pub mod trial;
pub mod value;
pub mod verdict;
pub mod verdict_words;
pub mod warning;
pub mod wire;
mod words;

pub use problem::{Context, Problem};
