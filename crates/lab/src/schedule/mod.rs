//! Decides what is measured together, in which order, and for how long. It starts no worker.

pub mod aside;
pub mod batch;
pub mod forecast;
pub mod habits;
pub mod isolation;
pub mod need;
pub mod slices;
