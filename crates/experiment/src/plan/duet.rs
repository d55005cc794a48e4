//! Refuses the points that cannot be measured in a duet.

use hotcold_model::Problem;

use super::planned::Planned;
use super::workers::Refusal;
use crate::parameter::Param;

pub fn check(points: &[Planned]) -> Result<(), Refusal> {
    let refuse = |key: Param, need: &str| {
        Err((key, Problem::new(format!("a duet needs {need}"), "set `schedule = \"turns\"`")))
    };
    if points.iter().enumerate().all(|(index, it)| it.baseline == index) {
        let remedy = "name a second `backend`, or add `control`";
        return Err((Param::Backend, Problem::new("a duet needs two servers", remedy)));
    }
    for (index, planned @ Planned { point, server, .. }) in points.iter().enumerate() {
        let earlier = || points[..index].iter();
        match () {
            () if planned.external => refuse(Param::Generator, "hotcold's own client"),
            () if point.clients() > 1 => refuse(Param::ClientWorkers, "a single client worker"),
            () if point.rate.is_some() => refuse(Param::Rate, "a closed loop"),
            () if point.heartbeat.is_some() => {
                refuse(Param::Heartbeat, "a pool with no heartbeats")
            }
            () if let Some(key) = point.reopening() => refuse(key, "a pool that stays open"),
            () if point.measures_cold() => refuse(Param::Hot, "hot connections"),
            () if point.behaviour().spins => {
                refuse(Param::ServerWait, "servers that rest between their turns")
            }
            () if earlier()
                .any(|it| it.baseline == planned.baseline && it.rig() == planned.rig()) =>
            {
                refuse(
                    Param::Backend,
                    "points that differ from their baseline in the server or the pool, and not only in the load",
                )
            }
            () if server.address.is_some()
                && earlier()
                    .any(|it| it.server.address == server.address && it.rig() != planned.rig()) =>
            {
                refuse(Param::Backend, "a running server to hold only one pool")
            }
            () => Ok(()),
        }?;
    }
    Ok(())
}
