//! What the server allocates. The count is the whole process's, so this target has one test.
#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use support::{GET, Peer, Server, head, reply};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    /// Set on the threads that are not the server's.
    static EXEMPT: Cell<bool> = const { Cell::new(false) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // The first thread to allocate is the test harness's.
        static FIRST: AtomicBool = AtomicBool::new(true);
        if FIRST.swap(false, Relaxed) {
            EXEMPT.set(true);
        }
        if !EXEMPT.get() {
            ALLOCATIONS.fetch_add(1, Relaxed);
            LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if !EXEMPT.get() {
            LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn every_backend_is_frugal() {
    EXEMPT.set(true);
    for backend in hotcold_server::kinds().into_iter().map(|kind| kind.name) {
        // Skip an unavailable backend. The conformance suite checks that each backend can run.
        if hotcold_server::check(&backend).is_err() {
            continue;
        }
        support::with_each_sharing(&backend)
            .iter()
            .for_each(|it| a_steady_request_allocates_nothing(it));
        a_peer_that_never_reads_holds_little(&backend);
        // A thread's cost is its stack, which no allocator sees.
        if backend != "threads" {
            an_idle_connection_costs_under_256_bytes(&backend);
        }
    }
}

/// Opens peers that each send a head longer than any read, so the server has had to buffer input
/// for each of them.
fn open(server: &Server, count: usize) -> Vec<Peer> {
    let long = GET.replacen('/', &"/".repeat(20_000), 1);
    let open = |_| {
        let peer = server.connect();
        peer.exchange(&long, &reply(1024, ""));
        peer
    };
    (0..count).map(open).collect()
}

fn a_steady_request_allocates_nothing(backend: &str) {
    let server = Server::start(backend, 1024);
    let peers = open(&server, 50);
    let before = ALLOCATIONS.load(Relaxed);
    for depth in [1, 1, 1, 16] {
        let (requests, replies) = (GET.repeat(depth), reply(1024, "").repeat(depth));
        peers.iter().for_each(|peer| peer.send(&requests));
        peers.iter().for_each(|peer| peer.expect(&replies));
    }
    assert_eq!(ALLOCATIONS.load(Relaxed) - before, 0, "{backend}");
}

fn an_idle_connection_costs_under_256_bytes(backend: &str) {
    let server = Server::start(backend, 1024);
    let _first = open(&server, 1);
    let before = LIVE_BYTES.load(Relaxed);
    let peers = open(&server, 1000);
    // The peers' descriptors take every other number here, which doubles the server's tables.
    let each = (LIVE_BYTES.load(Relaxed) - before) / peers.len() as isize;
    println!("{backend}: {each} bytes for an idle connection");
    assert!(each < 256, "{backend}: {each} bytes");
}

fn a_peer_that_never_reads_holds_little(backend: &str) {
    let server = Server::start(backend, 1024);
    let (deaf, pair) = (server.connect(), format!("{GET}{}", GET.replace("GET", "HEAD")));
    deaf.exchange(&pair, &(reply(1024, "") + &head(1024, "")));
    let before = LIVE_BYTES.load(Relaxed);
    deaf.offer(pair.repeat(1_000_000).as_bytes(), 100).unwrap();
    // A multishot receive can fill every buffer of the ring before it is stopped.
    let most = if backend == "uring" { 10_000_000 } else { 100_000 };
    let held = LIVE_BYTES.load(Relaxed) - before;
    assert!(held < most, "{backend}: {held} bytes");
}
