//! From raw samples to a profile of named call chains.

use std::collections::HashMap;
use std::rc::Rc;

use hotcold_model::wire::call_tree::{Function, Space};
use hotcold_model::wire::profile::Profile;

use super::address_space::{AddressSpace, Files, Mapping, UnwindCache, mappings};
use super::family::Side;
use super::kernel::KernelSymbols;
use super::recording::{Recorded, Sample};
use super::system_call::{self, CallSites};

/// The calls in which a client runs the receive path of a server on the same machine.
const SENDS: [&str; 6] = ["sendto", "sendmsg", "write", "writev", "connect", "close"];

/// A sample of the server. Frames are innermost first.
struct Unwound<'a> {
    space: Rc<AddressSpace>,
    user: Vec<u64>,
    kernel: Vec<&'a str>,
}

pub fn name(recorded: &Recorded, symbols: Option<&KernelSymbols>, files: &mut Files) -> Profile {
    let of = |side: Side| {
        recorded.samples.iter().filter(move |it| recorded.family.side_of(it.pid) == Some(side))
    };
    let (mut spaces, mut cache) = (Spaces::default(), UnwindCache::new());
    let unwind = |sample: &Sample| {
        let space = spaces.of(sample.pid, recorded, files);
        let user = space.unwind(&sample.registers, &sample.stack, &mut cache);
        Unwound { space, user, kernel: kernel_frames(sample, symbols) }
    };
    let unwound: Vec<Unwound<'_>> = of(Side::Server).map(unwind).collect();
    let mut sites = CallSites::default();
    for Unwound { user, kernel, .. } in &unwound {
        system_call::named_in(kernel).inspect(|name| sites.learn(user, name));
    }
    let send = |sample: &Sample| {
        let kernel = kernel_frames(sample, symbols);
        let call = system_call::named_in(&kernel).filter(|call| SENDS.contains(call))?;
        Some(chain(Vec::new(), Some(call), &kernel))
    };
    Profile {
        period_ns: recorded.period_ns,
        sampled_ns: recorded.sampled.as_nanos() as u64,
        lost: recorded.lost,
        sees_kernel: symbols.is_some(),
        server: unwound.iter().map(|sample| sample.chain(&sites)).collect(),
        client: of(Side::Client).filter_map(send).collect(),
        ..Profile::default()
    }
}

fn kernel_frames<'a>(sample: &Sample, symbols: Option<&'a KernelSymbols>) -> Vec<&'a str> {
    // A return address lies after its call, which may be a function's last instruction.
    let addresses =
        sample.kernel.iter().zip(0..).map(|(it, depth)| it.saturating_sub(depth.min(1)));
    addresses.filter_map(|address| Some(symbols?.name(address))).collect()
}

impl Unwound<'_> {
    fn chain(&self, sites: &CallSites<'_>) -> Vec<Function> {
        let mut user: Vec<String> =
            self.user.iter().filter_map(|it| self.space.name(*it)).collect();
        let wrapper = user.first().cloned();
        let call = if self.kernel.is_empty() {
            // The kernel returns with interrupts off, so a sample of that lands on the call site.
            sites.call_at(&self.user)
        } else if system_call::is_in_one(&self.kernel) {
            let named = system_call::named_in(&self.kernel).or_else(|| sites.call_at(&self.user));
            named.or(wrapper.as_deref())
        } else {
            None
        };
        if user.is_empty() && self.kernel.is_empty() {
            user.push("[unknown]".into());
        }
        chain(user, call, &self.kernel)
    }
}

/// Joins frames that are innermost first into one chain that is outermost first.
fn chain(user: Vec<String>, call: Option<&str>, kernel: &[&str]) -> Vec<Function> {
    let user = user.into_iter().rev().map(|name| Function::new(Space::User, name));
    let kernel = kernel.iter().rev().map(|name| Function::new(Space::Kernel, *name));
    user.chain(call.map(|name| Function::new(Space::SystemCall, name))).chain(kernel).collect()
}

/// The address space of each process. The workers of a forking server share one.
#[derive(Default)]
struct Spaces {
    by_pid: HashMap<u32, Rc<AddressSpace>>,
    by_layout: HashMap<Vec<Mapping>, Rc<AddressSpace>>,
}

impl Spaces {
    fn of(&mut self, pid: u32, recorded: &Recorded, files: &mut Files) -> Rc<AddressSpace> {
        let find = || {
            // A process that has ended had what it mapped itself, and its parent's code.
            let mut layout = Vec::new();
            for ancestor in recorded.family.lineage(pid) {
                let running = mappings(ancestor);
                if !running.is_empty() {
                    layout.extend(running);
                    break;
                }
                layout.extend(recorded.mapped.get(&ancestor).into_iter().flatten().rev().cloned());
            }
            let space = self.by_layout.entry(layout);
            space.or_insert_with_key(|layout| AddressSpace::new(layout, pid, files).into()).clone()
        };
        self.by_pid.entry(pid).or_insert_with(find).clone()
    }
}
