//! A blocking thread for each connection: the model that event loops replaced.

mod broadcast;

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem, thread};

use hotcold_model::choice::Delivery;
use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::{Context, Problem};
use hotcold_protocol::responder::{Responder, Session, Step};
use hotcold_sys::net::Stream;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use self::broadcast::Audience;
use crate::accept::{self, Refusal};
use crate::job::{Job, Ready};

const STACK_BYTES: usize = 64 * 1024;

/// Each thread has its own read buffer, on its stack.
const READ_BYTES: usize = 4096;

/// The number of request counters, which are handed to threads round-robin. Two running threads
/// then seldom share a counter, and a sample need not visit every thread.
const COUNTERS: usize = 256;

/// Requests answered and WebSockets opened, on a cache line of their own.
#[derive(Default)]
#[repr(align(128))]
struct Counter {
    requests: AtomicU64,
    upgrades: AtomicU64,
}

impl Counter {
    fn take_from(&self, responder: &mut Responder) {
        for (total, own) in
            [(&self.requests, &mut responder.requests), (&self.upgrades, &mut responder.upgrades)]
        {
            if *own > 0 {
                total.fetch_add(mem::take(own), Relaxed);
            }
        }
    }
}

pub fn check() -> Result<ProgramInfo, Problem> {
    spawn(|| {}).map(|()| ProgramInfo::default())
}

pub fn serve(mut job: Job<'_>, ready: Ready<'_>) -> Result<(), Problem> {
    let counters: Vec<Arc<Counter>> = (0..COUNTERS).map(|_| Arc::default()).collect();
    let mut turns = counters.iter().cycle();
    let mut rests = false;
    let audience = (job.behaviour.delivery == Some(Delivery::Broadcast)).then(Audience::default);
    job.announce(ready)?;
    loop {
        if wait(&job, rests).cannot("wait for connections")? {
            job.responder.requests = counters.iter().map(|it| it.requests.load(Relaxed)).sum();
            job.responder.upgrades = counters.iter().map(|it| it.upgrades.load(Relaxed)).sum();
            if !job.obey()? {
                return Ok(());
            }
        }
        rests = false;
        for listener in &job.listeners {
            for counter in turns.by_ref().take(accept::PER_TURN) {
                match listener.accept().map_err(Refusal::of) {
                    Ok(stream) => {
                        let (mut responder, counter) = (job.responder.clone(), Arc::clone(counter));
                        (responder.requests, responder.upgrades) = (0, 0);
                        let audience = audience.clone();
                        // An error is the peer's doing, and ends only its connection.
                        spawn(move || {
                            _ = stream.set_blocking().and_then(|()| match audience {
                                Some(audience) => audience.converse(stream, responder, &counter),
                                None => converse(&stream, responder, &counter),
                            })
                        })?;
                    }
                    Err(refusal) => {
                        rests |= refusal? == Refusal::Exhausted;
                        break;
                    }
                }
            }
        }
    }
}

/// Waits for a connection or an order. With `rests`, it ignores the listeners and waits only for a
/// short time. Returns whether an order came.
fn wait(job: &Job<'_>, rests: bool) -> io::Result<bool> {
    let listeners = job.listeners.iter().filter(|_| !rests).map(|listener| listener.as_fd());
    let watched = job.control().into_iter().chain(listeners);
    let mut entries: Vec<PollFd<'_>> =
        watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let rest = PollTimeout::try_from(accept::REST).map_err(io::Error::other)?;
    match poll(&mut entries, if rests { rest } else { PollTimeout::NONE }) {
        Ok(_) => Ok(job.control().is_some() && entries[0].any() != Some(false)),
        Err(Errno::EINTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn spawn(task: impl FnOnce() + Send + 'static) -> Result<(), Problem> {
    thread::Builder::new().stack_size(STACK_BYTES).spawn(task).map(drop).cannot_with_remedy(
        "start a thread for a connection",
        "use fewer connections, or raise the limit on threads: `ulimit -u`, or a container's pids.max",
    )
}

fn converse(stream: &Stream, mut responder: Responder, counter: &Counter) -> io::Result<()> {
    let (mut session, mut buffer) = (Session::new(&responder), [0; READ_BYTES]);
    while session.step() != Step::Close {
        let done = take_step(stream, &mut session, &mut responder, &mut buffer);
        counter.take_from(&mut responder);
        done?;
    }
    Ok(())
}

#[inline]
fn take_step(
    stream: &Stream,
    session: &mut Session,
    responder: &mut Responder,
    buffer: &mut [u8],
) -> io::Result<()> {
    let done = match session.step() {
        Step::Receive => stream.receive(buffer).map(|it| session.receive(responder, &buffer[..it])),
        Step::Send => stream.send(session.output(responder)).map(|it| session.sent(responder, it)),
        Step::ShutOutput => stream.shut_output().map(|()| session.output_shut()),
        Step::Close => Ok(()),
    };
    done.or_else(
        |error| if error.kind() == io::ErrorKind::Interrupted { Ok(()) } else { Err(error) },
    )
}
