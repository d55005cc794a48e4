//! The orders about profiles and counters.

mod access;
mod address_space;
mod chains;
mod counters;
mod elf;
mod family;
mod kernel;
mod recording;
mod symbol;
mod system_call;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use address_space::Files;
use counters::Counters;
pub use counters::has_counters;
use hotcold_model::Problem;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::profile::Reach;
use hotcold_sys::channel::{Control, unexpected};
use kernel::KernelSymbols;
use recording::Recording;

const PULSE: Duration = Duration::from_secs(1);

/// Takes one profile at a time, and keeps the symbols that it has read.
#[derive(Default)]
pub struct Profiler {
    access: Option<(Reach, Option<KernelSymbols>)>,
    files: Files,
    recording: Option<Recording>,
    counters: Option<Counters>,
}

impl Profiler {
    /// Follows an order about profiles or counters.
    pub fn obey(&mut self, order: Order, control: &Control) -> Result<Answer, Problem> {
        // Reading symbols can take many seconds on an emulated processor.
        let (mut pulse, (done, waiting)) = (control.pulse()?, mpsc::channel::<()>());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while waiting.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                    pulse();
                }
            });
            let _done = done;
            self.follow(&order)
        })
    }

    fn follow(&mut self, order: &Order) -> Result<Answer, Problem> {
        let (recording, counters) = (self.recording.take(), self.counters.take());
        Ok(match (order, recording, counters) {
            (Order::CheckProfiling, ..) => Answer::Profiling(
                self.access().map(|(reach, kernel)| (reach, kernel.map(KernelSymbols::names))),
            ),
            (Order::StartProfile(spec), ..) => {
                self.recording = Some(Recording::open(spec, self.access()?.0)?);
                Answer::Started
            }
            (Order::EndProfile, Some(recording), _) => {
                let kernel = self.access.as_ref().and_then(|(_, kernel)| kernel.as_ref());
                Answer::Profile(chains::name(&recording.finish(), kernel, &mut self.files).into())
            }
            (Order::StartCounters(subjects), ..) => {
                self.counters = Some(Counters::attach(subjects));
                Answer::Started
            }
            (Order::EndCounters, _, Some(counters)) => Answer::Counters(counters.read()),
            _ => return Err(unexpected(order)),
        })
    }

    fn access(&mut self) -> Result<(Reach, Option<&KernelSymbols>), Problem> {
        let known = self.access.take().map_or_else(access::check, Ok)?;
        let (reach, kernel) = self.access.insert(known);
        Ok((*reach, kernel.as_ref()))
    }

    /// Takes the samples of a profile that has just been started. The next order ends it early.
    pub fn sample(&mut self, control: &Control) -> Result<(), Problem> {
        let recording = self.recording.as_mut();
        recording.map_or(Ok(()), |it| it.run(|timeout| control.is_ready(timeout)))
    }
}
