//! Carries out a plan: puts its points into batches, chooses their schedules, and measures them.
//!
//! It must not know any server's name. Only [`live`] reaches a process or reads the clock.

#![forbid(unsafe_code)]

mod admission;
mod batch;
mod forecast;
mod inspection;
mod layout;
pub mod live;
mod pace;
pub mod rigs;
mod runner;
mod schedule;
mod search;
mod session;

pub use admission::{Admission, admit, budget, build_runtimes, fullest_batch_bytes, largest_pool};
pub use runner::{Progress, Runner};
pub use schedule::Choice;
