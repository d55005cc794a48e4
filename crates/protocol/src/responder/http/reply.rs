//! Every reply that the server can give, built once.

use std::sync::OnceLock;

/// A reply is stored repeatedly up to about this size, so that pipelined replies need only one
/// send.
const RUN_BYTES: usize = 64 * 1024;

/// Fills the body with a pattern, so that a send that resumes at the wrong byte can be detected.
const PATTERN: &[u8] = b"abcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reply {
    #[default]
    Full,
    /// For HTTP/1.0, which has to be told that the connection stays open.
    FullKeepAlive,
    FullClose,
    Head,
    HeadKeepAlive,
    HeadClose,
    Continue,
    BadRequest,
    HeadTooLarge,
    NotImplemented,
}

const KINDS: usize = Reply::NotImplemented as usize + 1;

impl Reply {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::BadRequest | Self::HeadTooLarge | Self::NotImplemented)
    }

    /// Whether it is the last on its connection.
    pub fn closes(self) -> bool {
        matches!(self, Self::FullClose | Self::HeadClose) || self.is_refusal()
    }

    fn bytes(self, body_bytes: usize) -> Vec<u8> {
        let (status, length) = match self {
            Self::Continue => return b"HTTP/1.1 100 Continue\r\n\r\n".to_vec(),
            Self::BadRequest => ("400 Bad Request", 0),
            Self::HeadTooLarge => ("431 Request Header Fields Too Large", 0),
            Self::NotImplemented => ("501 Not Implemented", 0),
            _ => ("200 OK", body_bytes),
        };
        let connection = match self {
            Self::FullKeepAlive | Self::HeadKeepAlive => "Connection: keep-alive\r\n",
            _ if self.closes() => "Connection: close\r\n",
            _ => "",
        };
        let mut bytes =
            format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n{connection}\r\n")
                .into_bytes();
        if matches!(self, Self::Full | Self::FullKeepAlive | Self::FullClose) {
            let end = bytes.len() + length;
            bytes.reserve_exact(length);
            while bytes.len() < end {
                bytes.extend_from_slice(&PATTERN[..PATTERN.len().min(end - bytes.len())]);
            }
        }
        bytes
    }
}

/// Copies of one reply, end to end.
pub struct ReplyBuffer {
    bytes: Vec<u8>,
    pub reply_bytes: u64,
}

impl ReplyBuffer {
    /// The next bytes to send, when `unsent` bytes remain of a series of these replies.
    #[inline]
    pub fn next(&self, unsent: u64) -> &[u8] {
        let start = unsent.next_multiple_of(self.reply_bytes) - unsent;
        let end = (start + unsent).min(self.bytes.len() as u64);
        &self.bytes[start as usize..end as usize]
    }
}

pub struct Replies {
    body_bytes: usize,
    runs: [OnceLock<ReplyBuffer>; KINDS],
}

impl Replies {
    /// Builds the usual reply. The other kinds are built on first use, since each may need its own
    /// copy of the body.
    pub fn new(body_bytes: usize) -> Self {
        let replies = Self { body_bytes, runs: Default::default() };
        replies.run(Reply::Full);
        replies
    }

    #[inline]
    pub fn run(&self, reply: Reply) -> &ReplyBuffer {
        self.runs[reply as usize].get_or_init(|| {
            let one = reply.bytes(self.body_bytes);
            let reply_bytes = one.len() as u64;
            let copies = if reply.closes() { 1 } else { RUN_BYTES.div_ceil(one.len()) };
            ReplyBuffer { bytes: if copies == 1 { one } else { one.repeat(copies) }, reply_bytes }
        })
    }
}
