//! RFC 9112, byte for byte.

use std::thread;

use hotcold_protocol::http::MAX_HEAD_BYTES;

use crate::support::{GET, Server, head, reply};

const CLOSE: &str = "Connection: close\r\n";
const KEEP_ALIVE: &str = "Connection: keep-alive\r\n";
const HEAD: &str = "HEAD / HTTP/1.1\r\nHost: test\r\n\r\n";

fn refusal(status: &str) -> String {
    format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n{CLOSE}\r\n")
}

fn put(fields: &str, body: &str) -> String {
    format!("PUT / HTTP/1.1\r\nHost: test\r\n{fields}\r\n\r\n{body}")
}

pub fn keeps_alive_or_closes_as_each_version_asks(backend: &str) {
    let server = Server::start(backend, 100);
    for (rest, fields) in [
        ("HTTP/1.1\r\nHost: test\r\n", ""),
        ("HTTP/1.1\r\nhOST:test \t\r\nConnection: keep-alive\r\n", ""),
        ("HTTP/1.1\r\nHost: test\r\nCONNECTION:\t te ,Close \r\n", CLOSE),
        ("HTTP/1.0\r\n", CLOSE),
        ("HTTP/1.0\r\nconnection:Keep-Alive\r\n", KEEP_ALIVE),
        ("HTTP/1.0\r\nConnection: keep-alive\r\nConnection: close\r\n", CLOSE),
    ] {
        for (method, expected) in [("GET", reply(100, fields)), ("HEAD", head(100, fields))] {
            let peer = server.connect();
            peer.exchange(&format!("\r\n{method} / {rest}\r\n"), &expected);
            if fields == CLOSE {
                peer.expect_end();
            } else {
                peer.exchange(GET, &reply(100, ""));
            }
        }
    }
}

pub fn skips_bodies(backend: &str) {
    let server = Server::start(backend, 10);
    let peer = server.connect();
    for body in [String::new(), GET.to_owned(), GET.repeat(20_000)] {
        peer.exchange(&put(&format!("content-length: {}", body.len()), &body), &reply(10, ""));
        let chunks = format!("1;a=b\r\nx\r\n{:x}\r\n{body}y\r\n0\r\nA: b\r\n\r\n", body.len() + 1);
        peer.exchange(&put("Transfer-Encoding: gzip, Chunked", &chunks), &reply(10, ""));
    }
    peer.exchange("HEAD / HTTP/1.0\r\n\r\n", &head(10, CLOSE));
    peer.expect_end();
}

pub fn invites_a_body_that_waits(backend: &str) {
    let server = Server::start(backend, 10);
    let peer = server.connect();
    let request = put("Expect: 100-Continue\r\nContent-Length: 4", "");
    peer.exchange(&request, "HTTP/1.1 100 Continue\r\n\r\n");
    peer.exchange("body", &reply(10, ""));
    // HTTP/1.0 has no interim replies.
    peer.exchange(&(request.replace("1.1", "1.0") + "body"), &reply(10, CLOSE));
}

pub fn takes_a_request_split_at_any_byte(backend: &str) {
    let server = Server::start(backend, 10);
    let (peer, witness) = (server.connect(), server.connect());
    let request = put("Transfer-Encoding: chunked", "2\r\nab\r\n0\r\n\r\n");
    for index in 1..request.len() {
        peer.send(&request[..index]);
        // Gives the server its chance to read the first part alone.
        witness.exchange(GET, &reply(10, ""));
        peer.exchange(&request[index..], &reply(10, ""));
    }
}

pub fn answers_a_long_mixed_pipeline_in_order(backend: &str) {
    let server = Server::start(backend, 1000);
    let peer = server.connect();
    let (full, bare) = (reply(1000, ""), head(1000, ""));
    let (requests, replies): (String, String) = (0..150)
        .map(|run| (GET.repeat(run) + HEAD, full.repeat(run) + &bare))
        .chain((0..500).map(|_| (format!("{GET}{HEAD}"), format!("{full}{bare}"))))
        .unzip();
    thread::scope(|scope| {
        scope.spawn(|| peer.send(&requests));
        peer.expect(&replies);
    });
    peer.exchange(GET, &full);
}

pub fn answers_a_half_closed_peer(backend: &str) {
    for (bytes, peers) in [(10, 50), (3_000_000, 1)] {
        let server = Server::start(backend, bytes);
        let replies = reply(bytes, "") + &head(bytes, "") + &reply(bytes, "");
        for _ in 0..peers {
            let peer = server.connect();
            peer.send(format!("{GET}{HEAD}{GET}GET /unfinished"));
            peer.0.shut_output().unwrap();
            peer.expect(&replies);
            peer.expect_end();
        }
    }
}

pub fn refuses_malformed_requests(backend: &str) {
    let server = Server::start(backend, 10);
    let bystander = server.connect();
    let refused = |request: &str, status| {
        let peer = server.connect();
        peer.exchange(&format!("{GET}{request}{GET}"), &(reply(10, "") + &refusal(status)));
        peer.expect_end();
        bystander.exchange(GET, &reply(10, ""));
    };
    for request in [
        "\x16\x03\x01\x02\x00",
        "GET /\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
        "GET / HTTP/1.0\r\nHost: a\r\nHost: a\r\n\r\n",
        "PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        &put("Space : before the colon", ""),
        &put("Folded: a\r\n b", ""),
        &put("Content-Length: -1", ""),
        &put("Content-Length: 1\r\nContent-Length: 2", "ab"),
        &put("Content-Length: 5\r\nTransfer-Encoding: chunked", "0\r\n\r\n"),
        &put("Transfer-Encoding: chunked, gzip", "0\r\n\r\n"),
        &put("Transfer-Encoding: chunked", "z\r\n"),
    ] {
        refused(request, "400 Bad Request");
    }
    refused("CONNECT test:1 HTTP/1.1\r\nHost: test:1\r\n\r\n", "501 Not Implemented");
}

pub fn refuses_an_oversized_head(backend: &str) {
    let server = Server::start(backend, 10);
    let sized = |bytes: usize| put(&format!("A:{}", "a".repeat(bytes - put("A:", "").len())), "");
    let bystander = server.connect();
    // The larger head is still being sent when it is refused. The server must not reset the
    // connection.
    for bytes in [MAX_HEAD_BYTES + 1, 10 * MAX_HEAD_BYTES] {
        let peer = server.connect();
        peer.exchange(&sized(bytes), &refusal("431 Request Header Fields Too Large"));
        peer.expect_end();
        bystander.exchange(&sized(MAX_HEAD_BYTES), &reply(10, ""));
    }
}
