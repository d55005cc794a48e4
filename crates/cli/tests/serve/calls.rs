//! The system calls that each backend makes, as strace sees them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::server::{HOTCOLD, Server, eventually, exchange};

const REQUESTS: usize = 200;

on_every_backend! {
    #[ignore = "needs strace"] a_request_costs_the_calls_that_its_backend_names;
}

/// With -D, our child process is hotcold itself, and strace exits when hotcold does.
pub fn strace(log: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new("strace");
    command.args(["-D", "-f", "-o"]).arg(log).args(flags).arg(HOTCOLD);
    command
}

/// The system call that starts on this line of the log, named alike on every architecture.
pub fn call(line: &str) -> Option<&str> {
    let name = line.split_whitespace().nth(1)?.split_once('(')?.0;
    Some(match name {
        "pselect6" => "select",
        "ppoll" => "poll",
        "epoll_pwait" | "epoll_pwait2" => "epoll_wait",
        // This is not a system call on machines where user space can read the clock.
        "clock_gettime" => return None,
        name => name,
    })
}

/// System calls per request, to the nearest tenth, when requests are sent one at a time.
fn calls_per_request(backend: &str) -> BTreeMap<String, f64> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let read = || fs::read_to_string(log.path()).unwrap();
    let server = Server::under(&mut strace(log.path(), &[]), backend, &[]);
    let connection = server.verified_connection();
    exchange(&connection);
    let set_up = read().len();
    (0..REQUESTS).for_each(|_| exchange(&connection));
    drop(server);
    eventually("the end of the trace", || read().contains("+++ killed by SIGKILL"));
    let mut counts = BTreeMap::new();
    for name in read()[set_up..].lines().filter_map(call) {
        *counts.entry(name.to_owned()).or_insert(0.0) += 1.0;
    }
    counts.values_mut().for_each(|count| *count = (*count * 10.0 / REQUESTS as f64).round() / 10.0);
    counts.retain(|_, count| *count > 0.0);
    counts
}

fn a_request_costs_the_calls_that_its_backend_names(backend: &str) {
    let calls = calls_per_request(backend);
    println!("{calls:?}");
    let besides_io: &[&str] = match backend {
        "select" => &["select"],
        "poll" => &["poll"],
        "epoll" | "epoll-et" | "mio" => &["epoll_wait"],
        "epoll-oneshot" => &["epoll_wait", "epoll_ctl"],
        // libkqueue asks how many bytes there are, to fill in the event.
        "kqueue" => &["epoll_wait", "ioctl"],
        "uring-poll" => &["io_uring_enter"],
        "threads" => &[],
        "uring" => {
            assert_eq!(calls, [("io_uring_enter".to_owned(), 1.0)].into());
            return;
        }
        _ => panic!("say here which calls `{backend}` makes"),
    };
    let once_each = ["recvfrom", "sendto"].iter().chain(besides_io);
    assert_eq!(calls, once_each.map(|name| ((*name).to_owned(), 1.0)).collect());
}

#[test]
#[ignore = "needs strace"]
fn a_kernel_without_a_feature_of_io_uring_is_told_which() {
    for (fault, words) in [
        ("io_uring_setup:error=EINVAL", "DEFER_TASKRUN, which came with Linux 6.1"),
        ("io_uring_setup:error=EPERM", "io_uring_disabled"),
        ("io_uring_register:error=EINVAL", "buffer ring, which came with Linux 5.19"),
    ] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = strace(log.path(), &["-e", &format!("inject={fault}")]);
        command.args(["serve", "--backend", "uring", "--listen", "127.0.0.1:0"]);
        let output = command.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
        assert!(message.contains(words), "{message}");
    }
}
