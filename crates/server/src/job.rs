//! The state that every driver is given, and the handling of the runner's orders.

use std::os::fd::{AsFd, BorrowedFd};

use hotcold_model::Problem;
use hotcold_model::wire::counters::ServerCounts;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_sys::channel::{self, Control};
use hotcold_sys::net::Listener;
use hotcold_sys::{clock, host, switches};

use crate::responder::Responder;

/// A callback that announces that the server is ready.
pub type Ready<'a> = Box<dyn FnOnce(Option<&mut Control>) -> Result<(), Problem> + 'a>;

pub struct Job<'a> {
    pub responder: Responder,
    pub listeners: Vec<Listener>,
    control: Option<&'a mut Control>,
    waited: Usage,
}

impl<'a> Job<'a> {
    pub fn new(
        responder: Responder,
        listeners: Vec<Listener>,
        control: Option<&'a mut Control>,
    ) -> Self {
        Self { responder, listeners, control, waited: Usage::default() }
    }

    pub fn announce(&mut self, ready: Ready<'_>) -> Result<(), Problem> {
        ready(self.control.as_deref_mut())
    }

    /// The descriptor that is readable when [`Self::obey`] has something to do.
    pub fn control(&self) -> Option<BorrowedFd<'_>> {
        self.control.as_deref().map(AsFd::as_fd)
    }

    /// Counts a wait that has just returned.
    #[inline]
    pub fn count_wait(&mut self, began_ns: u64, events: usize) {
        self.waited.wait_ns += clock::now_ns() - began_ns;
        self.waited.waits += 1;
        self.waited.events += events as u64;
    }

    /// Follows one order. False means that the runner is done, and the server must stop.
    pub fn obey(&mut self) -> Result<bool, Problem> {
        let Some(control) = &mut self.control else { return Ok(true) };
        match control.order()? {
            None => Ok(false),
            Some(Order::Sample) => {
                let usage = Usage {
                    wall_ns: clock::now_ns(),
                    cpu_ns: clock::cpu_ns(),
                    requests: self.responder.requests,
                    ..self.waited
                };
                control.answer(&Answer::Usage(usage)).map(|()| true)
            }
            Some(Order::Count) => {
                let (switches, segments) = (switches::of_this_process(), host::tcp_segments());
                let counts = ServerCounts { switches, segments, supervisor_cpu_ns: 0 };
                control.answer(&Answer::Counted(counts)).map(|()| true)
            }
            Some(order) => Err(channel::unexpected(&order)),
        }
    }
}
