//! Refuses what a counted guest cannot count. Its clock counts instructions only while one server and
//! one client keep its one CPU busy, each sleeping until the other has had its turn.

use hotcold_model::Problem;
use hotcold_model::choice::Wait;

use super::planned::Planned;
use super::workers::Refusal;
use crate::file::Settings;
use crate::parameter::Param;

fn refusal(cause: &str) -> Problem {
    Problem::new(
        format!("instructions cannot be counted {cause}"),
        "leave that out, or measure times with `guest_accelerator = \"kvm\"`",
    )
}

pub fn check_settings(settings: &Settings) -> Result<(), Problem> {
    Err(match () {
        () if settings.schedule.is_some() => refusal("under a `schedule`"),
        () if settings.slice.is_some() => refusal("in a `slice`"),
        () if settings.guest_cores > Some(1) => refusal("on several `guest_cores`"),
        () if let Some(metric) = settings.metric.filter(|it| !it.is_countable()) => {
            metric.not_counted()
        }
        () => return Ok(()),
    })
}

pub fn check(Planned { point, .. }: &Planned) -> Result<(), Refusal> {
    let (key, cause) = match () {
        () if point.rate.is_some() => {
            (Param::Rate, "at a `rate`, because the guest would be idle between requests")
        }
        () if point.hot_count() == 0 => {
            (Param::Hot, "with nothing hot, because the guest would be idle")
        }
        () if let Some(key) = point.reopening() => {
            (key, "while connections come back, because that goes by the clock")
        }
        () if point.measures_cold() => {
            (Param::Heartbeat, "with a `heartbeat`, because that goes by the clock")
        }
        () if point.behaviour().spins => (Param::ServerWait, "for a server that spins"),
        () if point.client_wait == Some(Wait::Spin) => {
            (Param::ClientWait, "for a client that spins")
        }
        () if point.threads() > 1 => {
            (Param::ServerThreads, "for several `server_threads`, because the guest has one CPU")
        }
        () if point.server_workers > 1 => {
            (Param::ServerWorkers, "for several `server_workers`, because the guest has one CPU")
        }
        () if point.clients() > 1 => {
            (Param::ClientWorkers, "for several `client_workers`, because the guest has one CPU")
        }
        () => return Ok(()),
    };
    Err((key, refusal(cause)))
}
