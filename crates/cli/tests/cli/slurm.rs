//! `--hosts slurm`, in a real Slurm whose three nodes are network namespaces.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::network::{HOSTS, HUB, Network, address, succeed};
use crate::support::{BRIEF, Desk, Ended, HOTCOLD, Running, eventually};

struct Slurm {
    daemons: Vec<Running>,
    network: Network,
    desk: Desk,
}

impl Slurm {
    fn with(experiment: &str) -> Self {
        let mut slurm =
            Self { desk: Desk::with(experiment), network: Network::new(), daemons: Vec::new() };
        let top = slurm.desk.path("").display().to_string();
        let name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        let nodes =
            HOSTS.map(|host| format!("NodeName={host} NodeAddr={} CPUs=1\n", address(host)));
        slurm.desk.write("slurm.conf", format!(
            "ClusterName=test\nSlurmctldHost={}({})\nAuthInfo=socket={top}munge\nCredType=cred/munge\n\
             StateSaveLocation={top}state\nSlurmdSpoolDir={top}spool-%n\n\
             SlurmctldPidFile={top}controller.pid\nSlurmdPidFile={top}%n.pid\n\
             SlurmctldLogFile={top}controller.log\nSlurmdLogFile={top}%n.log\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nMailProg=/bin/true\n\
             SelectType=select/cons_tres\nSlurmdParameters=config_overrides\n\
             {}PartitionName=all Nodes=ALL Default=YES\n",
            name.trim().split('.').next().unwrap(), address(HUB), nodes.concat()
        ));
        // No cgroup is used, but slurmd would look for them to choose a plugin.
        slurm.desk.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        fs::set_permissions(&top, fs::Permissions::from_mode(0o755)).unwrap();
        succeed(slurm.command(HUB, "/usr/sbin/mungekey").args(["--create", "--keyfile=munge.key"]));
        let files = ["key", "pid", "seed"].map(|kind| format!("--{kind}-file={top}munge.{kind}"));
        let mut munged = slurm.command(HUB, "/usr/sbin/munged");
        munged.args(["--foreground", "--force", &format!("--socket={top}munge")]).args(files);
        slurm.daemons.push(Running::start(&mut munged));
        eventually(|| slurm.desk.path("munge").exists().then_some(()));
        slurm.daemons.push(Running::start(slurm.command(HUB, "/usr/sbin/slurmctld").arg("-D")));
        for host in HOSTS {
            let daemon =
                Running::start(slurm.command(host, "/usr/sbin/slurmd").args(["-D", "-N", host]));
            slurm.daemons.push(daemon);
        }
        eventually(|| {
            let idle = slurm.command(HUB, "sinfo").args(["-h", "-t", "idle", "-o", "%D"]).output();
            (Ended::from(idle.unwrap()).stdout.trim() == "3").then_some(())
        });
        slurm
    }

    fn command(&self, host: &str, program: &str) -> Command {
        let mut command = self.network.command(host, program);
        command.env("SLURM_CONF", self.desk.path("slurm.conf")).current_dir(self.desk.path(""));
        command
    }

    /// Runs `e.toml` into `out` as a batch job.
    fn submit(&self, nodes: usize, out: &str) {
        let line = format!("'{HOTCOLD}' run e.toml --hosts slurm --out {out}");
        let mut sbatch = self.command(HUB, "sbatch");
        sbatch.args(["--wait", "--exclusive", "--time=2", "--output=job.log", "--wrap", &line]);
        let ended = Ended::from(sbatch.arg(format!("--nodes={nodes}")).output().unwrap());
        assert_eq!(ended.status, Some(0), "{ended:?}\n{}", self.desk.read("job.log"));
    }
}

#[test]
#[ignore = "needs root, iproute2, slurm-wlm and munge"]
fn the_first_node_of_a_job_serves_and_the_others_make_load() {
    let slurm = Slurm::with(&format!("{BRIEF}backend = 'native'\nconnections = 51\nhot = 5\n"));
    slurm.submit(3, "out");
    let hosts = slurm.desk.manifest()["hosts"].clone();
    assert_eq!([0, 1, 2].map(|number| hosts[number]["cluster"]["name"].clone()), HOSTS);
    assert_eq!(hosts[0]["cluster"]["address"], address("alpha"));
    slurm.submit(1, "alone");
    for (run, clients) in [("out", 2.0), ("alone", 1.0)] {
        let rows = slurm.desk.rows(&format!("{run}/trials.csv"));
        let counts = rows
            .iter()
            .map(|row| ["client_workers", "connections_verified"].map(|column| row.number(column)));
        assert_eq!(counts.collect::<Vec<_>>(), [[clients, 51.0]; 2]);
    }
    eventually(|| slurm.network.has_no_worker().then_some(()));
}

#[test]
fn outside_an_allocation_the_error_says_how_to_get_one() {
    let desk = Desk::new();
    let output =
        desk.command(&["run", "--hosts", "slurm"]).env_remove("SLURM_JOB_NODELIST").output();
    Ended::from(output.unwrap()).fails(2, &["not a Slurm allocation", "sbatch"]);
}
