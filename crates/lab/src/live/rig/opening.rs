//! Opens a rig's pool, checks that each server got its share of the connections, and records the
//! time and memory that opening took.

use std::time::{Duration, Instant};

use hotcold_measurement::Opening;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::protocol::Negotiated;
use hotcold_model::{Problem, share, text};
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::unpack;

use super::Rig;

/// The smallest pool whose memory is measured. The memory of a smaller pool cannot be told apart
/// from what the rest of the machine allocates and frees.
const LEAST_WEIGHED: u32 = 10_000;

/// The kernel frees closed sockets after a delay, which would hide part of the new pool's memory.
/// So memory use is polled at this interval until it stops falling.
const FREEING_STEP: Duration = Duration::from_millis(100);
const FREEING_STEPS: u32 = 50;
const FREED_BYTES: u64 = 256 << 10;

const COUNTING_LIMIT: Duration = Duration::from_secs(2);

impl Rig {
    /// Returns what TLS agreed on.
    pub fn open(&mut self, testbed: &mut Testbed) -> Result<Option<Negotiated>, Problem> {
        let pool: u32 = self.pools.iter().map(|pool| pool.connections).sum();
        let before = if pool >= LEAST_WEIGHED { memory_at_rest(testbed)? } else { None };
        self.pool.bytes_before = self.memory_at_start(&mut testbed.machines[0])?;
        let began = Instant::now();
        let opened = self.clients.ask_all(|number| Order::Open(self.pools[number].clone()));
        let time = began.elapsed();
        // Check the servers first. If one has died, that is the cause of any error from the
        // clients.
        let counts =
            self.answered(if self.planned.server.built_in && opened.is_ok() { pool } else { 0 })?;
        let negotiated = unpack_all!(opened, Opened(it) => it)?.into_iter().flatten().next();
        let after = if before.is_some() { testbed.used_bytes()? } else { None };
        let each =
            |after: u64, before: u64| Some(after.checked_sub(before)? as f64 / f64::from(pool));
        let memory = after
            .zip(before)
            .and_then(|(after, before)| each(after.0, before.0).zip(each(after.1, before.1)));
        let spread =
            self.planned.server.built_in.then(|| check_spread(&counts, pool)).transpose()?;
        self.pool.opening = Opening { time, spread, memory };
        self.pool.bytes_after = testbed.machines[0].weigh(self.subjects())?;
        // A built-in server is one process.
        if let Some(own_bytes) = self.pool.bytes_after.filter(|_| !self.planned.server.built_in) {
            let resident_bytes = self.gauge()?.and_then(|it| it.resident_bytes);
            self.pool.ungauged_bytes = resident_bytes.map_or(0, |it| own_bytes as i64 - it as i64);
        }
        Ok(negotiated)
    }

    /// How many requests each server has answered. Waits briefly for the total to reach `expected`,
    /// because a server thread may count a request just after it has replied.
    fn answered(&mut self, expected: u32) -> Result<Vec<u64>, Problem> {
        let began = Instant::now();
        loop {
            let threads = self.servers.sample()?;
            let workers = threads.chunks(threads.len() / self.servers.workers.len());
            let counts =
                Vec::from_iter(workers.map(Usage::together).map(|it| it.requests + it.upgrades));
            if counts.iter().sum::<u64>() >= expected.into() || began.elapsed() > COUNTING_LIMIT {
                return Ok(counts);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Checks that each server holds its share of the pool. Each connection has made exactly one
/// request or upgrade so far.
fn check_spread(counts: &[u64], pool: u32) -> Result<(u64, u64), Problem> {
    for (number, count) in counts.iter().enumerate() {
        let due = share::of(pool, counts.len(), number).into();
        if *count != due {
            let (count, due) = (text::grouped(*count), text::counted(due, "connection"));
            let cause =
                format!("server worker {} answered {count} requests for its {due}", number + 1);
            return Err(Problem::new(cause, "keep other programs away from the server's address"));
        }
    }
    Ok((counts[counts.len() - 1], counts[0]))
}

fn memory_at_rest(testbed: &mut Testbed) -> Result<Option<(u64, u64)>, Problem> {
    let Some(mut used) = testbed.used_bytes()? else { return Ok(None) };
    for _ in 0..FREEING_STEPS {
        std::thread::sleep(FREEING_STEP);
        let Some(now) = testbed.used_bytes()? else { break };
        if std::mem::replace(&mut used, now).0 <= now.0 + FREED_BYTES {
            return Ok(Some(now));
        }
    }
    Ok(None)
}
