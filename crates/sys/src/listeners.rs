//! Which processes own a listening socket. Only Linux says.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::{IpAddr, SocketAddr, UdpSocket};

use hotcold_model::text;
use hotcold_model::wire::server::Address;

use crate::process_tree::names_of;

/// Who listens on an address, as seen from some processes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Those processes, as far as can be told.
    They,
    /// No socket in this network namespace.
    Nobody,
    /// These others, in words.
    Others(String),
}

/// Who listens on this address.
pub fn owner(address: &Address, pids: &[u32]) -> Owner {
    let Some(mut wanted) = listening(address) else { return Owner::They };
    if wanted.is_empty() {
        return Owner::Nobody;
    }
    for pid in pids {
        let Some(held) = sockets_of(*pid) else { return Owner::They };
        wanted.retain(|inode| !held.contains(inode));
        if wanted.is_empty() {
            return Owner::They;
        }
    }
    let named = Vec::from_iter(
        holders(&wanted)
            .into_iter()
            .map(|pid| format!("{}, process {pid}", names_of(&[pid]).concat())),
    );
    Owner::Others(match named[..] {
        [] => "a process of another user".into(),
        _ => text::listed_at_most(&named, 3),
    })
}

/// The processes that listen on this address, as far as this user may see them.
pub fn owners(address: &Address) -> Vec<u32> {
    listening(address).filter(|it| !it.is_empty()).map_or(Vec::new(), |wanted| holders(&wanted))
}

fn holders(sockets: &HashSet<u64>) -> Vec<u32> {
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    all.filter(|pid| sockets_of(*pid).is_some_and(|it| !it.is_disjoint(sockets))).collect()
}

/// Whether a process listens on TCP in another network namespace, as in a container whose port is
/// forwarded.
pub fn listens_elsewhere(pids: &[u32]) -> bool {
    let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/net")).ok();
    pids.iter().filter(|pid| namespace(&pid.to_string()) != namespace("thread-self")).any(|pid| {
        let listening = tcp_listeners(&pid.to_string()).unwrap_or_default();
        sockets_of(*pid).is_some_and(|held| listening.iter().any(|(_, it)| held.contains(it)))
    })
}

/// The inodes of the sockets that would get a connection to this address.
fn listening(address: &Address) -> Option<HashSet<u64>> {
    let target = match address {
        Address::Tcp(target) => target,
        Address::Unix(path) | Address::Pipe(path) => {
            let socket = |line: String| {
                let fields = Vec::from_iter(line.split_whitespace());
                let is_wanted = *fields.get(3)? == "00010000"
                    && line.ends_with(&format!(" {}", path.to_str()?));
                fields.get(6)?.parse().ok().filter(|_| is_wanted)
            };
            return Some(rows("/proc/thread-self/net/unix")?.filter_map(socket).collect());
        }
    };
    // A socket on every address of this machine does not listen on another machine's.
    if UdpSocket::bind((target.ip(), 0)).is_err_and(|it| it.kind() == ErrorKind::AddrNotAvailable) {
        return Some(HashSet::new());
    }
    let all = tcp_listeners("thread-self")?;
    let on = |ip: IpAddr| {
        let own =
            all.iter().filter(|(it, _)| (it.ip().to_canonical(), it.port()) == (ip, target.port()));
        HashSet::from_iter(own.map(|(_, inode)| *inode))
    };
    // The kernel prefers the most exact address.
    let any_ipv4 = target.is_ipv4().then_some(IpAddr::from([0u8; 4]));
    let candidates = [target.ip()].into_iter().chain(any_ipv4).chain([IpAddr::from([0u8; 16])]);
    Some(candidates.map(on).find(|found| !found.is_empty()).unwrap_or_default())
}

/// The listening TCP sockets in the network namespace of a process, with their inodes.
fn tcp_listeners(process: &str) -> Option<Vec<(SocketAddr, u64)>> {
    let listener = |line: String| {
        let [_, local, _, "0A", _, _, _, _, _, inode, ..] =
            Vec::from_iter(line.split_whitespace())[..]
        else {
            return None;
        };
        let (ip, port) = local.split_once(':')?;
        let word =
            |at: usize| Some(u32::from_str_radix(ip.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        let bytes = (0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
        let ip = <[u8; 4]>::try_from(&bytes[..])
            .map(IpAddr::from)
            .or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
        Some(((ip.ok()?, u16::from_str_radix(port, 16).ok()?).into(), inode.parse().ok()?))
    };
    // Listeners come first, and a million connections may follow.
    let table =
        |name: &str| Some(rows(&format!("/proc/{process}/net/{name}"))?.map_while(listener));
    Some(table("tcp")?.chain(table("tcp6").into_iter().flatten()).collect())
}

fn rows(table: &str) -> Option<impl Iterator<Item = String> + use<>> {
    Some(BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok).skip(1))
}

/// The inodes of a process's sockets. Missing without the right to see them.
fn sockets_of(pid: u32) -> Option<HashSet<u64>> {
    let mut inodes = HashSet::new();
    let unless_denied = |kind: ErrorKind| (kind != ErrorKind::PermissionDenied).then_some(());
    let entries = match fs::read_dir(format!("/proc/{pid}/fd")) {
        Ok(entries) => entries,
        Err(error) => return unless_denied(error.kind()).map(|()| inodes),
    };
    for entry in entries.flatten() {
        match fs::read_link(entry.path()) {
            Ok(link) => inodes.extend(link.to_str().and_then(|it| {
                it.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
            })),
            Err(error) => unless_denied(error.kind())?,
        }
    }
    Some(inodes)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_listener_is_traced_to_its_process() {
        let (own, directory) = (std::process::id(), tempfile::tempdir().unwrap());
        let path = directory.path().join("a socket");
        let _unix = UnixListener::bind(&path).unwrap();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        for address in [Address::Tcp(([127, 0, 0, 1], port).into()), Address::Unix(path)] {
            assert_eq!(owner(&address, &[own]), Owner::They);
            let Owner::Others(names) = owner(&address, &[]) else { panic!("{address}") };
            assert!(names.contains(&format!("process {own}")), "{names}");
        }
        assert_eq!(owner(&Address::Tcp(([127, 0, 0, 9], port).into()), &[own]), Owner::Nobody);
    }
}
