//! The client on WebSockets: against hotcold's server, against broken ones, and against a library.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hotcold_protocol::websocket::{self, Found, Frames, Opcode};

use crate::load::{arguments, load};
use crate::support::{BRIEF, Desk, Running, flat};

/// A server with a thread for each connection. `answer` gets each frame from the client, and the
/// bytes that a correct server would send for it.
pub fn mock(
    head: &'static str,
    answer: impl Fn(Opcode, Vec<u8>) -> Vec<u8> + Send + Sync + 'static,
) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("ws://{}/", listener.local_addr().unwrap());
    let converse = move |mut stream: &TcpStream| -> Option<()> {
        let lines =
            BufReader::new(stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let key = lines
            .filter_map(|it| websocket::accept(it.strip_prefix("Sec-WebSocket-Key: ")?.as_bytes()))
            .last()?;
        stream.write_all(head.replace("KEY", &key).as_bytes()).ok()?;
        let (mut frames, mut buffer) = (Frames::from_client(1000), [0; 4096]);
        loop {
            let count = stream.read(&mut buffer).ok().filter(|count| *count > 0)?;
            let mut input = &buffer[..count];
            while let Some(found) = frames.read(&mut input).unwrap() {
                let (mut payload, mut correct) = (Vec::new(), Vec::new());
                let opcode = match found {
                    Found::Piece(piece) => {
                        piece.append_to(&mut payload);
                        websocket::write(&mut correct, piece.opcode, &payload, None);
                        piece.opcode
                    }
                    Found::Control(Opcode::Ping, payload) => {
                        websocket::write(&mut correct, Opcode::Pong, payload, None);
                        Opcode::Ping
                    }
                    Found::Control(opcode, _) => opcode,
                };
                stream.write_all(&answer(opcode, correct)).ok()?;
            }
        }
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let converse = converse.clone();
            std::thread::spawn(move || stream.set_nodelay(true).ok().and(converse(&stream)));
        }
    });
    url
}

pub const UPGRADED: &str =
    "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: KEY\r\n\r\n";

#[test]
fn every_echo_and_every_copy_is_accounted_for() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'native'\nprotocol = 'websocket'\nconnections = 30\nhot = 3\n\
         [[case]]\nmessage_bytes = 300000\n\
         [[case]]\npipeline = 4\nmessage_kind = 'text'\nrequests_per_connection = 8\n\
         [[case]]\ndelivery = 'broadcast'\n\
         [[case]]\ndelivery = 'broadcast'\nhot = 1\nmessage = '=1,\"2\"'"
    ));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    let trials = desk.trials();
    assert_eq!(trials.len(), 4);
    for trial in &trials {
        let numbers = ["connections_verified", "pushed_messages"].map(|it| trial.number(it));
        assert_eq!((numbers, trial.number("completed")), ([30.0, 0.0], trial.number("sent")));
    }
    for trial in &trials[2..] {
        // Broadcasts that are under way at the edges of a window have only some copies in it.
        let [copies, requests] = ["deliveries_per_s", "requests_per_s"]
            .map(|it| trial.number(it) * trial.number("measured_s"));
        assert!((copies / 30.0 - requests).abs() <= 3.0 * trial.number("slices"), "{trial:?}");
    }
    assert!(trials[3].text("message").starts_with("(hidden:"));
}

#[test]
pub fn a_broadcast_that_misses_a_connection_never_completes() {
    let twice = mock(UPGRADED, |_, correct| correct.repeat(2));
    let row = load(&twice, "-c 2 --hot 1 -d 100ms -T 300ms --delivery broadcast");
    assert_eq!((row.number("completed"), row.text("verdict")), (0.0, "invalid"));
    assert!(row.text("reason").contains("no broadcast reached every connection"));
}

#[test]
pub fn cold_connections_answer_pings_and_count_pushes() {
    let pongs = Arc::new(AtomicUsize::new(0));
    let counted = pongs.clone();
    let url = mock(UPGRADED, move |opcode, correct| match opcode {
        Opcode::Ping => [&b"\x01\x02ne\x89\x01?\x80\x02ws"[..], &correct].concat(),
        Opcode::Pong => {
            counted.fetch_add(1, Ordering::SeqCst);
            correct
        }
        _ => [&b"\x82\x01!"[..], &correct].concat(),
    });
    let row = load(&url, "-c 10 --hot 2 -d 100ms -T 20s");
    assert_eq!([row.number("cold_lost"), row.number("connections_verified")], [0.0, 10.0]);
    assert_eq!(row.number("sent"), row.number("completed"));
    assert_eq!(row.number("pushed_messages"), row.number("completed_with_unmeasured"));
    assert!(pongs.load(Ordering::SeqCst) >= 10);
}

#[test]
pub fn a_pool_that_cannot_be_opened_names_the_cause() {
    for (head, frame, cause) in [
        ("HTTP/1.1 403 No\r\n\r\n", &b""[..], "refused the WebSocket upgrade, with the status 403"),
        (
            "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: aKEY\r\n\r\n",
            b"",
            "key is wrong",
        ),
        ("\x15\x03\x03\0\x02\x02\x16", b"", "use https:// or wss://"),
        ("HTTP/1.1 101 OK\r\n", b"", "took over 1 s"),
        (UPGRADED, b"\xf2\0", "reserved bit"),
        (UPGRADED, b"\x82\x7f\x7f\0\0\0\0\0\0\0", "over 16 MiB"),
        (UPGRADED, b"\x88\x06\x03\xf0no\x1b!", "close frame (status 1008, reason \"no\\u{1b}!\")"),
    ] {
        let url = mock(head, move |_, _| frame.to_vec());
        let flags = if cause.starts_with("took") { "-c 1 -T 1s" } else { "-c 1 -T 20s" };
        let ended = Desk::new().hotcold(&arguments(&url, flags)).fails(3, &[]);
        assert!(flat(&ended.stderr).contains(cause), "{}", ended.stderr);
    }
}

#[test]
pub fn a_bad_reply_is_a_counted_failure() {
    for (reply, reason) in [
        (&b"\x83\0"[..], "malformed"),
        (b"\x88\x02\x03\xeb", "cut off); also, the server sent a close frame (status 1003"),
        (b"\x02\x01x\0\0\0\0", "no request was completed"),
        (b"\x82\x02no", "be an echo"),
    ] {
        let url = mock(
            UPGRADED,
            |opcode, correct| if opcode == Opcode::Binary { reply.to_vec() } else { correct },
        );
        let row = load(&url, "-c 1 -d 100ms -T 400ms");
        assert!(row.text("reason").contains(reason) && row.number("completed") == 0.0, "{row:?}");
    }
    let trailing = mock(UPGRADED, |opcode, correct| {
        [&correct[..], if opcode == Opcode::Binary { b"\x83\0" } else { b"" }].concat()
    });
    assert!(load(&trailing, "-c 1 -d 200ms -T 20s").number("failed_malformed") > 0.0);
    let own = mock(
        UPGRADED,
        |opcode, correct| if opcode == Opcode::Text { b"\x81\x02ok".to_vec() } else { correct },
    );
    assert!(load(&own, "-c 1 -d 50ms --message hi --message-kind text").number("completed") > 0.0);
}

const LIBRARY: &str = r#"
import asyncio, sys, websockets

async def serve():
    peers = set()
    async def converse(peer):
        peers.add(peer)
        async for message in peer:
            websockets.broadcast(peers, message)
    async with websockets.serve(converse, "127.0.0.1", 0, ping_interval=0.05, ping_timeout=1) as server:
        print(next(iter(server.sockets)).getsockname()[1], flush=True)
        await asyncio.Future()

async def visit(url):
    async with websockets.connect(url, max_size=None) as peer:
        await (await peer.ping(b"there?"))
        for parts in [["né", "e"], [b"x" * 70000, b"y"]]:
            await peer.send(parts)
            assert await peer.recv() == parts[0] + parts[1]
    assert peer.close_code == 1000

asyncio.run(visit(sys.argv[1]) if sys.argv[1:] else serve())
"#;

fn library() -> std::process::Command {
    let mut python = std::process::Command::new("/usr/bin/python3");
    python.args(["-c", LIBRARY]);
    python
}

#[test]
#[ignore = "needs python3-websockets"]
fn the_pool_outlasts_the_pings_of_another_library_and_gets_all_its_broadcasts() {
    let (mut server, mut port) = (Running::start(&mut library()), String::new());
    BufReader::new(server.child().stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
    let url = format!("ws://127.0.0.1:{}/", port.trim());
    let row = load(&url, "-c 50 --hot 2 --rate 20 -d 2500ms -T 20s --delivery broadcast");
    assert_eq!([row.number("cold_lost"), row.number("connections_verified")], [0.0, 50.0]);
    assert!(row.number("completed") > 10.0 && row.number("completed") == row.number("scheduled"));
}

#[test]
#[ignore = "needs python3-websockets"]
fn the_client_of_another_library_works_against_serve() {
    let (_server, url) =
        Desk::new().serve_with(&["--listen", "127.0.0.1:0", "--protocol", "websocket"]);
    assert!(library().arg(url.replace("http", "ws")).status().unwrap().success());
}
