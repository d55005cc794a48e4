//! A server's answers about what it has used.

use hotcold_model::wire::counters::ServerCounts;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::Answer;
use hotcold_sys::{clock, host, process_tree, switches};

/// Completes the threads' totals, so that their CPU times add up to that of the process.
///
/// With SQPOLL, the rest is that of the kernel's threads, which get entries of their own. Otherwise
/// it is spread over the threads. That is all of it for a lone thread, whose clock is not read.
pub fn sampled(mut threads: Vec<Usage>, has_sqpoll: bool) -> Answer {
    let count = threads.len();
    let rest_ns = clock::cpu_ns().saturating_sub(threads.iter().map(|it| it.cpu_ns).sum());
    if has_sqpoll {
        threads.resize(2 * count, Usage { wall_ns: threads[0].wall_ns, ..Usage::default() });
    }
    threads.iter_mut().rev().take(count).for_each(|it| it.cpu_ns += rest_ns / count as u64);
    // How much of an SQPOLL thread's time is work is not known, so it never counts as busy.
    threads[count..].iter_mut().for_each(|it| it.spin_ns = it.cpu_ns);
    match threads[..] {
        [only] => Answer::Usage(only),
        _ => Answer::Threads(threads),
    }
}

pub fn gauged() -> Answer {
    Answer::Gauge(process_tree::gauge(|| (clock::cpu_ns(), vec![std::process::id()])))
}

pub fn counted() -> Answer {
    Answer::Counted(ServerCounts {
        switches: switches::of_this_process(),
        segments: host::tcp_segments(),
        listen_overflows: host::listen_overflows(),
    })
}
