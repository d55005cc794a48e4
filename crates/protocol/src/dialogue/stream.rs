//! A cold connection that waits in the reply to a GET: an event stream, or a long poll.

use std::io;

use hotcold_model::Problem;
use hotcold_model::status::Statuses;
use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::protocol::{ColdPath, Request};

use super::{Arrival, Output};
use crate::http::{Heads, Reader, not_http};

/// A server that ends so many replies in a row so soon holds no request.
const HASTY_REPLIES: u8 = 8;
const HASTY_NS: u64 = 100_000_000;

const DATA: &[u8] = b"data";

/// What the streams of one pool share.
pub struct Streams {
    pub count: u32,
    request: Template,
    heads: Heads,
}

impl Streams {
    /// They have the headers of the `hot` request, apart from those about its body.
    pub fn new(hot: &Request, cold: &ColdPath) -> Self {
        let mut request =
            Request { method: "GET".into(), target: cold.target.clone(), ..hot.clone() };
        request.headers.retain(|(name, _)| !name.to_lowercase().starts_with("content-"));
        let request = request.or_header("Accept", "text/event-stream, */*");
        Self {
            count: cold.connections,
            request: Template::text(&(crate::request::head(&request) + "\r\n")),
            heads: Heads::new(false, Statuses::default()),
        }
    }

    fn ask(&self, n: u64, output: &mut Output) {
        self.request.fill(Numbers { n, id: output.next_id() }, &mut output.bytes);
    }
}

/// Counts server-sent events: blocks of lines with some `data`, each ended by an empty line.
#[derive(Default)]
struct Events {
    /// The bytes of this line so far, and whether they differ from `data`.
    column: usize,
    differs: bool,
    has_data: bool,
    is_after_return: bool,
}

impl Events {
    fn count(&mut self, body: &[u8]) -> u64 {
        let mut count = 0;
        for byte in body {
            match (byte, std::mem::replace(&mut self.is_after_return, *byte == b'\r')) {
                (b'\n', true) => {}
                (b'\r' | b'\n', _) => {
                    count += u64::from(self.column == 0 && std::mem::take(&mut self.has_data));
                    self.has_data |= self.column >= DATA.len() && !self.differs;
                    (self.column, self.differs) = (0, false);
                }
                _ => {
                    self.differs |= DATA.get(self.column).is_some_and(|it| it != byte);
                    self.column += 1;
                }
            }
        }
        count
    }
}

#[derive(Default)]
pub struct Stream {
    /// Whether the server has sent anything.
    pub has_begun: bool,
    reader: Reader,
    events: Events,
    /// Whether this reply has had a body, and an event in it.
    has_body: bool,
    has_events: bool,
    ended_ns: u64,
    hasty_replies: u8,
}

impl Stream {
    pub fn ask(streams: &Streams, n: u64, output: &mut Output) -> Self {
        streams.ask(n, output);
        Self::default()
    }

    /// Reads all of `input`. When a reply ends, the connection asks again.
    pub fn read(
        &mut self,
        streams: &mut Streams,
        (n, now_ns): (u64, u64),
        input: &mut &[u8],
        output: &mut Output,
    ) -> io::Result<Option<Arrival>> {
        let fault = |cause: String, remedy| {
            io::Error::other(Problem::new(format!("for `cold_path`, {cause}"), remedy))
        };
        let mut count = 0;
        while !input.is_empty() {
            let (whole, before) = (*input, count);
            let reply = self.reader.read_with(input, &mut streams.heads, |body| {
                self.has_body = true;
                count += self.events.count(body);
            });
            let reply = reply.map_err(|_| fault(not_http(whole).cause, ""))?;
            if let Some(refusal) = streams.heads.refusal.take() {
                return Err(fault(refusal, "check the path and the headers"));
            }
            (self.has_begun, self.has_events) = (true, self.has_events || count > before);
            let Some(reply) = reply else { break };
            count += u64::from(self.has_body && !self.has_events);
            let is_hasty = now_ns.saturating_sub(self.ended_ns) < HASTY_NS;
            self.hasty_replies = if is_hasty { self.hasty_replies + 1 } else { 0 };
            (self.events, self.has_body, self.has_events, self.ended_ns) =
                (Events::default(), false, false, now_ns);
            if reply.last || self.hasty_replies == HASTY_REPLIES {
                let what = if reply.last {
                    "closes the connection after its reply"
                } else {
                    "answers at once"
                };
                let cause = format!("the server {what}, so no connection can wait there");
                return Err(fault(
                    cause,
                    "name an event stream, or a long poll that keeps its connection",
                ));
            }
            streams.ask(n, output);
        }
        Ok((count > 0).then_some(Arrival::Pushes(count)))
    }
}
