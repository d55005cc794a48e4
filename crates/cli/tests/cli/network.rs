//! Hosts made of network namespaces, each joined to a router by a veth pair. There is no route to
//! the real network.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::{Desk, Ended, HOTCOLD, Running};

/// The first host runs the servers.
pub const HOSTS: [&str; 3] = ["alpha", "beta", "gamma"];

/// The router, where the runner is.
pub const HUB: &str = "hub";

fn subnet(host: &str) -> String {
    format!("10.77.{}", HOSTS.iter().position(|each| *each == host).unwrap_or(0))
}

pub fn address(host: &str) -> String {
    format!("{}.{}", subnet(host), if host == HUB { 254 } else { 1 })
}

pub struct Network {
    prefix: String,
}

impl Network {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let network = Self { prefix: format!("hotcold-{}-{number}", std::process::id()) };
        for host in [HUB].into_iter().chain(HOSTS) {
            succeed(Command::new("ip").args(["netns", "add", &network.namespace(host)]));
            network.on(host, "ip link set lo up");
        }
        network.on(HUB, "echo 1 >/proc/sys/net/ipv4/ip_forward");
        for host in HOSTS {
            let (namespace, net) = (network.namespace(host), subnet(host));
            network.on(
                HUB,
                &format!(
                    "ip link add name {host} type veth peer name eth0 netns {namespace}
                 ip address add {net}.254/24 dev {host}; ip link set {host} up"
                ),
            );
            network.on(host, &format!(
                "ip address add {net}.1/24 dev eth0; ip link set eth0 up; ip route add default via {net}.254"
            ));
        }
        network
    }

    fn namespace(&self, host: &str) -> String {
        format!("{}-{host}", self.prefix)
    }

    pub fn command(&self, host: &str, program: &str) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.namespace(host), program]).stdin(Stdio::null());
        command
    }

    /// Runs a line of shell on a host.
    pub fn on(&self, host: &str, line: &str) {
        succeed(self.command(host, "sh").args(["-ec", line]));
    }

    /// Starts hotcold on the hub.
    pub fn spawn(&self, desk: &Desk, arguments: &[&str]) -> Running {
        Running::start(self.command(HUB, HOTCOLD).args(arguments).current_dir(desk.path("")))
    }

    pub fn pids(&self, host: &str) -> Vec<String> {
        let listing = Command::new("ip").args(["netns", "pids", &self.namespace(host)]).output();
        String::from_utf8_lossy(&listing.unwrap().stdout).lines().map(String::from).collect()
    }

    /// The command lines of hotcold's workers on a host.
    pub fn workers(&self, host: &str) -> Vec<String> {
        let line = |pid: String| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok();
        let lines = self.pids(host).into_iter().filter_map(line);
        lines.filter(|line| line.contains("\0worker\0")).collect()
    }

    pub fn has_no_worker(&self) -> bool {
        HOSTS.iter().chain(&[HUB]).all(|host| self.workers(host).is_empty())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in HOSTS.into_iter().chain([HUB]) {
            let _ = Command::new("sh")
                .args(["-c", "kill -9 \"$@\"", "sh"])
                .args(self.pids(host))
                .output();
            let _ = Command::new("ip").args(["netns", "delete", &self.namespace(host)]).output();
        }
    }
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    Ended::from(command.output().unwrap()).succeeds();
}
