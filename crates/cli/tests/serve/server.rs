//! A `hotcold serve` that ends with its test, and a plain client for it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");

pub const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n";
pub const BODY: &str = "abcdefghij";
pub const REPLY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabcdefghij";

/// Turns a hang into a failure. No test comes near it.
const PATIENCE: Duration = Duration::from_secs(60);

/// The backends that this system supports without emulation. If a sandbox forbids io_uring, it is
/// skipped, except in CI.
pub fn backends() -> Vec<String> {
    let linux = cfg!(target_os = "linux");
    let runs = |backend: &String| match hotcold_server::check(backend) {
        _ if linux && backend == "kqueue" => false,
        Ok(_) => true,
        Err(problem) if problem.cause.contains("only on Linux") => false,
        Err(problem) => {
            assert!(backend.starts_with("uring") && std::env::var_os("CI").is_none(), "{problem}");
            // Not `eprintln!`, which the harness hides when a test passes.
            writeln!(io::stderr().lock(), "NOT TESTED: {backend}: {problem}").unwrap();
            false
        }
    };
    hotcold_server::kinds().into_iter().map(|kind| kind.name).filter(runs).collect()
}

pub fn kinds_of_sharing(backend: &str) -> &'static [hotcold_model::choice::Sharing] {
    hotcold_server::kinds().iter().find(|kind| kind.name == backend).unwrap().abilities.sharing
}

pub struct Server {
    pub child: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(backend: &str) -> Self {
        Self::under(&mut Command::new(HOTCOLD), backend, &[])
    }

    /// The command must exec hotcold, so that killing the child stops the server.
    pub fn under(command: &mut Command, backend: &str, flags: &[&str]) -> Self {
        // Shown if the test fails.
        println!("backend {backend} {flags:?}");
        command.args(["serve", "--backend", backend, "--listen", "127.0.0.1:0"]);
        if !flags.contains(&"--response-bytes") {
            command.args(["--response-bytes", "10"]);
        }
        command.args(flags);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut server = Self { child, address: ([127, 0, 0, 1], 0).into() };
        let mut line = String::new();
        BufReader::new(server.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim_end().strip_prefix("listening on ").expect("it did not start");
        server.address = address.parse().unwrap();
        server
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// A connection that has been answered once.
    pub fn verified_connection(&self) -> TcpStream {
        let stream = self.connect();
        exchange(&stream);
        stream
    }

    /// Reads a file from the server's directory in /proc.
    #[cfg(target_os = "linux")]
    pub fn fact(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap()
    }

    #[cfg(target_os = "linux")]
    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[track_caller]
pub fn exchange(mut stream: &TcpStream) {
    stream.write_all(GET).unwrap();
    expect_reply(stream);
}

#[track_caller]
pub fn expect_reply(mut stream: &TcpStream) {
    let mut reply = [0; REPLY.len()];
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(String::from_utf8_lossy(&reply), REPLY);
}

/// Waits for something that the server does asynchronously.
#[cfg(target_os = "linux")]
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
