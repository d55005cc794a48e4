//! The memory of a rig's servers, before its pool is opened and with it.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_testbed::machine::Machine;

use super::Rig;

/// An external server may listen before its workers have started, so its memory is read at this
/// interval until it stays the same.
const STARTING_STEP: Duration = Duration::from_millis(20);
const STARTING_LIMIT: Duration = Duration::from_millis(500);

impl Rig {
    pub(super) fn memory_at_start(&self, machine: &mut Machine) -> Result<Option<u64>, Problem> {
        let (began, mut bytes) = (Instant::now(), machine.weigh(self.subjects())?);
        while !self.is_built_in && began.elapsed() < STARTING_LIMIT {
            std::thread::sleep(STARTING_STEP);
            if std::mem::replace(&mut bytes, machine.weigh(self.subjects())?) == bytes {
                break;
            }
        }
        Ok(bytes)
    }

    /// Reads the memory with the pool open. A later reading replaces an earlier one.
    pub fn weigh(&mut self, machine: &mut Machine) -> Result<(), Problem> {
        self.memory_with_pool = machine.weigh(self.subjects())?;
        Ok(())
    }
}
