// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is kept for each process whose generated code has been handed off.

mod lessons;
mod registered;

use runwind_profile::ObjectId;
use rustc_hash::FxHashMap;

use crate::join::Taken;
use crate::Objects;
use lessons::Lessons;
use registered::{Looks, Registered};

/// Past this many, the process that was handed off least recently is forgotten.
const MOST_PROCESSES: usize = 64;

#[derive(Default)]
pub(crate) struct GeneratedCode {
    by_pid: FxHashMap<u32, Process>,
    looks: Looks,
}

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) lessons: Lessons,
    pub(crate) registered: Registered,
    /// Its latest hand-off.
    latest: Taken,
}

impl GeneratedCode {
    pub(crate) fn of(&mut self, taken: Taken, objects: &Objects) -> (&mut Process, &mut Looks) {
        if self.by_pid.len() >= MOST_PROCESSES && !self.by_pid.contains_key(&taken.pid) {
            let oldest =
                self.by_pid.values().map(|process| process.latest).min_by_key(|at| at.time);
            if let Some(old) = oldest.and_then(|oldest| self.by_pid.remove(&oldest.pid)) {
                old.lessons.withdraw(old.latest.tid, objects.session());
            }
        }
        let process = self.by_pid.entry(taken.pid).or_default();
        process.latest = taken;
        (process, &mut self.looks)
    }

    pub(crate) fn forget(&mut self, ids: &[ObjectId]) {
        for id in ids {
            self.looks.registries.remove(id);
        }
    }
}
