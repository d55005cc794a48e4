//! Builds a request from a URL and headers, and rejects input that would break its framing.

use std::path::PathBuf;

use hotcold_model::http::MAX_HEAD_BYTES;
use hotcold_model::wire::load::Request;
use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem};
use url::{Position, Url};

/// A server, and what to ask of it.
pub struct Target {
    /// The URL, in its normal form.
    pub url: Url,
    pub(crate) request: Request,
    unix_socket: Option<PathBuf>,
}

impl Target {
    /// Reads these as the user typed them. A Unix socket takes the place of the URL's host.
    pub fn parse(
        typed_url: &str,
        typed_method: &str,
        headers: &[String],
        unix_socket: Option<PathBuf>,
    ) -> Result<Self, Problem> {
        let (url, method) = (url(typed_url.trim())?, typed_method.trim().to_uppercase());
        if !is_token(&method) || method == "CONNECT" {
            return Err(Problem::new(
                format!("{typed_method:?} is not a method that hotcold can measure"),
                "use a method such as GET or HEAD",
            ));
        }
        let mut headers: Vec<(String, String)> =
            headers.iter().map(|typed| header(typed)).collect::<Result<_, _>>()?;
        let mut default = |name: &str, value: &str| {
            if !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
                headers.insert(0, (name.to_owned(), value.to_owned()));
            }
        };
        if ["POST", "PUT", "PATCH"].contains(&method.as_str()) {
            default("Content-Length", "0");
        }
        default("Host", &url[Position::BeforeHost..Position::AfterPort]);
        let target = url[Position::BeforePath..Position::AfterQuery].to_owned();
        if target.len()
            + headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>()
            > 2 * MAX_HEAD_BYTES
        {
            return Err(Problem::new(
                "the request is over 64 KiB, which is the limit",
                "shorten its URL or headers",
            ));
        }
        Ok(Self { url, request: Request { method, target, headers }, unix_socket })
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

fn url(typed: &str) -> Result<Url, Problem> {
    let remedy = "write a URL such as http://127.0.0.1:8080/";
    // The URL parser would silently drop control characters.
    if typed.contains(char::is_control) {
        return Err(Problem::new(
            format!("the URL {typed:?} contains a line break or another control character"),
            remedy,
        ));
    }
    let whole = if typed.contains("://") { typed.to_owned() } else { format!("http://{typed}") };
    let url = Url::parse(&whole).cannot_with_remedy(format!("read the URL `{typed}`"), remedy)?;
    match url.scheme() {
        "https" => Err(Problem::new(
            "https is not supported, because TLS would hide the cost being measured",
            "use the server's plain http:// port",
        )),
        "http" if url.username().is_empty() && url.password().is_none() => Ok(url),
        "http" => Err(Problem::new(
            "the URL contains a user name or password",
            "send them with --header 'Authorization: ...'",
        )),
        other => Err(Problem::new(format!("the scheme `{other}` is not http"), remedy)),
    }
}

fn header(typed: &str) -> Result<(String, String), Problem> {
    let refuse =
        |why: &str, remedy: &str| Err(Problem::new(format!("the header {typed:?} {why}"), remedy));
    if typed.contains(|c: char| c.is_control() && c != '\t') {
        return refuse(
            "contains a line break or another control character",
            "give each header its own --header",
        );
    }
    let Some((name, value)) = typed
        .split_once(':')
        .map(|(name, value)| (name.trim(), value.trim()))
        .filter(|(name, _)| is_token(name))
    else {
        return refuse(
            "is not a name, a colon and a value",
            "write it as --header 'Accept: text/plain'",
        );
    };
    if name.eq_ignore_ascii_case("transfer-encoding")
        || (name.eq_ignore_ascii_case("content-length") && value != "0")
    {
        return refuse("announces a body, but none is sent", "leave it out");
    }
    Ok((name.to_owned(), value.to_owned()))
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}
