//! What was seen of a server before a run's first trial. run.json stores it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The watch on one server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// The longest look at it with an idle pool.
    #[serde(with = "humantime_serde")]
    pub idle: Duration,
    /// The longest look at it under load.
    #[serde(with = "humantime_serde")]
    pub loaded: Duration,
    /// What it does, by the index of each point.
    pub points: BTreeMap<usize, Habits>,
}

/// What a server does over time, apart from answering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    /// The share of a core that it uses with an idle pool.
    pub idle_cpu: f64,
    /// After this time, its background work or its pauses repeat.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub period: Option<Duration>,
    /// Its longest pause under load, if its pauses matter.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub pause: Option<Duration>,
    /// How much load it takes to reach its lasting speed.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub warming: Option<Duration>,
    /// Its speed at the end over that at the start, if that kept changing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trend: Option<f64>,
    /// Whether its memory kept growing.
    pub grows: bool,
}
