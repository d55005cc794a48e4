//! The memory of a rig's servers: before its pool is opened, with it, and under each load.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::load::Load;
use hotcold_testbed::machine::Machine;

use super::Rig;
use super::inspection::{EXTRA, Extra};

/// An external server may listen before its workers have started, so its memory is read at this
/// interval until it stays the same.
const STARTING_STEP: Duration = Duration::from_millis(20);
const STARTING_LIMIT: Duration = Duration::from_millis(500);

impl Rig {
    pub(super) fn memory_at_start(&self, machine: &mut Machine) -> Result<Option<u64>, Problem> {
        if self.planned.server.address.is_some() {
            return if self.listening.is_used { Ok(None) } else { machine.weigh(self.subjects()) };
        }
        let (began, mut bytes) = (Instant::now(), machine.weigh(self.subjects())?);
        while !self.planned.server.built_in && began.elapsed() < STARTING_LIMIT {
            std::thread::sleep(STARTING_STEP);
            if std::mem::replace(&mut bytes, machine.weigh(self.subjects())?) == bytes {
                break;
            }
        }
        Ok(bytes)
    }

    /// Reads the memory of an idle pool, once it has settled and has had its first heartbeats.
    pub fn weigh_idle(&mut self, machine: &mut Machine, id: usize) -> Result<(), Problem> {
        self.pool.bytes_after = machine.weigh(self.subjects())?;
        self.accounts.entry(id).or_default().server_bytes = self.pool.bytes_after;
        Ok(())
    }

    /// Reads the memory while a trial's load is on again. Reading can hold up the server, so it is
    /// not done within the trial.
    pub fn weigh_loaded(&mut self, machine: &mut Machine, extra: &Extra) -> Result<(), Problem> {
        let (subjects, mut bytes) = (self.subjects(), None);
        let mut weigh = || machine.weigh(subjects.clone()).map(|now| bytes = bytes.max(now));
        let load = Load { id: EXTRA + extra.load.id, ..extra.load.clone() };
        match extra.tool.clone() {
            // Nobody knows when a tool has all its connections, so the highest reading counts.
            Some(tool) => self.run_tool_while(tool, load, extra.length, weigh)?,
            None => _ = self.under_load(&self.parts(&load), |_| weigh())?,
        }
        self.accounts.entry(extra.load.id).or_default().server_bytes = bytes;
        Ok(())
    }
}
