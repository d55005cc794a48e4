//! The server's side of both protocols. Every driver runs this same code, so any difference between two
//! backends comes from their event mechanisms.

mod http;
mod session;
mod websocket;

use hotcold_model::choice::Delivery;
use hotcold_model::wire::server::Behaviour;

use self::http::Replies;
pub use self::session::{Session, Step};
use self::websocket::Spares;

/// What the connections of one thread share.
#[derive(Clone)]
pub struct Responder {
    /// Never freed, because the kernel or another thread may be sending from it until the process
    /// exits.
    replies: &'static Replies,
    work_ns: u64,
    spin: fn(u64),
    /// Present if the server speaks WebSocket.
    pub delivery: Option<Delivery>,
    spares: Spares,
    /// The frames that the driver still has to push to every connection.
    pub broadcast: Vec<u8>,
    /// The requests that have been given a 200, or the messages.
    pub requests: u64,
    /// The WebSockets that have been opened.
    pub upgrades: u64,
}

impl Responder {
    /// Prepares the replies that this behaviour needs. `spin` uses so many nanoseconds of CPU time.
    pub fn new(behaviour: &Behaviour, spin: fn(u64)) -> Self {
        Self {
            replies: Box::leak(Box::new(Replies::new(behaviour.response_bytes as usize))),
            work_ns: behaviour.work.as_nanos() as u64,
            spin,
            delivery: behaviour.delivery,
            spares: Spares::default(),
            broadcast: Vec::new(),
            requests: 0,
            upgrades: 0,
        }
    }

    /// Gives [`Self::broadcast`] to `push`, and empties it.
    pub fn with_broadcast<T>(&mut self, push: impl FnOnce(&mut Self, &[u8]) -> T) -> T {
        let mut frames = std::mem::take(&mut self.broadcast);
        let outcome = push(self, &frames);
        frames.clear();
        self.broadcast = frames;
        outcome
    }

    /// Counts a request, and spins to simulate the work that a real server does to answer it.
    #[inline]
    fn work(&mut self) {
        self.requests += 1;
        if self.work_ns > 0 {
            (self.spin)(self.work_ns);
        }
    }
}
