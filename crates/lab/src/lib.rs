//! Carries out a plan: launches workers, builds rigs, visits them in slices, and keeps the run's
//! directory. It may use the model and the system layer, and reaches servers and clients only as
//! child processes.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.

mod admission;
mod batch;
mod fit;
mod forecast;
mod guest;
mod habits;
mod isolation;
mod launcher;
mod layout;
mod machine;
mod need;
mod noise;
pub mod outside;
mod probe;
mod rig;
mod runner;
mod session;
mod site;
mod slices;
pub mod store;
mod venue;
mod worker;

pub use admission::{Admission, admit};
pub use fit::largest_pool;
pub use guest::{Guests, INIT, Image, Qemu, START_CPUS};
pub use launcher::{Access, Launcher, allocation, relay};
pub use need::fullest_batch_bytes;
pub use probe::probe_network;
pub use runner::{Progress, Runner};
use sha2::{Digest, Sha256};
pub use venue::Venue;

/// The SHA-256 of these bytes, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
