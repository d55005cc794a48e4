//! Times fixed work that never enters the kernel, to tell how fast the machine is just now.
//!
//! It must not know experiments or statistics.
//!
//! Each yardstick is the median of several short steps, so it ignores a step that was preempted.
//! Stored runs are compared by these times: any change to the work needs a new [`VERSION`].
#![forbid(unsafe_code)]

mod bounce;
mod code;

use std::time::Instant;
use std::{io, thread};

use hotcold_model::wire::yardstick::{Reading, YardstickCores};
use hotcold_sys::{affinity, clock};

/// Readings are comparable only if this is the same.
pub const VERSION: &str = concat!("1 (", env!("COMPILED_BY"), ")");

/// Runs the yardsticks once, in about half a millisecond. `seed` should differ between calls, so
/// that the processor cannot learn the branches.
pub fn read(cores: YardstickCores, seed: u64) -> io::Result<Reading> {
    let (table, cpu_before) = (bounce::Table::default(), clock::cpu_ns());
    let on_server = || {
        cores.server.map_or(Ok(()), affinity::pin)?;
        io::Result::Ok((code::time(seed), cores.client.and_then(|_| table.serve())))
    };
    let (code_ns, bounce_ns) = thread::scope(|scope| {
        let server = thread::Builder::new().spawn_scoped(scope, on_server)?;
        if let Some(core) = cores.client {
            let table = &table;
            let on_client = move || affinity::pin(core).map(|()| table.hit_back());
            thread::Builder::new().spawn_scoped(scope, on_client)?;
        }
        server.join().expect("a yardstick does not panic")
    })?;
    let threads = 1 + u64::from(cores.client.is_some());
    Ok(Reading { code_ns, bounce_ns, cpu_ns: (clock::cpu_ns() - cpu_before) / threads })
}

/// The median time of `STEPS` calls, in nanoseconds. `None` if a call gives up.
fn median_ns<const STEPS: usize>(mut step: impl FnMut() -> Option<()>) -> Option<f64> {
    let mut times = [0; STEPS];
    for time in &mut times {
        let began = Instant::now();
        step()?;
        *time = began.elapsed().as_nanos();
    }
    Some(*times.select_nth_unstable(STEPS / 2).1 as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_core_has_no_bounce() {
        let server = affinity::allowed_cores().first().copied();
        let reading = read(YardstickCores { server, client: None }, 1).unwrap();
        assert!(reading.code_ns > 0.0 && reading.bounce_ns.is_none());
    }

    #[test]
    fn a_partner_that_never_comes_gives_no_bounce_and_no_hang() {
        let cores = YardstickCores { server: None, client: Some(usize::MAX) };
        assert_eq!(read(cores, 1).unwrap().bounce_ns, None);
    }
}
