//! Broadcast among blocking threads: the thread that gets a message writes it to every connection.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use hotcold_protocol::responder::{Responder, Session, Step};
use hotcold_sys::net::Stream;

use super::{Counter, READ_BYTES, take_step};

struct Peer {
    stream: Stream,
    session: Mutex<Session>,
}

impl Peer {
    /// Changes the session, and writes all that it then owes. Returns whether it is still open.
    fn update(
        &self,
        responder: &mut Responder,
        change: impl FnOnce(&mut Session, &mut Responder),
    ) -> io::Result<bool> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut session, responder);
        while matches!(session.step(), Step::Send | Step::ShutOutput) {
            take_step(&self.stream, &mut session, responder, &mut [])?;
        }
        Ok(session.step() == Step::Receive)
    }
}

/// All connections of the server.
#[derive(Clone, Default)]
pub struct Audience(Arc<RwLock<BTreeMap<RawFd, Arc<Peer>>>>);

impl Audience {
    /// Serves one connection until it ends.
    pub fn converse(
        &self,
        stream: Stream,
        responder: Responder,
        counter: &Counter,
    ) -> io::Result<()> {
        let (fd, session) = (stream.input().as_raw_fd(), Session::new(&responder).into());
        let peer = Arc::new(Peer { stream, session });
        let members = || self.0.write().unwrap_or_else(PoisonError::into_inner);
        members().insert(fd, peer.clone());
        let ended = self.listen_to(&peer, responder, counter);
        members().remove(&fd);
        ended
    }

    fn listen_to(
        &self,
        peer: &Peer,
        mut responder: Responder,
        counter: &Counter,
    ) -> io::Result<()> {
        let mut buffer = [0; READ_BYTES];
        loop {
            let count = match peer.stream.receive(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                received => received?,
            };
            let is_open = peer
                .update(&mut responder, |it, responder| it.receive(responder, &buffer[..count]));
            counter.take_from(&mut responder);
            if !responder.broadcast.is_empty() {
                responder.with_broadcast(|responder, frames| self.push(responder, frames));
            }
            if !is_open? {
                return Ok(());
            }
        }
    }

    /// Each write blocks until it is done, so no backlog can build up. If one fails, the peer's own
    /// thread will find that out too.
    fn push(&self, responder: &mut Responder, frames: &[u8]) {
        for peer in self.0.read().unwrap_or_else(PoisonError::into_inner).values() {
            let _ = peer.update(responder, |it, responder| _ = it.push(responder, frames));
        }
    }
}
