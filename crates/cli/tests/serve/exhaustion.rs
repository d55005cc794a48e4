//! More connections than descriptors.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use crate::server::{GET, HOTCOLD, Server, exchange, kinds_of_sharing};

const LIMIT: usize = 64;

on_every_backend! {
    rests_and_then_accepts_again;
}

fn rests_and_then_accepts_again(backend: &str) {
    std::thread::scope(|scope| {
        scope.spawn(|| rests(backend, &[]));
        for kind in kinds_of_sharing(backend).iter().filter(|_| cfg!(target_os = "linux")) {
            scope.spawn(move || rests(backend, &["--threads", "2", "--sharing", kind.name()]));
        }
    });
}

fn rests(backend: &str, flags: &[&str]) {
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -n {LIMIT} && exec \"$@\""), "sh", HOTCOLD]);
    let server = Server::under(&mut limited, backend, flags);
    let first = server.verified_connection();
    let crowd: Vec<TcpStream> = (0..LIMIT).map(|_| server.connect()).collect();
    let mut queued = server.connect();
    // macOS drops a connection when it has no descriptor for it. Other systems keep it queued.
    let waits = queued.write_all(GET).is_ok() && !cfg!(target_os = "macos");
    #[cfg(target_os = "linux")]
    {
        crate::server::eventually("every descriptor in use", || server.descriptors() >= LIMIT);
        let before = cpu_ticks(&server);
        std::thread::sleep(std::time::Duration::from_millis(300));
        // A spinning server would use 30 ticks. A busy machine can only lower the count, so it
        // cannot cause a false failure.
        assert!(cpu_ticks(&server) - before < 8, "it spins");
    }
    exchange(&first);
    drop(crowd);
    if waits {
        crate::server::expect_reply(&queued);
    } else {
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    server.verified_connection();
}

/// User and system time, in hundredths of a second.
#[cfg(target_os = "linux")]
fn cpu_ticks(server: &Server) -> u64 {
    let stat = server.fact("stat");
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}
