//! Answers the HTTP request that opens a WebSocket (RFC 6455, section 4.2).

use crate::http::MAX_HEAD_BYTES;
use crate::websocket;
use httparse::{EMPTY_HEADER, Request, Status};

const BAD_REQUEST: &str = "HTTP/1.1 400 Bad Request\r\n";
const TOO_LARGE: &str = "HTTP/1.1 431 Request Header Fields Too Large\r\n";
const NO_UPGRADE: &str =
    "HTTP/1.1 426 Upgrade Required\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n";

/// The length of the head at the start of `input`, with its reply; or the refusal. `None` if the
/// head is incomplete.
pub fn answer(input: &[u8]) -> Option<Result<(usize, String), String>> {
    let input = &input[..input.len().min(MAX_HEAD_BYTES)];
    let mut fields = vec![EMPTY_HEADER; input.iter().filter(|byte| **byte == b'\n').count()];
    let mut request = Request::new(&mut fields);
    let answer = match request.parse(input) {
        Ok(Status::Complete(length)) => accept(&request).map(|reply| (length, reply)),
        Ok(Status::Partial) if input.len() < MAX_HEAD_BYTES => return None,
        Ok(Status::Partial) => Err(TOO_LARGE),
        Err(_) => Err(BAD_REQUEST),
    };
    Some(answer.map_err(|start| format!("{start}Content-Length: 0\r\nConnection: close\r\n\r\n")))
}

fn accept(request: &Request<'_, '_>) -> Result<String, &'static str> {
    let values = |name: &'static str| {
        let fields = request.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name));
        fields.flat_map(|it| it.value.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
    };
    let has = |name, value: &str| values(name).any(|it| it.eq_ignore_ascii_case(value.as_bytes()));
    if !(has("upgrade", "websocket")
        && has("connection", "upgrade")
        && has("sec-websocket-version", "13"))
    {
        return Err(NO_UPGRADE);
    }
    let is_get = request.method == Some("GET") && request.version == Some(1);
    let key = values("sec-websocket-key").next().filter(|_| is_get);
    let accept = key.and_then(websocket::accept).ok_or(BAD_REQUEST)?;
    Ok(format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Accept: {accept}\r\n\r\n"
    ))
}
