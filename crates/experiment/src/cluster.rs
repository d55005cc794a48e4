//! The file that `--hosts` names.

use std::net::SocketAddr;

use hotcold_model::Problem;

use crate::file::node::Node;
use crate::file::source::{Mistake, Origin, SourceText};

/// The host name that stands for the runner's own machine, reached without ssh.
pub const LOCAL: &str = "local";

/// The most client hosts in a run.
pub const MAX_CLIENTS: usize = 256;

const KEYS: [&str; 4] = ["server", "address", "clients", "ssh"];

/// The hosts of a run: which one serves, on what address, and which ones generate load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// The host that serves.
    pub server: String,
    /// The IP address that the servers listen on, or a name that the clients resolve to it.
    pub address: String,
    /// The hosts that hold the pool. The server host may be one of them.
    pub clients: Vec<String>,
    /// The program that reaches a host, with its first arguments.
    pub ssh: Vec<String>,
}

impl Cluster {
    /// Reads a hosts file.
    pub fn parse(source: &str) -> Result<Self, Mistake> {
        let (mut server, mut address, mut clients, mut ssh) = (None, None, None, None);
        for (key, node) in Node::parse(source)?.entries()? {
            match key.text.as_str() {
                "server" => server = Some(node.value()?.read(name)?),
                "address" => address = Some(node.value()?.read(name)?),
                "clients" => clients = Some(distinct(&node.values()?)?),
                "ssh" => ssh = Some(node.command()?),
                other => return Err(key.origin.blame(Problem::unknown("key", other, KEYS))),
            }
        }
        let missing = |key: &str, example: &str| {
            let remedy = format!("add a line such as `{key} = {example}`");
            Origin::Default.blame(Problem::new(format!("`{key}` is missing"), remedy))
        };
        Ok(Self {
            server: server.ok_or_else(|| missing("server", "\"alpha\""))?,
            address: address.ok_or_else(|| missing("address", "\"10.0.0.1\""))?,
            clients: clients.ok_or_else(|| missing("clients", "[\"beta\", \"gamma\"]"))?,
            ssh: ssh.unwrap_or_else(|| vec!["ssh".into()]),
        })
    }
}

/// Reads a host's name or address. Older ssh clients pass names to a shell, so only a few safe
/// characters are allowed.
pub fn name(typed: &str) -> Result<String, Problem> {
    let name = typed.trim();
    let is_plain = |c: char| c.is_alphanumeric() || "-._@:/[]%+".contains(c);
    if name.starts_with('-') {
        let cause = format!("the host {name:?} starts with a dash, so it looks like an option");
        return Err(Problem::new(cause, "give options in ~/.ssh/config, or in `ssh = [...]`"));
    }
    if name.is_empty() || name.len() > 255 || !name.chars().all(is_plain) {
        let cause = format!("{:?} is not a host", name.chars().take(60).collect::<String>());
        return Err(Problem::new(cause, "write one name or address in each pair of quotes"));
    }
    if name.parse::<SocketAddr>().is_ok() {
        let remedy = "remove it: servers choose free ports, and ssh's port goes in ~/.ssh/config";
        return Err(Problem::new(format!("{name} has a port"), remedy));
    }
    Ok(if name.eq_ignore_ascii_case(LOCAL) { LOCAL } else { name }.to_owned())
}

fn distinct(typed: &[SourceText]) -> Result<Vec<String>, Mistake> {
    let mut names: Vec<String> = Vec::new();
    for each in typed {
        let name = each.read(name)?;
        let problem = if names.contains(&name) {
            let remedy = "name each host once; `client_workers` sets how many processes they run";
            Problem::new(format!("the client {name} is given twice"), remedy)
        } else if names.len() == MAX_CLIENTS {
            Problem::new(format!("there are over {MAX_CLIENTS} clients, which is the limit"), "")
        } else {
            names.push(name);
            continue;
        };
        return Err(each.origin.blame(problem));
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_as_windows_saves_it_names_the_hosts() {
        let file = "\u{feff}Server = ' me@alpha '\r\nADDRESS = 'fd00::1'\r\nclients = 'Local'\r\n";
        let Cluster { server, address, clients, ssh } = Cluster::parse(file).unwrap();
        assert_eq!(
            [server, address, clients.concat(), ssh.concat()],
            ["me@alpha", "fd00::1", "local", "ssh"]
        );
    }

    #[test]
    fn mistakes_name_their_cause() {
        for (rest, cause) in [
            ("", "`clients` is missing"),
            ("clients = []", "empty"),
            ("client = 'b'", "unknown key `client`"),
            ("clients = ['b', 'b']", "b is given twice"),
            ("clients = ['-oProxyCommand=x']", "starts with a dash"),
            ("clients = '10.0.0.2:22'", "has a port"),
            ("clients = 'b, c'", "is not a host"),
            ("clients = 'b'\nssh = 'ssh -v'", "a command is a list"),
        ] {
            let mistake =
                Cluster::parse(&format!("server = 'a'\naddress = 'a'\n{rest}")).unwrap_err();
            assert!(mistake.problem.cause.contains(cause), "{mistake:?}");
        }
    }

    proptest! {
        #[test]
        fn no_name_that_is_taken_means_anything_to_ssh_or_a_shell(typed in "[ -~]{0,6}") {
            if let Ok(name) = name(&typed) {
                prop_assert!(!name.starts_with('-') && !name.contains(|c| " $`;|&<>()'\"\\*".contains(c)));
            }
        }
    }
}
