//! What hotcold has to know about a real server in order to configure and start it.

use std::path::Path;

use hotcold_model::Problem;
use hotcold_model::choice::Transport;
use hotcold_model::wire::server::Address;
use hotcold_sys::package::Package;

pub const TCP: &[Transport] = &[Transport::Tcp, Transport::Tcp6];
pub const SOCKETS: &[Transport] = &[Transport::Tcp, Transport::Tcp6, Transport::Unix];

/// Seconds that stand for "never": more than any run, and less than 2^31 milliseconds.
pub const NEVER_S: u32 = 2_000_000;

/// A server that hotcold knows how to configure.
pub struct RealServer {
    pub name: &'static str,
    pub package: &'static Package,
    pub transports: &'static [Transport],
    /// What it needs beside its executable.
    pub check: fn(&Path) -> Result<(), Problem>,
    pub configure: fn(&Setup<'_>) -> Result<String, Problem>,
    /// The arguments that keep it in the foreground. Its configuration file follows them.
    pub arguments: fn(&Setup<'_>) -> Vec<String>,
}

/// What goes into a configuration. None of it is the user's text but the directory, which is checked.
pub struct Setup<'a> {
    pub executable: &'a Path,
    pub directory: &'a str,
    pub address: &'a Address,
    /// The connections to hold: the pool, and hot ones that are being replaced.
    pub capacity: u32,
}
