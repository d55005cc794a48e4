//! The settings, which apply to a whole experiment and cannot be swept.

use std::time::Duration;

use hotcold_measurement::metric::Metric;
use hotcold_model::choice::{Accelerator, ScheduleKind};
use hotcold_model::value::MAX_DURATION;
use hotcold_model::{Problem, value};
use serde::{Deserialize, Serialize};

const MILLISECOND: Duration = Duration::from_millis(1);

/// The shortest step of a timeline.
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const MAX_STEPS: u32 = 100_000;

/// One key of an experiment that takes a single value.
#[derive(Debug)]
pub struct Setting {
    /// The key in experiment files.
    pub key: &'static str,
    /// The default as a user would type it.
    pub default: &'static str,
    /// What it means.
    pub help: &'static str,
    pub(super) set: fn(&mut Settings, &str) -> Result<(), Problem>,
}

macro_rules! settings {
    ($(#[doc = $help:literal] $(#[$serde:meta])? $field:ident: $type:ty = $default:literal, $parse:expr;)+) => {
        /// One value for every setting.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Settings { $(#[doc = $help] $(#[$serde])? pub $field: $type,)+ }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: ($parse)($default).expect("a default is a valid value"),)+ }
            }
        }

        /// Every setting.
        pub static SETTINGS: &[Setting] = &[$(Setting {
            key: stringify!($field),
            default: $default,
            help: $help.trim_ascii(),
            set: |settings, typed| ($parse)(typed).map(|value| settings.$field = value),
        },)+];
    };
}

settings! {
    /// The question, as it heads the output and the figures.
    title: String = "", title;
    /// How often every point is measured, each time on fresh processes.
    repetitions: u32 = "5", |typed| value::count(typed, 1..=10_000);
    /// The measured time of a point in one repetition. With nothing hot, the default for a server of your own is 30 s.
    #[serde(with = "humantime_serde")]
    duration: Duration = "400ms", span;
    /// Seeds the order of slices, the hot sets and the arrivals.
    seed: u64 = "1", seed;
    /// Unmeasured load on each point before its first slice in a repetition.
    #[serde(with = "humantime_serde")]
    warmup: Duration = "20ms", |typed| value::duration(typed, Duration::ZERO..=MAX_DURATION);
    /// How long a request may take.
    #[serde(with = "humantime_serde")]
    timeout: Duration = "2s", span;
    /// What the finding, `precision` and the gate go by. `"auto"` is throughput, or `relative_efficiency` in a duet, or `guest_instructions_per_request` in a counted guest.
    metric: Option<Metric> = "auto", |typed| unless_auto(typed, Metric::parse_judged);
    /// `"turns"`, `"duet"`, `"alone"`, or `"auto"` to measure a server alone only if it has to be.
    schedule: Option<ScheduleKind> = "auto", |typed| unless_auto(typed, ScheduleKind::parse);
    /// How long a server of your own is watched before the first trial: idle, and again under load. With nothing hot and the default `duration`, it is 65 s.
    #[serde(with = "humantime_serde")]
    watch: Duration = "12s", |typed| value::duration(typed, Duration::from_secs(1)..=Duration::from_secs(3600));
    /// The step of a timeline, or `"auto"` for at most 60 steps of at least 100 ms.
    #[serde(with = "humantime_serde")]
    interval: Option<Duration> = "auto", |typed| unless_auto(typed, |it| value::duration(it, SHORTEST_INTERVAL..=MAX_DURATION));
    /// The measured length of a slice, or `"auto"` to derive it from the pool, the hot count and the round trip.
    #[serde(with = "humantime_serde")]
    slice: Option<Duration> = "auto", |typed| unless_auto(typed, span);
    /// Add repetitions until every ratio's interval is about this tight, such as `"2%"`; or `"off"`.
    precision: Option<f64> = "off", precision;
    /// The most repetitions that `precision` may ask for.
    max_repetitions: u32 = "100", |typed| value::count(typed, 2..=10_000);
    /// Leave out backends and generators that this machine lacks, and say so, instead of failing.
    skip_unavailable: bool = "false", value::flag;
    /// Under `--kernel`, the virtual CPUs of each guest; `"auto"` is 2, or 1 in a counted guest.
    guest_cores: Option<u32> = "auto", |typed| unless_auto(typed, |it| value::count(it, 1..=255));
    /// Under `--kernel`, the memory of each guest, such as `"2GiB"`; or `"auto"` to size it for the pools.
    guest_memory: Option<u64> = "auto", |typed| unless_auto(typed, value::memory);
    /// Under `--kernel`: `"kvm"`, `"count"`, `"emulation"`, or `"auto"` for the first of those that works.
    guest_accelerator: Accelerator = "auto", Accelerator::parse;
    /// Under `--kernel`, how long a guest may take to come up; `"auto"` is 30 s, or 2 min without KVM.
    #[serde(with = "humantime_serde")]
    boot_timeout: Option<Duration> = "auto", |typed| unless_auto(typed, span);
}

impl Settings {
    /// The metric that the user cares about, unless that is just throughput.
    pub fn question(&self) -> Option<Metric> {
        let of_duet = self.is_duet().then_some(Metric::RelativeEfficiency);
        self.metric.or(of_duet).or(self.is_counted().then_some(Metric::GuestInstructionsPerRequest))
    }

    /// Refuses a timeline that would be too long to keep.
    pub fn check_interval(&self) -> Result<(), Problem> {
        match self.interval.is_some_and(|step| self.duration / MAX_STEPS > step) {
            true => Err(Problem::new("a timeline has at most 100,000 steps", "raise `interval`")),
            false => Ok(()),
        }
    }

    /// Whether the run counts the instructions of guests, and measures no time.
    pub fn is_counted(&self) -> bool {
        self.guest_accelerator == Accelerator::Count
    }

    /// Whether the servers take very short turns.
    pub fn is_duet(&self) -> bool {
        self.schedule == Some(ScheduleKind::Duet)
    }
}

fn title(typed: &str) -> Result<String, Problem> {
    if typed.chars().count() > 500 {
        return Err(Problem::new("the text is longer than 500 characters", "shorten it"));
    }
    Ok(typed.trim().to_owned())
}

fn seed(typed: &str) -> Result<u64, Problem> {
    let remedy = "write a whole number from 0 up, as in `seed = 7`";
    typed
        .trim()
        .parse()
        .map_err(|_| Problem::new(format!("`{}` is not a seed", typed.trim()), remedy))
}

fn precision(typed: &str) -> Result<Option<f64>, Problem> {
    value::unless("off", typed, value::percentage)
}

fn span(typed: &str) -> Result<Duration, Problem> {
    value::duration(typed, MILLISECOND..=MAX_DURATION)
}

fn unless_auto<T>(
    typed: &str,
    parse: fn(&str) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    value::unless("auto", typed, parse)
}
