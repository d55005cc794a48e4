//! The loop that every readiness backend runs.
//!
//! A descriptor with more work than one turn allows is re-armed, so the next wait reports it again.
//! The loop therefore needs no list of unfinished work of its own.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use hotcold_model::{Context, Problem};
use hotcold_sys::clock;
use hotcold_sys::net::{Listener, Stream};

use super::connection::{Connection, TurnEnd};
use super::poller::{Event, Interest, Poller, Trigger};
use crate::accept::{self, Refusal};
use crate::job::{Job, Ready};
use crate::table;

/// The size of the shared read buffer, which is also the most that a connection reads in one turn.
const READ_BYTES: usize = 16 * 1024;

/// What a descriptor is used for. A connection is stored under its input descriptor.
#[derive(Default)]
enum Slot {
    #[default]
    Vacant,
    Connection(Connection),
    OutputOf(RawFd),
    Listener(u32),
}

struct Driver<'a, P> {
    job: Job<'a>,
    poller: P,
    slots: Vec<Slot>,
    buffer: Vec<u8>,
    /// Set while the listeners are not watched, because descriptors or memory have run out.
    rests_until_ns: Option<u64>,
}

pub fn serve<P: Poller>(mut job: Job<'_>, ready: Ready<'_>) -> Result<(), Problem> {
    let mut poller = P::open()?;
    let mut slots = Vec::new();
    for (listener, number) in job.listeners.iter().zip(0..) {
        poller.add(listener.as_fd(), Interest::Read).cannot("watch the listener")?;
        *table::entry(&mut slots, listener.as_fd().as_raw_fd() as usize) = Slot::Listener(number);
    }
    if let Some(control) = job.control() {
        poller.add(control, Interest::Read).cannot("watch for orders")?;
    }
    job.announce(ready)?;
    let buffer = vec![0; READ_BYTES];
    Driver { job, poller, slots, buffer, rests_until_ns: None }.run()
}

impl<P: Poller> Driver<'_, P> {
    fn run(&mut self) -> Result<(), Problem> {
        let control = self.job.control().map(|fd| fd.as_raw_fd());
        let mut events = Vec::new();
        loop {
            self.wait(&mut events)?;
            for &event in &events {
                if let Some(&Slot::Listener(number)) = self.slots.get(event.fd as usize) {
                    self.accept(number as usize)?;
                } else if Some(event.fd) != control {
                    self.turn(event).cannot("watch a connection")?;
                } else if !self.job.obey()? {
                    return Ok(());
                } else if let Some(control) = self.job.control() {
                    // Re-arm, because one edge may have covered both the order and the end of
                    // input.
                    rearm(&mut self.poller, control, TurnEnd::Yielded(Interest::Read))
                        .cannot("watch for orders")?;
                }
            }
        }
    }

    fn wait(&mut self, events: &mut Vec<Event>) -> Result<(), Problem> {
        if self.rests_until_ns.take_if(|until_ns| *until_ns <= clock::now_ns()).is_some() {
            for listener in &self.job.listeners {
                self.poller.add(listener.as_fd(), Interest::Read).cannot("watch the listener")?;
            }
        }
        events.clear();
        // Grows with the pool, so that no burst of load allocates.
        events.reserve(self.slots.len() + 2);
        let began_ns = clock::now_ns();
        let waited = self.poller.wait(events, self.rests_until_ns.map(|_| accept::REST));
        self.job.count_wait(began_ns, events.len());
        match waited {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            waited => waited.cannot("wait for events"),
        }
    }

    fn accept(&mut self, number: usize) -> Result<(), Problem> {
        if self.rests_until_ns.is_some() {
            return Ok(());
        }
        let mut outcome = TurnEnd::Yielded(Interest::Read);
        for _ in 0..accept::PER_TURN {
            match self.job.listeners[number].accept() {
                Ok(stream) => self.admit(stream).cannot("watch one more connection")?,
                Err(error) => match Refusal::of(error)? {
                    Refusal::Lost => {}
                    Refusal::Empty => {
                        outcome = TurnEnd::Blocked(Interest::Read);
                        break;
                    }
                    Refusal::Exhausted => return self.rest(),
                },
            }
        }
        rearm(&mut self.poller, self.job.listeners[number].as_fd(), outcome)
            .cannot("watch the listener")
    }

    fn rest(&mut self) -> Result<(), Problem> {
        self.rests_until_ns = Some(clock::now_ns() + accept::REST.as_nanos() as u64);
        let pause = |listener: &Listener| self.poller.remove(listener.as_fd(), Interest::Read);
        self.job.listeners.iter().try_for_each(pause).cannot("pause the listener")
    }

    fn admit(&mut self, stream: Stream) -> io::Result<()> {
        self.poller.add(stream.input(), Interest::Read)?;
        let (input, output) = (stream.input().as_raw_fd(), stream.output().as_raw_fd());
        *table::entry(&mut self.slots, output as usize) = Slot::OutputOf(input);
        *table::entry(&mut self.slots, input as usize) = Slot::Connection(Connection::new(stream));
        Ok(())
    }

    #[inline]
    fn turn(&mut self, event: Event) -> io::Result<()> {
        let input = match self.slots.get(event.fd as usize) {
            Some(Slot::OutputOf(input)) => *input as usize,
            _ => event.fd as usize,
        };
        let Some(Slot::Connection(connection)) = self.slots.get_mut(input) else { return Ok(()) };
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
                let output = connection.stream.output().as_raw_fd() as usize;
                self.slots[output] = Slot::Vacant;
                self.slots[input] = Slot::Vacant;
                self.rests_until_ns = self.rests_until_ns.and(Some(0));
            }
        }
        Ok(())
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
