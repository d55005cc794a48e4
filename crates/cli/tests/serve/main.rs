//! `hotcold serve` as a process: under outside tools, under strace, and short of descriptors.

/// Makes a test of each scenario, over every backend, and on Linux a second one over libkqueue.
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
mod tools;
