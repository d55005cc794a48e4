//! Plans an experiment with the servers and generators that this build has.

use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::parameter::{Param, Point, Requirement};
use hotcold_experiment::plan::Plan;
use hotcold_model::Problem;
use hotcold_model::catalogue::{Catalogue, TestbedLimits};
use hotcold_testbed::testbeds::Testbeds;

use crate::exit::Exit;

/// The built-in servers and load generators.
pub fn own_catalogue() -> Catalogue {
    Catalogue {
        servers: hotcold_server::kinds(),
        generators: hotcold_client::kinds(),
        native: hotcold_server::NATIVE.into(),
        limits: TestbedLimits::default(),
    }
}

/// The built-in catalogue, plus the external servers and load tools that hotcold supports.
pub fn known_catalogue() -> Catalogue {
    let mut catalogue = own_catalogue();
    hotcold_external::add_known(&mut catalogue);
    catalogue
}

/// The known catalogue, with the native backend and the limits of these testbeds.
pub fn catalogue_at(testbeds: &Testbeds) -> Catalogue {
    Catalogue {
        native: testbeds.servers()[0].native().into(),
        limits: testbeds.limits(),
        ..known_catalogue()
    }
}

pub fn plan(
    source: &Source,
    experiment: &Experiment,
    mut catalogue: Catalogue,
) -> Result<Plan, Exit> {
    let plan = hotcold_experiment::plan::add_own(&mut catalogue, experiment)
        .and_then(|()| Plan::new(experiment, &catalogue));
    plan.map_err(|mistake| Exit::mistake(source, mistake))
}

/// A point with the parameters that were given as flags.
pub fn point_from_flags(flags: &[(Param, Option<&String>)]) -> Result<Point, Exit> {
    let mut point = Point::default();
    for (parameter, typed) in flags.iter().filter_map(|(key, typed)| Some((key, (*typed)?))) {
        parameter
            .set(&mut point, typed)
            .map_err(|problem| Exit::bad_input(problem.within(flag(*parameter))))?;
    }
    Ok(point)
}

/// Refuses a flag that the others leave without effect.
pub fn check_applicable(point: &Point, flags: &[(Param, Option<&String>)]) -> Result<(), Exit> {
    for (key, _) in flags.iter().filter(|(_, typed)| typed.is_some()) {
        let need = match key.requirement().filter(|it| !point.meets(*it)) {
            None => continue,
            Some(Requirement::Search) => "--rate max",
            Some(Requirement::OpenLoop) => "--rate",
            Some(Requirement::SizedReplies | Requirement::Http) => "HTTP",
            Some(Requirement::Tls) => "an https:// or wss:// URL, or --tls",
            Some(Requirement::AnyPath) => "HTTP or WebSocket",
            Some(Requirement::OwnMessage) => "--message, and a ws:// or wss:// URL",
            Some(_) => {
                "WebSocket: a ws:// or wss:// URL for `load`, or --protocol websocket for `serve`"
            }
        };
        let cause = format!("{} would have no effect", flag(*key));
        return Err(Exit::bad_input(Problem::new(cause, format!("it needs {need}"))));
    }
    Ok(())
}

/// A text with the flags of `load` in place of the keys that it names.
pub fn with_flags(text: &str) -> String {
    let keys = [
        Param::Reply,
        Param::Message,
        Param::Status,
        Param::ServerName,
        Param::ConnectRate,
        Param::Heartbeat,
        Param::ColdPath,
        Param::Rotation,
        Param::Placement,
        Param::Storm,
        Param::Reconnect,
    ];
    let others = ["timeout", "pid", "cgroup", "ca", "insecure", "method", "interval", "warmup"];
    let text = others.iter().fold(text.to_owned(), |text, key| {
        text.replace(&format!("`{key}`"), &format!("`--{key}`"))
    });
    keys.into_iter()
        .fold(text, |text, key| text.replace(&format!("`{key}`"), &format!("`{}`", flag(key))))
}

/// The flag that stands for a parameter.
pub fn flag(parameter: Param) -> String {
    match parameter {
        Param::ServerThreads => "--threads".into(),
        _ => format!("--{}", parameter.key().replace('_', "-")),
    }
}
