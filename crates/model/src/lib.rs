//! The types that every hotcold process shares: errors, typed values, and the messages between the
//! runner and its workers.
//!
//! It must not know any protocol's bytes. It does no I/O and reads no clock.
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
pub mod template;
pub mod text;
pub mod value;
pub mod wire;
mod words;

pub use problem::{Context, Problem};
