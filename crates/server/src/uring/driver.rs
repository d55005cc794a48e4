//! The completion loop.
#![allow(unsafe_code, reason = "an accept completes with a bare descriptor")]

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem};

use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::{Context, Problem};
use hotcold_sys::clock;
use hotcold_sys::net::Stream;
use io_uring::cqueue;

use super::buffers::Buffers;
use super::connection::{Connection, kind};
use super::ring::{COMPLETIONS, Operation, Ring, Sqpoll};
use crate::accept::{self, Refusal};
use crate::job::{Job, Ready};
use crate::meter::Returned;
use crate::table;

/// Checks that the ring and its buffers can be set up. A kernel that allows that also has multishot
/// accept (5.19) and multishot receive (6.0).
pub fn check() -> Result<ProgramInfo, Problem> {
    let ring = Ring::open(Duration::ZERO, None)?;
    Buffers::register(&ring)?;
    Ok(ring.program(&["multishot accept", "multishot receive", "provided buffer ring"]))
}

pub fn serve(job: Job<'_>, ready: Ready<'_>) -> Result<(), Problem> {
    let behaviour = job.behaviour;
    let core = behaviour.cores.get(behaviour.threads as usize + job.index).copied();
    let ring = Ring::open(behaviour.busy_poll, behaviour.spins.then_some(Sqpoll { core }))?;
    let buffers = Buffers::register(&ring)?.fill();
    // Whether the ring waits on a non-blocking descriptor, or fails, has varied between kernels.
    for listener in &job.listeners {
        rustix::io::ioctl_fionbio(listener, false).cannot("make the listener blocking")?;
    }
    let (connections, handed, stopped) =
        (Vec::new(), Vec::new(), (0..job.listeners.len()).collect());
    let asking = Vec::with_capacity(COMPLETIONS as usize);
    let mut driver = RingLoop {
        job,
        ring,
        buffers,
        connections,
        asking,
        handed,
        stopped,
        accept_at_ns: Some(0),
    };
    driver.watch_for_orders()?;
    driver.watch_mailbox().cannot("submit to io_uring")?;
    // Of several rings on one listener, none should get a head start.
    driver
        .start_accepting()
        .and_then(|()| driver.ring.submitter().submit())
        .cannot("submit to io_uring")?;
    driver.job.announce(ready)?;
    driver.run()
}

struct RingLoop<'a> {
    job: Job<'a>,
    ring: Ring,
    buffers: Buffers,
    /// Indexed by descriptor.
    connections: Vec<Option<Connection>>,
    /// The descriptors that got input from this wait's completions, and go on receiving.
    asking: Vec<usize>,
    /// Connections that another thread has handed over.
    handed: Vec<Stream>,
    /// The listeners that are not accepting.
    stopped: Vec<usize>,
    /// When the stopped listeners start accepting again, if there are any.
    accept_at_ns: Option<u64>,
}

impl RingLoop<'_> {
    fn run(&mut self) -> Result<(), Problem> {
        let mut completions = Vec::new();
        loop {
            self.wait(&mut completions).cannot("wait for completions")?;
            // A quiet send's failure has to complete before any further input does. It does, unless
            // an SQPOLL thread submits it, or earlier completions have overflowed the queue.
            let may_be_quiet =
                !self.job.behaviour.spins && completions.len() < COMPLETIONS as usize / 2;
            for completion in completions.drain(..) {
                match completion.user_data() as u32 {
                    kind::RECEIVE | kind::SEND | kind::QUIET_SEND => {
                        self.transferred(completion).cannot("submit to io_uring")?;
                        self.job.post_requests();
                    }
                    kind::ACCEPT => self.accepted(&completion)?,
                    kind::MAIL => self.collect().cannot("take over a connection")?,
                    kind::ORDER if self.job.obey()? => self.watch_for_orders()?,
                    kind::ORDER => return Ok(()),
                    // A cancelled receive has a completion of its own.
                    _ => {}
                }
            }
            self.answer(may_be_quiet).cannot("submit to io_uring")?;
            if !self.job.responder.broadcast.is_empty() {
                self.broadcast().cannot("submit to io_uring")?;
            }
        }
    }

    fn broadcast(&mut self) -> io::Result<()> {
        self.job.responder.with_broadcast(|responder, frames| {
            // A connection that is to close has an operation in flight, whose completion closes it.
            self.connections.iter_mut().flatten().try_for_each(|connection| {
                connection.push(responder, frames);
                connection.advance(responder, &mut self.ring).map(drop)
            })
        })
    }

    fn start_accepting(&mut self) -> io::Result<()> {
        if self.accept_at_ns.take_if(|at_ns| *at_ns <= clock::now_ns()).is_some() {
            for number in self.stopped.drain(..) {
                let accept = Operation::AcceptMany(self.job.listeners[number].as_fd());
                self.ring.push(accept, (number as u64) << 32 | u64::from(kind::ACCEPT))?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, completions: &mut Vec<cqueue::Entry>) -> io::Result<()> {
        self.start_accepting()?;
        // Count only what a readiness backend would see as an event, so that the counts are
        // comparable.
        let is_event = |completion: &&cqueue::Entry| {
            !matches!(completion.user_data() as u32, kind::SEND | kind::QUIET_SEND | kind::CANCEL)
        };
        self.job.meter.wait(self.accept_at_ns.map(|_| accept::REST), |timeout| {
            let queue = self.ring.wait(timeout)?;
            completions.reserve(queue.capacity());
            completions.extend(queue);
            Ok(Returned {
                all: completions.len(),
                events: completions.iter().filter(is_event).count(),
            })
        })
    }

    fn watch_mailbox(&mut self) -> io::Result<()> {
        let Some(mailbox) = self.job.mailbox() else { return Ok(()) };
        self.ring.push(Operation::Poll(mailbox.as_fd(), libc::POLLIN), kind::MAIL.into())
    }

    fn collect(&mut self) -> io::Result<()> {
        let mut handed = mem::take(&mut self.handed);
        self.job.mailbox().map_or(Ok(()), |mailbox| mailbox.collect(&mut handed))?;
        handed.drain(..).try_for_each(|stream| self.admit(stream))?;
        self.handed = handed;
        self.watch_mailbox()
    }

    fn admit(&mut self, stream: Stream) -> io::Result<()> {
        let slot = table::entry(&mut self.connections, stream.input().as_raw_fd() as usize);
        let connection = slot.insert(Connection::new(stream, &self.job.responder));
        connection.advance(&self.job.responder, &mut self.ring).map(drop)
    }

    fn watch_for_orders(&mut self) -> Result<(), Problem> {
        let Some(control) = self.job.control() else { return Ok(()) };
        let poll = Operation::Poll(control, libc::POLLIN);
        self.ring.push(poll, kind::ORDER.into()).cannot("watch for orders")
    }

    fn accepted(&mut self, completion: &cqueue::Entry) -> Result<(), Problem> {
        let result = completion.result();
        let mut again_ns = 0;
        if result >= 0 {
            // SAFETY: the kernel has just opened this descriptor, and tells of it only once.
            let socket = unsafe { OwnedFd::from_raw_fd(result) };
            let kept = self.job.keep(socket.into()).cannot("hand a connection over")?;
            kept.map_or(Ok(()), |stream| self.admit(stream)).cannot("submit to io_uring")?;
        } else if Refusal::of(io::Error::from_raw_os_error(-result))? == Refusal::Exhausted {
            again_ns = clock::now_ns() + accept::REST.as_nanos() as u64;
        }
        if !cqueue::more(completion.flags()) {
            self.stopped.push((completion.user_data() >> 32) as usize);
            self.accept_at_ns = Some(again_ns);
        }
        Ok(())
    }

    #[inline]
    fn transferred(&mut self, completion: cqueue::Entry) -> io::Result<()> {
        let (tag, result) = (completion.user_data(), completion.result());
        let (fd, responder) = ((tag >> 32) as usize, &mut self.job.responder);
        let connection =
            self.connections[fd].as_mut().expect("a connection outlives its operations");
        match tag as u32 {
            kind::SEND => connection.sent(responder, result),
            kind::QUIET_SEND => connection.fell_short(result),
            _ => {
                let goes_on = cqueue::more(completion.flags());
                self.buffers.consume(completion, |input| connection.read(responder, input));
                connection.received(responder, result, goes_on);
                if goes_on {
                    self.asking.push(fd);
                    return Ok(());
                }
            }
        }
        self.advance(fd)
    }

    /// Queues the replies last, so that nothing comes between a quiet send and its submission.
    #[inline]
    fn answer(&mut self, may_be_quiet: bool) -> io::Result<()> {
        for position in 0..self.asking.len() {
            let fd = self.asking[position];
            let Some(connection) = &mut self.connections[fd] else { continue };
            if !(may_be_quiet
                && connection.send_quietly(&mut self.job.responder, &mut self.ring)?)
            {
                self.advance(fd)?;
            }
        }
        self.asking.clear();
        Ok(())
    }

    #[inline]
    fn advance(&mut self, fd: usize) -> io::Result<()> {
        let slot = &mut self.connections[fd];
        if let Some(connection) = slot
            && !connection.advance(&self.job.responder, &mut self.ring)?
        {
            *slot = None;
            self.accept_at_ns = self.accept_at_ns.and(Some(0));
        }
        Ok(())
    }
}
