//! One slice of one trial, and what the slices of a trial add up to.

use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_measurement::Measurement;
use hotcold_model::Problem;
use hotcold_model::wire::counts::Pauses;
use hotcold_model::wire::load::{Load, Window};
use hotcold_schedule::isolation;
use rand::RngExt;

use super::{Session, Spot, Task};
use crate::member::Member;

impl Session<'_> {
    /// Measures one of a trial's `count` slices. Returns the server's pauses in that slice.
    pub(super) fn slice(&mut self, spot: Spot, count: u32) -> Result<Pauses, Problem> {
        let Task { experiment, plan, .. } = self.task;
        let (planned, pace, id) = (&plan.points[spot.1], self.paces[&spot], self.rig_id(spot));
        if !self.member(id).rig.takes(spot.1) {
            return Ok(Pauses::default());
        }
        let is_first = !self.member(id).rig.is_counted(spot.1);
        // A rig cools while a supervisor reads its counters.
        let cools = is_first && !planned.built_in;
        let latest = std::mem::replace(&mut self.latest, Some(spot).filter(|_| !cools));
        let latest = latest.filter(|latest| self.rig_id(*latest) == id && !cools);
        let mut warmup = match latest {
            _ if planned.external => experiment.settings.warmup,
            _ if planned.point.rate.is_some() => pace.warming().max(experiment.settings.warmup),
            Some(latest) if pace.is_warmed_by(&self.paces[&latest]) => Duration::ZERO,
            _ => pace.warming(),
        };
        let mut length = pace.window(experiment.settings.duration, count);
        length = self.probes.get(&spot).map_or(length, |probe| probe.length);
        let is_alone = self.habits.is_alone(planned);
        if is_alone {
            warmup = warmup.max(isolation::survey(self.rng.random()));
            length = isolation::lone_window(length);
        }

        let (load, rig) = (self.load(spot, warmup), &mut self.member(id).rig);
        if planned.external {
            rig.warm_with(planned.generator_spec(experiment), &load)?;
        }
        let counts = is_first.then(|| rig.counts()).transpose()?;
        let before = (count == 1).then(|| self.snapshot(spot.0, |_| true)).transpose()?;
        let Member { rig, isolation, .. } = self.member(id);
        let mut pauses = Pauses::default();
        if planned.external {
            rig.generate(planned.generator_spec(experiment), load, length)?;
        } else {
            let mut pause = isolation.and_then(Isolation::pause).filter(|_| load.rate.is_none());
            let measured = rig.slice(&rig.parts(&load), |settled| {
                pause = isolation::notable(settled.pauses, warmup).or(pause).filter(|_| is_alone);
                Window { pause: pause.map(|it| isolation::edge(it, length)), ..Window::of(length) }
            })?;
            pauses = measured.pauses;
            let stray = pause.max(pauses.longest).filter(|_| is_alone && !measured.on_pauses);
            self.stray_pauses.extend(stray.map(|pause| (spot, pause)));
        }
        if let Some(before) = before {
            let noise = self.snapshot(spot.0, |_| true)?.noise_since(&before);
            self.own_noise.extend(noise.map(|noise| (spot, noise)));
        }
        let member = self.members.get_mut(&id).expect("every point of the session has its rig");
        member.rig.read_yardsticks(&mut self.testbeds[spot.0], spot.1)?;
        if planned.point.hot_count() == 0 {
            member.rig.weigh_idle(&mut self.testbeds[spot.0].machines[0], spot.1)?;
        }
        counts.iter().try_for_each(|before| member.rig.count_since(spot.1, before))?;
        Ok(pauses)
    }

    /// The point's load. In a search, that is the load of the current probe.
    pub(super) fn load(&self, spot @ (_, index): Spot, warmup: Duration) -> Load {
        let point = &self.task.plan.points[index].point;
        let load = point.load(index, self.task.load_seed, warmup);
        self.probes.get(&spot).map_or(load.clone(), |probe| probe.applied_to(load, point))
    }

    /// The sum of the point's slices since the last call, without what only the whole session shows.
    pub(super) fn collect(&mut self, spot @ (_, index): Spot) -> Result<Measurement, Problem> {
        let point = &self.task.plan.points[index].point;
        Ok(Measurement {
            cold: point.cold_count(),
            is_idle: point.hot_count() == 0,
            offered_per_s: self.load(spot, Duration::ZERO).rate.map(|(rate, _)| rate),
            noise: self.own_noise.remove(&spot),
            stray_pause: self.stray_pauses.remove(&spot),
            ..self.member(self.rig_id(spot)).rig.measurement(index)?
        })
    }
}
