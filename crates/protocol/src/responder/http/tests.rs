//! The responder in memory. What it answers is tested on real sockets, by the conformance suite.

use crate::http::MAX_HEAD_BYTES;
use hotcold_model::wire::server::Behaviour;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc";

/// Requests that leave the connection open, each with its reply.
const PERSISTENT: &[(&str, &str)] = &[
    (GET, OK),
    ("\r\n\nGET /x?y HTTP/1.1\nhOsT:\t[::1]:80  \n\n", OK),
    ("HEAD / HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n"),
    (
        "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: keep-alive\r\n\r\nabc",
    ),
    ("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 18\r\n\r\nGET / HTTP/1.0\r\n\r\n", OK),
    (
        "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n\
         2;a=b\r\n\r\n\r\n0\r\nTrailer: 1\r\n\r\n",
        OK,
    ),
    (
        "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc",
    ),
];

const REFUSED: &str = "HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// Ways for a stream to end.
const LAST: &[(&str, &str)] = &[
    ("", ""),
    ("GET / HT", ""),
    ("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nx", ""),
    (
        "GET / HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nabc",
    ),
    ("GET / HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n", REFUSED),
    ("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nxy\r\n", REFUSED),
];

fn responder() -> Responder {
    Responder::new(&Behaviour { response_bytes: 3, ..Behaviour::default() }, |_| ())
}

/// Plays a stream through a session. Each move gives the size of a read, the size of a write, and
/// whether to read even though output is waiting, as a completion driver may.
fn play(mut input: &[u8], moves: &[(usize, usize, bool)]) -> (String, u64) {
    let (mut responder, mut session, mut output) =
        (responder(), HttpSession::default(), Vec::new());
    for &(read, write, eager) in moves.iter().cycle() {
        if eager || session.step() == Step::Receive {
            let piece = input.split_off(..read.min(input.len())).unwrap();
            session.receive(&mut responder, piece);
        }
        match session.step() {
            Step::Receive => {}
            Step::Send => {
                let bytes = session.output(&responder);
                let bytes = &bytes[..write.min(bytes.len())];
                output.extend_from_slice(bytes);
                session.sent(&mut responder, bytes.len());
            }
            Step::ShutOutput => session.output_shut(),
            Step::Close => break,
        }
    }
    (String::from_utf8(output).unwrap(), responder.requests)
}

const WHOLE: &[(usize, usize, bool)] = &[(usize::MAX, usize::MAX, false)];

fn moves() -> impl Strategy<Value = Vec<(usize, usize, bool)>> {
    let size = || prop_oneof![1..4usize, 1..300usize];
    prop::collection::vec((size(), size(), any::<bool>()), 1..20)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_stream_gets_its_replies_however_it_is_split(
        exchanges in prop::collection::vec(select(PERSISTENT), 0..12),
        last in select(LAST),
        moves in moves(),
    ) {
        let (requests, replies): (String, String) = exchanges.into_iter().chain([last]).unzip();
        let answered = replies.matches("200 OK").count() as u64;
        prop_assert_eq!(play(requests.as_bytes(), &moves), (replies, answered));
    }

    #[test]
    fn a_damaged_stream_gets_the_same_replies_split_or_whole(
        exchanges in prop::collection::vec(select(PERSISTENT), 1..6),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        moves in moves(),
    ) {
        let mut stream: Vec<u8> = exchanges.iter().flat_map(|(request, _)| request.bytes()).collect();
        for (entry, byte) in damage {
            *entry.get_mut(&mut stream) = byte;
        }
        prop_assert_eq!(play(&stream, &moves), play(&stream, WHOLE));
    }
}

#[test]
fn the_limit_on_a_head_is_exact() {
    let head = |bytes: usize| GET.replacen('/', &"/".repeat(bytes + 1 - GET.len()), 1);
    for moves in [WHOLE, &[(1000, 7, false)]] {
        assert_eq!(play(head(MAX_HEAD_BYTES).as_bytes(), moves).0, OK);
        assert!(play(head(MAX_HEAD_BYTES + 1).as_bytes(), moves).0.starts_with("HTTP/1.1 431"));
    }
}

#[test]
fn a_head_may_be_all_fields() {
    let request = format!("GET / HTTP/1.1\nHost:\n{}\n", "a:\n".repeat(10_000));
    assert_eq!(play(request.as_bytes(), WHOLE).0, OK);
}

#[test]
fn a_pipelined_run_is_one_send() {
    let (mut responder, mut session) = (responder(), HttpSession::default());
    session.receive(&mut responder, GET.repeat(100).as_bytes());
    assert_eq!(session.output(&responder), OK.repeat(100).as_bytes());
}

#[test]
fn a_refused_peer_is_heard_out_only_so_far() {
    let (mut responder, mut session) = (responder(), HttpSession::default());
    session.receive(&mut responder, b"\0");
    session.sent(&mut responder, REFUSED.len());
    assert_eq!(session.step(), Step::ShutOutput);
    session.output_shut();
    session.receive(&mut responder, &vec![0; DISCARD_BYTES as usize / 2]);
    assert_eq!(session.step(), Step::Receive);
    session.receive(&mut responder, &vec![0; DISCARD_BYTES as usize / 2]);
    assert_eq!(session.step(), Step::Close);
}
