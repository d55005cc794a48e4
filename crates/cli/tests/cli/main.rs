//! The `hotcold` command as users run it, on real sockets and real processes.

mod architecture;
mod bodies;
#[cfg(target_os = "linux")]
mod charging;
mod compare;
mod conventions;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod counted;
mod duet;
mod engines;
mod examples;
mod explain;
mod external;
#[cfg(target_os = "linux")]
mod failures;
mod gate;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod guests;
#[cfg(target_os = "linux")]
mod hosts;
mod idle;
mod keeping;
mod load;
mod method;
mod mistakes;
mod mock;
mod named;
#[cfg(target_os = "linux")]
mod network;
mod paper;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod profiles;
mod promises;
mod protocols;
mod replies;
mod report;
mod run;
#[cfg(target_os = "linux")]
mod running;
#[cfg(target_os = "linux")]
mod runtimes;
mod scripts;
mod series;
mod several;
#[cfg(target_os = "linux")]
mod slurm;
#[cfg(target_os = "linux")]
mod stopping;
mod support;
#[cfg(target_os = "linux")]
mod threads;
mod time;
mod tls;
mod typed;
mod websocket;
mod workers;
