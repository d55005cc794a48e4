//! Carries out a plan: groups its points into rigs and batches, and measures them in slices.
//! It reaches servers and clients only through their workers.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

mod admission;
mod capacity;
mod layout;
mod member;
mod probe;
mod rig;
mod runner;
mod session;

pub use admission::{Admission, admit, build_runtimes};
pub use capacity::largest_pool;
pub use hotcold_schedule::need::fullest_batch_bytes;
pub use probe::probe_network;
pub use runner::{Progress, Runner};
