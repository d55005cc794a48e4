//! The state that every driver is given, and the handling of the runner's orders.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::server::Behaviour;
use hotcold_model::{Context, Problem};
use hotcold_protocol::responder::Responder;
use hotcold_sys::channel::{self, Control};
use hotcold_sys::net::{Listener, Stream};
use hotcold_sys::preemption::Preemption;
use hotcold_sys::{affinity, clock};

use crate::mailbox::Mailbox;
use crate::member::Member;
use crate::meter::Meter;
use crate::totals;

/// A callback that announces that the server is ready.
pub type Ready<'a> = Box<dyn FnOnce(Option<&mut Control>) -> Result<(), Problem> + 'a>;

/// Who tells a thread what to do.
pub enum Orders<'a> {
    Nobody,
    Runner { control: &'a mut Control, has_sqpoll: bool },
    Team(Member),
}

/// A thread's part in `handoff` sharing.
pub enum Handoff {
    None,
    Deals { mailboxes: Vec<Arc<Mailbox>>, next: usize },
    Takes(Arc<Mailbox>),
}

/// The work of one thread.
pub struct Job<'a> {
    pub behaviour: &'a Behaviour,
    /// Which thread this is, from 0.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only SQPOLL needs it"))]
    pub index: usize,
    pub responder: Responder,
    pub listeners: Vec<Arc<Listener>>,
    pub handoff: Handoff,
    pub meter: Meter,
    preemption: Preemption,
    orders: Orders<'a>,
}

impl<'a> Job<'a> {
    /// Also pins the calling thread, if it has a core.
    pub fn new(
        behaviour: &'a Behaviour,
        index: usize,
        responder: Responder,
        listeners: Vec<Arc<Listener>>,
        orders: Orders<'a>,
    ) -> Result<Self, Problem> {
        if let Some(core) = behaviour.cores.get(index) {
            affinity::pin(*core).cannot(format!("pin to core {core}"))?;
        }
        let mut meter = Meter::default();
        meter.mode.spins = behaviour.spins && matches!(orders, Orders::Nobody);
        let (handoff, preemption) = (Handoff::None, Preemption::default());
        Ok(Self { behaviour, index, responder, listeners, handoff, meter, preemption, orders })
    }

    pub fn announce(&mut self, ready: Ready<'_>) -> Result<(), Problem> {
        match &mut self.orders {
            Orders::Nobody => ready(None),
            Orders::Runner { control, .. } => ready(Some(control)),
            // If the server is to stop, the first wait will say so again.
            Orders::Team(_) => self.obey().map(drop),
        }
    }

    /// The descriptor that is readable when [`Self::obey`] has something to do.
    pub fn control(&self) -> Option<BorrowedFd<'_>> {
        match &self.orders {
            Orders::Nobody => None,
            Orders::Runner { control, .. } => Some(control.as_fd()),
            Orders::Team(member) => Some(member.as_fd()),
        }
    }

    /// Where this thread gets its connections from, if another thread accepts them.
    pub fn mailbox(&self) -> Option<&Mailbox> {
        if let Handoff::Takes(mailbox) = &self.handoff { Some(mailbox) } else { None }
    }

    /// Hands a new connection to another thread, or returns it if this thread is to serve it.
    pub fn keep(&mut self, stream: Stream) -> io::Result<Option<Stream>> {
        let Handoff::Deals { mailboxes, next } = &mut self.handoff else { return Ok(Some(stream)) };
        let turn = std::mem::replace(next, (*next + 1) % mailboxes.len());
        mailboxes[turn].post(stream).map(|()| None)
    }

    /// Call this after each turn of a connection.
    #[inline]
    pub fn post_requests(&self) {
        if let Some(board) = &self.meter.board {
            board.post_requests(self.responder.requests, self.responder.upgrades);
        }
    }

    /// Follows one order. False means that the runner is done, and the server must stop.
    pub fn obey(&mut self) -> Result<bool, Problem> {
        self.meter.found_order();
        let (control, has_sqpoll) = match &mut self.orders {
            Orders::Nobody => return Ok(true),
            Orders::Team(member) => {
                return Ok(member.attend().map(|mode| self.meter.mode = mode).is_some());
            }
            Orders::Runner { control, has_sqpoll } => (control, *has_sqpoll),
        };
        match control.order()? {
            None => return Ok(false),
            Some(Order::Count) => return control.answer(&totals::counted()).map(|()| true),
            Some(Order::Gauge) => return control.answer(&totals::gauged()).map(|()| true),
            Some(Order::Mode(mode)) => self.meter.mode = mode,
            Some(Order::Sample) => {}
            Some(order) => return Err(channel::unexpected(&order)),
        }
        let usage = Usage {
            preempted_ns: self.preemption.of_this_thread(),
            wall_ns: clock::now_ns(),
            cpu_ns: if has_sqpoll { clock::thread_cpu_ns() } else { 0 },
            requests: self.responder.requests,
            upgrades: self.responder.upgrades,
            ..self.meter.totals
        };
        control.answer(&totals::sampled(vec![usage], has_sqpoll)).map(|()| true)
    }
}
