//! The loop that every readiness backend runs, in each of the server's threads.
//!
//! A descriptor with more work than one turn allows is re-armed, so the next wait reports it again.
//! The loop therefore needs no list of unfinished work of its own.

use std::io::ErrorKind::{AlreadyExists, NotFound};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::{io, mem};

use hotcold_model::choice::Sharing;
use hotcold_model::wire::server::Behaviour;
use hotcold_model::{Context, Problem};
use hotcold_sys::net::Stream;
use hotcold_sys::{clock, limits};

use super::broadcast::Broadcaster;
use super::connection::{Connection, TurnEnd};
use super::poller::{Event, Interest, Poller, SharedPoller, Trigger};
use super::slots::{SharedSlots, Slot, Slots};
use crate::accept::{self, Refusal};
use crate::job::{Job, Ready};
use crate::meter::Returned;
use crate::team::Loop;

/// The size of the shared read buffer, which is also the most that a connection reads in one turn.
const READ_BYTES: usize = 16 * 1024;

struct ReadinessLoop<'a, P, S> {
    job: Job<'a>,
    poller: P,
    slots: S,
    buffer: Vec<u8>,
    /// Connections that another thread has handed over.
    handed: Vec<Stream>,
    /// The listeners that are not watched, because descriptors or memory have run out.
    resting: Vec<usize>,
    rests_until_ns: Option<u64>,
    broadcaster: Broadcaster,
}

/// Serves with a poller of this thread's own.
pub fn serve<P: Poller>(job: Job<'_>, ready: Ready<'_>) -> Result<(), Problem> {
    let poller = P::open(job.behaviour)?;
    start(job, ready, poller, Vec::new())
}

/// The loop of threads that all wait on one queue.
pub fn on_one_queue<P: SharedPoller>(behaviour: &Behaviour) -> Result<Loop, Problem> {
    let (queue, slots) = (P::open_queue(behaviour)?, SharedSlots::new(limits::soft_descriptors()?));
    Ok(Arc::new(move |job, ready| {
        let poller = P::on(queue.clone(), job.behaviour);
        start(job, ready, poller, slots.clone())
    }))
}

fn start<P: Poller, S: Slots>(
    mut job: Job<'_>,
    ready: Ready<'_>,
    mut poller: P,
    mut slots: S,
) -> Result<(), Problem> {
    for (listener, number) in job.listeners.iter().zip(0..) {
        *slots.at(listener.as_fd().as_raw_fd()) = Slot::Listener(number);
        unless_done(poller.add_listener(listener.as_fd())).cannot("watch the listener")?;
    }
    for (fd, slot) in
        [(job.control(), Slot::Orders), (job.mailbox().map(AsFd::as_fd), Slot::Mailbox)]
    {
        if let Some(fd) = fd {
            *slots.at(fd.as_raw_fd()) = slot;
            unless_done(poller.add(fd, Interest::Read)).cannot("watch for orders")?;
        }
    }
    job.announce(ready)?;
    let (buffer, handed, resting) = (vec![0; READ_BYTES], Vec::new(), Vec::new());
    let (rests_until_ns, broadcaster) = Default::default();
    ReadinessLoop { job, poller, slots, buffer, handed, resting, rests_until_ns, broadcaster }.run()
}

impl<P: Poller, S: Slots> ReadinessLoop<'_, P, S> {
    fn run(&mut self) -> Result<(), Problem> {
        let mut events = Vec::with_capacity(self.job.behaviour.max_events as usize);
        loop {
            self.wait(&mut events)?;
            for &event in &events {
                match self.turn(event).cannot("watch a connection")? {
                    Slot::Listener(number) => self.accept(number as usize)?,
                    Slot::Mailbox => self.collect().cannot("take over a connection")?,
                    Slot::Orders if !self.obey()? => return Ok(()),
                    _ => self.job.post_requests(),
                }
            }
            self.broadcaster.push(&mut self.job.responder, &mut self.slots);
        }
    }

    fn wait(&mut self, events: &mut Vec<Event>) -> Result<(), Problem> {
        if self.rests_until_ns.take_if(|until_ns| *until_ns <= clock::now_ns()).is_some() {
            for listener in self.resting.drain(..).map(|number| &self.job.listeners[number]) {
                unless_done(self.poller.add_listener(listener.as_fd()))
                    .cannot("watch the listener")?;
            }
        }
        events.clear();
        // Grows with the pool, so that no burst of load allocates.
        events.reserve(self.slots.len());
        let call = |timeout| {
            self.poller.wait(events, timeout)?;
            Ok(Returned { all: events.len(), events: events.len() })
        };
        let timeout = self.broadcaster.timeout().or(self.rests_until_ns.map(|_| accept::REST));
        self.job.meter.wait(timeout, call).cannot("wait for events")
    }

    fn obey(&mut self) -> Result<bool, Problem> {
        // One edge may cover both an order and the end of input. On a shared queue, re-arming
        // first also passes the event on to the next thread.
        let rearmed = self
            .job
            .control()
            .map(|fd| rearm(&mut self.poller, fd, TurnEnd::Yielded(Interest::Read)));
        rearmed.transpose().cannot("watch for orders")?;
        self.job.obey()
    }

    fn accept(&mut self, number: usize) -> Result<(), Problem> {
        let mut outcome = TurnEnd::Yielded(Interest::Read);
        for accepted in 0..accept::PER_TURN {
            match self.job.listeners[number].accept() {
                Ok(stream) => {
                    let kept = self.job.keep(stream).cannot("hand a connection over")?;
                    kept.map_or(Ok(()), |it| self.admit(it)).cannot("watch one more connection")?;
                }
                Err(error) => match Refusal::of(error)? {
                    Refusal::Lost => {}
                    Refusal::Empty => {
                        if accepted == 0 {
                            self.job.meter.found_nothing();
                        }
                        outcome = TurnEnd::Blocked(Interest::Read);
                        break;
                    }
                    Refusal::Exhausted => return self.rest(number),
                },
            }
        }
        let (poller, listener) = (&mut self.poller, self.job.listeners[number].as_fd());
        let rearmed = match (self.job.behaviour.sharing, P::TRIGGER, &outcome) {
            // An exclusive watch cannot be modified.
            (Some(Sharing::Exclusive), Trigger::Edge, TurnEnd::Yielded(_)) => {
                poller.remove(listener, Interest::Read).and_then(|()| poller.add_listener(listener))
            }
            _ => rearm(poller, listener, outcome),
        };
        unless_done(rearmed).cannot("watch the listener")
    }

    fn rest(&mut self, number: usize) -> Result<(), Problem> {
        self.rests_until_ns = Some(clock::now_ns() + accept::REST.as_nanos() as u64);
        self.resting.push(number);
        unless_done(self.poller.remove(self.job.listeners[number].as_fd(), Interest::Read))
            .cannot("pause the listener")
    }

    fn collect(&mut self) -> io::Result<()> {
        let Some(mailbox) = self.job.mailbox() else { return Ok(()) };
        mailbox.collect(&mut self.handed)?;
        rearm(&mut self.poller, mailbox.as_fd(), TurnEnd::Blocked(Interest::Read))?;
        let mut handed = mem::take(&mut self.handed);
        handed.drain(..).try_for_each(|stream| self.admit(stream))?;
        self.handed = handed;
        Ok(())
    }

    fn admit(&mut self, stream: Stream) -> io::Result<()> {
        let input = stream.input().as_raw_fd();
        if stream.is_pipe() {
            *self.slots.at(stream.output().as_raw_fd()) = Slot::OutputOf(input);
        }
        // Take the slot first, because another thread may get the first event.
        let mut slot = self.slots.at(input);
        self.poller.add(stream.input(), Interest::Read)?;
        *slot = Slot::Connection(Connection::new(stream, &self.job.responder));
        Ok(())
    }

    /// Gives a connection its turn. If the event is not a connection's, says what it is for.
    #[inline]
    fn turn(&mut self, event: Event) -> io::Result<Slot> {
        let mut slot = self.slots.at(event.fd);
        if let Slot::OutputOf(input) = *slot {
            drop(slot);
            slot = self.slots.at(input);
        }
        let connection = match &mut *slot {
            Slot::Connection(connection) => connection,
            Slot::Listener(number) => return Ok(Slot::Listener(*number)),
            Slot::Mailbox => return Ok(Slot::Mailbox),
            Slot::Orders => return Ok(Slot::Orders),
            Slot::Vacant | Slot::OutputOf(_) => {
                self.job.meter.found_nothing();
                return Ok(Slot::Vacant);
            }
        };
        let outcome = connection.turn(&mut self.job.responder, &mut self.buffer, event.hung_up);
        let (old, watched) = (connection.interest, connection.descriptor(connection.interest));
        match outcome {
            TurnEnd::Blocked(new) | TurnEnd::Yielded(new) if new == old => {
                rearm(&mut self.poller, watched, outcome)?;
            }
            TurnEnd::Blocked(new) | TurnEnd::Yielded(new) => {
                if connection.stream.is_pipe() {
                    self.poller.remove(watched, old)?;
                    self.poller.add(connection.descriptor(new), new)?;
                } else {
                    self.poller.modify(watched, new)?;
                }
                connection.interest = new;
            }
            TurnEnd::Closed => {
                // The client may still have a copy of a pipe that it handed over.
                if !P::CLOSE_REMOVES || connection.stream.is_pipe() {
                    self.poller.remove(watched, old)?;
                }
                // Vacate both slots before closing, because another thread may reuse the numbers.
                let (output, closed) =
                    (connection.stream.output().as_raw_fd(), mem::take(&mut *slot));
                drop(slot);
                *self.slots.at(output) = Slot::Vacant;
                drop(closed);
                self.rests_until_ns = self.rests_until_ns.and(Some(0));
            }
        }
        Ok(Slot::Vacant)
    }
}

/// Re-arms a descriptor whose interest has not changed, if the poller would not otherwise report it
/// again.
#[inline]
fn rearm<P: Poller>(poller: &mut P, fd: BorrowedFd<'_>, outcome: TurnEnd) -> io::Result<()> {
    match (P::TRIGGER, outcome) {
        (Trigger::Edge | Trigger::OneShot, TurnEnd::Yielded(interest))
        | (Trigger::OneShot, TurnEnd::Blocked(interest)) => poller.modify(fd, interest),
        _ => Ok(()),
    }
}

/// On a shared queue, another thread may have added or removed a descriptor that all of them watch.
fn unless_done(change: io::Result<()>) -> io::Result<()> {
    change.or_else(|error| {
        if [AlreadyExists, NotFound].contains(&error.kind()) { Ok(()) } else { Err(error) }
    })
}
