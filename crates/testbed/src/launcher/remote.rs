//! Starts a relay on another host, through the user's ssh or through srun.

use std::io::Write;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use hotcold_experiment::cluster::{self, Cluster};
use hotcold_model::text::last_lines;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::relay::HOST_SILENCE_TIMEOUT;
use hotcold_model::{Context, Problem};

use super::pending_link::greeting;
use super::{GRACE, Launcher, Log, PendingLink};

/// How long a login may take, and how long if the executable has to be copied too.
const LOGIN_LIMIT: Duration = Duration::from_secs(30);
const COPY_LIMIT: Duration = Duration::from_secs(300);

/// The prefix of the line that a host prints if it lacks this build.
const WANTED: &str = "hotcold-wanted ";

/// Keeps ssh from prompting, from using the port forwardings and remote command in the user's
/// configuration, and from waiting long for a dead peer.
const SSH_OPTIONS: [&str; 6] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
];

/// Runs one task with all of the job's cores on its node, even if other job steps are running.
const SRUN_OPTIONS: [&str; 6] =
    ["--nodes=1", "--ntasks=1", "--overlap", "--whole", "--cpu-bind=none", "--job-name=hotcold"];

/// How hosts are reached.
#[derive(Clone, Debug)]
pub enum Access {
    /// By this command: `ssh`, with any first arguments.
    Ssh(Vec<String>),
    /// By `srun`, inside an allocation.
    Slurm,
}

impl Access {
    /// Starts a relay on each host, all at once. `here` is this machine.
    pub(crate) fn connect(
        &self,
        launcher: &Launcher,
        here: &Host,
        names: &[&str],
    ) -> Result<Vec<Launcher>, Problem> {
        let executable = launcher.read_executable()?;
        let script =
            script(&launcher.stamp, &hotcold_sys::digest::sha256(&executable), executable.len());
        let pending_links: Vec<PendingLink> = names
            .iter()
            .map(|name| self.start(launcher, name, &script))
            .collect::<Result<_, _>>()?;
        pending_links
            .into_iter()
            .map(|pending| establish(pending, launcher, here, &executable))
            .collect()
    }

    fn start(&self, launcher: &Launcher, name: &str, script: &str) -> Result<PendingLink, Problem> {
        let (mut command, remedy);
        match self {
            Self::Ssh(words) => {
                command = Command::new(&words[0]);
                command
                    .args(&words[1..])
                    .arg("-T")
                    .args(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
                // A jump host's ssh does not inherit the options.
                command.env("SSH_ASKPASS_REQUIRE", "never");
                command.args(["--", name, &format!("exec sh -c '{script}'")]);
                remedy = format!(
                    "`{} -o BatchMode=yes {name} true` has to work: check the name, your key and the host's key",
                    words.join(" ")
                );
            }
            Self::Slurm => {
                command = Command::new("srun");
                command.args(SRUN_OPTIONS).arg(format!("--nodelist={name}"));
                // Nodes usually share a file system, so try the path of this executable first.
                command.args(["sh", "-c", script, "sh"]).arg(&launcher.executable);
                remedy = format!(
                    "`srun --overlap --nodes=1 --nodelist={name} true` has to work in this allocation"
                );
            }
        }
        PendingLink::start(format!("host {name}"), &mut command, Log::new(None)?, remedy)
            .inspect(|pending| hotcold_sys::job_control::spare(pending.pid()))
    }
}

/// The shell script that starts a relay. It runs the first hotcold on the host that is the same
/// build. If there is none, it prints the host's platform and reads a copy from standard input.
///
/// The script has no single quote, backslash, `!` or newline, because login shells disagree on how
/// to read those.
fn script(stamp: &str, sha256: &str, bytes: usize) -> String {
    [
        format!(r#"d=${{XDG_CACHE_HOME:-$HOME/.cache}}/hotcold; c=$d/{sha256:.16}/hotcold; o=; echo"#),
        r#"for f in "$@" "$c" hotcold "$HOME/.cargo/bin/hotcold""#.into(),
        r#"do h=$("$f" worker host </dev/null 2>/dev/null)"#.into(),
        format!(r#"case $h in *{stamp}*) exec "$f" worker relay;; ?*) o=$h;; esac; done"#),
        format!(r#"echo "{WANTED}$(uname -sm) $o"; read yes || exit"#),
        r#"mkdir -p "${c%/*}" && t=$(mktemp "$c.XXXXXX") || exit"#.into(),
        format!(r#"head -c {bytes} >"$t" && [ $(wc -c <"$t") -eq {bytes} ] && chmod 755 "$t" && mv -f "$t" "$c" && exec "$c" worker relay"#),
        r#"rm -f "$t"; exit 1"#.into(),
    ]
    .join("; ")
}

fn establish(
    mut pending: PendingLink,
    launcher: &Launcher,
    here: &Host,
    executable: &[u8],
) -> Result<Launcher, Problem> {
    let opening = |line: &str| match line.strip_prefix(WANTED) {
        Some(wanted) => Some(Err(wanted.to_owned())),
        None => greeting(line).map(Ok),
    };
    let stamp = match pending.wait_for(launcher, LOGIN_LIMIT, opening)? {
        Ok(stamp) => stamp,
        Err(wanted) => {
            pending.remedy =
                "build the same source there with `cargo install --locked --path crates/cli`"
                    .into();
            let platform = wanted.split(' ').take(2).collect::<Vec<_>>().join(" ");
            let ours = format!("{} {}", here.system, here.architecture);
            if platform != ours {
                let has = greeting(&wanted).map_or("no hotcold".into(), |stamp| {
                    format!("another build of hotcold, {stamp:.80}")
                });
                let cause = format!(
                    "{} has {has}, and this one, {}, is for {ours}, not {platform}",
                    pending.pipes.name, launcher.stamp
                );
                return Err(Problem::new(cause, pending.remedy));
            }
            copy(&pending, executable)?;
            pending.wait_for(launcher, COPY_LIMIT, greeting)?
        }
    };
    pending.pipes.guard.grace = GRACE;
    pending.link_greeted(launcher, &stamp, HOST_SILENCE_TIMEOUT)
}

/// Sends the executable from a thread, so that a stalled link cannot block past the deadline. Write
/// errors are ignored: a failure is noticed when ssh or srun exits.
fn copy(pending: &PendingLink, executable: &[u8]) -> Result<(), Problem> {
    let mut input = std::fs::File::from(
        pending.pipes.input.as_fd().try_clone_to_owned().cannot("copy hotcold")?,
    );
    let bytes = [b"yes\n", executable].concat();
    std::thread::Builder::new()
        .spawn(move || input.write_all(&bytes))
        .map(drop)
        .cannot("start a thread")
}

/// The nodes of the Slurm job that this process is in. The first node runs the servers. If it is
/// the only node, it runs the clients too.
pub fn allocation() -> Result<Cluster, Problem> {
    let list = std::env::var("SLURM_JOB_NODELIST").map_err(|_| {
        Problem::new(
            "this is not a Slurm allocation",
            "run hotcold under `sbatch` or `salloc`; to use a hosts file named slurm, write `./slurm`",
        )
    })?;
    let nodes: Vec<String> =
        scontrol(&["hostnames", &list])?.lines().map(cluster::name).collect::<Result<_, _>>()?;
    let (server, others) =
        nodes.split_first().ok_or_else(|| Problem::new("the allocation has no node", ""))?;
    let about = scontrol(&["node", server])?;
    let address = about.split_whitespace().find_map(|field| field.strip_prefix("NodeAddr="));
    Ok(Cluster {
        server: server.clone(),
        address: address.unwrap_or(server).to_owned(),
        clients: if others.is_empty() { nodes.clone() } else { others.to_vec() },
        ssh: Vec::new(),
    })
}

/// Runs `scontrol show`. No deadline is needed, because scontrol gives up after Slurm's
/// MessageTimeout.
fn scontrol(subject: &[&str]) -> Result<String, Problem> {
    let output = Command::new("scontrol").arg("show").args(subject).stdin(Stdio::null()).output();
    let output = output.cannot_with_remedy("start scontrol", "put Slurm's commands in PATH")?;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let cause = format!(
            "`scontrol show {}` failed{}",
            subject.join(" "),
            last_lines("its last lines", &text)
        );
        return Err(Problem::new(cause, "check that the allocation is still running"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
