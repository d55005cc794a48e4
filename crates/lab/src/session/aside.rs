//! After a session's trials, the slices for their memory, profiles, wake-ups and processor counters.

use std::time::{Duration, Instant};

use hotcold_model::{Problem, group};
use hotcold_testbed::machine::Machine;
use rand::seq::SliceRandom;

use super::{Session, Spot, Task};
use crate::rig::Rig;
use crate::rig::aside::Aside;
use hotcold_schedule::aside::{self, PROFILE_SHARE};

impl Session<'_> {
    /// Does nothing where none applies. The trials have taken `spent` in all.
    pub(super) fn slices_aside(&mut self, spent: Duration) -> Result<(), Problem> {
        let turns = self.turns_aside();
        for (spot, _) in turns.iter().copied() {
            if self.testbeds[spot.0].server().system == "Linux" {
                // A user's own tool may open its connections gradually.
                let (experiment, planned) = (self.task.experiment, &self.task.plan.points[spot.1]);
                let is_known = aside::takes_whole_seconds(experiment, planned);
                let length = experiment.settings.duration.min(if is_known {
                    aside::TOOL_WEIGHING
                } else {
                    Duration::MAX
                });
                // A closed loop has all its requests in flight as soon as it has settled.
                let is_open = self.task.plan.points[spot.1].point.rate.is_some();
                let warming = self.task.experiment.settings.warmup * u32::from(is_open);
                self.run_aside(spot, warming, length, Rig::weigh_loaded)?;
            }
        }
        for (spot, warming) in turns.iter().copied() {
            if self.testbeds[spot.0].server().has_counters {
                let length = self.paces[&spot].window(aside::COUNTING, 1);
                self.run_aside(spot, warming, length, Rig::count_cycles)?;
            }
        }
        let Task { experiment, plan, .. } = self.task;
        for (spot, warming) in turns.iter().copied().filter(|_| aside::counts_wakeups(plan)) {
            // macOS does not count a thread's sleeps.
            if self.member(self.rig_id(spot)).rig.has_event_loop
                && self.testbeds[spot.0].server().system != "Darwin"
            {
                let length = self.paces[&spot]
                    .window(experiment.settings.duration / aside::WAKEUP_DIVISOR, 1);
                self.run_aside(spot, warming, length, Rig::count_wakeups)?;
            }
        }
        let deadline = Instant::now() + spent.mul_f64(PROFILE_SHARE);
        for (index, (spot, warming)) in turns.iter().copied().enumerate() {
            if self.testbeds[spot.0].server().profiling.is_some() {
                let rest = &turns[index..];
                let warmings = rest.iter().map(|(_, warming)| *warming).sum();
                let left =
                    deadline.saturating_duration_since(Instant::now()).saturating_sub(warmings);
                let window = self.paces[&spot].window(experiment.settings.duration, 1);
                let length = aside::profile_length(left / rest.len() as u32, window);
                self.run_aside(spot, warming, length, Rig::profile)?;
            }
        }
        Ok(())
    }

    /// Every point with the time that it needs to warm up. The rigs come in random order, and each
    /// takes its points in a row.
    fn turns_aside(&self) -> Vec<(Spot, Duration)> {
        let Task { experiment, plan, .. } = self.task;
        let mut rigs = group::in_order(self.paces.keys().copied(), |spot| self.rig_id(*spot));
        rigs.shuffle(&mut self.rng.clone());
        let mut turns = Vec::new();
        for mut spots in rigs {
            let rate = |spot: &Spot| self.paces[spot].exchanges_per_s();
            spots.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
            for (index, spot) in spots.iter().enumerate() {
                let (planned, pace) = (&plan.points[spot.1], &self.paces[spot]);
                let earlier = index.checked_sub(1).map(|earlier| &self.paces[&spots[earlier]]);
                let warming = match earlier {
                    _ if planned.external => pace.warming().max(aside::TOOL_START),
                    _ if planned.point.rate.is_some() => {
                        pace.warming().max(experiment.settings.warmup)
                    }
                    Some(earlier) if pace.is_warmed_by(earlier) => aside::REWARMING,
                    _ => pace.warming(),
                };
                turns.push((*spot, warming));
            }
        }
        turns
    }

    fn run_aside(
        &mut self,
        spot @ (testbed, index): Spot,
        warming: Duration,
        length: Duration,
        step: fn(&mut Rig, &mut Machine, &Aside) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (planned, id) = (&self.task.plan.points[index], self.rig_id(spot));
        let tool = planned.external.then(|| planned.generator_spec(self.task.experiment));
        let length = match aside::takes_whole_seconds(self.task.experiment, planned) {
            true => aside::filling_seconds(warming, length),
            false => length,
        };
        let aside = Aside { load: self.load(spot, warming), tool, length };
        let member = self.members.get_mut(&id).expect("every point of the session has its rig");
        if !member.rig.takes(index) || planned.point.hot_count() == 0 {
            return Ok(());
        }
        member.awake(&mut self.testbeds[testbed], |rig, on| step(rig, &mut on.machines[0], &aside))
    }
}
