// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the samples of a recording have, as far as its tables do not say.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Metadata, NameId, Sample, StackEnd};

/// Gathers the threads, the ends of stacks and the times of a first reading.
#[derive(Default)]
pub struct Survey {
    /// The PID, the TID and the name.
    pub(super) threads: FxHashSet<(u32, u32, NameId)>,
    /// By PID and TID: the time of the last sample, and the name in it.
    last_names: FxHashMap<(u32, u32), (u64, NameId)>,
    pub(super) ends: FxHashSet<StackEnd>,
    earliest: Option<u64>,
    /// When the last sample or wait was over.
    latest: u64,
}

impl Survey {
    /// Notes a sample.
    pub fn add(&mut self, sample: &Sample) {
        self.threads.insert((sample.pid, sample.tid, sample.process));
        let named = (sample.time, sample.process);
        let last = self.last_names.entry((sample.pid, sample.tid)).or_insert(named);
        if last.0 <= sample.time {
            *last = named;
        }
        self.ends.insert(sample.end);
        self.earliest = Some(self.earliest.unwrap_or(u64::MAX).min(sample.time));
        let length = if sample.off_cpu { sample.weight } else { 0 };
        self.latest = self.latest.max(sample.time.saturating_add(length));
    }

    /// The name that the sample's thread had in the end.
    pub(crate) fn last_name(&self, sample: &Sample) -> NameId {
        self.last_names.get(&(sample.pid, sample.tid)).map_or(sample.process, |&(_, name)| name)
    }

    /// From the start of the recording to its end. The samples stand in for what it does not say.
    pub(super) fn time(&self, metadata: &Metadata) -> Range<u64> {
        let start = metadata.description.start.map(|start| start.monotonic).or(self.earliest);
        let start = start.unwrap_or(0);
        start..metadata.end.unwrap_or(self.latest).max(start)
    }
}
