//! Starts workers and talks to them: on this machine, over ssh, through Slurm, or in a guest.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

pub mod guest;
pub mod launcher;
pub mod machine;
pub mod sysctls;
pub mod testbed;
pub mod testbeds;
pub mod worker;
