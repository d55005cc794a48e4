//! JSON lines between the runner and a worker.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::{Context, Problem};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::io::retry_on_intr;
use serde::Serialize;
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::pipe;

/// The reading end of a channel. It does its own buffering, so that an event loop can watch its
/// descriptor.
pub struct Inbox {
    input: OwnedFd,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no newline. A profile is a long line.
    searched: usize,
}

impl Inbox {
    /// Reads from this descriptor.
    pub fn new(input: impl Into<OwnedFd>) -> Self {
        Self { input: input.into(), buffer: Vec::new(), searched: 0 }
    }

    /// Reads once, which blocks unless the descriptor is ready. False at the end of input.
    pub fn fill(&mut self) -> io::Result<bool> {
        let mut chunk = [0; 4096];
        let count = retry_on_intr(|| rustix::io::read(&self.input, &mut chunk))?;
        self.buffer.extend_from_slice(&chunk[..count]);
        Ok(count > 0)
    }

    /// The next line without its newline, if a whole line has been read.
    pub fn take_line(&mut self) -> Option<Vec<u8>> {
        let start = std::mem::replace(&mut self.searched, self.buffer.len());
        let end = start + self.buffer[start..].iter().position(|byte| *byte == b'\n')?;
        self.searched = 0;
        Some(self.buffer.drain(..=end).take(end).collect())
    }

    /// The next message, if a whole one has been read.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Problem> {
        let Some(line) = self.take_line() else { return Ok(None) };
        serde_json::from_slice(&line).map(Some).map_err(|error| {
            let start = String::from_utf8_lossy(&line[..line.len().min(200)]);
            Problem::new(format!("cannot understand the message `{start}`: {error}"), "")
        })
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}

/// Waits up to `timeout` for input or its end. A signal ends the wait early.
pub fn is_readable(input: BorrowedFd<'_>, timeout: Duration) -> bool {
    readable([input], timeout)[0]
}

/// Waits up to `timeout` for any of the inputs to be readable, and returns a flag for each.
pub fn readable<'a>(
    inputs: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Duration,
) -> Vec<bool> {
    let watch = |input: BorrowedFd<'a>| PollFd::new(input, PollFlags::POLLIN);
    let mut watched: Vec<PollFd<'a>> = inputs.into_iter().map(watch).collect();
    let polled = poll(&mut watched, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX));
    watched.iter().map(|input| polled.is_ok() && input.any() != Some(false)).collect()
}

/// Writes one message with one call, so that its reader wakes once.
pub fn post(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line)
}

/// A worker's end of the channel: it reads orders and writes answers. The runner never sends a
/// second order before the first is answered.
pub struct Control {
    inbox: Inbox,
    output: std::fs::File,
    /// Readable once a signal has asked this process to end.
    signalled: Option<UnixStream>,
    /// An order that was read too early.
    pub unread: Option<Order>,
}

impl Control {
    /// Talks over these descriptors.
    pub fn new(input: impl Into<OwnedFd>, output: impl Into<OwnedFd>) -> Self {
        Self {
            inbox: Inbox::new(input),
            output: output.into().into(),
            signalled: None,
            unread: None,
        }
    }

    /// Talks over standard input and output.
    pub fn standard() -> Result<Self, Problem> {
        let input = io::stdin().as_fd().try_clone_to_owned().cannot("use standard input")?;
        Ok(Self::new(
            input,
            io::stdout().as_fd().try_clone_to_owned().cannot("use standard output")?,
        ))
    }

    /// Makes a signal to end this process act like the end of its input, so that it can first end
    /// the programs that it started.
    pub fn end_on_signals(&mut self) -> Result<(), Problem> {
        let (reader, writer) = UnixStream::pair().cannot("catch signals")?;
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            writer
                .try_clone()
                .and_then(|writer| pipe::register(signal, writer))
                .cannot("catch signals")?;
        }
        self.signalled = Some(reader);
        Ok(())
    }

    /// Waits up to `timeout` for an order, or for the end.
    pub fn is_ready(&self, timeout: Duration) -> bool {
        readable(
            [self.as_fd()].into_iter().chain(self.signalled.as_ref().map(AsFd::as_fd)),
            timeout,
        )
        .contains(&true)
    }

    /// Waits for the next order. `None` means that the runner is done or gone, and the worker must
    /// exit.
    pub fn order(&mut self) -> Result<Option<Order>, Problem> {
        loop {
            if let Some(order) =
                self.unread.take().map_or_else(|| self.inbox.take(), |it| Ok(Some(it)))?
            {
                return Ok(Some(order));
            }
            if let Some(signalled) = &self.signalled {
                match readable([self.as_fd(), signalled.as_fd()], Duration::MAX)[..] {
                    [_, true] => return Ok(None),
                    [false, _] => continue,
                    _ => {}
                }
            }
            if !self.inbox.fill().cannot("read an order")? {
                return Ok(None);
            }
        }
    }

    /// A closure that sends [`Answer::Working`], for code that cannot borrow the `Control`.
    pub fn pulse(&self) -> Result<impl FnMut() + use<>, Problem> {
        self.outlet().map(|mut send| move || send(&Answer::Working))
    }

    /// A closure that sends any answer.
    pub fn outlet(&self) -> Result<impl FnMut(&Answer) + use<>, Problem> {
        let mut output = self.output.try_clone().cannot("answer the runner")?;
        // Ignore errors: if the runner is gone, the worker will see its input end.
        Ok(move |answer: &Answer| _ = post(&mut output, answer))
    }

    /// Sends an answer.
    pub fn answer(&mut self, answer: &Answer) -> Result<(), Problem> {
        post(&mut self.output, answer).cannot("answer the runner")
    }
}

impl AsFd for Control {
    /// Readable when an order has arrived or the input has ended.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inbox.as_fd()
    }
}

/// The error for an order that a worker of this kind cannot follow.
pub fn unexpected(order: &Order) -> Problem {
    Problem::new(
        format!("the order {order:?} is out of place"),
        "this is a bug in hotcold; please report it",
    )
}
