//! The seam between the runner and the world: all that it asks of workers and of the clock.
//!
//! [`crate::live`] answers with real processes. The forecast and the tests answer from a model.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_measurement::Measurement;
use hotcold_model::Problem;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::{Load, Measured, Settled, Window};

/// A rig on a testbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RigId {
    /// The index of the testbed.
    pub testbed: usize,
    /// The same for all points that can share a rig.
    pub number: usize,
}

/// A point on a testbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrialId {
    /// Its rig.
    pub rig: RigId,
    /// Its index in the plan.
    pub point: usize,
}

/// A slice to measure.
pub struct Slice<'a> {
    /// The load, with its warm-up.
    pub load: Load,
    /// Whether the trial has no other.
    pub is_only: bool,
    /// Gives the window, once the load has settled.
    pub window: &'a mut dyn FnMut(Settled) -> Window,
}

/// What was seen in a slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    /// What the clients saw.
    pub measured: Measured,
    /// If the server paused: about how long the machine kept the rig from its cores.
    pub lost: Duration,
    /// How long it surely did so in the window. Zero if that is not known, or if requests timed out.
    pub stall: Duration,
}

/// Something to read under a load of its own, because reading it slows the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inspection {
    /// The server's memory.
    Memory,
    /// The processor's counters.
    Counters,
    /// The wake-ups of the server's wait calls.
    Wakeups,
    /// Call chains.
    Profile,
}

/// What one guest has counted, by the index of each point.
pub type Counts = BTreeMap<usize, Measurement>;

/// Rigs that can be started and loaded, and a clock.
pub trait Rigs {
    /// The machine that runs the servers, for each testbed.
    fn servers(&self) -> Vec<&Host>;

    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    /// Lets time pass without load.
    fn sleep(&mut self, length: Duration);

    /// Starts a rig for each of these sets of trials, in this order, and opens the pools.
    fn start(&mut self, repetition: u32, rigs: &[Vec<TrialId>]) -> Result<(), Problem>;

    /// In every counted guest at once, starts a rig for each of these sets of loads, counts a window of
    /// each load, and ends the rig. `advance` hears of each window.
    fn count(
        &mut self,
        repetition: u32,
        rigs: &[Vec<Load>],
        window: Duration,
        advance: &mut dyn FnMut(Duration),
    ) -> Result<Vec<Counts>, Problem>;
    /// The CPU time of a rig's server so far. Fails if the server has ended.
    fn server_cpu(&mut self, rig: RigId) -> Result<Duration, Problem>;

    /// Runs a load without measuring it. Returns how long an exchange took, if the server answered.
    fn warm(&mut self, trial: TrialId, load: &Load) -> Result<Option<Duration>, Problem>;

    /// Adds a slice to a trial. Does nothing if the server has stopped answering it.
    fn slice(&mut self, trial: TrialId, slice: Slice<'_>) -> Result<Seen, Problem>;

    /// Gives each of these trials a slice, all at the same time and after the longest warm-up. Each has
    /// its own rig, and nothing hot.
    fn hold(&mut self, slices: &[(TrialId, Load, Window)]) -> Result<(), Problem>;

    /// Gives these trials one turn after another, with no pause and no warm-up. Each has its own rig.
    fn duet(&mut self, turns: &[(TrialId, Load)], window: Duration) -> Result<Seen, Problem>;

    /// Takes back the windows of a trial's latest slice or duet.
    fn discard(&mut self, trial: TrialId) -> Result<(), Problem>;

    /// Adds an inspection of about this length to a trial, if it applies to its server.
    fn inspect(
        &mut self,
        trial: TrialId,
        what: Inspection,
        load: Load,
        length: Duration,
    ) -> Result<(), Problem>;

    /// Verifies every pool again, after the last slice.
    fn verify(&mut self) -> Result<(), Problem>;

    /// The sum of what has been added to a trial since the last call.
    fn collect(&mut self, trial: TrialId) -> Result<Measurement, Problem>;

    /// Ends the rigs. Returns whether the user suspended the run while they were up, which spoils
    /// all that they have shown.
    fn stop(&mut self, has_failed: bool) -> bool;
}
