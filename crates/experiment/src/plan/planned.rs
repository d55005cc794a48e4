//! One point of a plan.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use hotcold_model::catalogue::ServerKind;
use hotcold_model::cell::Cell;
use hotcold_model::share;
use hotcold_model::template::Template;
use hotcold_model::wire::protocol::{ColdPath, Numbering, Request, Speech, Subject};
use hotcold_model::wire::script::Script;
use hotcold_model::wire::server::ProgramSpec;

use crate::file::Experiment;
use crate::parameter::{Param, Point, Scope};

/// A point that will be measured.
#[derive(Clone, Debug)]
pub struct Planned {
    /// Its parameters, with those that do not apply left empty.
    pub point: Point,
    /// The backend that runs: the point's own, or the one that `control` copies.
    pub server: Arc<ServerKind>,
    /// Whether an external load tool opens the hot connections.
    pub external: bool,
    /// The index of its baseline among the plan's points.
    pub baseline: usize,
}

impl Planned {
    /// A point that hotcold's own client loads, and whose baseline is the plan's first point.
    pub fn new(point: Point, server: ServerKind) -> Self {
        Self { point, server: server.into(), external: false, baseline: 0 }
    }

    /// The request or the upgrade. `file` is the path to ask for if the point has none.
    pub fn request(&self, file: &str) -> Request {
        let address = self.server.address.as_deref().filter(|it| !it.starts_with("unix:"));
        let usual_port = if self.point.tls { ":443" } else { ":80" };
        let host = address.map_or("localhost", |it| it.strip_suffix(usual_port).unwrap_or(it));
        self.point.request(file, host)
    }

    /// The body of its requests.
    pub fn body<'a>(&self, experiment: &'a Experiment) -> Option<Cow<'a, Template>> {
        let of_file = self.point.body_file.as_ref().and_then(|it| experiment.bodies.get(it));
        self.point
            .body
            .as_deref()
            .map(|it| Cow::Owned(Template::text(it)))
            .or(of_file.map(Cow::Borrowed))
    }

    /// What one of its clients says. `file` is as for [`Self::request`].
    pub fn speech(&self, experiment: &Experiment, file: &str, client: usize) -> Speech {
        let (point, clients) = (&self.point, self.point.clients());
        let [all, hot] = [point.connections(), point.hot_count()]
            .map(|it| share::of(it, clients as usize, client));
        let subject = match (&point.script, point.messages()) {
            (Some(script), _) => Subject::Script(Script::clone(script)),
            (None, Some(messages)) => Subject::Messages(messages),
            (None, None) => Subject::Http {
                body: self.body(experiment).map(Cow::into_owned),
                streams: point
                    .cold_path
                    .clone()
                    .map(|target| ColdPath { target, connections: all - hot }),
            },
        };
        let numbering = Numbering { client: client as u32, clients };
        Speech {
            request: self.request(file),
            statuses: point.status.unwrap_or_default(),
            subject,
            numbering,
        }
    }

    /// The cores that one server process wants.
    pub fn cores_wanted(&self) -> u32 {
        self.point.cores_wanted(&self.server.name)
    }

    /// The server to start.
    pub fn server_spec(&self, experiment: &Experiment) -> ProgramSpec {
        let name = &self.server.name;
        ProgramSpec {
            name: name.clone(),
            command: experiment.servers.get(name).map(|command| command.words.clone()),
            running: experiment.running.get(name).map(|it| it.spec.clone()),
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
        let (named, server) = (self.point.named.clone(), self.server.name.clone());
        // A connection that waits in a reply cannot become hot.
        let streams = self.point.cold_path.as_ref().map(|_| self.point.cold_count());
        (cells, named, server, self.external, self.pool_size(), reshuffles, streams)
    }

    /// The size of hotcold's own pool. An external load tool opens the hot connections itself.
    pub fn pool_size(&self) -> u32 {
        if self.external { self.point.cold_count() } else { self.point.connections() }
    }
}
