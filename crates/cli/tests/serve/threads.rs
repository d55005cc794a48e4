//! Servers with four threads: the calls that define each kind of sharing, and rough treatment.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::process::Command;
use std::time::Duration;

use hotcold_model::choice::Sharing;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::calls::{call, strace};
use crate::server::{GET, HOTCOLD, REPLY, Server, eventually, kinds_of_sharing};

on_every_backend! {
    no_request_is_lost_or_answered_twice_and_no_descriptor_leaks;
    #[ignore = "needs strace"] each_kind_of_sharing_makes_its_own_calls;
    #[ignore = "needs strace"] the_limit_on_events_and_the_zero_timeout_reach_the_wait_call;
}

/// Sends requests in random pieces on several connections. Each ends in a reset, or with a count
/// of its replies.
fn mistreat(server: &Server, seed: u64) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    for _ in 0..10 {
        let open = |_| (server.connect(), GET.repeat(rng.random_range(0..40)), 0);
        let mut peers = Vec::from_iter((0..10).map(open));
        while !peers.is_empty() {
            let index = rng.random_range(0..peers.len());
            let (stream, requests, sent) = &mut peers[index];
            let end = requests.len().min(*sent + rng.random_range(1..100));
            stream
                .set_nodelay(true)
                .and_then(|()| stream.write_all(&requests[*sent..end]))
                .unwrap();
            *sent = end;
            if rng.random_ratio(1, 40) {
                socket2::SockRef::from(&*stream).set_linger(Some(Duration::ZERO)).unwrap();
            } else if end < requests.len() {
                continue;
            } else {
                let mut replies = String::new();
                stream
                    .shutdown(Shutdown::Write)
                    .and_then(|()| stream.read_to_string(&mut replies))
                    .unwrap();
                assert!(replies == REPLY.repeat(requests.len() / GET.len()), "seed {seed}");
            }
            peers.swap_remove(index);
        }
    }
}

fn no_request_is_lost_or_answered_twice_and_no_descriptor_leaks(backend: &str) {
    let shared =
        kinds_of_sharing(backend).iter().map(|it| vec!["--threads", "4", "--sharing", it.name()]);
    let spinning = (backend != "threads").then(|| vec!["--server-wait", "spin"]);
    for flags in shared.chain(spinning) {
        let server = Server::under(&mut Command::new(HOTCOLD), backend, &flags);
        let descriptors = server.descriptors();
        std::thread::scope(|scope| {
            for seed in 0..4 {
                let server = &server;
                scope.spawn(move || mistreat(server, seed));
            }
        });
        eventually("every connection closed", || server.descriptors() == descriptors);
    }
}

/// The log of a server that has answered on 40 connections.
fn trace(backend: &str, flags: &[&str]) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    let read = || fs::read_to_string(log.path()).unwrap();
    let server = Server::under(&mut strace(log.path(), &[]), backend, flags);
    let _open = Vec::from_iter((0..40).map(|_| server.verified_connection()));
    let last = server.child.id().to_string();
    drop(server);
    let is_last = |line: &str| line.split(' ').next() == Some(&last) && line.contains("+++ killed");
    eventually("the end of the trace", || read().lines().any(is_last));
    read()
}

fn each_kind_of_sharing_makes_its_own_calls(backend: &str) {
    for kind in kinds_of_sharing(backend) {
        let log = trace(backend, &["--threads", "4", "--sharing", kind.name()]);
        let calls = |name: &'static str| log.lines().filter(move |line| call(line) == Some(name));
        let callers = |name| BTreeSet::from_iter(calls(name).map(|line| line.split(' ').next()));
        let is = |other: Sharing| *kind == other;
        let four_if = |holds: bool, otherwise: usize| if holds { 4 } else { otherwise };

        assert_eq!(calls("listen").count(), four_if(is(Sharing::Reuseport), 1));
        assert_eq!(log.matches("SO_REUSEPORT").count(), four_if(is(Sharing::Reuseport), 0));
        assert_eq!(log.matches("EPOLLEXCLUSIVE").count(), four_if(is(Sharing::Exclusive), 0));
        // The only single bytes that a server writes are those that announce a handoff.
        let handoffs = calls("write").filter(|line| line.contains(r#""\0", 1"#)).count();
        assert_eq!(handoffs, if is(Sharing::Handoff) { 40 } else { 0 });
        if backend != "uring" && is(Sharing::Handoff) {
            assert_eq!((callers("accept4").len(), callers("sendto").len()), (1, 3));
            assert!(callers("accept4").is_disjoint(&callers("sendto")));
        } else if backend != "uring" && !is(Sharing::Queue) {
            assert!(callers("accept4").is_superset(&callers("sendto")));
        }
        if backend.starts_with("epoll") {
            let first_argument = |line: &str| line.split(['(', ',']).nth(1).map(str::to_owned);
            let queues = BTreeSet::from_iter(calls("epoll_wait").map(first_argument));
            assert_eq!(
                (callers("epoll_wait").len(), queues.len()),
                (4, four_if(!is(Sharing::Queue), 1))
            );
            let is_one_shot =
                backend == "epoll-oneshot" || (backend == "epoll" && is(Sharing::Queue));
            assert_eq!(log.contains("EPOLLONESHOT"), is_one_shot);
        }
    }
}

fn the_limit_on_events_and_the_zero_timeout_reach_the_wait_call(backend: &str) {
    if backend.starts_with("epoll") || backend == "mio" {
        let log = trace(backend, &["--max-events", "7", "--server-wait", "spin"]);
        let mut waits =
            log.lines().filter(|line| call(line) == Some("epoll_wait") && !line.contains("?"));
        assert!(
            waits.clone().count() > 40
                && waits.all(|line| line.contains("], 7, 0") || line.contains("unfinished")),
            "{log:.3000}"
        );
    } else if backend == "uring" {
        assert!(trace(backend, &["--server-wait", "spin"]).contains("IORING_SETUP_SQPOLL"));
    }
}

#[test]
fn one_thread_has_no_second_whatever_the_sharing() {
    let server = Server::under(
        &mut Command::new(HOTCOLD),
        "native",
        &["--threads", "1", "--sharing", "handoff"],
    );
    let _open = server.verified_connection();
    assert!(server.fact("status").contains("Threads:\t1\n"));
}

#[test]
fn a_second_server_cannot_join_the_listeners_of_the_first() {
    let server = Server::under(&mut Command::new(HOTCOLD), "native", &["--threads", "2"]);
    let mut second = Command::new(HOTCOLD);
    let output =
        second.args(["serve", "--threads", "2", "--listen", &server.address.to_string()]).output();
    assert!(String::from_utf8(output.unwrap().stderr).unwrap().contains("another program has it"));
}

#[test]
fn a_flag_that_the_server_would_not_follow_is_refused() {
    for (flags, words) in [
        ("--backend poll --threads 2 --sharing queue", "poll has no `queue` sharing"),
        ("--backend epoll-oneshot --threads 2 --sharing exclusive", "`reuseport`, `listener`"),
        ("--threads 2 --listen unix:nowhere", "needs TCP"),
        ("--backend threads --threads 2", "a thread for each connection"),
        ("--backend select --max-events 8", "--max-events: the backend `select` has no such"),
        ("--busy-poll 50us", "nothing on loopback"),
        ("--threads 0", "--threads: `0` is out of range"),
    ] {
        let output = Command::new(HOTCOLD).arg("serve").args(flags.split(' ')).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(words), "{flags}: {message}");
    }
}
