//! One point of a plan.

use std::hash::Hash;

use hotcold_model::cell::Cell;
use hotcold_model::wire::server::ProgramSpec;

use crate::file::Experiment;
use crate::parameter::{Param, Point, Scope};

/// A point that will be measured.
#[derive(Clone, Debug)]
pub struct Planned {
    /// Its parameters, with those that do not apply left empty.
    pub point: Point,
    /// The backend that runs: the point's own, or the one that `control` copies.
    pub server: String,
    /// Whether that is one of hotcold's own servers.
    pub built_in: bool,
    /// Whether an external load tool opens the hot connections.
    pub external: bool,
    /// The index of its baseline among the plan's points.
    pub baseline: usize,
}

impl Planned {
    /// The cores that one server process wants.
    pub fn cores_wanted(&self) -> u32 {
        self.point.cores_wanted(&self.server)
    }

    /// The server to start.
    pub fn server_spec(&self, experiment: &Experiment) -> ProgramSpec {
        let command = experiment.servers.get(&self.server).map(|command| command.words.clone());
        ProgramSpec {
            name: self.server.clone(),
            command,
            variables: self.point.variables(),
            tls: self.point.tls,
            websocket: self.point.delivery().is_some(),
        }
    }

    /// The generator to start.
    pub fn generator_spec(&self, experiment: &Experiment) -> ProgramSpec {
        let name = self.point.generator.clone();
        ProgramSpec {
            command: experiment.generators.get(&name).map(|command| command.words.clone()),
            name,
            variables: self.point.variables(),
            ..ProgramSpec::default()
        }
    }

    /// A key that is equal for points that can share a rig.
    pub fn rig(&self) -> impl Eq + Hash + use<> {
        let of_rig = Param::all().filter(|param| param.scope() == Scope::Rig);
        let cells: Vec<Cell> = of_rig.map(|param| param.cell(&self.point)).collect();
        // Replacing connections changes which thread has them, for the rig's other points too.
        let reshuffles = self.point.threads() > 1 && self.point.requests_per_connection.is_some();
        let (named, server) = (self.point.named.clone(), self.server.clone());
        (cells, named, server, self.external, self.pool_size(), reshuffles)
    }

    /// The size of hotcold's own pool. An external load tool opens the hot connections itself.
    pub fn pool_size(&self) -> u32 {
        if self.external { self.point.cold_count() } else { self.point.connections() }
    }
}
