//! The hot/cold client: a proven pool of connections, a schedule of who sends when, and books in
//! which every request is counted once. It may use the model and the system layer.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.

mod client;
mod driver;
mod ledger;
mod pool;
mod reader;
mod request;
mod schedule;
mod window;

pub use client::Client;
use hotcold_model::catalogue::{BLOCKING, GeneratorKind};
use hotcold_model::choice::Transport;

/// The generators that this client is.
pub fn kinds() -> Vec<GeneratorKind> {
    let kind = |name: &str, rate: bool| GeneratorKind {
        name: name.to_owned(),
        external: false,
        rate,
        pipeline: true,
        requests_per_connection: u32::MAX,
        transports: Transport::ALL.to_vec(),
    };
    vec![kind("hotcold", true), kind(BLOCKING, false)]
}
