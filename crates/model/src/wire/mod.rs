//! What the runner and its workers send to each other.

pub mod activity;
pub mod call_tree;
pub mod counters;
pub mod counts;
pub mod host;
pub mod latency;
pub mod load;
pub mod message;
pub mod name_filter;
pub mod profile;
pub mod protocol;
pub mod recovery;
pub mod relay;
pub mod script;
pub mod server;
pub mod sysctl;
pub mod timeline;
pub mod yardstick;
