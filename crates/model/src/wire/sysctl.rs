//! The kernel settings that a rig runs under.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Values by sysctl name.
pub type Sysctls = BTreeMap<String, String>;

/// The value that stands for the machine's own.
pub const DEFAULT: &str = "default";

/// The network namespace of a rig. It ends with the last process in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Namespace {
    /// A new one, with these values and otherwise those of the machine.
    New(Sysctls),
    /// That of the worker with this process id.
    Of(u32),
}

/// A value in the spelling that hotcold stores. The kernel puts tabs between numbers.
pub fn spelling(value: &str) -> String {
    Vec::from_iter(value.split_whitespace()).join(" ")
}
