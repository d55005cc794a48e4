//! The live rigs of a session, and the watch on those whose servers may not be able to take turns.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hotcold_analysis::manifest::Isolation;
use hotcold_model::Problem;
use hotcold_model::wire::sysctl::Sysctls;
use hotcold_testbed::testbed::Testbed;

use crate::rig::Rig;
use hotcold_schedule::habits::Habits;
use hotcold_schedule::isolation::{self, IDLE_STEP, IDLE_STEPS, Watch};

/// A rig on a testbed: the testbed's index and the rig's number.
pub type RigId = (usize, usize);

pub type Members = BTreeMap<RigId, Member>;

/// A live rig.
pub struct Member {
    pub rig: Rig,
    pub server: String,
    pub sysctls: Sysctls,
    pub isolation: Option<Isolation>,
    /// Present for an external server that takes turns with others.
    pub watch: Option<Watch>,
}

impl Member {
    pub fn wake(&mut self) -> Result<(), Problem> {
        if self.isolation == Some(Isolation::Suspended) { self.rig.resume() } else { Ok(()) }
    }

    pub fn rest(&mut self) -> Result<(), Problem> {
        if self.isolation == Some(Isolation::Suspended) { self.rig.suspend() } else { Ok(()) }
    }

    /// Takes a step outside the turns, with the rig awake and under its own sysctls.
    pub fn awake(
        &mut self,
        testbed: &mut Testbed,
        step: impl FnOnce(&mut Rig, &mut Testbed) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        testbed.switch_sysctls(&self.sysctls)?;
        self.wake()?;
        step(&mut self.rig, testbed)?;
        self.rest()
    }
}

/// Watches, without load, each external server that this run has not seen yet. Returns whether
/// any of them needs isolating.
pub fn watch_idle(members: &mut Members, habits: &mut Habits) -> Result<bool, Problem> {
    let servers = watched_count(members);
    // Every rig of a new server is watched, because a variable may change its habits.
    let is_new = |member: &&mut Member| {
        member.watch.is_some()
            && member.isolation.is_none()
            && !habits.watched.contains(&member.server)
    };
    let mut new: Vec<(&mut Member, Vec<Duration>)> =
        members.values_mut().filter(is_new).map(|member| (member, Vec::new())).collect();
    habits.watched.extend(new.iter().map(|(member, _)| member.server.clone()));
    let began = Instant::now();
    for _ in 0..=if new.is_empty() { return Ok(false) } else { IDLE_STEPS } {
        for (member, totals) in &mut new {
            totals.push(member.rig.server_cpu()?);
        }
        std::thread::sleep(IDLE_STEP);
    }
    let finding = |(member, totals): (&mut Member, Vec<Duration>)| {
        let steps: Vec<Duration> =
            totals.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
        Some((member.server.clone(), isolation::after_idling(&steps, began.elapsed(), servers)?))
    };
    Ok(habits.learn(new.into_iter().filter_map(finding)))
}

fn watched_count(members: &Members) -> usize {
    members.values().filter(|member| member.watch.is_some()).count()
}

/// Returns whether the turns since `began` have shown that a server needs isolating.
pub fn learn_from_watches(
    members: &Members,
    habits: &mut Habits,
    began: Instant,
    is_over: bool,
) -> bool {
    let servers = watched_count(members);
    habits.learn(members.values().filter_map(|member| {
        let why = member.watch.as_ref()?.finding(began.elapsed(), servers, is_over)?;
        Some((member.server.clone(), why))
    }))
}
