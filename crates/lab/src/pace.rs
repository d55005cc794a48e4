//! How long a rig warms up, and how short a window may be.

use std::time::Duration;

use hotcold_analysis::watch::Habits;
use hotcold_experiment::file::Settings;
use hotcold_experiment::parameter::Point;
use hotcold_experiment::plan::Planned;
use hotcold_model::choice::Rotation;

/// A window holds at least this many exchanges of each hot slot.
const EXCHANGES: u32 = 4;

/// TCP delays acknowledgements by 40 ms. For that long after a switch of rigs, the cores are still
/// sending the previous rig's acknowledgements, and not yet the new rig's.
const LEAST_WARMING: Duration = Duration::from_millis(50);

/// This is TCP's minimum retransmission timeout. A socket that is idle for longer gets no colder.
const MOST_WARMING: Duration = Duration::from_millis(200);

/// How many requests per connection it takes to warm up a rotating pool.
const WARMING_PASSES: f64 = 2.0;

/// A load needs no new warm-up if its rate is within this factor of the previous load's rate.
const LIKE_RATES: f64 = 1.5;

/// A long open loop is measured in windows of about this length.
pub const OPEN_WINDOW: Duration = Duration::from_millis(400);

/// The warm-up that is enough for this point at any speed.
pub fn longest_warming(point: &Point) -> Duration {
    if point.cold_count() == 0 || point.rotation == Rotation::Never {
        LEAST_WARMING
    } else {
        MOST_WARMING
    }
}

/// A point, with the speed at which it runs.
#[derive(Clone, Copy)]
pub struct Pace<'a> {
    pub planned: &'a Planned,
    /// How long a hot slot takes for one exchange. Zero if that is not known.
    pub exchange: Duration,
    /// How many points share the rig, including this one.
    pub points_on_rig: u32,
    /// What its server is known to do over time.
    pub habits: Habits,
    /// The longest window, if it is an idle pool whose length the user has left open.
    pub idle_duration: Option<Duration>,
}

impl Pace<'_> {
    /// Whether its load can stop and go on. An open loop needs time to build its queue, and neither
    /// heartbeats nor an external tool can be paused.
    pub fn can_be_sliced(&self) -> bool {
        let Planned { point, external, .. } = self.planned;
        !external && point.rate.is_none() && !point.measures_cold()
    }

    /// Whether an open loop of this length is measured in several windows. That takes one client,
    /// which alone can tell when nothing is in flight.
    pub fn can_be_cut(&self, length: Duration) -> bool {
        !self.planned.external && self.planned.point.clients() == 1 && length >= OPEN_WINDOW * 2
    }

    /// Whether a pause could be its server's own. Those that hotcold ships are known to run evenly.
    pub fn may_pause(&self) -> bool {
        self.planned.server.timers.is_none()
    }

    /// The rate that it is offered, or else the one that it reaches.
    pub fn exchanges_per_s(&self) -> f64 {
        let point = &self.planned.point;
        point.offered_per_s().unwrap_or(f64::from(point.hot_count()) / self.exchange.as_secs_f64())
    }

    /// How long the rig has to be loaded until it runs as if no other rig had run before it.
    pub fn warming(&self) -> Duration {
        let point = &self.planned.point;
        let moves_per_s = match point.rotation {
            _ if point.cold_count() == 0 => return LEAST_WARMING,
            Rotation::Never => return LEAST_WARMING,
            Rotation::Request => self.exchanges_per_s(),
            Rotation::Every(period) => {
                self.exchanges_per_s().min(f64::from(point.hot_count()) / period.as_secs_f64())
            }
        };
        let seconds = WARMING_PASSES * f64::from(point.connections()) / moves_per_s;
        Duration::from_secs_f64(seconds.min(MOST_WARMING.as_secs_f64())).max(LEAST_WARMING)
    }

    /// The warm-up that it needs, if the rig has just had the `earlier` load or else none.
    pub fn warming_after(&self, earlier: Option<Self>, settings: &Settings) -> Duration {
        let pattern =
            |it: &Self| (it.planned.point.rotation, it.planned.point.requests_per_connection);
        let is_alike = |earlier: Self| {
            let factor = self.exchanges_per_s() / earlier.exchanges_per_s();
            pattern(self) == pattern(&earlier) && (1.0 / LIKE_RATES..=LIKE_RATES).contains(&factor)
        };
        match earlier.is_some_and(is_alike) {
            _ if self.planned.external => settings.warmup,
            _ if self.planned.point.rate.is_some() => self.warming().max(settings.warmup),
            true => Duration::ZERO,
            false => self.warming(),
        }
    }

    /// A window of this length, or as much longer as its exchanges need.
    pub fn window(&self, length: Duration) -> Duration {
        length.max(self.exchange * EXCHANGES)
    }
}
