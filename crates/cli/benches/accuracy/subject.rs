//! A small HTTP server with one chosen habit, such as pausing, whose cost can be calculated.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use hotcold_sys::clock::thread_cpu_ns;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const LISTENER: Token = Token(usize::MAX);

/// `pausing` stalls after this many requests, as a garbage collector would.
pub const REQUESTS_BETWEEN_PAUSES: u32 = 1000;
pub const PAUSE: Duration = Duration::from_millis(50);

/// `ticking` does background work on a timer, with or without load.
pub const TICK: Duration = Duration::from_millis(250);
pub const CHORE: Duration = Duration::from_millis(75);

/// `holding` keeps this much for each connection, and works this long in each of its ticks.
pub const HELD_BYTES: usize = 10_000;
pub const BACKGROUND: Duration = Duration::from_millis(25);

/// These visit every connection once in so many seconds. Each connection costs this share of a core.
pub const SWEEPS: [(&str, u64); 3] = [("sweep5", 5), ("sweep20", 20), ("sweep30", 30)];
pub const SWEEP_SHARE: f64 = 2e-5;

/// `stalling` sleeps this long, once in each period.
const STALL: Duration = Duration::from_millis(500);
const STALL_PERIOD: Duration = Duration::from_secs(5);

/// `leaking` keeps this much of each request.
pub const LEAKED_BYTES: usize = 1000;

fn spin(length: Duration) {
    let began = Instant::now();
    while began.elapsed() < length {}
}

/// Serves until killed. `spinning` polls without sleeping, and `threaded` has a second thread that
/// is always busy.
pub fn serve(habit: &str, work: Duration, address: &str) -> std::io::Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    let mut listener = TcpListener::bind(address.parse().map_err(std::io::Error::other)?)?;
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    if habit == "threaded" {
        std::thread::spawn(|| spin(Duration::MAX));
    }
    let mut streams: Vec<TcpStream> = Vec::new();
    let (mut held, mut due_ns) = (Vec::new(), thread_cpu_ns());
    let sweep = SWEEPS.iter().find(|it| it.0 == habit).map(|it| Duration::from_secs(it.1));
    // These two spin only for what is left of a cost after the kernel's part, which varies.
    let is_exact = ["holding", "exact"].contains(&habit);
    let mut spend = |cost: Duration| {
        due_ns += cost.as_nanos() as u64;
        if is_exact { while thread_cpu_ns() < due_ns {} } else { spin(cost) }
    };
    let period = match habit {
        "ticking" | "holding" => Some(TICK),
        "stalling" => Some(STALL_PERIOD),
        _ => sweep,
    };
    let (mut answered, mut next_tick) = (0, Instant::now() + period.unwrap_or_default());
    loop {
        let timeout = match habit {
            "spinning" => Some(Duration::ZERO),
            _ => period.map(|_| next_tick.saturating_duration_since(Instant::now())),
        };
        match poll.poll(&mut events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    stream.set_nodelay(true)?;
                    let token = Token(streams.len());
                    poll.registry().register(&mut stream, token, Interest::READABLE)?;
                    streams.push(stream);
                    held.extend(
                        (habit == "holding").then(|| std::hint::black_box(vec![1u8; HELD_BYTES])),
                    );
                }
            } else if let Ok(1..) = streams[event.token().0].read(&mut [0; 512]) {
                spend(work);
                answered += 1;
                if habit == "leaking" {
                    std::hint::black_box(vec![1u8; LEAKED_BYTES].leak());
                }
                if habit == "pausing" && answered % REQUESTS_BETWEEN_PAUSES == 0 {
                    spin(PAUSE);
                }
                // A peer that has left needs no reply.
                let _ = streams[event.token().0].write_all(REPLY);
            }
        }
        if let Some(period) = period.filter(|_| Instant::now() >= next_tick) {
            match habit {
                "ticking" => spend(CHORE),
                "holding" => spend(BACKGROUND),
                "stalling" => std::thread::sleep(STALL),
                _ => {
                    let cost = period.mul_f64(SWEEP_SHARE * streams.len() as f64);
                    let until_ns = thread_cpu_ns() + cost.as_nanos() as u64;
                    while thread_cpu_ns() < until_ns {}
                }
            }
            next_tick += period;
        }
    }
}
