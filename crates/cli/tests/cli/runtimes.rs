//! The runtimes' servers, as other clients than hotcold's see them.

use crate::support::{BRIEF, Desk};

const RUNTIMES: &str = "backend = ['asyncio', 'node', 'go', 'tokio']\ncold = 5\nhot = 4\n";

/// A generator that fails unless the server keeps RFC 9112's rules on closing, and has the longest
/// accept queue that the kernel allows.
const INSPECTOR: &str = r#"
import socket, subprocess, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])

def is_answered(peer, request):
    reply = b""
    try:
        peer.sendall(request)
        while not reply.endswith(b"x" * 1024) and (more := peer.recv(4096)):
            reply += more
    except ConnectionError:
        pass
    return reply.endswith(b"x" * 1024)

for version, field, stays_open in [
    ("1.1", "", True),
    ("1.1", "X-Connection: close\r\n", True),
    ("1.1", "Connection: close\r\n", False),
    ("1.1", "connection: TE, Close\r\n", False),
    ("1.0", "", False),
    ("1.0", "Connection: Keep-Alive\r\n", True),
]:
    request = f"GET / HTTP/{version}\r\nHost: here\r\n{field}\r\n".encode()
    with socket.create_connection((url.hostname, url.port), timeout=10) as peer:
        assert is_answered(peer, request), request
        assert is_answered(peer, request) if stays_open else peer.recv(1) == b"", request

listener = subprocess.check_output(["ss", "-Hltn", f"sport = :{url.port}"]).split()
assert int(listener[2]) == min(int(open("/proc/sys/net/core/somaxconn").read()), 65535), listener
print('{"requests_per_s": 1}')
"#;

#[test]
#[ignore = "needs python3, node, Go, crates.io and ss"]
fn every_runtime_closes_when_asked_and_has_a_long_accept_queue() {
    let inspector = "[tool.inspector]\ncommand = ['python3', 'inspector.py', '{url}']";
    let desk = Desk::with(&format!("{BRIEF}{RUNTIMES}{inspector}"));
    desk.write("inspector.py", INSPECTOR);
    desk.run(&["--set", "repetitions=1"]).succeeds();
    assert_eq!(desk.trials().len(), 4);
}

#[test]
#[ignore = "needs python3, node, Go, crates.io and ab"]
fn every_runtime_serves_ab_with_and_without_keep_alive() {
    let load = "generator = 'ab'\nrequests_per_connection = ['unlimited', 1]";
    let desk = Desk::with(&format!("{BRIEF}{RUNTIMES}{load}"));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    assert_eq!(desk.trials().len(), 8);
    for trial in desk.trials() {
        assert!(trial.number("completed") > 0.0 && trial.number("failed") == 0.0, "{trial:?}");
    }
}
