//! Reads the URL of `hotcold load`.

use hotcold_model::choice::Protocol;
use hotcold_model::{Context, Problem, secret};
use url::{Position, Url};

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
