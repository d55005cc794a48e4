//! Plans an experiment with the servers and generators that this build has.

use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::parameter::{Param, Point};
use hotcold_experiment::plan::Plan;
use hotcold_model::catalogue::{Catalogue, Ground};
use hotcold_testbed::testbeds::Venue;

use crate::failure::Failure;

/// The servers and generators that are hotcold's own.
pub fn own_catalogue() -> Catalogue {
    Catalogue {
        servers: hotcold_server::kinds(),
        generators: hotcold_client::kinds(),
        native: hotcold_server::NATIVE.into(),
        ground: Ground::default(),
    }
}

/// Those, and the real servers and load tools that hotcold knows.
pub fn known_catalogue() -> Catalogue {
    let mut catalogue = own_catalogue();
    hotcold_external::add_known(&mut catalogue);
    catalogue
}

/// The same, on these machines.
pub fn catalogue_at(venue: &Venue) -> Catalogue {
    Catalogue {
        native: venue.servers()[0].native().into(),
        ground: venue.ground(),
        ..known_catalogue()
    }
}

pub fn plan(
    source: &Source,
    experiment: &Experiment,
    mut catalogue: Catalogue,
) -> Result<Plan, Failure> {
    let plan = hotcold_external::add_own(&mut catalogue, experiment)
        .and_then(|()| Plan::new(experiment, &catalogue));
    plan.map_err(|mistake| Failure::mistake(source, mistake))
}

/// A point with the parameters that were given as flags.
pub fn point_from_flags(flags: &[(Param, Option<&String>)]) -> Result<Point, Failure> {
    let mut point = Point::default();
    for (parameter, typed) in flags.iter().filter_map(|(key, typed)| Some((key, (*typed)?))) {
        parameter.set(&mut point, typed).map_err(|problem| {
            Failure::bad_input(problem.within(format!("--{}", parameter.key().replace('_', "-"))))
        })?;
    }
    Ok(point)
}
