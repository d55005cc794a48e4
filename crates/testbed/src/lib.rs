//! Starts workers and talks to them: on this machine, over ssh, through Slurm, or in a guest.
//!
//! It must not know results.
#![forbid(unsafe_code)]

pub mod guest;
pub mod launcher;
pub mod machine;
pub mod sysctls;
pub mod testbed;
pub mod testbeds;
pub mod worker;
