//! The parts of the system that a request's time goes to. Kernels rename and inline functions, but
//! these totals can still be compared.

use hotcold_model::wire::call_tree::Function;
use hotcold_model::words;

use crate::explain::attribution::{Call, call_of, interrupt, starts_with_any};

words! {
    /// A part of the system.
    Subsystem "subsystem" {
        /// The server's own code and its libraries.
        UserSpace = "user space",
        /// Entering and leaving the kernel.
        Entry = "system call entry and exit",
        /// The generic code between a call and a protocol.
        Files = "files and sockets",
        /// The server's own side of TCP, IP and the network device.
        Tcp = "TCP and IP",
        /// Other transports.
        Local = "Unix sockets and pipes",
        /// On loopback, the peer's side of TCP and its wake-up, which run in a send.
        PeerReceive = "peer's receive path",
        /// Allocating, freeing and page faults.
        Memory = "memory",
        /// Sleeping, waking and switching.
        Scheduler = "scheduler",
        /// Waiting for a lock.
        Locks = "lock contention",
        /// Interrupts that do none of the other things.
        Interrupts = "interrupts",
        /// Anything else in the kernel.
        Other = "other kernel code",
        /// All of the kernel, where only user space could be sampled.
        Unseen = "kernel, not sampled",
        /// epoll's calls, while they do not sleep.
        Epoll = "epoll",
        /// io_uring's own code.
        IoUring = "io_uring",
        /// select and poll, while they do not sleep.
        Scan = "descriptor scan",
    }
}

const LOCKS: [&str; 7] = [
    "queued_spin_lock_slowpath",
    "native_queued_spin_lock_slowpath",
    "__pv_queued_spin_lock_slowpath",
    "queued_read_lock_slowpath",
    "queued_write_lock_slowpath",
    "mutex_spin_on_owner",
    "osq_lock",
];
const SCHEDULER: [&str; 4] = ["__schedule", "try_to_wake_up", "schedule_tail", "do_sched_yield"];
const MEMORY: [&str; 11] = [
    "kmem_cache_",
    "kmalloc",
    "__kmalloc",
    "__slab_",
    "__alloc_pages",
    "__alloc_frozen_pages",
    "free_unref_page",
    "free_frozen_pages",
    "__free_frozen_pages",
    "exc_page_fault",
    "do_mem_abort",
];
const TCP: [&str; 7] = ["tcp_", "__tcp_", "inet_", "inet6_", "ip_", "ip6_", "net_rx_action"];
const LOCAL: [&str; 3] = ["unix_", "pipe_", "anon_pipe_"];
const IO_URING: [&str; 3] = ["io_", "__io_", "__do_sys_io_uring"];
const FILES: [&str; 11] = [
    "vfs_",
    "ksys_",
    "__sys_",
    "sock_",
    "fdget",
    "__fget",
    "fput",
    "__fput",
    "filp_",
    "do_filp_",
    "do_writev",
];

impl Subsystem {
    /// The first part, in the order below, that any frame of the chain belongs to.
    pub fn of(chain: &[&Function]) -> Self {
        let (call, frames) = call_of(chain);
        let has = |beginnings: &[&str]| frames.iter().any(|it| starts_with_any(it, beginnings));
        match call {
            Call::UserSpace => Self::UserSpace,
            Call::Unseen => Self::Unseen,
            Call::Named(_) if frames.is_empty() => Self::Entry,
            Call::Named(_) if has(&["process_backlog"]) => Self::PeerReceive,
            _ if has(&LOCKS) => Self::Locks,
            _ if has(&SCHEDULER) => Self::Scheduler,
            Call::Named("select" | "pselect6" | "poll" | "ppoll") => Self::Scan,
            Call::Named(name) if name.starts_with("epoll_") => Self::Epoll,
            _ if has(&MEMORY) || frames.iter().any(|it| it.name == "kfree") => Self::Memory,
            _ if has(&TCP) => Self::Tcp,
            _ if has(&LOCAL) => Self::Local,
            _ if has(&IO_URING) => Self::IoUring,
            _ if interrupt(chain).is_some() => Self::Interrupts,
            _ if has(&FILES) => Self::Files,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use hotcold_model::wire::call_tree::Space;

    use super::*;
    use crate::explain::attribution::charged;

    #[test]
    fn a_sample_has_an_owner_and_a_subsystem() {
        // A chain is user frames, a system call and kernel frames.
        for (chain, owner, subsystem) in [
            ("main spin clock_gettime [vdso]||", "spin", Subsystem::UserSpace),
            ("main|getppid|entry_SYSCALL_64 do_syscall_64", "getppid", Subsystem::Entry),
            ("main|pselect6|do_select sock_poll tcp_poll", "tcp_poll", Subsystem::Scan),
            ("main|pselect6|do_select __schedule", "__schedule", Subsystem::Scheduler),
            ("main|epoll_wait|ep_poll _raw_spin_unlock_irq", "ep_poll", Subsystem::Epoll),
            (
                "main|write|vfs_write tcp_sendmsg kmem_cache_alloc",
                "kmem_cache_alloc",
                Subsystem::Memory,
            ),
            (
                "main|write|tcp_sendmsg process_backlog try_to_wake_up",
                "try_to_wake_up",
                Subsystem::PeerReceive,
            ),
            (
                "main|poll|do_poll asm_common_interrupt net_rx_action",
                "net_rx_action",
                Subsystem::Tcp,
            ),
            ("main|read|ksys_read", "ksys_read", Subsystem::Files),
        ] {
            let parts = chain.split('|').zip([Space::User, Space::SystemCall, Space::Kernel]);
            let frames = Vec::from_iter(parts.flat_map(|(names, space)| {
                names.split_whitespace().map(move |name| Function::new(space, name))
            }));
            let chain = charged(frames.iter().collect());
            assert_eq!((&*chain[chain.len() - 1].name, Subsystem::of(&chain)), (owner, subsystem));
        }
    }
}
