//! Which function, and which system call, a sample is charged to.

use std::sync::LazyLock;

use hotcold_model::wire::call_tree::{Function, Space};

/// Stands for all of the kernel, where only user space could be sampled.
pub static UNSEEN: LazyLock<Function> = LazyLock::new(|| Function::new(Space::Kernel, "[kernel]"));

/// The beginnings of the names of the code that enters and leaves a system call.
const ENTRY_AND_EXIT: [&str; 11] = [
    "entry_SYSCALL",
    "do_syscall_64",
    "x64_sys_call",
    "syscall_",
    "exit_to_user_mode",
    "arch_exit_to_user_mode",
    "fpregs_assert_state_consistent",
    "el0t_64_sync",
    "el0_svc",
    "do_el0_svc",
    "invoke_syscall",
];

/// The same for an interrupt.
const INTERRUPT_ENTRIES: [&str; 4] =
    ["asm_sysvec_", "asm_common_interrupt", "el1h_64_irq", "el0t_64_irq"];

const SOFT_INTERRUPTS: [&str; 2] = ["handle_softirqs", "__do_softirq"];

/// The ends of the names of functions that only read the clock.
const CLOCKS: [&str; 7] = [
    "[vdso]",
    "clock_gettime",
    "gettimeofday",
    "Timespec::now",
    "Timespec::sub_timespec",
    "Instant::now",
    "Instant::elapsed",
];

/// What a server was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Call<'a> {
    /// The system call with this name.
    Named(&'a str),
    /// Its own code, or a library's.
    UserSpace,
    /// The kernel's code outside any call: interrupts, faults and the kernel's own threads.
    Outside,
    /// The kernel's code, which could not be sampled.
    Unseen,
}

impl<'a> Call<'a> {
    /// Its name in tables.
    pub fn name(self) -> &'a str {
        match self {
            Self::Named(name) => name,
            Self::UserSpace => "(user space)",
            Self::Outside => "(interrupts and faults)",
            Self::Unseen => "(kernel, not sampled)",
        }
    }
}

pub fn starts_with_any(frame: &Function, beginnings: &[&str]) -> bool {
    frame.space == Space::Kernel && beginnings.iter().any(|it| frame.name.starts_with(it))
}

/// The chain as it is charged: its last frame is the function that owns the sample.
///
/// - The clock cannot interrupt code that runs with interrupts off. That time lands on the unlock
///   that turns them on again, and belongs to its caller.
/// - The code that enters and leaves the kernel belongs to the system call that needed it.
/// - A function that waits by reading the clock owns that time.
pub fn charged(mut chain: Vec<&Function>) -> Vec<&Function> {
    if chain.iter().any(|frame| frame.space == Space::SystemCall) {
        chain.retain(|frame| !starts_with_any(frame, &ENTRY_AND_EXIT));
    }
    let is_callers = |frame: &Function| {
        let reads = |clock: &&str| frame.name.replace(['<', '>'], "").ends_with(clock);
        starts_with_any(
            frame,
            &["_raw_spin_unlock_irq", "_raw_write_unlock_irq", "_raw_read_unlock_irq"],
        ) || (frame.space == Space::User && CLOCKS.iter().any(reads))
    };
    while chain.len() > 1 && is_callers(chain[chain.len() - 1]) {
        chain.pop();
    }
    chain
}

/// The chain's frames from its innermost interrupt on, if it has one.
pub fn interrupt<'a, 'b>(chain: &'b [&'a Function]) -> Option<&'b [&'a Function]> {
    Some(&chain[chain.iter().rposition(|frame| starts_with_any(frame, &INTERRUPT_ENTRIES))?..])
}

/// Whether a kernel with IRQ time accounting leaves this sample out of a process's CPU time.
pub fn is_interrupt_time(chain: &[&Function]) -> bool {
    chain.iter().any(|frame| starts_with_any(frame, &SOFT_INTERRUPTS))
}

/// What the server was doing in this chain, and the frames that belong to that.
pub fn call_of<'a, 'b>(chain: &'b [&'a Function]) -> (Call<'a>, &'b [&'a Function]) {
    let first = |space: Space| chain.iter().position(|frame| frame.space == space);
    match (interrupt(chain), first(Space::SystemCall), first(Space::Kernel)) {
        _ if chain == [&*UNSEEN] => (Call::Unseen, &[]),
        (Some(frames), ..) => (Call::Outside, frames),
        (_, Some(call), _) => (Call::Named(&chain[call].name), &chain[call + 1..]),
        (.., Some(kernel)) => (Call::Outside, &chain[kernel..]),
        _ => (Call::UserSpace, chain),
    }
}
