//! WebSocket, byte by byte as RFC 6455 has it.

use hotcold_model::choice::{Delivery, Transport};
use hotcold_model::wire::server::Behaviour;
use hotcold_protocol::websocket::{self, Opcode};

use crate::support::{GET, Peer, Server, parts};

const UPGRADE: &str = "GET /chat HTTP/1.1\r\nHost: a\r\nupgrade: WebSocket\r\n\
    Connection: keep-alive, Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
    Sec-WebSocket-Version: 13\r\n\r\n";
const UPGRADED: &str = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\
    Connection: Upgrade\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

fn start(backend: &str, delivery: Delivery) -> Server {
    Server::with(
        backend,
        Transport::Tcp,
        Behaviour { delivery: Some(delivery), ..Behaviour::default() },
    )
}

fn open(server: &Server) -> Peer {
    let peer = server.connect();
    peer.exchange(UPGRADE, UPGRADED);
    peer
}

fn frame(opcode: Opcode, payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    websocket::write(&mut bytes, opcode, payload, mask);
    bytes
}

/// A client's frame with this first byte.
fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    [&[first], &frame(Opcode::Binary, payload, Some(*b"mask"))[1..]].concat()
}

pub fn echoes_fragments_answers_pings_and_closes(backend: &str) {
    let server = start(backend, Delivery::Echo);
    let (peer, text) = (server.connect(), "née".as_bytes());
    let frames = [masked(0x01, &text[..2]), masked(0x89, b"hi"), masked(0x80, &text[2..])].concat();
    [UPGRADE.as_bytes(), &frames].concat().chunks(7).for_each(|bytes| peer.send(bytes));
    peer.expect([UPGRADED.as_bytes(), b"\x8a\x02hi\x81\x04", text].concat());
    let large = Vec::from_iter((0..3_000_000u32).map(|it| (it % 251) as u8));
    peer.send(masked(0x82, &large));
    peer.expect(frame(Opcode::Binary, &large, None));
    peer.send([masked(0x82, b""), masked(0x88, b"\x03\xe8bye")].concat());
    peer.expect(b"\x82\x00\x88\x02\x03\xe8");
    peer.expect_end();
}

pub fn closes_a_websocket_that_breaks_the_rules(backend: &str) {
    let server = start(backend, Delivery::Echo);
    for (sent, status) in [
        (b"\x82\x01x".to_vec(), 1002u16),
        (masked(0x80, b"x"), 1002),
        (masked(0x88, b"\x00\x01"), 1002),
        (masked(0x81, b"\xff"), 1007),
        (b"\x82\xff\0\0\x01\0\0\0\0\0mask".to_vec(), 1009),
    ] {
        let peer = open(&server);
        peer.send(sent);
        peer.expect(frame(Opcode::Close, &status.to_be_bytes(), None));
        peer.expect_end();
    }
    server.connect().exchange(GET, "HTTP/1.1 426 ");
    server.connect().exchange(&UPGRADE.replace("dGhl", ""), "HTTP/1.1 400 ");
}

pub fn broadcasts_to_all_though_one_reads_late(backend: &str) {
    if parts(backend).1.is_some() {
        return;
    }
    let server = start(backend, Delivery::Broadcast);
    let (sender, late, _not_upgraded) = (open(&server), open(&server), server.connect());
    drop(open(&server));
    let messages = || (0..150).map(|number| vec![number; 60_000]);
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| {
            for message in messages() {
                sender.send(masked(0x82, &message));
                sender.expect(frame(Opcode::Binary, &message, None));
            }
        });
        // A thread that broadcasts waits for a full socket. An event loop has to go on.
        if backend != "threads" {
            sending.join().unwrap();
        }
        messages().for_each(|message| late.expect(frame(Opcode::Binary, &message, None)));
    });
    late.send(masked(0x89, b""));
    late.expect(b"\x8a\x00");
}
