//! Which processes and threads belong to a rig's server, and which to its clients.

use std::collections::HashMap;

use hotcold_model::wire::profile::Subjects;
use hotcold_sys::process_tree::{descendants_of, threads_of, with_descendants};

/// Process ids can be reused, so a chain of parents could loop.
const MAX_GENERATIONS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Server,
    Client,
}

#[derive(Default)]
pub struct Family {
    subjects: Subjects,
    known: HashMap<u32, Side>,
    /// The parents of the processes that have started since, whoever they belong to.
    parents: HashMap<u32, u32>,
}

impl Family {
    pub fn of(subjects: &Subjects) -> Self {
        let own = subjects.servers.iter().filter(|_| !subjects.is_supervised);
        let clients = subjects.clients.iter().map(|pid| (*pid, Side::Client));
        let known = own.map(|pid| (*pid, Side::Server)).chain(clients).collect();
        let mut family = Self { subjects: subjects.clone(), known, parents: HashMap::new() };
        family.add_newcomers();
        family
    }

    /// Adds the descendants that run now. The kernel reports forks only while it samples.
    pub fn add_newcomers(&mut self) {
        let Subjects { servers, is_supervised, running, clients, has_tool } = &self.subjects;
        self.known.extend(with_descendants(running).into_iter().map(|pid| (pid, Side::Server)));
        let sides = [(*is_supervised, servers, Side::Server), (*has_tool, clients, Side::Client)];
        for (_, roots, side) in sides.into_iter().filter(|(has_children, ..)| *has_children) {
            self.known.extend(descendants_of(roots).into_iter().map(|pid| (pid, side)));
        }
    }

    /// The threads that run now.
    pub fn threads(&self) -> impl Iterator<Item = (u32, Side)> {
        self.known.iter().flat_map(|(pid, side)| threads_of(*pid).map(|thread| (thread, *side)))
    }

    pub fn note_fork(&mut self, parent: u32, child: u32) {
        // A new thread has its process's id.
        if parent != child {
            self.parents.insert(child, parent);
        }
    }

    /// The process, then its parent, and so on as far as forks were noted.
    pub fn lineage(&self, pid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(pid), |pid| self.parents.get(pid).copied()).take(MAX_GENERATIONS)
    }

    pub fn side_of(&self, pid: u32) -> Option<Side> {
        self.lineage(pid).find_map(|pid| self.known.get(&pid).copied())
    }
}
