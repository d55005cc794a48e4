//! The processor's counters, attached to each thread of a server and to all that those start.

use hotcold_model::wire::counters::ProcessorCounts;
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::profile::Subjects;
use hotcold_sys::limits::reserve_descriptors;
use perf_event::events::{Hardware, Software};
use perf_event::{Builder, Counter};

use super::family::{Family, Side};

/// In a debug build, this variable puts software events in the counters' place, so that tests can
/// run without them: nanoseconds of CPU time, context switches and page faults.
const SOFTWARE_EVENTS: &str = "HOTCOLD_TEST_SOFTWARE_EVENTS";

/// More threads than this would take seconds to attach to.
const MAX_THREADS: usize = 5000;

fn events() -> [Builder<'static>; 3] {
    let mut events = if cfg!(debug_assertions) && std::env::var_os(SOFTWARE_EVENTS).is_some() {
        [Software::TASK_CLOCK, Software::CONTEXT_SWITCHES, Software::PAGE_FAULTS].map(Builder::new)
    } else {
        [Hardware::CPU_CYCLES, Hardware::INSTRUCTIONS, Hardware::CACHE_MISSES].map(Builder::new)
    };
    // Most of a request's time is in the kernel, so a count without it would mislead.
    events.iter_mut().for_each(|it| _ = it.include_kernel().include_hv().inherit(true));
    events
}

/// Whether the processor's counters can be read, in the kernel too.
pub fn has_counters() -> bool {
    events().iter().any(|event| event.build().is_ok())
}

/// For each event, a counter on every thread, or none at all.
#[derive(Default)]
pub struct Counters([Option<Vec<Counter>>; 3]);

impl Counters {
    pub fn attach(subjects: &Subjects) -> Self {
        let family = Family::of(subjects);
        let threads = family.threads().filter(|(_, side)| *side == Side::Server);
        let threads: Vec<u32> = threads.map(|(thread, _)| thread).collect();
        let descriptors = 3 * threads.len() as u64 + SPARE_DESCRIPTORS;
        if threads.len() > MAX_THREADS || reserve_descriptors(descriptors).is_err() {
            return Self::default();
        }
        Self(events().map(|mut event| {
            let open = |thread: &u32| match event.enabled(true).observe_pid(*thread as i32).build()
            {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => None,
                opened => Some(opened.ok()),
            };
            threads.iter().filter_map(open).collect()
        }))
    }

    pub fn read(self) -> ProcessorCounts {
        self.0.map(|counters| {
            let (mut count, mut enabled_ns, mut running_ns) = (0, 0, 0);
            for counter in &mut counters? {
                let reading = counter.read_count_and_time().ok()?;
                count += reading.count;
                enabled_ns += reading.time_enabled;
                running_ns += reading.time_running;
            }
            // An event that had to share the hardware counted for only a part of the time.
            (running_ns > 0).then(|| (count as f64 * enabled_ns as f64 / running_ns as f64) as u64)
        })
    }
}
