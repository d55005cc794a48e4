//! Finds where each HTTP/1.x reply ends (RFC 9112, section 6.3), however its bytes are split
//! between reads.

use std::mem::MaybeUninit;

use super::framing::{Body, Framing, MAX_HEAD_BYTES, Malformed};
use hotcold_model::status::{Statuses, may_be_overload};
use hotcold_model::{Problem, secret};
use httparse::{Header, ParserConfig, Response, Status};

/// A whole reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    /// Whether its status counts as success.
    pub good: bool,
    /// Whether it does not, and overload cannot be why.
    pub is_rejection: bool,
    /// Whether the connection ends with it.
    pub last: bool,
    /// Its size on the wire.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
enum Stage {
    #[default]
    Head,
    Body(Body),
    UntilClose,
}

#[derive(Clone, Copy)]
struct Head {
    length: usize,
    status: u16,
    minor: u8,
    framing: Framing,
}

/// What a head says of its reply.
#[derive(Clone, Copy)]
struct Opening {
    length: usize,
    /// It has no bytes yet.
    reply: Reply,
    next: Stage,
}

/// The longest head that is remembered.
const REMEMBERED_BYTES: usize = 1024;

/// A cache of the latest reply head, shared by the readers of one load. A server sends the same
/// head again and again. Comparing with the cached head still checks every byte, at half the cost
/// of parsing.
pub struct Heads {
    /// Replies to HEAD have no body.
    bodiless: bool,
    latest_bytes: Vec<u8>,
    latest: Option<Opening>,
    statuses: Statuses,
    /// What the first reply was that was no success.
    pub refusal: Option<String>,
}

impl Heads {
    /// Replies are `bodiless` if the requests are HEAD.
    pub fn new(bodiless: bool, statuses: Statuses) -> Self {
        let latest_bytes = Vec::with_capacity(REMEMBERED_BYTES);
        Self { bodiless, latest_bytes, latest: None, statuses, refusal: None }
    }

    #[inline(always)]
    fn recall(&self, bytes: &[u8]) -> Option<&Opening> {
        self.latest.as_ref().filter(|_| bytes.starts_with(&self.latest_bytes))
    }

    fn parse(&mut self, bytes: &[u8]) -> Result<Option<Opening>, Malformed> {
        let Some(Head { length, status, minor, framing }) = parse(bytes)? else { return Ok(None) };
        let good = self.statuses.contains(status);
        if !good && status >= 200 && self.refusal.is_none() {
            self.refusal = Some(format!("a reply had {}", described(status, &bytes[..length])));
        }
        let next = match (status, framing.chunked, framing.length) {
            // No upgrade was asked for.
            (101, ..) => return Err(Malformed),
            (100..200, ..) => Stage::Head,
            (204 | 304, ..) => Stage::Body(Body::default()),
            _ if self.bodiless => Stage::Body(Body::default()),
            (_, Some(true), _) => Stage::Body(Body::chunked()),
            (_, None, Some(length)) => Stage::Body(Body::sized(length)),
            _ => Stage::UntilClose,
        };
        let last = !framing.persists(minor) || matches!(next, Stage::UntilClose);
        let reply = Reply { good, is_rejection: !good && !may_be_overload(status), last, bytes: 0 };
        let opening = Opening { length, reply, next };
        if good && length <= REMEMBERED_BYTES {
            self.latest_bytes.clear();
            self.latest_bytes.extend_from_slice(&bytes[..length]);
            self.latest = Some(opening);
        }
        Ok(Some(opening))
    }
}

/// Follows the replies on one connection.
#[derive(Debug, Default)]
pub struct Reader {
    stage: Stage,
    reply: Reply,
    /// The start of a head that came in pieces.
    held: Vec<u8>,
}

impl Reader {
    /// Reads from the front of `input`, up to the end of one reply.
    #[inline]
    pub fn read(
        &mut self,
        input: &mut &[u8],
        heads: &mut Heads,
    ) -> Result<Option<Reply>, Malformed> {
        self.read_with(input, heads, |_| ())
    }

    /// The same, and shows the content of its body to `see`.
    #[inline]
    pub fn read_with(
        &mut self,
        input: &mut &[u8],
        heads: &mut Heads,
        mut see: impl FnMut(&[u8]),
    ) -> Result<Option<Reply>, Malformed> {
        loop {
            let taken = match &mut self.stage {
                Stage::Body(body) if body.is_done() => return Ok(Some(self.finish())),
                _ if input.is_empty() => return Ok(None),
                Stage::Head => match heads.recall(input).filter(|_| self.held.is_empty()) {
                    Some(opening) => self.open(opening),
                    None => self.read_head(input, heads)?,
                },
                Stage::Body(body) => body.read(input, &mut see)?,
                Stage::UntilClose => {
                    see(input);
                    input.len()
                }
            };
            self.reply.bytes += taken as u64;
            *input = &input[taken..];
        }
    }

    /// Handles an orderly close by the peer, which completes a reply that has no stated length.
    pub fn end(&mut self) -> Option<Reply> {
        matches!(self.stage, Stage::UntilClose).then(|| self.finish())
    }

    fn finish(&mut self) -> Reply {
        self.stage = Stage::Head;
        std::mem::take(&mut self.reply)
    }

    /// Returns the length of the head.
    #[inline(always)]
    fn open(&mut self, opening: &Opening) -> usize {
        (self.stage, self.reply) =
            (opening.next, Reply { bytes: self.reply.bytes, ..opening.reply });
        opening.length
    }

    fn read_head(&mut self, input: &[u8], heads: &mut Heads) -> Result<usize, Malformed> {
        let earlier = self.held.len();
        let input = &input[..input.len().min(MAX_HEAD_BYTES - earlier)];
        if earlier > 0 {
            self.held.extend_from_slice(input);
        }
        let Some(opening) = heads.parse(if earlier > 0 { &self.held } else { input })? else {
            if earlier == 0 {
                self.held.extend_from_slice(input);
            }
            return if self.held.len() < MAX_HEAD_BYTES { Ok(input.len()) } else { Err(Malformed) };
        };
        self.held.clear();
        Ok(self.open(&opening) - earlier)
    }
}

/// A status, with the place that its head redirects to.
#[cold]
pub fn described(status: u16, head: &[u8]) -> String {
    let head = String::from_utf8_lossy(head);
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    let location = fields.find(|(name, _)| name.trim().eq_ignore_ascii_case("location"));
    let location =
        location.map(|(_, it)| format!(" and the Location {:.200}", secret::in_url(it.trim())));
    format!("the status {status}{}", location.unwrap_or_default())
}

/// What a server sent in place of HTTP/1.x.
#[cold]
pub fn not_http(bytes: &[u8]) -> Problem {
    match bytes {
        [0x15 | 0x16, 3, ..] => {
            Problem::new("the server answered in TLS", "use https:// or wss://")
        }
        // A SETTINGS or GOAWAY frame, on stream 0.
        [0, _, _, 4 | 7, _, 0, 0, 0, 0, ..] => only_http2(),
        _ => {
            // A server that echoes would show the query.
            let start = bytes[..bytes.len().min(24)].split(|byte| *byte == b'?').next();
            let start = start.unwrap_or_default().escape_ascii();
            Problem::new(
                format!("the server sent \"{start}\", in a reply that is not valid HTTP/1.x"),
                "",
            )
        }
    }
}

/// The refusal of a server that has no HTTP/1.x.
pub fn only_http2() -> Problem {
    Problem::new(
        "the server does not offer HTTP/1.1 here, as when it speaks only HTTP/2",
        "hotcold has no HTTP/2, so turn HTTP/1.1 on in the server",
    )
}

fn parse(bytes: &[u8]) -> Result<Option<Head>, Malformed> {
    match parse_into(bytes, &mut [const { MaybeUninit::uninit() }; 64]) {
        // A field takes at least three bytes.
        Err(httparse::Error::TooManyHeaders) => {
            parse_into(bytes, &mut vec![MaybeUninit::uninit(); bytes.len() / 3])
        }
        parsed => parsed,
    }
    .map_err(|_| Malformed)
}

fn parse_into<'b>(
    bytes: &'b [u8],
    fields: &mut [MaybeUninit<Header<'b>>],
) -> Result<Option<Head>, httparse::Error> {
    let mut response = Response::new(&mut []);
    let parsed = ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .parse_response_with_uninit_headers(&mut response, bytes, fields)?;
    let (Status::Complete(length), Some(status), Some(minor)) =
        (parsed, response.code, response.version)
    else {
        return Ok(None);
    };
    let mut framing = Framing::default();
    for field in response.headers.iter() {
        framing.field(field.name, field.value).map_err(|Malformed| httparse::Error::HeaderValue)?;
    }
    Ok(Some(Head { length, status, minor, framing }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each legal reply, with whether it is good and whether it is its connection's last.
    const REPLIES: [(&str, bool, bool); 10] = [
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nHTTP/", true, false),
        ("HTTP/1.1 200\r\ncontent-LENGTH:0\r\n\r\n", true, false),
        ("HTTP/1.1 204 No Content\nContent-Length: 7\n\n", true, false),
        ("HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n", true, false),
        (
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 201 F\r\nContent-Length: 1\r\n\r\nx",
            true,
            false,
        ),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: gzip,\r\n Chunked\r\n\r\n2;a\r\nab\r\n0\r\nT: 1\r\n\r\n",
            true,
            false,
        ),
        ("HTTP/1.1 503 Busy\r\nContent-Length: 2\r\n\r\nno", false, false),
        ("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 1\r\n\r\nx", true, false),
        ("HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\nx", true, true),
        ("HTTP/1.1 200 OK\r\nConnection: foo, close\r\nContent-Length: 1\r\n\r\nx", true, true),
    ];

    fn read_all(
        reader: &mut Reader,
        mut input: &[u8],
        bodiless: bool,
    ) -> Result<Vec<Reply>, Malformed> {
        let mut heads = Heads::new(bodiless, Statuses::default());
        std::iter::from_fn(|| reader.read(&mut input, &mut heads).transpose()).collect()
    }

    #[test]
    fn a_reply_to_head_has_no_body_whatever_its_length() {
        let wire = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n".repeat(2);
        assert_eq!(read_all(&mut Reader::default(), wire.as_bytes(), true).unwrap().len(), 2);
    }

    #[test]
    fn only_a_reply_without_a_length_is_ended_by_a_close() {
        let mut reader = Reader::default();
        assert_eq!(read_all(&mut reader, b"HTTP/1.1 200 OK\r\n\r\nbody", false), Ok(vec![]));
        assert_eq!(
            reader.end(),
            Some(Reply { good: true, is_rejection: false, last: true, bytes: 23 })
        );
        assert_eq!(
            read_all(&mut reader, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nbody", false),
            Ok(vec![])
        );
        assert_eq!(reader.end(), None);
    }

    #[test]
    fn a_head_may_have_many_fields_but_not_go_on_for_ever() {
        let head = |fields: usize| format!("HTTP/1.1 204 OK\r\n{}\r\n", "A: b\r\n".repeat(fields));
        assert_eq!(
            read_all(&mut Reader::default(), head(5000).as_bytes(), false).unwrap().len(),
            1
        );
        assert_eq!(read_all(&mut Reader::default(), head(6000).as_bytes(), false), Err(Malformed));
        assert_eq!(read_all(&mut Reader::default(), b"SSH-2.0-OpenSSH\r\n", false), Err(Malformed));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn replies_are_the_same_however_they_are_split(
            chosen in prop::collection::vec(prop::sample::select(&REPLIES[..]), 1..8),
            step in prop_oneof![1..90usize, 90..900usize],
        ) {
            let wire: String = chosen.iter().map(|(text, ..)| *text).collect();
            let expected: Vec<Reply> = chosen.iter().map(|&(text, good, last)| Reply { good, is_rejection: !good && !text.starts_with("HTTP/1.1 5"), last, bytes: text.len() as u64 }).collect();
            let mut reader = Reader::default();
            let read: Vec<Reply> = wire.as_bytes().chunks(step).flat_map(|piece| read_all(&mut reader, piece, false).unwrap()).collect();
            prop_assert_eq!(read, expected);
        }

        #[test]
        fn a_damaged_reply_never_counts_more_bytes_than_came(which in 0..REPLIES.len(), at in any::<prop::sample::Index>(), byte in any::<u8>()) {
            let mut wire = REPLIES[which].0.as_bytes().to_vec();
            *at.get_mut(&mut wire) = byte;
            let replies = read_all(&mut Reader::default(), &wire, false).unwrap_or_default();
            prop_assert!(replies.iter().map(|reply| reply.bytes).sum::<u64>() <= wire.len() as u64);
        }
    }
}
