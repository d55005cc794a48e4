//! Reads the URL of `hotcold load`.

use hotcold_experiment::protocols::{SHIPPED, Shipped};
use hotcold_model::choice::Protocol;
use hotcold_model::{Context, Problem, secret, template};
use url::{Position, Url};

/// The scheme of a script's server.
pub const TCP: &str = "tcp";

/// Other names for a scheme, and whether each means TLS.
const ALIASES: [(&str, &str, bool); 6] = [
    ("https", "http", true),
    ("ws", "websocket", false),
    ("wss", "websocket", true),
    ("rediss", "redis", true),
    ("mqtts", "mqtt", true),
    ("postgresql", "postgres", false),
];
const MQTTS_PORT: u16 = 8883;

/// A server, and how to talk to it.
pub struct Target {
    /// In its normal form, with a port.
    pub url: Url,
    pub protocol: Protocol,
    pub tls: bool,
    /// The path and query, with any placeholders as they were typed.
    pub path: String,
}

/// Reads a URL, and changes it as far as a protocol, TLS or a path are given beside it.
pub fn target(
    typed: &str,
    (protocol, tls): (Option<Protocol>, bool),
    path: Option<&str>,
) -> Result<Target, Problem> {
    let mut url = parse(typed.trim())?;
    let alias = ALIASES.iter().find(|it| it.0 == url.scheme());
    let (name, tls) = alias.map_or((url.scheme(), tls), |it| (it.1, tls || it.2));
    let usual_port = if url.scheme() == "mqtts" {
        Some(MQTTS_PORT)
    } else {
        Shipped::named(name).map(|it| it.port)
    };
    let protocol = protocol.unwrap_or(Protocol::named(name));
    if url.password().is_some()
        || (!url.username().is_empty() && protocol != Protocol::named("postgres"))
    {
        let remedy = match protocol {
            Protocol::Script(_) => {
                "log in with the `open` steps of a --script; `hotcold show redis` prints one"
            }
            _ => "send them with --header 'Authorization: ...'",
        };
        return Err(Problem::new("the URL contains a user name or password", remedy));
    }
    if url.port_or_known_default().is_none()
        && (usual_port.is_none() || url.set_port(usual_port).is_err())
    {
        return Err(Problem::new(
            "the URL has no port",
            format!("write it as {}://127.0.0.1:9000", url.scheme()),
        ));
    }
    let scheme = match protocol {
        Protocol::Http => format!("http{}", if tls { "s" } else { "" }),
        Protocol::WebSocket => format!("ws{}", if tls { "s" } else { "" }),
        Protocol::Script(_) => url.scheme().into(),
    };
    let rest = path.unwrap_or(&url[Position::BeforePath..]);
    let url = parse(&format!(
        "{scheme}://{}{rest}",
        &url[Position::BeforeUsername..Position::AfterPort]
    ))?;
    let spelled = template::spellings(path.unwrap_or(typed));
    let encoded = |it: &str| it.replace('{', "%7B").replace('}', "%7D");
    let normal = url[Position::BeforePath..Position::AfterQuery].to_owned();
    let path = spelled.fold(normal, |path, it| path.replace(&encoded(it), it));
    Ok(Target {
        path: if path.starts_with('/') { path } else { format!("/{path}") },
        url,
        protocol,
        tls,
    })
}

fn parse(typed: &str) -> Result<Url, Problem> {
    let remedy = "write a URL such as http://127.0.0.1:8080/";
    let shown = secret::in_url(typed);
    // The URL parser would silently drop control characters.
    if typed.contains(char::is_control) {
        let cause = format!("the URL {shown:?} contains a line break or another control character");
        return Err(Problem::new(cause, remedy));
    }
    let whole = if typed.contains("://") { typed.to_owned() } else { format!("http://{typed}") };
    let url = Url::parse(&whole).cannot_with_remedy(format!("read the URL `{shown}`"), remedy)?;
    let schemes = ["http", TCP]
        .into_iter()
        .chain(ALIASES.map(|it| it.0))
        .chain(SHIPPED.iter().map(|it| it.name));
    match url.scheme() {
        other if !schemes.clone().any(|it| it == other) => {
            Err(Problem::unknown("scheme", other, schemes))
        }
        _ if url.host().is_none() => Err(Problem::new("the URL has no host", remedy)),
        _ => Ok(url),
    }
}
