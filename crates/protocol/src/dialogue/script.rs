//! Follows a script on one connection.

use hotcold_model::secret::HIDDEN;
use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::script::{Heartbeat, MAX_ANSWERS, Script, is_of_word};

use super::{Arrival, Output};
use crate::needle::Search;
use crate::websocket::Piece;

/// How much an error quotes of what came in place of an `expect`.
const QUOTED_BYTES: usize = 160;

#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    /// This step of `open`.
    Opening(usize),
    Nothing,
    Heartbeat,
    /// The replies to so many requests, in order.
    Replies(u32),
}

pub struct Progress {
    /// The id is that of what is awaited.
    numbers: Numbers,
    awaited: Awaited,
    search: Search,
    /// Whether the message under way ends the step. Missing if it began before the step did.
    is_found: Option<bool>,
    /// For each `answer`, its search and whether the message under way calls for it.
    answers: [(Search, bool); MAX_ANSWERS],
    /// How many bytes have come in this step, and the first of them.
    heard: u64,
    start: [u8; QUOTED_BYTES],
}

impl Progress {
    pub fn new(n: u64) -> Self {
        Self {
            numbers: Numbers { n, id: 0 },
            awaited: Awaited::Opening(0),
            search: Search::default(),
            is_found: None,
            answers: Default::default(),
            heard: 0,
            start: [0; QUOTED_BYTES],
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.awaited, Awaited::Opening(_))
    }

    /// What came before a step cannot end it.
    fn wait_for(&mut self, awaited: Awaited) {
        (self.awaited, self.search, self.is_found, self.heard) =
            (awaited, Search::default(), None, 0);
    }

    pub fn open(&mut self, script: &Script, output: &mut Output) {
        self.open_from(0, script, output);
    }

    /// Takes the steps from this one on, up to the first that has to wait.
    fn open_from(&mut self, first: usize, script: &Script, output: &mut Output) {
        for (number, step) in script.open.iter().enumerate().skip(first) {
            if let Some(send) = &step.send {
                self.numbers.id = output.next_id();
                output.say(send, self.numbers);
            }
            if step.expect.is_some() {
                return self.wait_for(Awaited::Opening(number));
            }
        }
        self.wait_for(Awaited::Nothing);
    }

    /// Sends a heartbeat, or so many requests.
    #[inline]
    pub fn ask(&mut self, script: &Script, is_heartbeat: bool, count: u32, output: &mut Output) {
        let step = if is_heartbeat { script.heartbeat_step() } else { &script.request };
        for position in 0..count {
            let numbers = Numbers { id: output.next_id(), ..self.numbers };
            step.send.iter().for_each(|send| output.say(send, numbers));
            self.numbers = if position == 0 { numbers } else { self.numbers };
        }
        if step.expect.is_some() {
            self.wait_for(if is_heartbeat { Awaited::Heartbeat } else { Awaited::Replies(count) });
        }
    }

    /// Between requests it is what would pass for a reply, unless an `{id}` rules that out.
    #[inline]
    fn expected<'a>(&self, script: &'a Script) -> Option<&'a Template> {
        match self.awaited {
            Awaited::Opening(number) => script.open[number].expect.as_ref(),
            Awaited::Heartbeat => script.heartbeat_step().expect.as_ref(),
            Awaited::Replies(_) => script.request.expect.as_ref(),
            Awaited::Nothing => script.request.expect.as_ref().filter(|it| !it.has_id()),
        }
    }

    #[inline]
    fn find(&mut self, script: &Script, input: &[u8], output: &mut Output) -> Option<usize> {
        let needle = self.expected(script)?.filled(self.numbers, &mut output.room);
        self.search.find(needle, input)
    }

    fn hear(&mut self, bytes: &[u8]) {
        let room = self.start.get_mut(self.heard as usize..).unwrap_or_default();
        let kept = room.len().min(bytes.len());
        room[..kept].copy_from_slice(&bytes[..kept]);
        self.heard += bytes.len() as u64;
    }

    /// Goes on after what was expected has come, in a reply of this size.
    #[inline]
    fn advance(&mut self, script: &Script, bytes: u64, output: &mut Output) -> Option<Arrival> {
        match self.awaited {
            Awaited::Opening(number) => {
                self.open_from(number + 1, script, output);
                return None;
            }
            Awaited::Replies(count @ 2..) => {
                self.numbers.id += output.stride();
                self.wait_for(Awaited::Replies(count - 1));
            }
            _ => self.wait_for(Awaited::Nothing),
        }
        Some(Arrival::Reply(bytes, None))
    }

    /// Reads a stream, up to the end of the next reply.
    #[inline]
    pub fn read_bytes(
        &mut self,
        script: &Script,
        input: &mut &[u8],
        output: &mut Output,
    ) -> Option<Arrival> {
        while !input.is_empty() {
            let end = self.find(script, input, output);
            let (taken, rest) = input.split_at(end.unwrap_or(input.len()));
            *input = rest;
            for (answer, (search, _)) in script.answers.iter().zip(&mut self.answers) {
                let mut left = taken;
                while let Some(end) =
                    search.find(answer.on.filled(self.numbers, &mut output.room), left)
                {
                    let id = output.next_id();
                    output.say(&answer.send, Numbers { id, ..self.numbers });
                    left = &left[end..];
                }
            }
            if end.is_none() {
                self.hear(taken);
            } else if let Some(reply) =
                self.advance(script, self.heard + taken.len() as u64, output)
            {
                return Some(reply);
            }
        }
        None
    }

    /// Reads a piece of a message.
    pub fn read_piece(
        &mut self,
        script: &Script,
        piece: &Piece<'_>,
        output: &mut Output,
    ) -> Option<Arrival> {
        let length = piece.offset + piece.bytes.len();
        if piece.offset == 0 {
            (self.search, self.is_found, self.answers) =
                (Search::default(), Some(false), Default::default());
        }
        if self.is_found == Some(false) {
            self.is_found = Some(self.find(script, piece.bytes, output).is_some());
        }
        let mut is_answered = false;
        for (answer, (search, is_due)) in script.answers.iter().zip(&mut self.answers) {
            let on = answer.on.filled(self.numbers, &mut output.room);
            *is_due = *is_due || search.find(on, piece.bytes).is_some();
            if piece.is_last && *is_due && (!answer.is_exact || length == on.len()) {
                let id = output.next_id();
                output.say(&answer.send, Numbers { id, ..self.numbers });
                is_answered = true;
            }
        }
        // Nobody takes the server's own question for a reply.
        let is_stray = is_answered && self.is_open();
        if piece.is_last && self.is_found == Some(true) && !is_stray {
            return self.advance(script, length as u64, output);
        }
        self.hear(piece.bytes);
        piece.is_last.then_some(Arrival::Pushes(1))
    }

    /// The step that is under way, and a quotation of what has come in it.
    pub fn complaint(&self, script: &Script) -> Option<(String, String)> {
        let step = match self.awaited {
            Awaited::Opening(number) => format!("step {} of the script's `open`", number + 1),
            Awaited::Heartbeat if script.heartbeat != Heartbeat::Request => {
                "the script's heartbeat".into()
            }
            Awaited::Heartbeat | Awaited::Replies(_) => "the script's request".into(),
            Awaited::Nothing => return None,
        };
        let (mut heard, is_cut) = (
            &self.start[..QUOTED_BYTES.min(self.heard as usize)],
            self.heard > QUOTED_BYTES as u64,
        );
        // Half of a secret would not be recognised.
        while is_cut
            && let [rest @ .., last] = heard
            && is_of_word(last)
        {
            heard = rest;
        }
        let quoted = script
            .secrets()
            .fold(heard.escape_ascii().to_string(), |text, it| text.replace(&it, HIDDEN));
        let quoted = quoted.replace("\\\"", "\"").replace("\\'", "'");
        Some((
            step,
            if self.heard == 0 {
                "nothing".into()
            } else {
                format!("`{quoted}{}`", if is_cut { "..." } else { "" })
            },
        ))
    }
}
