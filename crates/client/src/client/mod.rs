//! The steps of a measurement: open and verify, settle, measure, drain, verify again.

mod closing;
mod diagnosis;
mod slice;
mod storm;
mod streams;
mod verification;

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use hotcold_model::choice::{Delivery, Engine};
use hotcold_model::wire::counters::Traffic;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::{Load, PoolSpec, SPARE_DESCRIPTORS};
use hotcold_model::wire::message::Answer;
use hotcold_model::wire::protocol::Negotiated;
use hotcold_model::{Context, Problem};
use hotcold_sys::clock::{now_ns, thread_cpu_ns};
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::lock_step::Filler;
use hotcold_sys::preemption::Preemption;
use mio::Events;

use crate::driver::{Driver, Job, arrivals, http};
use crate::heartbeats::Heartbeats;
use crate::layers::{READ_BYTES, Stack};
use crate::ledger::Ledger;
use crate::pool::{ALARM, CALLER, Pool};
use crate::schedule::Schedule;
use crate::steps::Steps;
use hotcold_protocol::dialogue::Requests;
use hotcold_protocol::http::Heads;

/// The longest interval between two checks for overdue requests.
const TICK: Duration = Duration::from_millis(50);
/// The same while a client reopens connections. It then tries a server that is away this often.
const REOPENING_TICK: Duration = Duration::from_millis(10);

/// How many replies are read before the next requests are sent together. If requests went out one
/// at a time, a fast server would fall asleep after each. The cost of waking it would then make the
/// client the bottleneck.
const BURST: usize = hotcold_sys::batch::MOST;

const PULSE_NS: u64 = 500_000_000;

/// A pool of connections, and the loads that run on it.
///
/// Each step ends early when the caller's descriptor becomes readable; see
/// [`Self::is_interrupted`].
pub struct Client {
    spec: PoolSpec,
    pool: Pool,
    events: Events,
    buffer: Box<[u8]>,
    running: Option<Driver>,
    /// The id of the load that was started last.
    current: usize,
    paused: HashMap<usize, Job>,
    /// Whether that load wants the client to poll instead of sleeping.
    spins: bool,
    waiting: Usage,
    filler: Option<Filler>,
    /// The reading at the end of settling. Earlier, the stack still sends the delayed
    /// acknowledgements of another rig.
    traffic: Option<Traffic>,
    preemption: Preemption,
    /// Its total when the latest load had settled.
    preempted_ns: u64,
    is_opening: bool,
    /// The connections from this index on get nothing but replies to HTTP requests.
    first_http: u32,
    /// Whether a ping proves a connection to be alive. If not, a request does.
    pings: bool,
    interrupted: bool,
    outlet: Box<dyn FnMut(&Answer)>,
    /// Present while a window with a timeline is open.
    steps: Option<Steps>,
    /// When the running load has its storm, counted from the opening of a window.
    storm: Option<Duration>,
    next_tick_ns: u64,
}

impl Client {
    /// Opens the pool, and verifies each connection by a request. During any long order, `outlet` gets
    /// a sign of life twice a second. It also gets the steps of a timeline.
    pub fn open(
        spec: PoolSpec,
        caller: BorrowedFd<'_>,
        outlet: impl FnMut(&Answer) + 'static,
    ) -> Result<Self, Problem> {
        let each = spec.routes[0].to.transport().descriptors();
        reserve_descriptors(u64::from(spec.connections) * each + SPARE_DESCRIPTORS)?;
        let mut client = Self {
            pool: Pool::new(&spec, Stack::new(&spec)?, caller)
                .cannot("make the client's poller")?,
            pings: spec.speech.pings(),
            first_http: if spec.speech.is_http() { spec.speech.streams() } else { u32::MAX },
            spec,
            events: Events::with_capacity(1024),
            buffer: vec![0; READ_BYTES].into(),
            running: None,
            current: 0,
            paused: HashMap::new(),
            spins: false,
            waiting: Usage::default(),
            filler: None,
            traffic: None,
            preemption: Preemption::default(),
            preempted_ns: 0,
            is_opening: true,
            interrupted: false,
            outlet: Box::new(outlet),
            steps: None,
            storm: None,
            next_tick_ns: 0,
        };

        client.take_faster_engine();
        client.open_streams()?;
        let verification = client.open_each()?;
        client.is_opening = false;
        // The batch's buffers would be weighed as part of the pool.
        client.pool.use_engine(Engine::Poller)?;
        if !client.interrupted {
            client.check_opened(verification)?;
        }
        Ok(client)
    }

    /// What the first TLS handshake agreed on.
    pub fn negotiated(&self) -> Option<Negotiated> {
        self.pool.stack.negotiated.clone()
    }

    /// Whether the caller's descriptor has become readable. That interrupts every step.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    /// Watches the pool and keeps any load running, until the caller's descriptor is readable.
    pub fn idle(&mut self) -> Result<(), Problem> {
        let pauses = self.pauses();
        self.run(u64::MAX, false, |_| false)?;
        // Ignore pauses between orders: a supervisor may be using the server's core to read its CPU
        // time.
        self.with_job(|job| {
            job.ledger.window.pauses = pauses;
            job.ledger.window.skip_silence(now_ns());
        });
        self.interrupted = false;
        Ok(())
    }

    /// Makes the following steps end at once.
    pub fn interrupt(&mut self) {
        self.interrupted = true;
    }

    /// This client's totals so far.
    pub fn usage(&self) -> Usage {
        let filled_ns = self.filler.as_ref().map_or(0, Filler::spun_ns);
        Usage {
            cpu_ns: thread_cpu_ns() + filled_ns,
            spin_ns: self.waiting.spin_ns + filled_ns,
            wall_ns: now_ns(),
            requests: self.pool.good_replies,
            ..self.waiting
        }
    }

    fn timeout_ns(&self) -> u64 {
        self.spec.timeout.as_nanos() as u64
    }

    /// A job whose requests only prove that their connections are alive.
    fn proving_job(&self, schedule: Schedule) -> Job {
        let speech = &self.spec.speech;
        let proof = Requests::heartbeat(speech, self.pings);
        let check = || match proof.is_one_way {
            true => Requests::hot(speech, 1),
            false => Requests::heartbeat(speech, self.pings),
        };
        Job {
            used: vec![0; schedule.slots()],
            heads: Heads::new(speech.request.method == "HEAD", speech.statuses),
            ledger: Ledger::new(schedule.slots(), self.timeout_ns()),
            schedule,
            requests: check(),
            check: check(),
            heartbeats: None,
            proof,
            is_broadcast: false,
            is_stamped: false,
            pipeline: 1,
            requests_per_connection: None,
        }
    }

    fn job_for(&self, load: &Load) -> Job {
        let PoolSpec { connections, ref speech, .. } = self.spec;
        let broadcast = speech.messages().filter(|it| it.delivery == Delivery::Broadcast);
        let mut job = Job {
            requests: Requests::hot(speech, load.pipeline),
            heartbeats: (load.heartbeat.filter(|_| connections > 0))
                .map(|period| Heartbeats::new(period, connections, load.phase)),
            is_broadcast: broadcast.is_some(),
            is_stamped: broadcast.is_some_and(|it| it.content.is_none()),
            pipeline: load.pipeline,
            requests_per_connection: load.requests_per_connection,
            ..self.proving_job(Schedule::new(load, connections))
        };
        job.ledger.also_count(job.heartbeats.is_some(), job.is_broadcast);
        if load.reconnects {
            job.ledger.outlast_outages();
        }
        job
    }

    fn with_job(&mut self, action: impl FnOnce(&mut Job)) {
        if let Some(driver) = &mut self.running {
            action(&mut driver.job);
        }
    }

    /// Runs the event loop until the goal is reached, the deadline passes, or the caller
    /// interrupts.
    fn run(
        &mut self,
        deadline_ns: u64,
        pulses: bool,
        goal: impl Fn(&Driver) -> bool,
    ) -> Result<(), Problem> {
        let mut next_pulse_ns = if pulses { now_ns() + PULSE_NS } else { u64::MAX };
        let mut expected_ns = now_ns();
        loop {
            let mut wake_ns = deadline_ns.min(next_pulse_ns);
            if let Some(driver) = &mut self.running {
                let moment_ns = now_ns();
                driver.expect(&mut expected_ns, moment_ns);
                if moment_ns >= self.next_tick_ns {
                    driver.tick(&mut self.pool, moment_ns);
                    let tick = if driver.reopening.is_some() { REOPENING_TICK } else { TICK };
                    self.next_tick_ns =
                        moment_ns + tick.min(self.spec.timeout / 4).as_nanos() as u64;
                }
                if let Some(steps) = &mut self.steps {
                    if moment_ns >= steps.due_ns {
                        let counts =
                            steps.end(&driver.job.ledger, driver.open(&self.pool), moment_ns);
                        (self.outlet)(&Answer::Step(counts));
                    }
                    wake_ns = wake_ns.min(steps.due_ns);
                }
                if goal(driver) {
                    return Ok(());
                }
                driver.retry(&mut self.pool)?;
                driver.dispatch(&mut self.pool, now_ns())?;
                wake_ns = wake_ns.min(self.next_tick_ns).min(driver.next_due_ns());
            }
            let moment_ns = now_ns();
            if self.interrupted || moment_ns >= deadline_ns {
                return Ok(());
            }
            if moment_ns >= next_pulse_ns {
                (self.outlet)(&Answer::Working);
                next_pulse_ns = moment_ns + PULSE_NS;
            }
            if self.spins {
                self.waiting.spin_ns += self.pool.spin(&mut self.events, moment_ns, wake_ns)?;
            } else {
                self.pool.wait(&mut self.events, moment_ns, wake_ns)?;
            }
            self.waiting.waits += 1;
            let woken_ns = now_ns();
            self.waiting.wait_ns += woken_ns - moment_ns;
            if let Some(driver) = &mut self.running {
                // The time until the planned end of the wait is the server's.
                expected_ns += woken_ns.min(wake_ns).saturating_sub(moment_ns);
                driver.expect(&mut expected_ns, woken_ns);
            }
            self.handle_events()?;
        }
    }

    fn handle_events(&mut self) -> Result<(), Problem> {
        let mut events = self.events.iter();
        for count in 1.. {
            let upcoming = events.clone();
            let Some(event) = events.next() else { break };
            if let Some(driver) = self.running.as_mut().filter(|_| count % BURST == 0) {
                driver.dispatch(&mut self.pool, now_ns())?;
            }
            // A single read is quicker on its own.
            if count % BURST == 1 && events.clone().next().is_some() {
                // A read would take the error of a failed connect, which the next write has to find.
                let sound = upcoming.take(BURST).filter(|it| !it.is_error());
                let ready = sound.filter_map(|it| u32::try_from(it.token().0).ok());
                self.pool.read_ahead(ready).cannot("read a batch of replies")?;
            }
            let index = match event.token() {
                CALLER => {
                    self.interrupted = true;
                    continue;
                }
                ALARM => continue,
                token => token.0 as u32,
            };
            let (driver, hangup) = (self.running.as_mut(), event.is_read_closed());
            if index >= self.first_http {
                http::ready(&mut self.pool, driver, index, hangup, &mut self.buffer)?
            } else {
                arrivals::ready(&mut self.pool, driver, index, hangup, &mut self.buffer)?
            }
        }
        Ok(())
    }
}
