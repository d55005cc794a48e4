//! Finds what differs between the profiles of two points, in nanoseconds for each request.
//! Everything here returns data, and `hotcold-report` puts it into words. This crate does no I/O.

mod attribution;
mod explanation;
mod pair;
mod point;
mod subsystem;
mod uncertainty;

pub use attribution::{Call, call_of};
pub use explanation::{Cause, Explanation, Place, Row, Throughput, explain, to_tenths};
pub use pair::{Drift, Pair, Relation};
pub use point::Profiled;
pub use subsystem::Subsystem;
