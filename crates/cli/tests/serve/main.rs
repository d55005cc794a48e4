//! `hotcold serve` as a process: under external tools, under strace, and short of descriptors.

/// Generates a test for each scenario that covers every backend, and on Linux a second test for
/// libkqueue.
macro_rules! on_every_backend {
    ($($(#[$attribute:meta])* $scenario:ident;)*) => {$(
        mod $scenario {
            #[test]
            $(#[$attribute])*
            fn built_in() {
                crate::server::backends().iter().for_each(|backend| super::$scenario(backend));
            }

            #[test]
            #[cfg(target_os = "linux")]
            #[ignore = "needs libkqueue"]
            fn libkqueue() {
                super::$scenario("kqueue");
            }
        }
    )*};
}

#[cfg(target_os = "linux")]
mod calls;
mod exhaustion;
#[cfg(target_os = "linux")]
mod footprint;
mod server;
#[cfg(target_os = "linux")]
mod threads;
mod tools;
