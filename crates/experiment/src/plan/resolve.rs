//! Turns a point as it was written into one that can run, or says why it cannot.

use std::collections::BTreeSet;

use hotcold_model::catalogue::{Catalogue, GeneratorKind, ServerKind};
use hotcold_model::cell::Cell;
use hotcold_model::choice::{Engine, Placement, Protocol, Rotation, Transport, Wait};
use hotcold_model::{Problem, placeholder, text};

use super::draft::Draft;
use super::planned::Planned;
use super::{counted, serving, traffic, workers};
use crate::file::Experiment;
use crate::file::source::Mistake;
use crate::parameter::{Param, Point, Requirement};

pub(super) fn server_of<'c>(
    draft: &Draft<'_>,
    catalogue: &'c Catalogue,
) -> Result<&'c ServerKind, Mistake> {
    catalogue
        .server(&draft.point.backend)
        .map_err(|problem| draft.blame(&[Param::Backend], problem))
}

/// Normalises the names, clears the parameters that do not apply, and refuses combinations that
/// cannot run.
pub(super) fn resolve(
    draft: &Draft<'_>,
    experiment: &Experiment,
    catalogue: &Catalogue,
) -> Result<Planned, Mistake> {
    let server = server_of(draft, catalogue)?;
    let mut draft = draft.clone();
    if server.address.is_some() && !draft.has(Param::Transport) {
        draft.point.transport = server.transports[0];
    }
    imply(&mut draft, experiment)?;
    let draft = &draft;
    let generator = catalogue
        .generator(&draft.point.generator)
        .map_err(|problem| draft.blame(&[Param::Generator], problem))?;
    draft.point.check_pool().map_err(|problem| draft.blame(&[Param::Hot, Param::Cold], problem))?;
    traffic::check_server(&draft.point, server)
        .and_then(|()| traffic::check_generator(&draft.point, generator))
        .map_err(|(key, problem)| draft.blame(&[key], problem))?;
    check_support(draft, server, generator)?;

    let mut point = Point {
        backend: server.name.clone(),
        generator: generator.name.clone(),
        ..draft.point.clone()
    };
    serving::settle(&mut point, draft.has(Param::Sharing), server, &catalogue.limits)
        .map_err(|(key, problem)| draft.blame(&[key], problem))?;
    let commands =
        [experiment.servers.get(&server.name), experiment.generators.get(&generator.name)];
    point.named.retain(|param, _| {
        let mut commands = commands.iter().flatten();
        matches!(param, Param::Sysctl(_))
            || commands.any(|it| placeholder::uses(&it.words, param.label()))
    });
    point.message_bytes = Some(point.message_bytes());
    let threads = point.threads();
    let is_met = |requirement: Requirement| match requirement {
        Requirement::OwnClient => !generator.external,
        _ => draft.point.meets(requirement) && requirement.is_met_by(server, threads),
    };
    if generator.external {
        // An external tool opens its own connections after the pool, and uses only those.
        (point.rotation, point.placement) = (Rotation::Never, Placement::Last);
    }
    let mut planned =
        Planned { point, server: server.clone().into(), external: generator.external, baseline: 0 };
    let (pool, limits) = (planned.pool_size(), &catalogue.limits);
    let automatic = workers::automatic_clients(&planned, limits);
    planned.point.client_workers.get_or_insert(automatic);
    let is_counted = experiment.settings.is_counted();
    let usual = if is_counted { Wait::Sleep } else { workers::automatic_wait(&planned, limits) };
    let wait = planned.point.client_wait.unwrap_or(usual);
    planned.point.client_wait = Some(wait);
    // Batches reach the server in tighter bursts, which would change what is compared.
    planned.point.client_engine.get_or_insert(Engine::Poller);
    planned.point.keep_applicable(is_met);
    traffic::check(&planned.point, experiment.settings.timeout)
        .and_then(|()| {
            hotcold_protocol::request::check_size(&planned.request(""))
                .map_err(|it| (Param::Headers, it))
        })
        .and_then(|()| traffic::check_size(&planned.point, planned.body(experiment).as_deref()))
        .and_then(|()| workers::check_testbed_limits(&planned.point, server, generator, limits))
        .and_then(|()| workers::check(&planned.point, pool, generator))
        .and_then(|()| if is_counted { counted::check(&planned) } else { Ok(()) })
        .map_err(|(key, problem)| draft.blame(&[key, Param::Generator], problem))?;
    Ok(planned)
}

/// Gives a point its script, and the defaults that follow from that, from a body and from `cold_path`.
fn imply(draft: &mut Draft<'_>, experiment: &Experiment) -> Result<(), Mistake> {
    if let Protocol::Script(name) = &draft.point.protocol {
        let script = experiment.script(name).map_err(|it| draft.blame(&[Param::Protocol], it))?;
        if script.path.is_some() && !draft.has(Param::Path) {
            draft.point.path = script.path.clone();
        }
        draft.point.script = Some(script.into());
    }
    let is_http = draft.point.protocol == Protocol::Http;
    if is_http && draft.point.has_body() && !draft.has(Param::Method) {
        draft.point.method = "POST".into();
    }
    if is_http && draft.point.cold_path.is_some() {
        if !draft.has(Param::Rotation) {
            draft.point.rotation = Rotation::Never;
        }
        if !draft.has(Param::Placement) {
            draft.point.placement = Placement::Last;
        }
    }
    Ok(())
}

fn check_support(
    draft: &Draft<'_>,
    server: &ServerKind,
    generator: &GeneratorKind,
) -> Result<(), Mistake> {
    let point = &draft.point;
    let refuse = |key: Param, cause: String| {
        let remedy = format!("change `{key}`, or put the two in separate [[case]] tables");
        Err(draft.blame(&[key, Param::Generator, Param::Backend], Problem::new(cause, remedy)))
    };
    let (tool, transport) = (&generator.name, point.transport);
    if !server.transports.contains(&transport) {
        return refuse(Param::Transport, format!("{} cannot serve over {transport}", server.name));
    }
    if !generator.transports.contains(&transport) {
        return refuse(Param::Transport, format!("{tool} cannot connect over {transport}"));
    }
    if transport == Transport::Pipe && point.client_engine == Some(Engine::Uring) {
        return refuse(Param::ClientEngine, "the uring engine needs sockets, not pipes".into());
    }
    if point.rate.is_some() && !generator.rate {
        return refuse(Param::Rate, format!("{tool} cannot offer a rate"));
    }
    if point.pipeline > 1 && !generator.pipeline {
        return refuse(Param::Pipeline, format!("{tool} cannot pipeline"));
    }
    if point.pipeline > 1 && point.rate.is_some() {
        return refuse(
            Param::Pipeline,
            "an open loop sends each request at its own moment, so it cannot pipeline".into(),
        );
    }
    if let Some(limit) = point.requests_per_connection {
        let key = Param::RequestsPerConnection;
        if limit > generator.requests_per_connection {
            return refuse(
                key,
                format!(
                    "{tool} cannot replace a connection after {}",
                    text::counted(limit.into(), "request")
                ),
            );
        }
        if limit < point.pipeline {
            return refuse(
                key,
                format!(
                    "a pipeline of {} does not fit in {limit} requests per connection",
                    point.pipeline
                ),
            );
        }
        if transport == Transport::Pipe {
            return refuse(key, "pipes have no connect to measure".into());
        }
    }
    if generator.external && draft.has(Param::Rotation) && point.rotation != Rotation::Never {
        return refuse(
            Param::Rotation,
            format!("{tool} uses only its own connections, so its rotation is \"never\""),
        );
    }
    if generator.external && draft.has(Param::Placement) && point.placement != Placement::Last {
        return refuse(
            Param::Placement,
            format!("{tool} connects after the cold pool, so its placement is \"last\""),
        );
    }
    Ok(())
}

/// Refuses a value that applies to no point. The user has probably misunderstood the parameter, so
/// it must not be dropped silently.
pub(super) fn check_something_applies(
    drafts: &[Draft<'_>],
    points: &[Planned],
) -> Result<(), Mistake> {
    let default = Point::default();
    let named =
        BTreeSet::from_iter(drafts.iter().flat_map(|draft| draft.point.named.keys().copied()));
    for (key, requirement) in
        Param::all().chain(named).filter_map(|key| Some((key, key.requirement()?)))
    {
        let (cell, need) = (|point: &Point| key.cell(point), requirement.phrase());
        let asking = drafts.iter().find(|draft| cell(&draft.point) != cell(&default));
        if let Some(draft) =
            asking.filter(|_| points.iter().all(|planned| cell(&planned.point) == Cell::Missing))
        {
            let cause = format!("`{key}` applies to no point of this experiment");
            let undo = match key.is_named() {
                true => "remove it".into(),
                false => format!(
                    "set it back with `--set {key}={}`",
                    key.default_text().replace(' ', ",")
                ),
            };
            let remedy = format!("it needs {need}; add that, or {undo}");
            return Err(draft.blame(&[key], Problem::new(cause, remedy)));
        }
    }
    Ok(())
}
