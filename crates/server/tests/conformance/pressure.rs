//! Many peers, and peers that are slow, greedy or gone.

use std::net::TcpListener;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::thread;

use hotcold_model::choice::{Sharing, Transport};
use hotcold_model::wire::server::Behaviour;

use crate::support::{GET, Peer, Server, head, parts, reply};

/// More than a socket's buffers take.
const LARGE: u32 = 8_000_000;

pub fn holds_more_than_1024_connections(backend: &str) {
    // Run one backend at a time: all their pools together would exceed the descriptor limit.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    let behaviour = Behaviour { response_bytes: 10, open_files: 100, ..Behaviour::default() };
    let (server, expected) = (Server::with(backend, Transport::Tcp, behaviour), reply(10, ""));
    let open = |_| {
        let peer = server.connect();
        peer.exchange(GET, &expected);
        peer
    };
    let all_at_once = |peers: &[Peer]| {
        peers.iter().rev().for_each(|peer| peer.send(GET));
        peers.iter().for_each(|peer| peer.expect(&expected));
    };
    let mut peers: Vec<Peer> = (0..1200).map(open).collect();
    all_at_once(&peers);
    // Leave gaps in the descriptor table, and then open new connections in those gaps.
    peers = peers.into_iter().step_by(3).collect();
    peers.extend((0..100).map(open));
    all_at_once(&peers);
}

pub fn sends_megabytes_to_a_slow_reader(backend: &str) {
    let server = Server::start(backend, LARGE);
    let (slow, other, expected) = (server.connect(), server.connect(), reply(LARGE, ""));
    slow.send(GET.repeat(2));
    for index in (0..expected.len()).step_by(100_000) {
        other.exchange("HEAD / HTTP/1.1\r\nHost: test\r\n\r\n", &head(LARGE, ""));
        slow.expect(&expected[index..expected.len().min(index + 100_000)]);
    }
    slow.expect(&expected);
    slow.exchange(GET, &expected);
}

pub fn keeps_every_reply_whole_while_single_requests_fill_the_socket(backend: &str) {
    let server = Server::start(backend, 50_001);
    let (late, other, expected) = (server.connect(), server.connect(), reply(50_001, ""));
    for _ in 0..200 {
        late.send(GET);
        other.exchange(GET, &expected);
    }
    (0..200).for_each(|_| late.expect(&expected));
    late.exchange(GET, &expected);
}

pub fn survives_resets_in_mid_reply(backend: &str) {
    let server = Server::start(backend, LARGE);
    let (bystander, expected) = (server.connect(), reply(LARGE, ""));
    for round in 0..30 {
        server.connect().exchange(GET, &expected[..round * 10_000]);
        server.connect().send("GET / HT");
        drop(server.connect());
    }
    bystander.exchange(GET, &expected);
    server.connect().exchange(GET, &expected);
}

pub fn stops_reading_a_peer_that_never_reads(backend: &str) {
    let server = Server::start(backend, 100);
    let (deaf, other) = (server.connect(), server.connect());
    // Two kinds of reply, so that the input has to be held and not merely counted.
    let pair = format!("{GET}HEAD / HTTP/1.1\r\nHost: test\r\n\r\n");
    let (flood, mut sent) = (pair.repeat(1000), 0);
    while let more @ 1.. = deaf.offer(&flood.as_bytes()[sent % flood.len()..], 200).unwrap() {
        sent += more;
        assert!(sent < 100_000_000, "far more was read than any socket holds");
    }
    other.exchange(GET, &reply(100, ""));
    let replies = reply(100, "") + &head(100, "");
    deaf.expect(replies.repeat(sent / pair.len()));
}

pub fn serves_others_during_a_flood(backend: &str) {
    let server = Server::start(backend, 0);
    let (greedy, other, over) = (server.connect(), server.connect(), AtomicBool::new(false));
    let flood = GET.repeat(2000);
    greedy.send(&flood);
    thread::scope(|scope| {
        scope.spawn(|| {
            let sent = (0..50_000).take_while(|_| !over.load(Relaxed)).map(|_| greedy.send(&flood));
            assert!(sent.count() < 50_000, "the other peer was starved");
            greedy.0.shut_output().unwrap();
        });
        scope.spawn(|| while greedy.receive(&mut [0; 65_536]) > 0 {});
        (0..10).for_each(|_| other.exchange(GET, &reply(0, "")));
        over.store(true, Relaxed);
    });
}

pub fn serves_every_transport_that_it_declares(backend: &str) {
    let (name, sharing) = parts(backend);
    let mut kind = hotcold_server::kinds().into_iter().find(|kind| kind.name == name).unwrap();
    kind.transports.retain(|it| !it.has_path() || sharing != Some(Sharing::Reuseport));
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    let expected = reply(300_000, "");
    for transport in kind.transports.into_iter().filter(|it| *it != Transport::Tcp6 || has_ipv6) {
        let behaviour = Behaviour { response_bytes: 300_000, ..Behaviour::default() };
        let server = Server::with(backend, transport, behaviour);
        let lasting = server.connect();
        for _ in 0..5 {
            lasting.exchange(&GET.repeat(2), &expected.repeat(2));
            server.connect().exchange(GET, &expected[..10]);
            server.connect().exchange(GET, &expected);
            let refused = server.connect();
            refused.exchange("\0", "HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n");
            refused.expect("Connection: close\r\n\r\n");
            refused.expect_end();
        }
    }
}
