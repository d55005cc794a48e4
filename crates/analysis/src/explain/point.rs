//! The profiles of one point, in nanoseconds for each request.
//!
//! Sampling slows a server, so a profile gives only the shares. They are multiplied by the CPU time
//! for a request that the same trial measured without sampling. In a counted guest, instructions take
//! the place of nanoseconds.

use std::collections::{BTreeMap, HashMap};

use crate::summary::PointSummary;
use crate::trial::Trial;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::wire::call_tree::Function;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::profile::Profile;

use crate::explain::attribution::{Call, UNSEEN, call_of, charged, is_interrupt_time};
use crate::explain::subsystem::Subsystem;

/// Anything that samples are summed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key<'a> {
    Total,
    Call(Call<'a>),
    Subsystem(Subsystem),
    Function(&'a Function),
    ClientTotal,
    Client(&'a Function),
}

/// The samples of one trial.
#[derive(Clone, Debug)]
pub struct Breakdown<'a> {
    pub repetition: u32,
    pub ns_per_sample: f64,
    pub samples: HashMap<Key<'a>, f64>,
    pub profile: &'a Profile,
}

/// A point with its profiles.
#[derive(Clone, Debug)]
pub struct Profiled<'a> {
    /// The point.
    pub point: &'a PointSummary,
    /// The machine that served it.
    pub host: &'a Host,
    /// The mean nanoseconds for a request in each of the server's chains.
    pub chains: BTreeMap<Vec<&'a Function>, f64>,
    pub(crate) trials: Vec<Breakdown<'a>>,
}

/// Whether the trial is valid, and has a profile.
pub fn is_usable(trial: &Trial) -> bool {
    trial.verdict != Verdict::Invalid && trial.profile.is_some()
}

impl<'a> Profiled<'a> {
    /// Uses those of the point's trials that are `wanted`, valid, and have samples. `None` if there
    /// are none.
    pub fn new(
        point: &'a PointSummary,
        hosts: &'a [Host],
        wanted: impl Fn(&Trial) -> bool,
    ) -> Option<Self> {
        let host = point.at.host(hosts)?;
        let mut profiled = Self { point, host, chains: BTreeMap::new(), trials: Vec::new() };
        let valid = point.trials.iter().filter(|it| is_usable(it) && wanted(it));
        valid.for_each(|trial| _ = profiled.add(trial));
        let count = profiled.trials.len() as f64;
        profiled.chains.values_mut().for_each(|ns| *ns /= count);
        (count > 0.0).then_some(profiled)
    }

    fn add(&mut self, trial: &'a Trial) -> Option<()> {
        let profile = trial.profile.as_deref()?;
        let chains = profile.server.chains().map(|(chain, count)| (charged(chain), count.into()));
        let mut chains: Vec<(Vec<&Function>, f64)> = chains.collect();
        if !profile.sees_kernel {
            let all = profile.server_cpu? * profile.sampled_ns as f64 / profile.period_ns as f64;
            let seen = profile.server.samples().saturating_add(profile.lost);
            chains.push((vec![&UNSEEN], (all - seen as f64).max(0.0)));
        }
        let is_counted = |chain| {
            self.host.irq_time_accounting != Some(true)
                || self.host.is_counted()
                || !is_interrupt_time(chain)
        };
        let counted: f64 = chains.iter().filter(|it| is_counted(&it.0)).map(|it| it.1).sum();
        let ns_per_sample = match trial.value(Metric::ServerCpuUsPerRequest) {
            _ if self.host.is_counted() => {
                trial.value(Metric::GuestInstructionsPerRequest)? / counted
            }
            Some(us) => us * 1e3 / counted,
            // The server hides its CPU time, so the samples are the only measure of it.
            None => {
                profile.period_ns as f64 * 1e9
                    / profile.sampled_ns as f64
                    / profile.requests_per_s?
            }
        };
        if counted == 0.0 || !ns_per_sample.is_normal() {
            return None;
        }

        let mut samples = HashMap::new();
        let mut add = |key: Key<'a>, count: f64| *samples.entry(key).or_default() += count;
        for (chain, count) in chains {
            add(Key::Total, count);
            add(Key::Call(call_of(&chain).0), count);
            add(Key::Subsystem(Subsystem::of(&chain)), count);
            add(Key::Function(chain[chain.len() - 1]), count);
            *self.chains.entry(chain).or_default() += count * ns_per_sample;
        }
        for (chain, count) in profile.client.chains() {
            add(Key::ClientTotal, count.into());
            add(Key::Client(charged(chain).pop()?), count.into());
        }
        self.trials.push(Breakdown {
            repetition: trial.repetition,
            ns_per_sample,
            samples,
            profile,
        });
        Some(())
    }

    /// Converts all times to those of a machine that takes this many times as long.
    pub(crate) fn scale(&mut self, factor: f64) {
        self.chains.values_mut().for_each(|ns| *ns *= factor);
        self.trials.iter_mut().for_each(|trial| trial.ns_per_sample *= factor);
    }

    /// The nanoseconds for a request in each subsystem.
    pub fn by_subsystem(&self) -> BTreeMap<Subsystem, f64> {
        let mut totals = BTreeMap::new();
        self.chains.iter().for_each(|(it, ns)| *totals.entry(Subsystem::of(it)).or_default() += ns);
        totals
    }

    /// The profiles that it rests on.
    pub fn profiles(&self) -> impl Iterator<Item = &'a Profile> + Clone {
        self.trials.iter().map(|trial| trial.profile)
    }
}
