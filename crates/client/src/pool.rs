//! The connections, and the one poller that watches them all, hot or cold.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use hotcold_model::choice::Engine;
use hotcold_model::wire::counts::PoolReport;
use hotcold_model::wire::load::{PoolSpec, Route};
use hotcold_model::{Context, Problem};
use hotcold_sys::alarm::Alarm;
use hotcold_sys::batch::Outcomes;
use hotcold_sys::clock::{LONGEST_STEP_NS, now_ns};
use hotcold_sys::net::Stream;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::batching::Batching;
use crate::layers::{Layers, Received, Stack, Stage, explanation, is_reset};
use hotcold_protocol::dialogue::Arrival;
use hotcold_protocol::dialogue::Requests;

/// The token of the descriptor that interrupts the client. A connection's token is its index.
pub const CALLER: Token = Token(usize::MAX - 1);
pub const ALARM: Token = Token(usize::MAX - 2);

/// How often a spinning client polls. Polling more often would contend with the server for the
/// poller's lock.
const POLL_INTERVAL_NS: u64 = 5_000;

#[derive(Default)]
pub struct Connection {
    pub stream: Option<Stream>,
    /// Missing on a plain HTTP connection.
    layers: Option<Box<Layers>>,
    /// The slot that holds it, while it is hot or has a heartbeat in flight.
    pub slot: Option<u32>,
    pub idle_since_ns: u64,
    opened_ns: u64,
    /// Whether the server closed it while it was cold. Only a hot slot reopens it then.
    pub lost: bool,
    watches_output: bool,
}

impl Connection {
    pub fn has_layers(&self) -> bool {
        self.layers.is_some()
    }

    pub fn stage(&self) -> Stage {
        self.layers.as_ref().map_or(Stage::Request, |it| it.stage())
    }

    /// Whether it has output that the server's kernel has not taken yet.
    pub fn has_undelivered(&self) -> bool {
        self.layers.as_ref().is_some_and(|it| it.is_stalled())
            || self.stream.as_ref().is_some_and(Stream::has_unacknowledged)
    }

    /// Whether it has layers, and their handshakes are done.
    pub fn is_established(&self) -> bool {
        self.layers.as_ref().is_some_and(|it| it.is_established())
    }
}

pub struct Pool {
    pub connections: Vec<Connection>,
    /// How many of them have a socket.
    pub open: u32,
    /// Under `reconnect`, the cold connections that have been lost and are to be opened again.
    pub dropped: Option<Vec<u32>>,
    pub report: PoolReport,
    /// The error with which the first cold connection was lost.
    pub cold_error: Option<io::Error>,
    /// Successful replies, measured or not.
    pub good_replies: u64,
    /// The longest that a message or a script's request has waited for its reply.
    pub longest_reply_ns: u64,
    /// How many broadcasts have been sent.
    pub broadcasts: u32,
    /// Where the heartbeats go on in the next slice.
    pub next_heartbeat: usize,
    pub holds_cold: bool,
    pub stack: Stack,
    routes: Vec<Route>,
    poll: Poll,
    alarm: Alarm,
    /// Present under the `uring` engine.
    batching: Option<Batching>,
}

impl Pool {
    /// A pool in which nothing is connected yet.
    pub fn new(spec: &PoolSpec, stack: Stack, caller: BorrowedFd<'_>) -> io::Result<Self> {
        let (poll, alarm) = (Poll::new()?, Alarm::new()?);
        for (descriptor, token) in
            [(caller, CALLER)].into_iter().chain(alarm.descriptor().map(|timer| (timer, ALARM)))
        {
            poll.registry().register(
                &mut SourceFd(&descriptor.as_raw_fd()),
                token,
                Interest::READABLE,
            )?;
        }
        let connections = (0..spec.connections).map(|_| Connection::default()).collect();
        Ok(Self {
            connections,
            report: PoolReport {
                pushed: (spec.speech.is_websocket() || spec.speech.streams() > 0).then_some(0),
                has_messages: spec.speech.messages().is_some(),
                ..Default::default()
            },
            open: 0,
            dropped: None,
            cold_error: None,
            good_replies: 0,
            longest_reply_ns: 0,
            broadcasts: 0,
            next_heartbeat: 0,
            holds_cold: spec.holds_cold,
            stack,
            routes: spec.routes.clone(),
            poll,
            alarm,
            batching: None,
        })
    }

    pub fn use_engine(&mut self, engine: Engine) -> Result<(), Problem> {
        match engine {
            Engine::Uring if self.batching.is_none() => self.batching = Some(Batching::new()?),
            Engine::Uring => (),
            Engine::Poller => self.batching = None,
        }
        Ok(())
    }

    /// Whether a connection's requests can go into a batch. Layers write by themselves.
    #[inline]
    pub fn can_batch(&self, index: u32) -> bool {
        let connection = &self.connections[index as usize];
        self.batching.is_some() && connection.stream.is_some() && !connection.has_layers()
    }

    /// One write on each of these connections, all of which [`Self::can_batch`].
    #[inline]
    pub fn send_batch<'a>(
        &'a mut self,
        writes: impl Iterator<Item = (u32, &'a [u8])>,
    ) -> io::Result<Outcomes> {
        let batching = self.batching.as_mut().expect("the engine batches");
        let stream =
            |index: u32| self.connections[index as usize].stream.as_ref().expect("it is open");
        batching.batch.send(writes.map(|(index, bytes)| (stream(index), bytes)))
    }

    /// If the engine batches, makes the next read of each of these connections now.
    #[inline]
    pub fn read_ahead(&mut self, ready: impl Iterator<Item = u32>) -> io::Result<()> {
        let open =
            |index: u32| Some((index, self.connections.get(index as usize)?.stream.as_ref()?));
        self.batching.as_mut().map_or(Ok(()), |it| it.read_ahead(ready.filter_map(open)))
    }

    /// Sleeps until there are events, or until `deadline_ns`.
    pub fn wait(
        &mut self,
        events: &mut Events,
        now_ns: u64,
        deadline_ns: u64,
    ) -> Result<(), Problem> {
        let timeout = self.alarm.timeout(now_ns, deadline_ns).cannot("set a timer")?;
        self.poll(events, timeout)
    }

    /// Like [`Self::wait`], but polls instead of sleeping. Returns the CPU time spent on empty
    /// polls.
    pub fn spin(
        &mut self,
        events: &mut Events,
        mut moment_ns: u64,
        deadline_ns: u64,
    ) -> Result<u64, Problem> {
        let mut spun_ns = 0;
        loop {
            self.poll(events, Some(Duration::ZERO))?;
            if !events.is_empty() || moment_ns >= deadline_ns {
                return Ok(spun_ns);
            }
            let until_ns = deadline_ns.min(moment_ns + POLL_INTERVAL_NS);
            // No pause instruction here: a hypervisor may deschedule a CPU that executes many.
            while moment_ns < until_ns {
                let earlier_ns = std::mem::replace(&mut moment_ns, now_ns());
                spun_ns += (moment_ns - earlier_ns).min(LONGEST_STEP_NS);
            }
        }
    }

    pub fn poll(&mut self, events: &mut Events, timeout: Option<Duration>) -> Result<(), Problem> {
        match self.poll.poll(events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            result => result.cannot("wait for events"),
        }
    }

    pub fn connect(&mut self, index: u32) -> io::Result<()> {
        let stream = Stream::connect(&self.routes[index as usize % self.routes.len()])?;
        let token = Token(index as usize);
        self.poll.registry().register(
            &mut SourceFd(&stream.input().as_raw_fd()),
            token,
            Interest::READABLE,
        )?;
        let connection = &mut self.connections[index as usize];
        (connection.layers, connection.opened_ns) = (self.stack.connect(index)?, now_ns());
        self.open += u32::from(connection.stream.is_none());
        (connection.stream, connection.lost, connection.watches_output) =
            (Some(stream), false, false);
        Ok(())
    }

    /// One write of this batch, or `None` if the connection is closed.
    #[inline]
    pub fn send(
        &mut self,
        index: u32,
        requests: &Requests,
        batch: Range<usize>,
    ) -> Option<io::Result<usize>> {
        let Connection { stream, layers, .. } = &mut self.connections[index as usize];
        Some(match layers {
            None => stream.as_ref()?.send(requests.bytes(batch)),
            Some(layers) => layers.send(&mut self.stack, stream.as_ref()?, requests, batch),
        })
    }

    /// One read. A closed connection has nothing to read.
    #[inline(always)]
    pub fn receive(&mut self, index: u32, buffer: &mut [u8]) -> io::Result<Received> {
        let Connection { stream: Some(stream), layers, .. } = &mut self.connections[index as usize]
        else {
            return Err(io::ErrorKind::WouldBlock.into());
        };
        if layers.is_none() && self.batching.is_none() {
            return Received::from(stream, buffer);
        }
        let mut read = |buffer: &mut [u8]| match &mut self.batching {
            Some(batching) => batching.take(index, stream, buffer),
            None => Received::from(stream, buffer),
        };
        match layers {
            None => read(buffer),
            Some(layers) => layers.receive(&mut self.stack, stream, read, buffer),
        }
    }

    /// Why the step of a script that is under way has failed, after a timeout or else an error.
    #[cold]
    pub fn complaint(
        &self,
        index: u32,
        has_timed_out: bool,
        error: Option<&io::Error>,
    ) -> Option<Problem> {
        let (step, heard) =
            self.connections[index as usize].layers.as_ref()?.complaint(&self.stack)?;
        let what = match error {
            _ if has_timed_out => format!("{step} timed out"),
            Some(error) if let Some(known) = explanation(error) => {
                format!("in {step}, {}", known.cause)
            }
            Some(error) if !is_reset(error) => return None,
            _ => format!("the server closed the connection in {step}"),
        };
        let cause = format!("{what}, after the server had sent {heard}");
        Some(Problem::new(
            cause,
            "check the login, whether this port speaks TLS, and the script's line ends: `\\n` works only in double quotes",
        ))
    }

    /// The next thing that a dialogue's input holds.
    #[inline]
    pub fn read_arrival(
        &mut self,
        index: u32,
        input: &mut &[u8],
        now_ns: u64,
    ) -> io::Result<Option<Arrival>> {
        let Connection { stream: Some(stream), layers: Some(layers), .. } =
            &mut self.connections[index as usize]
        else {
            return Ok(None);
        };
        layers.read(&mut self.stack, stream, input, now_ns)
    }

    /// Sends a close frame. Returns false unless this is an open WebSocket.
    pub fn send_close(&mut self, index: u32) -> bool {
        let Connection { stream, layers, .. } = &mut self.connections[index as usize];
        layers
            .as_mut()
            .zip(stream.as_ref())
            .is_some_and(|(layers, stream)| layers.send_close(&mut self.stack, stream))
    }

    /// Closing the descriptors also takes them out of the poller.
    pub fn close(&mut self, index: u32) {
        let connection = &mut self.connections[index as usize];
        self.open -= u32::from(connection.stream.is_some());
        (connection.stream, connection.layers) = (None, None);
        self.batching.iter_mut().for_each(|it| _ = it.forget(index));
    }

    /// Closes a cold connection that did not answer, and counts it.
    pub fn give_up(&mut self, index: u32) {
        self.close(index);
        if let Some(dropped) = &mut self.dropped {
            return dropped.push(index);
        }
        self.connections[index as usize].lost = true;
        self.report.cold_lost += 1;
    }

    /// Closes a connection that has ended outside a slot. It counts only if it had to stay open.
    pub fn drop_cold(&mut self, index: u32, now_ns: u64) {
        if self.holds_cold { self.lose(index, now_ns) } else { self.close(index) }
    }

    /// Closes a cold connection that the server has ended, and counts it.
    pub fn lose(&mut self, index: u32, now_ns: u64) {
        self.give_up(index);
        let Connection { idle_since_ns, opened_ns, .. } = self.connections[index as usize];
        let since = |moment_ns: u64| Duration::from_nanos(now_ns.saturating_sub(moment_ns));
        self.report.first_lost_after.get_or_insert(since(idle_since_ns));
        self.report.first_lost_at_age.get_or_insert(since(opened_ns));
    }

    /// Call this after reading a connection that may have layers, which write by themselves.
    #[inline(always)]
    pub fn watch_layers(&mut self, index: u32, is_drained: bool) -> io::Result<()> {
        if self.connections[index as usize].has_layers() {
            self.watch_output(index, false)?;
        }
        if is_drained { Ok(()) } else { self.rearm(index) }
    }

    /// Turns the watch for writability on or off. It is wanted only while a write is stalled, which
    /// layers know for themselves.
    #[inline(always)]
    pub fn watch_output(&mut self, index: u32, has_unsent: bool) -> io::Result<()> {
        let connection = &mut self.connections[index as usize];
        let wanted = connection.layers.as_ref().map_or(has_unsent, |it| it.is_stalled());
        if connection.watches_output == wanted { Ok(()) } else { self.switch_output(index, wanted) }
    }

    #[cold]
    fn switch_output(&mut self, index: u32, wanted: bool) -> io::Result<()> {
        let connection = &mut self.connections[index as usize];
        connection.watches_output = wanted;
        match &connection.stream {
            Some(pipes) if pipes.is_pipe() => {
                let (registry, output) = (self.poll.registry(), pipes.output().as_raw_fd());
                match wanted {
                    true => registry.register(
                        &mut SourceFd(&output),
                        Token(index as usize),
                        Interest::WRITABLE,
                    ),
                    false => registry.deregister(&mut SourceFd(&output)),
                }
            }
            _ => self.rearm(index),
        }
    }

    /// Has the poller report the connection again if it is still ready.
    pub fn rearm(&mut self, index: u32) -> io::Result<()> {
        let connection = &self.connections[index as usize];
        let Some(stream) = &connection.stream else { return Ok(()) };
        let both = connection.watches_output && !stream.is_pipe();
        let interest =
            if both { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        self.poll.registry().reregister(
            &mut SourceFd(&stream.input().as_raw_fd()),
            Token(index as usize),
            interest,
        )
    }
}
