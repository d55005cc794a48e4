//! What a run learns of its servers as it starts them.

use std::collections::BTreeMap;

use hotcold_model::Problem;
use hotcold_model::wire::protocol::Negotiated;
use hotcold_model::wire::server::{Listening, ProgramInfo};

/// What is known of a run's servers. Each map is by the server's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// The programs that were admitted.
    pub programs: BTreeMap<String, ProgramInfo>,
    /// The SHA-256 of the code that each of the user's own servers ran, by path.
    pub files: BTreeMap<String, BTreeMap<String, String>>,
    /// The names of the processes that were charged.
    pub processes: BTreeMap<String, Vec<String>>,
    /// What TLS agreed on.
    pub tls: BTreeMap<String, Negotiated>,
    /// The configuration of a real server, by its name and its rig's number.
    pub configurations: BTreeMap<(String, usize), String>,
    /// Whether Ctrl-C has closed a window early.
    pub was_cut: bool,
}

impl Facts {
    /// Fails if the server runs other code than it did before.
    pub(super) fn add(
        &mut self,
        server: &str,
        rig: usize,
        listening: &Listening,
    ) -> Result<(), Problem> {
        for (path, digest) in &listening.files {
            let known = self.files.entry(server.into()).or_default();
            if known.entry(path.clone()).or_insert(digest.clone()) != digest {
                return Err(Problem::new(
                    format!("the program or script of {server} changed during the run: {path}"),
                    "restore the earlier build and resume, or start a new run",
                ));
            }
        }
        if !listening.processes.is_empty() {
            self.processes.insert(server.into(), listening.processes.clone());
        }
        self.configurations
            .extend(listening.configuration.clone().map(|it| ((server.into(), rig), it)));
        Ok(())
    }
}
