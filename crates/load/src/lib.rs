//! Loads a server that hotcold did not start, from client threads in this process.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may change
//! this crate.
#![forbid(unsafe_code)]

mod process;
mod target;
mod workers;

pub use process::ServerProcess;
pub use target::{Target, amended_url};
pub use workers::{Outcome, Task};
