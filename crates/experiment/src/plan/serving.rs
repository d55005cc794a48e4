//! Settles the parameters on threads, waiting and sysctls, and refuses those that cannot work.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::catalogue::{ServerKind, TestbedLimits};
use hotcold_model::choice::Sharing;

use super::workers::Refusal;
use crate::file::source::SourceText;
use crate::file::{Experiment, Sweep, is_up_to_cores};
use crate::parameter::{Param, Point};

/// The experiment with `"1..cores"` spelled out: the powers of two below `cores`, and `cores`.
pub(super) fn with_cores(experiment: &Experiment, cores: u32) -> Experiment {
    let mut experiment = experiment.clone();
    let counts = (0..u32::BITS).map(|power| 1 << power).take_while(|it| *it < cores).chain([cores]);
    let spell = |value: &SourceText| match is_up_to_cores(Param::ServerThreads, value) {
        true => {
            counts.clone().map(|it| SourceText { text: it.to_string(), ..value.clone() }).collect()
        }
        false => vec![value.clone()],
    };
    let sweeps = experiment.cases.iter_mut().flatten().chain(&mut experiment.sweeps);
    for Sweep { values, .. } in sweeps.filter(|it| it.parameter == Param::ServerThreads) {
        *values = values.iter().flat_map(spell).collect();
    }
    experiment
}

/// Checks a point against its server and its testbed. Unless `has_sharing` from the user, a real
/// server gets the best kind that it has.
pub fn settle(
    point: &mut Point,
    has_sharing: bool,
    server: &ServerKind,
    limits: &TestbedLimits,
) -> Result<(), Refusal> {
    let (abilities, system) = (server.abilities, limits.system.as_str());
    if point.threads() > 1 && !abilities.threads {
        return Err((Param::ServerThreads, server.lacks_threads()));
    }
    if point.threads() > 1 && !abilities.sharing.is_empty() {
        let best = server.sharing_on(point.transport, system).first().copied();
        let chosen = best.filter(|_| !has_sharing && !server.built_in).or(point.sharing);
        let kind = *point.sharing.insert(chosen.unwrap_or(Sharing::Reuseport));
        let key = if has_sharing { Param::Sharing } else { Param::ServerThreads };
        server.check_sharing(kind, point.transport, system).map_err(|problem| (key, problem))?;
    }
    if point.busy_poll > Some(Duration::ZERO) && abilities.busy_poll {
        if limits.is_loopback {
            let cause = "busy polling polls a network card, so it would do nothing on loopback";
            let remedy =
                "serve clients on another machine, or set `server_wait` to \"spin\" instead";
            return Err((Param::BusyPoll, Problem::new(cause, remedy)));
        }
        if system != "Linux" {
            return Err((
                Param::BusyPoll,
                Problem::new("only Linux has busy polling", "remove it"),
            ));
        }
    }
    let Some(sysctl) = point.named.keys().find(|it| matches!(it, Param::Sysctl(_))) else {
        return Ok(());
    };
    let cause = match limits.network {
        _ if server.address.is_some() => {
            "a sysctl is set in a network namespace, which a running server is not in"
        }
        Some(_) => "a sysctl is set in a network namespace, which the other hosts cannot reach",
        None if system != "Linux" && !limits.is_guest => "sysctls can be set only on Linux",
        None => return Ok(()),
    };
    Err((*sysctl, Problem::new(cause, "set it yourself for each run, and use `hotcold compare`")))
}
