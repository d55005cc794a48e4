//! Dialogues in memory, with the server's bytes split anywhere.

use hotcold_model::wire::protocol::{ColdPath, Numbering, Request};
use hotcold_model::wire::script::{Answer, Step};
use proptest::prelude::*;

use super::*;
use crate::websocket::{self, Found, Frames, Opcode};

/// The third connection of the second of two clients, so `{n}` is 6, and each `{id}` is even.
struct Talk {
    speech: Speech,
    speaker: Speaker,
    dialogue: Dialogue,
}

impl Talk {
    fn new(subject: Subject) -> Self {
        let numbering = Numbering { client: 1, clients: 2 };
        let speech = Speech { subject, numbering, ..Speech::http(Request::get("/{n}".into())) };
        let mut speaker = Speaker::new(&speech, 1);
        Self { dialogue: speaker.connect(2).unwrap(), speaker, speech }
    }

    fn hear(&mut self, wire: &[u8], step: usize) -> io::Result<Vec<Arrival>> {
        let mut arrivals = Vec::new();
        for mut piece in wire.chunks(step) {
            while let Some(arrival) = self.dialogue.read(&mut self.speaker, &mut piece, 0)? {
                arrivals.push(arrival);
            }
        }
        Ok(arrivals)
    }

    fn ask(&mut self, count: u32, closing: bool) {
        let requests = Requests::hot(&self.speech, count);
        self.dialogue.send(&mut self.speaker, &requests, requests.batch(count, closing));
    }

    fn said(&mut self) -> String {
        String::from_utf8(std::mem::take(&mut self.speaker.output.bytes)).unwrap()
    }

    fn messages(&mut self) -> Vec<String> {
        let (wire, mut frames) =
            (std::mem::take(&mut self.speaker.output.bytes), Frames::from_client(999));
        let (mut input, mut messages) = (&wire[..], Vec::new());
        while let Some(Found::Piece(piece)) = frames.read(&mut input).unwrap() {
            let mut bytes = Vec::new();
            piece.append_to(&mut bytes);
            messages.push(String::from_utf8(bytes).unwrap());
        }
        messages
    }
}

fn step(send: &str, expect: &str) -> Step {
    let [send, expect] = [send, expect].map(|it| (!it.is_empty()).then(|| Template::text(it)));
    Step { send, expect }
}

fn chat(is_over_websocket: bool) -> Script {
    Script {
        is_over_websocket,
        open: vec![step("", "hello"), step("v1;", ""), step("login u{n:2} swordfish;", "welcome")],
        request: step("get {id};", "got {id};"),
        answers: vec![Answer {
            on: Template::text("there?"),
            is_exact: is_over_websocket,
            send: Template::text("yes;"),
        }],
        ..Script::default()
    }
}

fn frames(messages: &[&str]) -> Vec<u8> {
    let mut wire = Vec::new();
    messages.iter().for_each(|it| websocket::write(&mut wire, Opcode::Text, it.as_bytes(), None));
    wire
}

fn streams() -> Talk {
    let streams = Some(ColdPath { target: "/events/{n}".into(), connections: 3 });
    Talk::new(Subject::Http { body: None, streams })
}

fn pushes(arrivals: Vec<Arrival>) -> u64 {
    arrivals.into_iter().map(|it| if let Arrival::Pushes(count) = it { count } else { 0 }).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_script_over_tcp_goes_the_same_way_at_any_split(split in 1..60usize, noise in "(go|got 1|th|ther|x){0,4}") {
        let mut talk = Talk::new(Subject::Script(chat(false)));
        prop_assert_eq!(talk.hear(b"hel hello", split)?, []);
        prop_assert_eq!((talk.said(), talk.dialogue.phase()), ("v1;login u06 swordfish;".into(), Phase::Opening));
        prop_assert_eq!(talk.hear(b"welcome", split)?, []);
        talk.ask(2, false);
        prop_assert_eq!(talk.said(), "get 6;get 8;");
        let first = format!("{noise}got 8;there?got 6;");
        let replies = talk.hear(format!("{first}got 8;{noise}there?got 8;").as_bytes(), split)?;
        prop_assert_eq!(replies, [Arrival::Reply(first.len() as u64, None), Arrival::Reply(6, None)]);
        prop_assert_eq!(talk.said(), "yes;yes;");
    }

    #[test]
    fn a_script_over_websocket_tells_replies_from_pushes_at_any_split(split in 1..200usize) {
        let mut talk = Talk::new(Subject::Script(chat(true)));
        let upgrade = talk.said();
        let key = upgrade.split("Sec-WebSocket-Key: ").nth(1).unwrap().trim();
        prop_assert!(upgrade.starts_with("GET /6 HTTP/1.1\r\n"));
        let accept = websocket::accept(key.as_bytes()).unwrap();
        let head = format!("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {accept}\r\n\r\n");
        let opening = [head.into_bytes(), frames(&["hel", "lo", "oh hello", "welcome"])].concat();
        prop_assert_eq!(talk.hear(&opening, split)?, [Arrival::Pushes(1); 2]);
        prop_assert_eq!(talk.messages(), ["v1;", "login u06 swordfish;"]);
        talk.ask(1, false);
        let arrivals = talk.hear(&frames(&["got ", "8;", "there?", "are you there?", "I got 8; ok", "got 8;"]), split)?;
        let push = Arrival::Pushes(1);
        prop_assert_eq!(arrivals, [push, push, push, push, Arrival::Reply(11, None), push]);
        prop_assert_eq!(talk.messages(), ["get 8;", "yes;"]);
    }

    #[test]
    fn events_and_long_polls_are_counted_at_any_split(split in 1..200usize, chunk in 1..30usize, end in "\r\n|\n|\r") {
        let mut talk = streams();
        let request = talk.said();
        prop_assert!(request.starts_with("GET /events/6 HTTP/1.1\r\n"));
        let body = ": alive\n\ndata: a\ndata: b\n\n\nid: 1\n\nevent: x\ndata\n\ndat".replace('\n', &end);
        let chunks = body.as_bytes().chunks(chunk).map(|it| format!("{:x}\r\n{}\r\n", it.len(), str::from_utf8(it).unwrap()));
        let stream = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{}0\r\n\r\n", String::from_iter(chunks));
        prop_assert_eq!(pushes(talk.hear(stream.as_bytes(), split)?), 2);
        let polls = b"HTTP/1.1 204 OK\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";
        prop_assert_eq!(pushes(talk.hear(polls, split)?), 1);
        prop_assert_eq!(talk.said(), request.repeat(3));
    }
}

#[test]
fn a_cold_path_that_is_refused_or_holds_nothing_is_a_fault() {
    let fault = |wire: &str| streams().hear(wire.as_bytes(), 999).unwrap_err().to_string();
    assert!(fault("HTTP/1.1 404 No\r\nContent-Length: 9\r\n\r\n").contains("status 404"));
    assert!(fault(&"HTTP/1.1 204 OK\r\n\r\n".repeat(9)).contains("answers at once"));
    assert!(fault("HTTP/1.0 204 OK\r\n\r\n").contains("closes the connection"));
}

#[test]
fn a_complaint_quotes_the_server_without_the_scripts_words() {
    let mut talk = Talk::new(Subject::Script(chat(false)));
    talk.hear(b"hello-ERR \"swordfish\" is wrong\r\n", 4).unwrap();
    let (step, heard) = talk.dialogue.complaint(&talk.speaker).unwrap();
    assert_eq!(
        [step, heard],
        ["step 3 of the script's `open`", r#"`-ERR "(hidden)" is wrong\r\n`"#]
    );
}

#[test]
fn a_reply_that_nobody_awaits_is_reported_unless_it_has_an_id() {
    let mut talk =
        Talk::new(Subject::Script(Script { request: step("a", "ok"), ..Script::default() }));
    talk.ask(1, false);
    assert_eq!(talk.hear(b"okok", 1).unwrap(), [Arrival::Reply(2, None); 2]);
}

#[test]
fn a_question_of_the_server_is_no_reply_even_if_it_contains_one() {
    let script = Script { open: Vec::new(), request: step("a", "there"), ..chat(true) };
    let (mut progress, numbering) =
        (super::script::Progress::new(1), Numbering { client: 0, clients: 1 });
    let mut output = super::Output::new(true, numbering, 1);
    progress.open(&script, &mut output);
    progress.ask(&script, false, 1, &mut output);
    let (wire, mut reader) = (frames(&["there?", "there!"]), Frames::from_server());
    let mut input = &wire[..];
    let arrivals = [(); 2].map(|()| match reader.read(&mut input) {
        Ok(Some(Found::Piece(piece))) => progress.read_piece(&script, &piece, &mut output),
        _ => None,
    });
    assert_eq!(arrivals, [Some(Arrival::Pushes(1)), Some(Arrival::Reply(6, None))]);
}

#[test]
fn a_numbered_body_has_its_own_length() {
    let mut talk = Talk::new(Subject::Http { body: Some(Template::text("{id}")), streams: None });
    talk.ask(5, true);
    let head = "GET /6 HTTP/1.1\r\nHost: localhost\r\nContent-Length:";
    let last = format!("{head} 1\r\n\r\n8{head} 2\r\nConnection: close\r\n\r\n10");
    assert!(talk.said().ends_with(&last));
}
