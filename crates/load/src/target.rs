//! Builds a request from a URL and headers, and rejects input that would break its framing.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hotcold_model::choice::Protocol;
use hotcold_model::wire::protocol::Request;
use hotcold_model::wire::protocol::Trust;
use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem, secret};
use hotcold_protocol::request::{self, header, is_token};
use url::{Position, Url};

/// How much of a file of certificates is read. A system's whole bundle is a sixteenth of this.
const MAX_PEM_BYTES: u64 = 4 << 20;

/// A server, and what to ask of it.
pub struct Target {
    /// The URL, in its normal form.
    pub url: Url,
    /// Whether its scheme is `ws` or `wss`.
    pub is_websocket: bool,
    pub(crate) request: Request,
    /// Present if the connections use TLS.
    pub trust: Option<Trust>,
    unix_socket: Option<PathBuf>,
}

impl Target {
    /// Reads these as the user typed them. A Unix socket takes the place of the URL's host.
    pub fn parse(
        url: Url,
        typed_method: &str,
        headers: &[String],
        unix_socket: Option<PathBuf>,
    ) -> Result<Self, Problem> {
        let method = typed_method.trim().to_uppercase();
        if !is_token(&method) || method == "CONNECT" {
            return Err(Problem::new(
                format!("{typed_method:?} is not a method that hotcold can measure"),
                "use a method such as GET or HEAD",
            ));
        }
        let is_websocket = ["ws", "wss"].contains(&url.scheme());
        if is_websocket && method != "GET" {
            return Err(Problem::new("a WebSocket is opened with GET", "leave out --method"));
        }
        let headers = headers.iter().map(|typed| header(typed)).collect::<Result<_, _>>()?;
        let target = url[Position::BeforePath..Position::AfterQuery].to_owned();
        let mut request = Request { method, target, headers };
        if ["POST", "PUT", "PATCH"].contains(&request.method.as_str()) {
            request = request.or_header("Content-Length", "0");
        }
        request = request.or_header("Host", &url[Position::BeforeHost..Position::AfterPort]);
        request::check_size(&request)?;
        let trust = ["https", "wss"].contains(&url.scheme()).then_some(Trust::System);
        Ok(Self { url, is_websocket, request, trust, unix_socket })
    }

    /// Trusts the certificates in this file, or with none any certificate, in place of the system's
    /// roots.
    pub fn trust(&mut self, file: Option<&Path>) -> Result<(), Problem> {
        let cause = "--ca and --insecure are for TLS";
        let trust =
            self.trust.as_mut().ok_or_else(|| Problem::new(cause, "use https:// or wss://"))?;
        let read = |path: &Path| {
            let text = File::open(path).and_then(|it| io::read_to_string(it.take(MAX_PEM_BYTES)));
            let pem = text.cannot_with_remedy(
                format!("read {}", path.display()),
                "give `--ca` a PEM file in UTF-8",
            )?;
            let pem = pem.replace('\u{feff}', "");
            hotcold_client::certificates(&pem).map_err(|it| it.within(path.display())).map(|_| pem)
        };
        *trust = file.map(read).transpose()?.map_or(Trust::Anyone, Trust::Only);
        Ok(())
    }

    pub(crate) fn addresses(&self) -> Result<Vec<Address>, Problem> {
        if let Some(path) = &self.unix_socket {
            return Ok(vec![Address::Unix(path.clone())]);
        }
        let host = self.url.host_str().unwrap_or_default();
        let found = self
            .url
            .socket_addrs(|| None)
            .cannot_with_remedy(format!("look up {host}"), "check the name in the URL")?;
        Ok(found.into_iter().map(Address::Tcp).collect())
    }
}

/// Reads a URL, and changes it as far as a protocol, TLS or a path are given beside it.
pub fn amended_url(
    typed: &str,
    (protocol, tls): (Option<Protocol>, bool),
    path: Option<&str>,
) -> Result<Url, Problem> {
    let given = url(typed.trim())?;
    let is_websocket =
        protocol.map_or(given.scheme().starts_with("ws"), |it| it == Protocol::WebSocket);
    let is_secure = tls || ["https", "wss"].contains(&given.scheme());
    url(&format!(
        "{}{}://{}{}",
        if is_websocket { "ws" } else { "http" },
        if is_secure { "s" } else { "" },
        &given[Position::BeforeHost..Position::AfterPort],
        path.unwrap_or(&given[Position::BeforePath..])
    ))
}

fn url(typed: &str) -> Result<Url, Problem> {
    let remedy = "write a URL such as http://127.0.0.1:8080/";
    let shown = secret::in_url(typed);
    // The URL parser would silently drop control characters.
    if typed.contains(char::is_control) {
        return Err(Problem::new(
            format!("the URL {shown:?} contains a line break or another control character"),
            remedy,
        ));
    }
    let whole = if typed.contains("://") { typed.to_owned() } else { format!("http://{typed}") };
    let url = Url::parse(&whole).cannot_with_remedy(format!("read the URL `{shown}`"), remedy)?;
    match url.scheme() {
        other if !["http", "https", "ws", "wss"].contains(&other) => {
            Err(Problem::new(format!("the scheme `{other}` is not http, https, ws or wss"), remedy))
        }
        _ if url.username().is_empty() && url.password().is_none() => Ok(url),
        _ => Err(Problem::new(
            "the URL contains a user name or password",
            "send them with --header 'Authorization: ...'",
        )),
    }
}
