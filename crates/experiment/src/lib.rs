//! Turns an experiment file into a plan, and declares the parameters that a file can name.
//!
//! It must not know results. It does no I/O and reads no clock.
#![forbid(unsafe_code)]

pub mod cluster;
pub mod column;
pub mod coordinates;
pub mod figure;
pub mod file;
pub mod parameter;
pub mod plan;
pub mod protocols;
