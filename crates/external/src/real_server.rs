//! What hotcold has to know about a real server in order to configure and start it.

use std::path::Path;

use hotcold_model::Problem;
use hotcold_model::catalogue::Needs;
use hotcold_model::choice::{Sharing, Transport};
use hotcold_model::wire::server::Address;
use hotcold_sys::package::Package;

pub const TCP: &[Transport] = &[Transport::Tcp, Transport::Tcp6];
pub const SOCKETS: &[Transport] = &[Transport::Tcp, Transport::Tcp6, Transport::Unix];

/// A timeout in seconds that means "never". It is longer than any run, but under 2^31 milliseconds.
pub const NEVER_S: u32 = 2_000_000;

/// The subdirectory that a server publishes. Its private key lies outside it.
pub const DOCUMENTS: &str = "www";

/// A server that hotcold knows how to configure.
pub struct RealServer {
    pub name: &'static str,
    pub package: &'static Package,
    pub transports: &'static [Transport],
    /// How its workers can divide the connections, the best way first.
    pub sharing: &'static [Sharing],
    pub needs: Needs,
    /// Checks for anything that the server needs apart from its executable.
    pub check: fn(&Path) -> Result<(), Problem>,
    pub configure: fn(&Setup<'_>) -> Result<String, Problem>,
    /// The arguments that keep the server in the foreground. The configuration file's path is
    /// appended.
    pub arguments: fn(&Setup<'_>) -> Vec<String>,
}

/// The values that go into a configuration file. Only the directory comes from the user, and it is
/// checked for unsafe characters.
pub struct Setup<'a> {
    pub executable: &'a Path,
    pub directory: &'a str,
    pub address: &'a Address,
    /// How many connections the server must hold: the pool, plus hot ones that are being replaced.
    pub capacity: u32,
    /// How many worker processes serve. Any one of them may get all the connections.
    pub workers: u32,
    pub sharing: Option<Sharing>,
    /// Whether to serve over TLS, with the certificate in the directory.
    pub tls: bool,
}
