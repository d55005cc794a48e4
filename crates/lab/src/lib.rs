//! Carries out a plan: launches workers, builds rigs, visits them in slices, and keeps the run's
//! directory. It may use the model and the system layer, and reaches servers and clients only as
//! child processes.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.

mod batch;
mod launcher;
pub mod outside;
mod rig;
mod runner;
mod site;
mod slices;
pub mod store;
mod worker;

pub use launcher::{Launcher, Role};
pub use runner::{Progress, Runner};
pub use site::Site;
