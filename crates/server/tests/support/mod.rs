//! A server on a thread of the test's own process, and a blocking peer for it.
#![allow(dead_code, reason = "each test target uses its own part")]

use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::{self, JoinHandle};

use hotcold_model::Problem;
use hotcold_model::choice::{Sharing, Transport};
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::server::{Address, Behaviour};
use hotcold_sys::channel::{self, Control, Inbox};
use hotcold_sys::limits;
use hotcold_sys::net::Stream;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use tempfile::TempDir;

pub const GET: &str = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";

/// Turns a hang into a failure. No test comes near it.
const TIMEOUT_MS: u16 = 60_000;

/// Whether a backend can be tested here. Only the io_uring backends may be unavailable, and only
/// outside CI. A skip is printed.
pub fn available(backend: &str) -> bool {
    let Err(problem) = hotcold_server::check(backend) else { return true };
    let excused = backend.starts_with("uring") && std::env::var_os("CI").is_none();
    assert!(excused, "{problem}");
    // Not `eprintln!`, which the harness hides when a test passes.
    writeln!(io::stderr().lock(), "NOT TESTED: {backend}: {problem}").unwrap();
    false
}

/// The backend with one thread, and then with each of its kinds of sharing.
pub fn with_each_sharing(backend: &str) -> Vec<String> {
    let kind = hotcold_server::kinds().into_iter().find(|kind| kind.name == backend).unwrap();
    let kinds = kind.sharing_on(Transport::Tcp, hotcold_sys::SYSTEM).into_iter();
    [backend.into()].into_iter().chain(kinds.map(|it| format!("{backend}/{it}"))).collect()
}

pub fn parts(backend: &str) -> (&str, Option<Sharing>) {
    let (name, sharing) = backend.split_once('/').unzip();
    (name.unwrap_or(backend), sharing.map(|it| Sharing::parse(it).unwrap()))
}

/// The 200 with a body of this size, and these fields after its length.
pub fn reply(body_bytes: u32, fields: &str) -> String {
    let body = "abcdefghijklmnopqrstuvwxyz".repeat(body_bytes as usize / 26 + 1);
    head(body_bytes, fields) + &body[..body_bytes as usize]
}

pub fn head(body_bytes: u32, fields: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {body_bytes}\r\n{fields}\r\n")
}

fn is_ready(fd: BorrowedFd<'_>, flags: PollFlags, within_ms: u16) -> bool {
    loop {
        match poll(&mut [PollFd::new(fd, flags)], within_ms) {
            Err(Errno::EINTR) => {}
            ready => return ready.unwrap() > 0,
        }
    }
}

pub struct Server {
    address: Address,
    orders: Option<PipeWriter>,
    answers: Inbox,
    thread: Option<JoinHandle<Result<(), Problem>>>,
    _directory: TempDir,
}

impl Server {
    pub fn start(backend: &str, response_bytes: u32) -> Self {
        Self::with(backend, Transport::Tcp, Behaviour { response_bytes, ..Behaviour::default() })
    }

    /// A backend such as `epoll/queue` gets four threads, with that kind of sharing.
    pub fn with(backend: &str, transport: Transport, behaviour: Behaviour) -> Self {
        let (backend, sharing) = parts(backend);
        let behaviour =
            Behaviour { threads: if sharing.is_some() { 4 } else { 1 }, sharing, ..behaviour };
        limits::reserve_descriptors(4096).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let address = match transport {
            Transport::Tcp => Address::Tcp("127.0.0.1:0".parse().unwrap()),
            Transport::Tcp6 => Address::Tcp("[::1]:0".parse().unwrap()),
            Transport::Unix => Address::Unix(directory.path().join("s")),
            Transport::Pipe => Address::Pipe(directory.path().join("s")),
        };
        let listeners = hotcold_server::listen(&address, &behaviour).unwrap();
        let address = listeners[0].address().clone();
        let ((input, orders), (answers, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let hello = Answer::Hello(backend.to_owned());
        let backend = backend.to_owned();
        let thread = thread::spawn(move || {
            let ready = |control: Option<&mut Control>| control.unwrap().answer(&hello);
            let mut control = Control::new(input, output);
            hotcold_server::serve(&backend, &behaviour, listeners, Some(&mut control), ready)
        });
        let (orders, answers, thread) = (Some(orders), Inbox::new(answers), Some(thread));
        let mut server = Self { address, orders, answers, thread, _directory: directory };
        assert!(matches!(server.answer(), Some(Answer::Hello(_))), "{:?}", server.stop());
        server
    }

    pub fn order(&mut self, order: &Order) {
        channel::post(self.orders.as_mut().unwrap(), order).unwrap();
    }

    /// None once the server has ended.
    pub fn answer(&mut self) -> Option<Answer> {
        loop {
            if let Some(answer) = self.answers.take().unwrap() {
                return Some(answer);
            }
            assert!(is_ready(self.answers.as_fd(), PollFlags::POLLIN, TIMEOUT_MS), "no answer");
            if !self.answers.fill().unwrap() {
                return None;
            }
        }
    }

    pub fn sample(&mut self) -> Usage {
        self.order(&Order::Sample);
        match self.answer() {
            Some(Answer::Usage(usage)) => usage,
            // The entries of SQPOLL threads, which make no wait call, count all their time as spinning.
            Some(Answer::Threads(mut threads)) => {
                threads.iter_mut().filter(|it| it.waits == 0).for_each(|it| it.spin_ns = 0);
                Usage::together(&threads)
            }
            other => panic!("{other:?} in place of a sample: {:?}", self.stop()),
        }
    }

    /// Closes the order pipe, and returns the result of `serve`.
    pub fn stop(&mut self) -> Result<(), Problem> {
        self.orders = None;
        while self.answer().is_some() {}
        self.thread.take().map_or(Ok(()), |thread| thread.join().unwrap())
    }

    /// Dropping a TCP peer resets its connection.
    pub fn connect(&self) -> Peer {
        Peer(Stream::connect(&self.address.clone().into()).unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.stop().unwrap();
        }
    }
}

pub struct Peer(pub Stream);

impl Peer {
    /// Sends until the bytes run out or the socket stalls for `stall_ms`. Returns how many were
    /// sent.
    pub fn offer(&self, bytes: &[u8], stall_ms: u16) -> io::Result<usize> {
        let mut sent = 0;
        while sent < bytes.len() && is_ready(self.0.output(), PollFlags::POLLOUT, stall_ms) {
            match self.0.send(&bytes[sent..]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                count => sent += count?,
            }
        }
        Ok(sent)
    }

    #[track_caller]
    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        assert_eq!(
            self.offer(bytes.as_ref(), TIMEOUT_MS).unwrap(),
            bytes.as_ref().len(),
            "not read"
        );
    }

    #[track_caller]
    pub fn receive(&self, buffer: &mut [u8]) -> usize {
        assert!(is_ready(self.0.input(), PollFlags::POLLIN, TIMEOUT_MS), "no reply");
        self.0.receive(buffer).unwrap()
    }

    /// Reads exactly this, a little at a time.
    #[track_caller]
    pub fn expect(&self, bytes: impl AsRef<[u8]>) {
        let text = bytes.as_ref();
        let (mut buffer, mut at) = ([0; 8192], 0);
        while at < text.len() {
            let most = buffer.len().min(text.len() - at);
            let count = self.receive(&mut buffer[..most]);
            assert!(count > 0, "closed after {at} of {} bytes", text.len());
            let (got, wanted) = (&buffer[..count], &text[at..at + count]);
            assert!(
                got == wanted,
                "at byte {at}: {}, not {}",
                got.escape_ascii(),
                wanted.escape_ascii()
            );
            at += count;
        }
    }

    /// Expects an orderly close. A reset fails the test.
    #[track_caller]
    pub fn expect_end(&self) {
        assert_eq!(self.receive(&mut [0]), 0, "more than was asked for");
    }

    #[track_caller]
    pub fn exchange(&self, request: &str, reply: &str) {
        self.send(request);
        self.expect(reply);
    }
}
