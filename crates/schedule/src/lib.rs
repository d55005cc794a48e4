//! Decides what is measured together, in which order, and for how long. It starts no worker.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

pub mod aside;
pub mod batch;
pub mod forecast;
pub mod habits;
pub mod isolation;
pub mod need;
pub mod slices;
