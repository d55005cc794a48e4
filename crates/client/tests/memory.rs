//! What the client allocates: little for an idle connection, and nothing for a request.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::time::Duration;

use hotcold_client::Client;
use hotcold_experiment::parameter::{Point, Pool};
use hotcold_model::choice::{Engine, Hot};
use hotcold_model::template::Template;
use hotcold_model::wire::load::{PoolSpec, Window};
use hotcold_model::wire::protocol::{Request, Speech, Subject};
use hotcold_model::wire::script::{Script, Step};
use hotcold_model::wire::server::Address;

thread_local! {
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn server() -> Address {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = Address::Tcp(listener.local_addr().unwrap());
    let answer = |mut stream: std::net::TcpStream| {
        while matches!(stream.read(&mut [0; 256]), Ok(1..))
            && stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").is_ok()
        {}
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| drop(std::thread::spawn(move || answer(stream))))
    });
    address
}

/// Returns the bytes that a client holds under load, and the numbers of allocations and of requests
/// in one window.
fn measure(connections: u32, engine: Engine, subject: &Subject) -> (isize, u64, u64) {
    measure_in_steps(connections, engine, subject, None)
}

fn measure_in_steps(
    connections: u32,
    engine: Engine,
    subject: &Subject,
    interval: Option<Duration>,
) -> (isize, u64, u64) {
    let (caller, _other_end) = std::io::pipe().unwrap();
    let timeout = Duration::from_secs(20);
    let spec = PoolSpec {
        connect_rate: None,

        routes: vec![server().into()],
        least_width: 1,
        width: 64,
        speech: Speech { subject: subject.clone(), ..Speech::http(Request::get("/".into())) },
        tls: None,
        heartbeat: None,
        connections,
        holds_cold: true,
        is_server_new: false,
        timeout,
        spare_cores: Vec::new(),
    };
    let point = Point {
        pool: Pool::Connections(connections),
        hot: Hot::Count(5),
        client_engine: Some(engine),
        ..Point::default()
    };
    let bytes_before = LIVE_BYTES.get();
    let mut client = Client::open(spec, caller.as_fd(), |_| ()).unwrap();
    client.start(&point.load(0, 1, Duration::ZERO)).unwrap();
    let (bytes, allocations_before) = (LIVE_BYTES.get() - bytes_before, ALLOCATIONS.get());
    client.measure(Window { interval, ..Window::of(Duration::from_millis(300)) }).unwrap();
    let allocations = ALLOCATIONS.get() - allocations_before;
    client.stop().unwrap();
    (bytes, allocations, client.report(0).unwrap().completed)
}

#[test]
fn an_idle_connection_costs_under_64_bytes_and_a_request_no_allocation() {
    hotcold_sys::limits::reserve_descriptors(1000).unwrap();
    let uring = hotcold_client::check_uring().map(|()| Engine::Uring);
    let plain = Subject::Http { body: None, streams: None };
    for engine in [Engine::Poller].into_iter().chain(uring) {
        let ((small, ..), (large, allocations, requests)) =
            (measure(10, engine, &plain), measure(410, engine, &plain));
        assert!((1..64).contains(&((large - small) / 400)), "{small} to {large}");
        assert!(requests > 0);
        assert_eq!(allocations, 0);
    }
}

#[test]
fn a_timeline_allocates_for_its_steps_and_not_for_their_requests() {
    let (plain, interval) =
        (Subject::Http { body: None, streams: None }, Duration::from_millis(100));
    let (_, allocations, requests) = measure_in_steps(50, Engine::Poller, &plain, Some(interval));
    assert!((1..40).contains(&allocations) && requests > 40, "{allocations} for {requests}");
}

#[test]
fn a_numbered_body_and_a_step_of_a_script_take_no_allocation() {
    let numbered = Template::text("{n} {id:9}");
    let request = Step { send: Some(numbered.clone()), expect: Some(Template::text("OK\r\n\r\n")) };
    let script = Subject::Script(Script { request, ..Script::default() });
    for subject in [Subject::Http { body: Some(numbered), streams: None }, script] {
        let (_, allocations, requests) = measure(50, Engine::Poller, &subject);
        assert!(requests > 0);
        assert_eq!(allocations, 0);
    }
}
