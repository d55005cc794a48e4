//! Servers that misbehave on purpose. Each connection gets a thread.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// One request, as the mock's behaviour sees it.
pub struct Exchange<'a> {
    /// The connection's index, in the order of accepting.
    pub connection: usize,
    /// The request's index on its connection. Request 0 is the one that verifies the connection.
    pub request: usize,
    pub head: &'a str,
    pub stream: &'a TcpStream,
}

impl Exchange<'_> {
    /// Returns whether the peer is still there.
    pub fn send(&self, bytes: &str) -> bool {
        { self.stream }.write_all(bytes.as_bytes()).is_ok()
    }
}

pub struct Mock {
    pub url: String,
    pub accepted: Arc<AtomicUsize>,
    /// Each request's connection and head.
    pub requests: Arc<Mutex<Vec<(usize, String)>>>,
}

/// `behave` returns whether to keep the connection open. A connection is also closed after `idle`
/// without a request.
pub fn mock(
    idle: Option<Duration>,
    behave: impl Fn(&Exchange) -> bool + Send + Sync + 'static,
) -> Mock {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mock = Mock {
        url: format!("http://{}/", listener.local_addr().unwrap()),
        accepted: Arc::default(),
        requests: Arc::default(),
    };
    let (accepted, requests, behave) =
        (mock.accepted.clone(), mock.requests.clone(), Arc::new(behave));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (connection, requests, behave) =
                (accepted.fetch_add(1, Ordering::SeqCst), requests.clone(), behave.clone());
            std::thread::spawn(move || {
                let _ = (stream.set_read_timeout(idle), stream.set_nodelay(true));
                let mut reader = BufReader::new(&stream);
                for request in 0.. {
                    let mut head = String::new();
                    while !head.ends_with("\r\n\r\n") {
                        if !matches!(reader.read_line(&mut head), Ok(1..)) {
                            return;
                        }
                    }
                    requests.lock().unwrap().push((connection, head.clone()));
                    if !behave(&Exchange { connection, request, head: &head, stream: &stream }) {
                        return;
                    }
                }
            });
        }
    });
    mock
}
