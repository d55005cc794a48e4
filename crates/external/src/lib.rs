//! Runs or watches the programs that are not hotcold: real servers, runtimes, load tools and the
//! user's own. What it starts runs under a worker, which ends it when the runner ends.
//!
//! It must not know experiments or statistics.
#![forbid(unsafe_code)]

mod apache;
mod busiest;
mod certificate;
mod charging;
mod command;
mod generator;
mod known;
mod lighttpd;
mod nginx;
mod preparation;
mod real_server;
mod running;
mod runtime;
mod scratch;
mod server;
mod succession;
mod tools;
mod watch;

pub use command::{filled, find_own};
pub use generator::generate;
pub use known::{add_known, check, includes};
pub use running::{attach, resolve};
pub use runtime::build;
pub use scratch::Scratch;
pub use server::supervise;
