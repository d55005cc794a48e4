//! The small servers that hotcold ships for other languages and libraries. Their source is in
//! `runtimes/`, and all take the same arguments.

mod cache;
mod toolchain;

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::catalogue::{Abilities, Needs, ServerKind, Timers};
use hotcold_model::choice::Delivery;
use hotcold_model::wire::server::{ProgramInfo, ProgramSpec, ServerSpec};
use hotcold_sys::channel::Control;

use self::toolchain::Toolchain;
use crate::certificate::Certificate;
use crate::real_server::TCP;
use crate::scratch::Scratch;

/// A file's name, and its text.
type SourceFile = (&'static str, &'static str);

pub struct Runtime {
    name: &'static str,
    has_threads: bool,
    needs: Needs,
    /// How often its library pings every WebSocket.
    pings: Option<Duration>,
    /// The main file comes first.
    files: &'static [SourceFile],
    /// Finds the toolchain, with its library for WebSocket if that is wanted.
    find: fn(bool) -> Result<Toolchain, Problem>,
}

const TOKIO_LOCK: &str = include_str!("../../runtimes/tokio/manifest.lock");

const NEEDS: Needs = Needs { bytes: 24 << 10, request_cost: 4.0, ..Needs::LEAN };

static RUNTIMES: [Runtime; 4] = [
    Runtime {
        name: "asyncio",
        pings: Some(Duration::from_secs(20)),
        // Python's sslproto fills a read buffer for each connection.
        needs: Needs { tls_bytes: 256 << 10, ..NEEDS },
        has_threads: false,
        files: &[("server.py", include_str!("../../runtimes/asyncio/server.py"))],
        find: toolchain::python,
    },
    Runtime {
        name: "node",
        pings: None,
        needs: NEEDS,
        has_threads: false,
        files: &[("server.cjs", include_str!("../../runtimes/node/server.cjs"))],
        find: toolchain::node,
    },
    Runtime {
        name: "go",
        pings: None,
        needs: NEEDS,
        has_threads: true,
        files: &[
            ("main.go", include_str!("../../runtimes/go/main.go")),
            ("websocket.go", include_str!("../../runtimes/go/websocket.go")),
        ],
        find: toolchain::go,
    },
    Runtime {
        name: "tokio",
        pings: None,
        // tungstenite has a read buffer for each connection.
        needs: Needs { websocket_bytes: 128 << 10, ..NEEDS },
        has_threads: true,
        files: &[
            ("main.rs", include_str!("../../runtimes/tokio/main.rs")),
            ("Cargo.toml", include_str!("../../runtimes/tokio/manifest.toml")),
            ("Cargo.lock", TOKIO_LOCK),
        ],
        find: toolchain::cargo,
    },
];

pub fn kinds() -> impl Iterator<Item = ServerKind> {
    RUNTIMES.iter().map(|runtime| ServerKind {
        name: runtime.name.into(),
        is_runtime: true,
        timers: Some(Timers { pings: runtime.pings }),
        needs: runtime.needs,
        sizes_replies: true,
        takes_host: true,
        tls: true,
        websocket: true,
        transports: TCP.to_vec(),
        abilities: Abilities { threads: runtime.has_threads, ..Abilities::default() },
        ..ServerKind::default()
    })
}

/// Builds a runtime's server, unless it is a script or the cache has it.
pub fn build(subject: &ProgramSpec, control: &mut Control) -> Result<ProgramInfo, Problem> {
    let Some(runtime) = Runtime::of(subject) else { return Ok(ProgramInfo::default()) };
    let toolchain = (runtime.find)(subject.websocket)?;
    if toolchain.compiles {
        cache::executable(runtime, &toolchain, control)?;
    }
    Ok(toolchain.info)
}

impl Runtime {
    /// The runtime that this names. A user's own server of the same name wins.
    pub fn of(subject: &ProgramSpec) -> Option<&'static Self> {
        RUNTIMES.iter().find(|it| {
            it.name == subject.name && subject.command.is_none() && subject.running.is_none()
        })
    }

    pub fn check(&self, subject: &ProgramSpec) -> Result<ProgramInfo, Problem> {
        (self.find)(subject.websocket).map(|toolchain| toolchain.info)
    }

    pub fn command(
        &self,
        ServerSpec { backend, behaviour, .. }: &ServerSpec,
        (address, certificate): (SocketAddr, Option<&Certificate>),
        scratch: &Scratch,
        control: &mut Control,
    ) -> Result<Command, Problem> {
        let (toolchain, (name, text)) = ((self.find)(backend.websocket)?, self.files[0]);
        let mut command = match toolchain.compiles {
            true => Command::new(cache::executable(self, &toolchain, control)?),
            false => toolchain.command(),
        };
        command.args((!toolchain.compiles).then(|| scratch.write(name, text)).transpose()?);
        command.args([address.ip().to_string(), address.port().to_string()]);
        command.arg(behaviour.response_bytes.to_string());
        command.arg(behaviour.delivery.map_or("http", Delivery::name));
        command.arg(behaviour.threads.to_string());
        command.args(certificate.into_iter().flat_map(|it| [&it.path, &it.key_path]));
        Ok(command)
    }
}
