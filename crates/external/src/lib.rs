//! Runs the programs that are not hotcold: real servers, runtimes, load tools and the user's own.
//! Each one runs under a worker, which ends it when the runner ends.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

mod apache;
mod busiest;
mod certificate;
mod command;
mod generator;
mod known;
mod lighttpd;
mod nginx;
mod real_server;
mod runtime;
mod scratch;
mod server;
mod tools;
mod watch;

pub use generator::generate;
pub use known::{add_known, check, includes};
pub use runtime::build;
pub use scratch::Scratch;
pub use server::supervise;
