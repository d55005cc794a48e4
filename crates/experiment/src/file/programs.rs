//! The tables `[server.NAME]` and `[tool.NAME]`.

use std::collections::BTreeMap;
use std::path::Path;

use hotcold_model::wire::protocol::Trust;
use hotcold_model::wire::server::{Charge, Running};
use hotcold_model::{Problem, value};

use super::node::{Node, misplaced};
use super::source::{Mistake, Origin, SourceText};

/// The keys of a `[server.NAME]`.
pub const SERVER_KEYS: [&str; 6] = ["command", "address", "pid", "cgroup", "ca", "insecure"];

/// The command line of a user's own program.
#[derive(Clone, Debug)]
pub struct Command {
    /// The program and its arguments, with their placeholders. Never empty.
    pub words: Vec<String>,
    /// Where the command was written.
    pub origin: Origin,
}

impl Command {
    /// Whether it takes the placeholder with this name.
    pub fn takes(&self, placeholder: &str) -> bool {
        self.words.iter().any(|word| word.contains(&format!("{{{placeholder}}}")))
    }
}

/// A `[server.NAME]` with an `address`.
#[derive(Clone, Debug)]
pub struct RunningServer {
    /// What the workers are told.
    pub spec: Running,
    /// A file of certificates, which the caller has to read into that.
    pub ca: Option<SourceText>,
    /// Where it was written.
    pub origin: Origin,
}

type ByName<T> = BTreeMap<String, T>;

pub(super) fn tools(table: &Node) -> Result<ByName<Command>, Mistake> {
    let tool = |(name, node): &(SourceText, Node)| Ok((name.text.clone(), command(name, node)?));
    table.names()?.iter().map(tool).collect()
}

/// The servers that hotcold starts, and those that are running.
pub(super) fn servers(table: &Node) -> Result<(ByName<Command>, ByName<RunningServer>), Mistake> {
    let (mut started, mut running) = (BTreeMap::new(), BTreeMap::new());
    for (name, node) in table.names()? {
        let entries = node.entries()?;
        if let Some((key, _)) = entries.iter().find(|(key, _)| !SERVER_KEYS.contains(&&*key.text)) {
            return Err(misplaced(key, "key", SERVER_KEYS));
        }
        match entries.iter().any(|(key, _)| key.text == "address") {
            true => _ = running.insert(name.text.clone(), running_server(name, node)?),
            false => _ = started.insert(name.text.clone(), command(name, node)?),
        }
    }
    Ok((started, running))
}

fn command(name: &SourceText, table: &Node) -> Result<Command, Mistake> {
    let mut words = None;
    for (key, node) in table.entries()? {
        match key.text.as_str() {
            "command" => words = Some(node.command()?),
            other if SERVER_KEYS.contains(&other) => {
                let cause = format!("`{other}` is for a server that is running already");
                let remedy = "remove it, or give a server an `address` in place of its `command`";
                return Err(key.origin.blame(Problem::new(cause, remedy)));
            }
            _ => return Err(misplaced(&key, "key", ["command"])),
        }
    }
    let missing = || {
        let cause = format!("`{}` has no command", name.text);
        name.origin.blame(Problem::new(cause, "add `command = [\"./program\", ...]`"))
    };
    Ok(Command { words: words.ok_or_else(missing)?, origin: name.origin.clone() })
}

fn running_server(name: &SourceText, table: &Node) -> Result<RunningServer, Mistake> {
    let mut spec = Running { address: String::new(), charge: Charge::Owners, trust: Trust::System };
    let (entries, mut ca) = (table.entries()?, None);
    for [one, other] in [["address", "command"], ["pid", "cgroup"], ["ca", "insecure"]] {
        let find = |wanted: &str| entries.iter().find(|(key, _)| key.text == wanted);
        if let Some((key, _)) = find(one).and(find(other)) {
            let cause = format!("a server cannot have both `{one}` and `{other}`");
            return Err(key.origin.blame(Problem::new(cause, "keep one of them")));
        }
    }
    for (key, node) in &entries {
        match key.text.as_str() {
            "address" => spec.address = node.value()?.read(address)?,
            "pid" => {
                let pid =
                    |it: &SourceText| it.read(|typed| value::count(typed, 1..=i32::MAX as u32));
                spec.charge =
                    Charge::Processes(node.values()?.iter().map(pid).collect::<Result<_, _>>()?)
            }
            "cgroup" => spec.charge = Charge::cgroup(Path::new(node.value()?.text.trim())),
            "ca" => ca = Some(node.value()?),
            _ if node.value()?.read(value::flag)? => spec.trust = Trust::Anyone,
            _ => {}
        }
    }
    Ok(RunningServer { spec, ca, origin: name.origin.clone() })
}

/// Reads `HOST:PORT`, a port on 127.0.0.1, or `unix:PATH`.
fn address(typed: &str) -> Result<String, Problem> {
    let typed = typed.trim();
    if typed.strip_prefix("unix:").is_some_and(|path| !path.is_empty()) {
        return Ok(typed.into());
    }
    let (host, port) = typed.rsplit_once(':').unwrap_or(("127.0.0.1", typed));
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(ip) => ip.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.chars().all(is_of_name),
    };
    match port.parse::<u16>() {
        Ok(port @ 1..) if is_host => Ok(format!("{}:{port}", host.to_lowercase())),
        _ => Err(Problem::new(
            "this is not a host and a port",
            "write it as \"127.0.0.1:8080\", \"[::1]:8080\" or \"unix:PATH\"; `path`, `tls` and \
             `protocol` give the rest of a URL",
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port_and_no_url() {
        for (typed, read) in
            [(" 80", "127.0.0.1:80"), ("[::1]:8", "[::1]:8"), ("A.test:1", "a.test:1")]
        {
            assert_eq!(address(typed).unwrap(), read);
        }
        for typed in ["http://a:80", "a", "a:0", "::1:80", "u:p@a:80", "a:80/", "unix:", ""] {
            assert!(address(typed).is_err(), "{typed}");
        }
    }

    proptest! {
        #[test]
        fn an_address_reads_as_itself(typed in "[a1:.\\[\\] é]{0,8}") {
            if let Ok(read) = address(&typed) {
                prop_assert_eq!(address(&read), Ok(read));
            }
        }
    }
}
