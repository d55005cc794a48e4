//! The hot/cold client: a proven pool of connections, a schedule of which connection sends when,
//! and a ledger that counts every request once.
//!
//! It must not know experiments or statistics.

mod batching;
mod client;
mod driver;
mod heartbeats;
mod layers;
mod ledger;
mod pool;
mod reopening;
mod schedule;
mod skew;
mod steps;
mod window;

pub use batching::check_uring;
pub use client::Client;
use hotcold_model::catalogue::{BLOCKING, GeneratorKind};
use hotcold_model::choice::Transport;
pub use layers::tls::certificates;

/// The generators that this client implements.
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
