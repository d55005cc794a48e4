//! lighttpd over poll or epoll. It has no select backend: asked for select, it silently uses poll.

use std::path::Path;

use hotcold_model::Problem;
use hotcold_model::catalogue::Needs;
use hotcold_model::choice::Sharing;
use hotcold_model::wire::server::Address;
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::package::Package;

use crate::certificate::{CERTIFICATE, KEY};
use crate::real_server::{DOCUMENTS, RealServer, SOCKETS, Setup};

pub const POLL: RealServer = RealServer {
    name: "lighttpd-poll",
    package: &Package { executables: &["lighttpd"], debian: "lighttpd", version_flag: "-v" },
    transports: SOCKETS,
    sharing: &[Sharing::Listener],
    needs: Needs {
        descriptors: Some((2, u16::MAX as u64)),
        request_cost: 1.5,
        scans: true,
        ..Needs::LEAN
    },
    check: |_| Ok(()),
    configure: |setup| configure(setup, "poll"),
    arguments: |_| ["-D", "-f"].map(String::from).into(),
};

pub const EPOLL: RealServer = RealServer {
    name: "lighttpd-epoll",
    needs: Needs { scans: false, ..POLL.needs },
    check: has_epoll,
    configure: |setup| configure(setup, "linux-sysepoll"),
    ..POLL
};

fn has_epoll(_: &Path) -> Result<(), Problem> {
    if cfg!(target_os = "linux") {
        Ok(())
    } else {
        Err(Problem::new("only Linux has epoll", "use lighttpd-poll"))
    }
}

fn configure(setup: &Setup<'_>, handler: &str) -> Result<String, Problem> {
    let Setup { directory, capacity, .. } = setup;
    // lighttpd holds its limits in 16 bits, where a larger number wraps.
    let most = u16::MAX;
    let descriptors = u16::try_from(capacity * 2).map_err(|_| {
        Problem::new(
            "lighttpd holds at most 32,767 connections",
            "raise `server_workers`, or use fewer",
        )
    })?;
    reserve_descriptors(descriptors.into()).map_err(|problem| Problem {
        remedy: format!("double `server_workers`, {}", problem.remedy),
        ..problem.within("lighttpd wants two descriptors for each connection")
    })?;
    let listen = match setup.address {
        Address::Tcp(socket) if socket.is_ipv6() => {
            format!("\"[{}]\"\nserver.port = {}", socket.ip(), socket.port())
        }
        Address::Tcp(socket) => format!("\"{}\"\nserver.port = {}", socket.ip(), socket.port()),
        Address::Unix(path) | Address::Pipe(path) => format!("\"{}\"", path.display()),
    };
    let workers = match setup.workers {
        1 => String::new(),
        count => format!("server.max-worker = {count}\n"),
    };
    let tls = match setup.tls {
        true => format!(
            r#"server.modules = ("mod_openssl")
ssl.engine = "enable"
ssl.pemfile = "{directory}/{CERTIFICATE}"
ssl.privkey = "{directory}/{KEY}"
"#
        ),
        false => String::new(),
    };
    // Without a MIME type, lighttpd would open the file again for each request.
    Ok(format!(
        r#"server.bind = {listen}
server.document-root = "{directory}/{DOCUMENTS}"
server.upload-dirs = ("{directory}")
server.event-handler = "{handler}"
server.listen-backlog = {most}
{workers}server.max-fds = {descriptors}
server.max-connections = {capacity}
server.max-keep-alive-requests = {most}
server.max-keep-alive-idle = {most}
server.max-read-idle = {most}
mimetype.assign = (".txt" => "text/plain")
{tls}"#
    ))
}
