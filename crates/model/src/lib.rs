//! The types that every hotcold process shares: errors, typed values, HTTP and WebSocket framing, and the messages
//! between the runner and its workers. This crate does no I/O and reads no clock.
//!
//! Internal to hotcold, whose interface is its command line and its files. Any release may
//! change this crate.
#![forbid(unsafe_code)]

pub mod appearance;
pub mod catalogue;
pub mod cell;
pub mod choice;
pub mod group;
pub mod placeholder;
mod problem;
pub mod secret;
pub mod share;
pub mod status;
pub mod text;
pub mod value;
pub mod wire;
mod words;

pub use problem::{Context, Problem};
