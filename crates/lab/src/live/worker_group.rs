//! The workers on one side of a rig. All orders are sent before any answer is read, so the workers
//! act in parallel.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::{Answer, Order, Role};
use hotcold_model::wire::sysctl::Namespace;
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::unpack;
use hotcold_testbed::worker::Worker;

use crate::layout::CoreAssignment;

/// How long a reading of a worker's clock is trusted. Clocks drift apart by up to 0.01 %.
const CLOCKS_KEEP: Duration = Duration::from_secs(1);
const CLOCK_READINGS: usize = 3;

/// A reading of a worker's clock, paired with the runner's time at that moment.
#[derive(Clone, Copy)]
pub struct Clock {
    moment: Instant,
    wall_ns: u64,
    /// The uncertainty of the reading, which is half of the round trip that fetched it.
    pub error: Duration,
}

impl Clock {
    /// What the worker's clock will show at a later moment.
    pub fn at(&self, moment: Instant) -> u64 {
        self.wall_ns + (moment - self.moment).as_nanos() as u64
    }
}

pub struct WorkerGroup {
    pub workers: Vec<Worker>,
    /// One for each thread, as in the samples.
    pub assignments: Vec<CoreAssignment>,
    clocks: Vec<Clock>,
    /// For clients: whether Ctrl-C only ends their order early, and whether it has done so.
    pub may_cut: bool,
    pub is_cut: bool,
    /// Whether the answers to that cut have yet to be heard.
    owes_cut: bool,
}

impl WorkerGroup {
    /// Starts one worker for each so many `threads` of the core assignments. `of` names the rig in
    /// errors.
    pub fn start(
        testbed: &Testbed,
        role: Role,
        assignments: &[CoreAssignment],
        threads: usize,
        of: &str,
    ) -> Result<Self, Problem> {
        let mut group = Self {
            workers: Vec::new(),
            assignments: assignments.to_vec(),
            clocks: Vec::new(),
            may_cut: false,
            is_cut: false,
            owes_cut: false,
        };
        for (assignment, number) in assignments.iter().step_by(threads).zip(1..) {
            let which = if assignments.len() > threads {
                format!(" {number} of {}", assignments.len() / threads)
            } else {
                String::new()
            };
            let launcher = &testbed.machines[assignment.machine].launcher;
            group.workers.push(Worker::start(
                launcher,
                role,
                assignment.core,
                &format!("{which} for {of}"),
            )?);
        }
        group.workers.iter_mut().try_for_each(Worker::greet)?;
        Ok(group)
    }

    /// Moves the workers into a network namespace. A new one becomes that of the first worker.
    pub fn enter(&mut self, namespace: &mut Namespace) -> Result<(), Problem> {
        for worker in &mut self.workers {
            unpack!(worker.ask(&Order::Enter(namespace.clone())), Sysctls(it) => it)??;
            if let Namespace::New(_) = namespace {
                *namespace = Namespace::Of(worker.pid);
            }
        }
        Ok(())
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.workers.len()).collect()
    }

    /// Sends each chosen worker its order, and then collects all the answers.
    pub fn ask(
        &mut self,
        chosen: &[usize],
        order: impl Fn(usize) -> Order,
    ) -> Result<Vec<Answer>, Problem> {
        chosen.iter().for_each(|number| self.workers[*number].tell(&order(*number)));
        let answers = chosen.iter().map(|number| self.hear(*number)).collect::<Result<_, _>>()?;
        self.finish_cut().map(|()| answers)
    }

    /// A worker's next answer. Once all have answered their orders, call [`Self::finish_cut`].
    pub fn hear(&mut self, number: usize) -> Result<Answer, Problem> {
        loop {
            match self.workers[number].hear() {
                Err(_) if self.cut_if_interrupted() => {}
                heard => return heard,
            }
        }
    }

    /// Returns whether the user has just pressed Ctrl-C, and that has only ended the orders early.
    pub fn cut_if_interrupted(&mut self) -> bool {
        let cuts = self.may_cut && !self.is_cut && self.workers[0].take_interruption();
        if cuts {
            self.workers.iter_mut().for_each(|worker| worker.tell(&Order::Cut));
            (self.is_cut, self.owes_cut) = (true, true);
        }
        cuts
    }

    pub fn finish_cut(&mut self) -> Result<(), Problem> {
        let owes = std::mem::take(&mut self.owes_cut);
        self.workers
            .iter_mut()
            .filter(|_| owes)
            .try_for_each(|it| unpack!(it.hear(), Started => ()))
    }

    pub fn ask_all(&mut self, order: impl Fn(usize) -> Order) -> Result<Vec<Answer>, Problem> {
        self.ask(&self.all(), order)
    }

    pub fn sample(&mut self) -> Result<Vec<Usage>, Problem> {
        self.request_samples();
        self.hear_samples()
    }

    pub fn request_samples(&mut self) {
        self.workers.iter_mut().for_each(|worker| worker.tell(&Order::Sample));
    }

    pub fn hear_samples(&mut self) -> Result<Vec<Usage>, Problem> {
        let mut threads = Vec::new();
        for worker in &mut self.workers {
            match worker.hear()? {
                Answer::Threads(several) => threads.extend(several),
                one => threads.push(unpack!(Ok(one), Usage(usage) => usage)?),
            }
        }
        Ok(threads)
    }

    /// Reads each worker's clock a few times, and keeps the reading with the shortest round trip.
    /// The workers should be idle.
    pub fn clocks(&mut self) -> Result<Vec<Clock>, Problem> {
        if self.clocks.last().is_none_or(|clock| clock.moment.elapsed() > CLOCKS_KEEP) {
            self.clocks = self.workers.iter_mut().map(read_clock).collect::<Result<_, _>>()?;
        }
        Ok(self.clocks.clone())
    }

    /// Tells all workers to exit without waiting for them, so that they exit in parallel.
    pub fn dismiss(&mut self) {
        self.workers.iter_mut().for_each(Worker::dismiss);
    }
}

impl Drop for WorkerGroup {
    fn drop(&mut self) {
        self.dismiss();
    }
}

fn read_clock(worker: &mut Worker) -> Result<Clock, Problem> {
    let mut read = || {
        let asked = Instant::now();
        let wall_ns = unpack!(worker.ask(&Order::Sample), Usage(usage) => usage.wall_ns)?;
        let error = asked.elapsed() / 2;
        Ok(Clock { moment: asked + error, wall_ns, error })
    };
    let first = read()?;
    (1..CLOCK_READINGS).try_fold(first, |best, _| {
        read().map(|next| std::cmp::min_by_key(best, next, |clock| clock.error))
    })
}
