//! `--hosts FILE`, over real ssh to hosts in network namespaces.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::network::{HOSTS, HUB, Network, address, succeed};
use crate::support::processes::{descendants, is_alive, is_stopped};
use crate::support::{BRIEF, Desk, Ended, HOTCOLD, Running, eventually, signal};

const SMALL: &str = "backend = ['select', 'native']\nconnections = 51\nhot = 5\n";

/// An experiment that is long enough to be disturbed halfway through.
const LONG: &str =
    "repetitions = 8\nduration = '200ms'\nbackend = 'native'\nconnections = 50\nhot = 5\n";

const RUN: [&str; 6] = ["run", "e.toml", "--out", "out", "--hosts", "hosts.toml"];

/// Three hosts with an sshd and a home of their own. Each login reads `~/login`.
struct Cluster {
    _daemons: Vec<Running>,
    network: Network,
    desk: Desk,
}

impl Cluster {
    fn with(experiment: &str) -> Self {
        let (desk, network) = (Desk::with(experiment), Network::new());
        let path = |name: &str| desk.path(name).display().to_string();
        for key in ["key", "host-key"] {
            succeed(Command::new("ssh-keygen").args(["-t", "ed25519", "-N", "", "-f", &path(key)]));
        }
        desk.write("known", format!("* {}", desk.read("host-key.pub")));
        let aliases =
            HOSTS.map(|host| format!("Host {host}\nHostName {}\n", address(host))).concat();
        let (key, known) = (path("key"), path("known"));
        desk.write(
            "config",
            format!(
                "IdentityFile {key}\nIdentityAgent none\nUserKnownHostsFile {known}\n{aliases}"
            ),
        );
        fs::create_dir_all("/run/sshd").unwrap();
        let daemons = HOSTS.into_iter().map(|host| {
            fs::create_dir(desk.path(host)).unwrap();
            desk.write(&format!("{host}/login"), "");
            desk.write(&format!("{host}/keys"), desk.read("key.pub"));
            let (home, host_key) = (path(host), path("host-key"));
            desk.write(&format!("{host}/sshd"), format!(
                "HostKey {host_key}\nPidFile {home}/pid\nAuthorizedKeysFile {home}/keys\nStrictModes no\n\
                 SetEnv HOME={home}\nForceCommand . {home}/login; eval \"$SSH_ORIGINAL_COMMAND\"\n"
            ));
            let mut sshd = network.command(host, "/usr/sbin/sshd");
            let daemon = Running::start(sshd.args(["-D", "-f", &format!("{home}/sshd")]));
            eventually(|| desk.path(&format!("{host}/pid")).exists().then_some(()));
            daemon
        });
        let cluster = Self { _daemons: daemons.collect(), network, desk };
        cluster.name("alpha", &address("alpha"), "'beta', 'gamma'");
        cluster
    }

    fn name(&self, server: &str, address: &str, clients: &str) {
        self.desk.write("hosts.toml", format!(
            "server = '{server}'\naddress = '{address}'\nclients = [{clients}]\nssh = ['ssh', '-F', 'config']\n"
        ));
    }

    /// Puts a script first in a host's PATH.
    fn install(&self, host: &str, program: &str, script: &str) {
        let path = format!("{host}/{program}");
        self.desk.write(&path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.desk.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
        self.desk.write(&format!("{host}/login"), "PATH=$HOME:$PATH");
    }

    fn run(&self, more: &[&str]) -> Ended {
        self.network.spawn(&self.desk, &[&RUN, more].concat()).end()
    }

    /// A run that has saved a trial, and has a rig on every host.
    fn under_way(&self) -> Running {
        let runner = self.network.spawn(&self.desk, &RUN);
        eventually(|| (self.desk.read("out/trials.csv").lines().count() > 1).then_some(()));
        eventually(|| HOSTS.iter().all(|host| self.network.workers(host).len() > 2).then_some(()));
        runner
    }

    fn assert_resumes(&self) {
        let kept = self.desk.read("out/trials.csv");
        self.network.spawn(&self.desk, &["run", "--resume", "--out", "out"]).end().succeeds();
        assert!(self.desk.read("out/trials.csv").starts_with(&kept));
        assert_eq!(self.desk.trials().len(), 8);
    }
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn two_clients_drive_a_server_despite_chatty_logins_and_other_builds() {
    let cluster = Cluster::with(&format!("{BRIEF}{SMALL}"));
    cluster.desk.write("alpha/login", "echo '{ Welcome }'; echo mail >&2; printf 'no newline'");
    cluster.install("beta", "hotcold", r#"echo '{"hello":"0.0.1-other"}'"#);
    let ended = cluster.run(&[]).succeeds();
    assert!(ended.stdout.contains("alpha, beta and gamma are one machine"), "{ended:?}");

    assert_eq!(cluster.desk.trials().len(), 4);
    for row in cluster.desk.trials() {
        row.assert_books_balance();
        assert_eq!((row.number("client_workers"), row.number("connections_verified")), (2.0, 51.0));
    }
    let hosts = cluster.desk.manifest()["hosts"].clone();
    assert_eq!(hosts[0]["cluster"]["address"], address("alpha"));
    for (number, host) in HOSTS.into_iter().enumerate() {
        assert_eq!(hosts[number]["cluster"]["name"], host);
        assert_eq!(hosts[number]["cluster"]["round_trip_ns"].is_u64(), number > 0);
        assert!(hosts[number]["kernel"].is_string());
        assert_eq!(
            fs::read_dir(cluster.desk.path(&format!("{host}/.cache/hotcold"))).unwrap().count(),
            1
        );
    }
    eventually(|| cluster.network.has_no_worker().then_some(()));
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn a_host_that_cannot_take_part_is_named_with_the_cause() {
    let cluster = Cluster::with(&format!("{BRIEF}{SMALL}"));
    let alpha = address("alpha");
    cluster.name("alpha", &alpha, "'beta', '10.77.0.99'");
    cluster.run(&[]).fails(3, &["host 10.77.0.99", "No route to host"]);

    cluster.name("alpha", "10.77.0.98", "'beta'");
    cluster.run(&[]).fails(3, &["on host alpha", "10.77.0.98", "one of the server's own"]);

    cluster.name("alpha", &alpha, "'gamma'");
    cluster.install("gamma", "hotcold", r#"echo '{"hello":"0.0.1-other"}'"#);
    cluster.install("gamma", "uname", "echo FreeBSD amd64");
    cluster.run(&[]).fails(3, &["host gamma has another build", "0.0.1-other", "FreeBSD amd64"]);

    // This sshd would go on to ask for a password.
    cluster.desk.write("gamma/keys", "");
    cluster.run(&[]).fails(3, &["host gamma", "Permission denied"]);

    cluster.desk.write("known", "");
    cluster.run(&[]).fails(3, &["host alpha", "Host key verification failed"]);
    assert!(!cluster.desk.path("out").exists());
    eventually(|| cluster.network.has_no_worker().then_some(()));
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn a_cut_link_ends_the_run_and_every_worker_and_the_run_resumes() {
    let cluster = Cluster::with(LONG);
    let runner = cluster.under_way();
    cluster.network.on(HUB, "ip link set gamma down");
    runner.end().fails(3, &["host gamma was lost", "--resume"]);
    eventually(|| cluster.network.has_no_worker().then_some(()));
    cluster.network.on(HUB, "ip link set gamma up && ip neighbour flush all");
    HOSTS.iter().for_each(|host| cluster.network.on(host, "ip neighbour flush all"));
    cluster.assert_resumes();
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn a_host_that_stops_reading_its_link_ends_the_run_and_is_named() {
    let cluster = Cluster::with(LONG);
    let runner = cluster.under_way();
    let is_relay = |pid: &String| {
        cluster.desk.read(&format!("/proc/{pid}/cmdline")).contains("\0worker\0relay")
    };
    let relay = cluster.network.pids("gamma").into_iter().find(is_relay).unwrap().parse().unwrap();
    signal("STOP", relay);
    let ended = runner.end();
    signal("CONT", relay);
    ended.fails(3, &["host gamma was lost", "sent nothing"]);
    eventually(|| cluster.network.has_no_worker().then_some(()));
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn a_killed_runner_leaves_no_worker_on_any_host() {
    let cluster = Cluster::with(LONG);
    drop(cluster.under_way());
    eventually(|| cluster.network.has_no_worker().then_some(()));
    cluster.assert_resumes();
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn a_runner_that_is_killed_after_ctrl_z_leaves_no_ssh_behind() {
    let cluster = Cluster::with(LONG);
    let mut runner = cluster.under_way();
    let (pid, started) = (runner.pid(), descendants(runner.pid()));
    assert!(started.iter().any(|(_, command)| command.contains("ssh")), "{started:?}");
    signal("TSTP", pid);
    eventually(|| is_stopped(pid).then_some(()));
    drop(runner);
    eventually(|| started.iter().all(|(pid, _)| !is_alive(*pid)).then_some(()));
    eventually(|| cluster.network.has_no_worker().then_some(()));
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn servers_listen_on_the_data_address_alone() {
    let cluster = Cluster::with(LONG);
    let _runner = cluster.under_way();
    let listeners = eventually(|| {
        let mut ss = cluster.network.command("alpha", "ss");
        let listing = Ended::from(ss.args(["-Hltn", "sport != 22"]).output().unwrap()).stdout;
        Some(listing).filter(|listing| !listing.is_empty())
    });
    let own = format!(" {}:", address("alpha"));
    assert!(listeners.lines().all(|line| line.contains(&own)), "{listeners}");
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn a_slow_link_is_called_the_limit() {
    let cluster = Cluster::with(
        "repetitions = 1\nduration = '1s'\nbackend = 'native'\nconnections = 20\nhot = 10\nresponse_bytes = '16KiB'\n",
    );
    cluster.network.on("alpha", "tc qdisc add dev eth0 root tbf rate 20mbit burst 32kb latency 1s");
    let ended = cluster.run(&[]).succeeds();
    assert!(ended.stdout.contains("the link is the limit"), "{ended:?}");
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn addresses_and_ports_multiply_where_local_ports_are_few() {
    let cluster = Cluster::with(&format!(
        "{BRIEF}backend = ['poll', 'epoll', 'uring', 'threads']\nconnections = 700\nhot = 5\n"
    ));
    for host in [HUB, "beta", "gamma"] {
        cluster.network.on(host, "echo 40000 40199 >/proc/sys/net/ipv4/ip_local_port_range");
    }
    let here = ["run", "e.toml", "--out", "here"];
    cluster.network.spawn(&cluster.desk, &here).end().succeeds();
    cluster.run(&[]).succeeds();
    for rows in [cluster.desk.rows("here/trials.csv"), cluster.desk.trials()] {
        let verified: Vec<f64> =
            rows.iter().map(|row| row.number("connections_verified")).collect();
        assert_eq!(verified, [700.0; 8]);
    }
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn the_other_hosts_wait_for_a_slow_login() {
    let cluster = Cluster::with(&format!("{BRIEF}{SMALL}"));
    cluster.name("alpha", &address("alpha"), "'beta'");
    cluster.desk.write("alpha/login", "sleep 13");
    cluster.install("beta", "hotcold", &format!("exec '{HOTCOLD}' \"$@\""));
    cluster.run(&[]).succeeds();
    assert!(!cluster.desk.path("beta/.cache").exists(), "it had this build already");
}

#[test]
fn this_machine_can_be_a_host_and_a_dash_starts_no_name() {
    let desk = Desk::with(&format!("{BRIEF}{SMALL}"));
    desk.write(
        "hosts.toml",
        "server = '-oProxyCommand=x'\naddress = '127.0.0.1'\nclients = 'local'",
    );
    desk.hotcold(&RUN).fails(2, &["hosts.toml:1", "-oProxyCommand=x", "starts with a dash"]);
    desk.write("hosts.toml", "server = 'local'\naddress = '0.0.0.0'\nclients = 'local'");
    desk.hotcold(&RUN).fails(3, &["0.0.0.0 does not name the host"]);
    desk.hotcold(&[&RUN[..], &["--address", "127.0.0.1"]].concat()).succeeds();
    assert_eq!(desk.manifest()["hosts"][0]["cluster"]["address"], "127.0.0.1");
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn the_server_host_is_profiled_and_the_clients_count_segments() {
    let cluster = Cluster::with(&format!("{BRIEF}{SMALL}"));
    cluster.run(&["--profile"]).succeeds();
    assert!(cluster.desk.read("out/profiles/1-select.folded").contains("do_select_[k]"));
    assert!(!cluster.desk.path("out/profiles/1-select.client.folded").exists());
    for row in cluster.desk.trials() {
        assert!((1.9..4.1).contains(&row.number("segments_per_request")), "{row:?}");
    }
}

#[test]
#[ignore = "needs root, iproute2 and openssh"]
fn threads_and_busy_polling_cross_the_network_but_sysctls_do_not() {
    let cluster = Cluster::with(&format!("{BRIEF}{SMALL}"));
    cluster.run(&["--set", "sysctl.net.core.somaxconn=300"]).fails(2, &["cannot reach"]);
    let sets = ["backend=epoll,uring", "server_threads=2", "busy_poll=0,20us"];
    let ended = cluster.run(&sets.map(|it| ["--set", it]).concat());
    if !ended.stderr.contains("needs Linux 6.9") {
        ended.succeeds();
        assert_eq!(
            cluster.desk.trials().iter().filter(|it| it.text("busy_poll_us") == "20").count(),
            4
        );
    }
}
