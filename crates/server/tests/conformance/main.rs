//! One suite, run over every backend and each of its kinds of sharing, on real sockets.

mod control;
mod pressure;
mod protocol;
#[path = "../support/mod.rs"]
mod support;
mod websocket;

macro_rules! tests {
    ($backend:literal $attributes:tt $($module:ident::$test:ident,)*) => {
        $(tests!(@one $backend $attributes $module::$test);)*
    };
    (@one $backend:literal [$(#[$attribute:meta])*] $module:ident::$test:ident) => {
        #[test]
        $(#[$attribute])*
        fn $test() {
            if crate::support::available($backend) {
                for backend in crate::support::with_each_sharing($backend) {
                    // Shown if the test fails.
                    println!("{backend}");
                    crate::$module::$test(&backend);
                }
            }
        }
    };
}

macro_rules! suite {
    ($(#[cfg($system:meta)] $module:ident = $backend:literal $(#[$attribute:meta])*;)*) => {
        const COVERED: &[&str] = &[$($backend),*];
        $(#[cfg($system)]
        mod $module {
            tests! { $backend [$(#[$attribute])*]
                protocol::keeps_alive_or_closes_as_each_version_asks,
                protocol::skips_bodies,
                protocol::invites_a_body_that_waits,
                protocol::takes_a_request_split_at_any_byte,
                protocol::answers_a_long_mixed_pipeline_in_order,
                protocol::answers_a_half_closed_peer,
                protocol::refuses_malformed_requests,
                protocol::refuses_an_oversized_head,
                pressure::holds_more_than_1024_connections,
                pressure::sends_megabytes_to_a_slow_reader,
                pressure::keeps_every_reply_whole_while_single_requests_fill_the_socket,
                pressure::survives_resets_in_mid_reply,
                pressure::stops_reading_a_peer_that_never_reads,
                pressure::serves_others_during_a_flood,
                pressure::serves_every_transport_that_it_declares,
                websocket::echoes_fragments_answers_pings_and_closes,
                websocket::closes_a_websocket_that_breaks_the_rules,
                websocket::broadcasts_to_all_though_one_reads_late,
                control::counts_requests_and_waits,
                control::sleeps_while_nothing_happens,
                control::spins_only_when_told_to,
                control::works_once_for_each_request,
                control::stops_when_its_orders_end_behind_an_order,
                control::refuses_an_order_for_a_client,
            }
        })*
    };
}

suite! {
    #[cfg(unix)] select = "select";
    #[cfg(unix)] poll = "poll";
    #[cfg(target_os = "linux")] epoll = "epoll";
    #[cfg(target_os = "linux")] epoll_et = "epoll-et";
    #[cfg(target_os = "linux")] epoll_oneshot = "epoll-oneshot";
    #[cfg(unix)] mio = "mio";
    #[cfg(not(target_os = "linux"))] kqueue = "kqueue";
    #[cfg(target_os = "linux")] libkqueue = "kqueue" #[ignore = "needs libkqueue"];
    #[cfg(target_os = "linux")] uring = "uring";
    #[cfg(target_os = "linux")] uring_poll = "uring-poll";
    #[cfg(unix)] threads = "threads";
}

#[test]
fn the_suite_covers_every_backend() {
    for kind in hotcold_server::kinds() {
        assert!(COVERED.contains(&kind.name.as_str()), "add `{}` to the suite", kind.name);
    }
}

#[test]
fn an_unknown_backend_is_refused() {
    assert_eq!(hotcold_server::check("epol").unwrap_err().remedy, "did you mean `epoll`?");
}

#[test]
fn the_native_backend_is_no_emulation() {
    assert_eq!(hotcold_server::check(hotcold_server::NATIVE).unwrap().emulated_over, None);
}

#[test]
#[cfg(target_os = "linux")]
fn kqueue_on_linux_is_labelled_or_says_what_to_install() {
    match hotcold_server::check("kqueue") {
        Ok(program) => assert_eq!(program.emulated_over.as_deref(), Some("epoll")),
        Err(problem) => assert!(problem.remedy.contains("install libkqueue"), "{problem}"),
    }
}
