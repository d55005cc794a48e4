//! Parses a request's head, and chooses the reply.

use std::mem::MaybeUninit;

use crate::http::{Body, Framing, MAX_HEAD_BYTES, Malformed};
use httparse::{Header, Status};

use super::reply::Reply;

/// A head with more fields than this is parsed again, on the heap.
const USUAL_FIELDS: usize = 32;

pub struct Request {
    pub head_bytes: usize,
    pub body: Body,
    /// Whether the client waits for a 100 before it sends the body.
    pub expects_continue: bool,
    pub reply: Reply,
}

/// Parses the request at the start of `input`. Returns `None` if its head is incomplete, or the
/// error reply if the request is refused.
#[inline]
pub fn parse(input: &[u8]) -> Result<Option<Request>, Reply> {
    let input = &input[..input.len().min(MAX_HEAD_BYTES)];
    parse_with(input, &mut [const { MaybeUninit::uninit() }; USUAL_FIELDS])
}

fn parse_with<'a>(
    input: &'a [u8],
    fields: &mut [MaybeUninit<Header<'a>>],
) -> Result<Option<Request>, Reply> {
    let mut head = httparse::Request::new(&mut []);
    match head.parse_with_uninit_headers(input, fields) {
        // A 200 would promise a tunnel.
        Ok(Status::Complete(_)) if head.method == Some("CONNECT") => Err(Reply::NotImplemented),
        Ok(Status::Complete(head_bytes)) => {
            interpret(&head, head_bytes).map(Some).map_err(|Malformed| Reply::BadRequest)
        }
        Ok(Status::Partial) if input.len() == MAX_HEAD_BYTES => Err(Reply::HeadTooLarge),
        Ok(Status::Partial) => Ok(None),
        Err(httparse::Error::TooManyHeaders) => {
            // A field takes at least three bytes (`a:` and a line feed), so this is enough.
            parse_with(input, &mut Box::new_uninit_slice(input.len() / 3))
        }
        Err(_) => Err(Reply::BadRequest),
    }
}

fn interpret(head: &httparse::Request<'_, '_>, head_bytes: usize) -> Result<Request, Malformed> {
    let minor = head.version.ok_or(Malformed)?;
    let mut framing = Framing::default();
    let (mut has_host, mut expects_continue) = (false, false);
    for field in head.headers.iter() {
        if field.name.eq_ignore_ascii_case("host") {
            if has_host || !is_host(field.value) {
                return Err(Malformed);
            }
            has_host = true;
        } else if field.name.eq_ignore_ascii_case("expect") {
            expects_continue |= minor >= 1 && field.value.eq_ignore_ascii_case(b"100-continue");
        } else {
            framing.field(field.name, field.value)?;
        }
    }
    if minor >= 1 && !has_host {
        return Err(Malformed);
    }
    let body = match (framing.chunked, framing.length) {
        (None, length) => Body::sized(length.unwrap_or(0)),
        (Some(true), None) if minor >= 1 => Body::chunked(),
        // Two readers could disagree on where such a body ends (RFC 9112, 6.1 and 6.3).
        (Some(_), _) => return Err(Malformed),
    };
    let reply = match (head.method == Some("HEAD"), framing.persists(minor), minor) {
        (false, false, _) => Reply::FullClose,
        (false, true, 0) => Reply::FullKeepAlive,
        (false, true, _) => Reply::Full,
        (true, false, _) => Reply::HeadClose,
        (true, true, 0) => Reply::HeadKeepAlive,
        (true, true, _) => Reply::Head,
    };
    Ok(Request { head_bytes, body, expects_continue: expects_continue && !body.is_done(), reply })
}

/// Whether these are all characters that a host and port may have (RFC 3986, 3.2).
fn is_host(value: &[u8]) -> bool {
    value.iter().all(|byte| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'!' | b'$'..=b'.' | b':' | b';' | b'=' | b'[' | b']' | b'_' | b'~')
    })
}
