//! Takes raw samples with the kernel's software clock.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::profile::{ALLOW_PROFILES, ProfileSpec, Reach};
use hotcold_model::{Context, Problem};
use hotcold_sys::affinity::cores_of;
use hotcold_sys::limits::reserve_descriptors;
use perf_event::data::Record;
use perf_event::data::endian::Native;
use perf_event::data::parse::{ParseConfig, Parser};
use perf_event::events::Software;
use perf_event::{Builder, Counter, SampleFlag, Sampler};

use super::address_space::{Mapping, REGISTERS};
use super::family::{Family, Side};

/// How much of a user stack each sample copies. Callers beyond it cannot be found.
const STACK_BYTES: u32 = 8192;

/// The sizes to try for each core's ring. Any user may lock the smaller one.
const RING_BYTES: [usize; 2] = [4 << 20, 512 << 10];

/// The smaller ring holds three times as long.
const BETWEEN_READS: Duration = Duration::from_millis(5);

/// For each so many cores the period grows by its own length, which bounds the memory.
const CORES_AT_FULL_RATE: usize = 4;

const KERNEL_PART: SampleFlag = SampleFlag::TID.union(SampleFlag::CALLCHAIN);

/// The entries of a call chain from here up are markers, not addresses.
const FIRST_MARKER: u64 = -4095i64 as u64;

pub struct Sample {
    pub pid: u32,
    /// Addresses in the kernel, innermost first. Empty for a sample in user space.
    pub kernel: Vec<u64>,
    /// The user's [`REGISTERS`]. A kernel thread has none.
    pub registers: Vec<u64>,
    pub stack: Vec<u8>,
}

/// What a recording has seen.
#[derive(Default)]
pub struct Recorded {
    pub period_ns: u64,
    pub sampled: Duration,
    pub lost: u64,
    pub family: Family,
    pub samples: Vec<Sample>,
    /// The code that each process mapped meanwhile, for those that end before they can be asked.
    pub mapped: HashMap<u32, Vec<Mapping>>,
}

pub struct Recording {
    rings: Vec<Sampler>,
    /// The events of further threads, which write to the ring of their core.
    others: Vec<Counter>,
    /// The delay and the length, until the recording has run.
    timing: Option<(Duration, Duration)>,
    recorded: Recorded,
}

/// A sampling event on the calling thread or, with that reach, on everything.
pub fn event(reach: Reach, period_ns: u64) -> Builder<'static> {
    let mut event = Builder::new(Software::CPU_CLOCK);
    event
        .sample_period(period_ns)
        .sample(KERNEL_PART)
        .sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
        .sample_regs_user(REGISTERS)
        .sample_stack_user(STACK_BYTES)
        // The kernel follows frame pointers, which most programs do not keep.
        .exclude_callchain_user(true)
        .exclude_kernel(reach == Reach::UserSpace)
        .exclude_callchain_kernel(reach == Reach::UserSpace)
        .exclude_idle(true)
        .mmap(true)
        .task(true);
    // A thread's clock is stopped and started at every switch, which slows a server that often
    // sleeps. So whole cores are sampled where that is allowed.
    match reach {
        Reach::Cores => event.any_pid(),
        _ => event.inherit(true),
    };
    event
}

impl Recording {
    pub fn open(spec: &ProfileSpec, reach: Reach) -> Result<Self, Problem> {
        let family = Family::of(&spec.subjects);
        let is_wanted =
            |(_, side): &(u32, Side)| *side == Side::Server || reach != Reach::UserSpace;
        let (mut places, mut servers) = (BTreeSet::new(), BTreeSet::new());
        for (thread, side) in family.threads().filter(is_wanted) {
            for core in cores_of(thread) {
                places.insert((core, (reach != Reach::Cores).then_some(thread)));
                servers.extend((side == Side::Server).then_some(core));
            }
        }
        reserve_descriptors(places.len() as u64 + SPARE_DESCRIPTORS)?;
        let cores = BTreeSet::from_iter(places.iter().map(|(core, _)| core)).len();
        let period_ns = (spec.period * cores.div_ceil(CORES_AT_FULL_RATE) as u32).as_nanos() as u64;

        let (mut rings, mut others) = (HashMap::new(), Vec::new());
        for (core, thread) in places {
            // In step with the server's, a client's clock would always find it waiting, or never.
            let offset_ns = if servers.contains(&core) { 0 } else { period_ns / 100 };
            let mut event = event(reach, period_ns + offset_ns);
            event.one_cpu(core);
            thread.map(|thread| event.observe_pid(thread as i32));
            let ring = |bytes: usize| event.build()?.sampled(bytes);
            let opened = match rings.get(&core) {
                Some(ring) => joined(&event, ring).map(|counter| others.push(counter)),
                None => (ring(RING_BYTES[0]).or_else(|_| ring(RING_BYTES[1])))
                    .map(|ring| _ = rings.insert(core, ring)),
            };
            // A thread that has just ended needs no samples.
            if opened.as_ref().is_err_and(|error| error.raw_os_error() != Some(libc::ESRCH)) {
                let remedy = format!("allow it with `{ALLOW_PROFILES}`, and raise `ulimit -l`");
                opened.cannot_with_remedy(format!("sample core {core}"), &remedy)?;
            }
        }
        Ok(Self {
            rings: rings.into_values().collect(),
            others,
            timing: Some((spec.delay, spec.length)),
            recorded: Recorded { period_ns, family, ..Recorded::default() },
        })
    }

    /// Waits for the delay, and then samples. `is_stopped` waits for up to the time that it is given.
    pub fn run(&mut self, is_stopped: impl Fn(Duration) -> bool) -> Result<(), Problem> {
        let Some((delay, length)) = self.timing.take() else { return Ok(()) };
        if is_stopped(delay) {
            return Ok(());
        }
        self.events().try_for_each(Counter::enable).cannot("start sampling")?;
        let began = Instant::now();
        self.recorded.family.add_newcomers();
        while began.elapsed() < length && !is_stopped(BETWEEN_READS) {
            self.read()?;
        }
        self.events().try_for_each(Counter::disable).cannot("stop sampling")?;
        self.recorded.sampled = began.elapsed();
        self.read()
    }

    fn events(&mut self) -> impl Iterator<Item = &mut Counter> {
        self.rings.iter_mut().map(Sampler::as_counter_mut).chain(&mut self.others)
    }

    fn read(&mut self) -> Result<(), Problem> {
        for ring in &mut self.rings {
            while let Some(record) = ring.next_record() {
                match record.parse_record() {
                    Ok(parsed) => self.recorded.add(parsed),
                    Err(_) => self.recorded.add(without_user_part(&record.to_vec())?),
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Recorded {
        self.recorded
    }
}

/// A thread that lives in the kernel has no user registers, which the parser does not expect. So its
/// sample is read only as far as those.
fn without_user_part(sample: &[u8]) -> Result<Record<'_>, Problem> {
    let mut event = Builder::new(Software::CPU_CLOCK);
    let layout = ParseConfig::<Native>::from(*event.sample(KERNEL_PART).attrs());
    Parser::new(sample, layout)
        .parse()
        .map(|it| Record::Sample(Box::new(it)))
        .cannot("read a sample")
}

/// Opens an event that writes to the ring of another.
#[expect(unsafe_code)]
fn joined(event: &Builder<'_>, ring: &Sampler) -> io::Result<Counter> {
    let counter = event.build()?;
    // SAFETY: both descriptors are open perf events, and this ioctl takes no pointer.
    match unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(counter.as_raw_fd(), ring.as_raw_fd()) }
    {
        0 => Ok(counter),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Recorded {
    fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Sample(sample) => {
                let pid = sample.pid().unwrap_or(0);
                let chain = sample.callchain().unwrap_or_default().iter().copied();
                self.samples.push(Sample {
                    pid,
                    kernel: chain.filter(|address| *address < FIRST_MARKER).collect(),
                    registers: sample.regs_user().map(|it| it.regs.to_vec()).unwrap_or_default(),
                    stack: match self.family.side_of(pid) {
                        Some(Side::Client) => Vec::new(),
                        _ => sample.stack_user().unwrap_or_default().to_vec(),
                    },
                });
            }
            Record::Mmap(it) => self.mapped.entry(it.pid).or_default().push(Mapping {
                addresses: it.addr..it.addr.saturating_add(it.len),
                offset: it.pgoff,
                path: it.filename_os().into(),
            }),
            Record::Fork(it) => self.family.note_fork(it.ppid, it.pid),
            Record::Lost(it) => self.lost += it.lost,
            _ => {}
        }
    }
}
