//! Turns an experiment file into a plan, and declares the parameters that a file can name. This crate
//! does no I/O and reads no clock.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

pub mod cluster;
pub mod column;
pub mod coordinates;
pub mod figure;
pub mod file;
pub mod parameter;
pub mod plan;
