//! The HTTP request that a client repeats. Text that would break its framing is refused.

use hotcold_model::wire::protocol::{Header, Request};
use hotcold_model::{Problem, secret};

use crate::http::MAX_HEAD_BYTES;

/// The request line and the headers, without the empty line that ends them.
pub fn head(request: &Request) -> String {
    let fields = request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    format!("{} {} HTTP/1.1\r\n{}", request.method, request.target, String::from_iter(fields))
}

/// Refuses a request that is over the limit.
pub fn check_size(request: &Request) -> Result<(), Problem> {
    if head(request).len() <= 2 * MAX_HEAD_BYTES {
        return Ok(());
    }
    let cause = "the request is over 64 KiB, which is the limit";
    Err(Problem::new(cause, "shorten its URL or headers"))
}

/// Reads `Name: value`.
pub fn header(typed: &str) -> Result<Header, Problem> {
    // Errors end up in logs, and only what stands before a colon is surely no secret.
    let parts = typed.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
    let parts = parts.filter(|(name, _)| is_token(name));
    let which = parts.map_or("a header".into(), |(name, _)| format!("the header {name:?}"));
    let refuse = |why: &str, remedy: &str| Err(Problem::new(format!("{which} {why}"), remedy));
    if typed.contains(|c: char| c.is_control() && c != '\t') {
        return refuse(
            "contains a line break or another control character",
            "give each header by itself",
        );
    }
    let Some((name, value)) = parts else {
        return refuse("is not a name, a colon and a value", "write it as 'Accept: text/plain'");
    };
    if name.eq_ignore_ascii_case("transfer-encoding")
        || (name.eq_ignore_ascii_case("content-length") && value != "0")
    {
        return refuse("states the length of a body, which hotcold does itself", "leave it out");
    }
    Ok((name.to_owned(), value.to_owned()))
}

/// Reads a path, with any query.
pub fn path(typed: &str) -> Result<String, Problem> {
    let path = typed.trim();
    let (why, remedy) = match path {
        _ if !path.starts_with('/') => {
            ("does not begin with a slash", "write it as \"/a?b=1\", without a scheme or a host")
        }
        _ if !path.chars().all(|c| c.is_ascii_graphic()) => (
            "has a space, or a character that is not plain ASCII",
            "percent-encode it, as in \"/a%20b\"",
        ),
        _ => return Ok(path.into()),
    };
    Err(Problem::new(
        format!("the path {:?} {why}", format!("{:.60}", secret::in_url(path))),
        remedy,
    ))
}

/// Reads a request's method.
pub fn method(typed: &str) -> Result<String, Problem> {
    let method = typed.trim().to_uppercase();
    if !is_token(&method) || method == "CONNECT" {
        let cause = format!("{typed:?} is not a method that hotcold can measure");
        return Err(Problem::new(cause, "use a method such as GET or HEAD"));
    }
    Ok(method)
}

/// Whether this can be a method, or the name of a header.
fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}
