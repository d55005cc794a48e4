//! HTTP/1.0 and 1.1 as RFC 9112 has them, with no I/O. Every driver runs this same code, so a
//! difference between two backends is their mechanisms' alone.

mod reply;
mod request;
mod session;
#[cfg(test)]
mod tests;

use hotcold_model::wire::server::Behaviour;
use hotcold_sys::clock;

use self::reply::Replies;
pub use self::session::{Session, Step};

/// What the connections of one thread share.
#[derive(Clone)]
pub struct Responder {
    /// Never freed, because the kernel or another thread may be sending from it to the last.
    replies: &'static Replies,
    work_ns: u64,
    /// The requests that have been given a 200.
    pub requests: u64,
}

impl Responder {
    pub fn new(behaviour: &Behaviour) -> Self {
        Self {
            replies: Box::leak(Box::new(Replies::new(behaviour.response_bytes as usize))),
            work_ns: behaviour.work.as_nanos() as u64,
            requests: 0,
        }
    }

    /// Stands for what a real server does to answer one request.
    #[inline]
    fn work(&mut self) {
        self.requests += 1;
        if self.work_ns > 0 {
            let (mut spun_ns, mut last_ns) = (0, clock::now_ns());
            // No pause instruction: a hypervisor takes a run of them as its cue to deschedule.
            while spun_ns < self.work_ns {
                let now_ns = clock::now_ns();
                // Without the cap, threads that take turns would all spin at once.
                spun_ns += (now_ns - last_ns).min(clock::LONGEST_STEP_NS);
                last_ns = now_ns;
            }
        }
    }
}
