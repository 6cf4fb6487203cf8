// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the CFI that one process has registered, when a stack needs it and within a share of the time.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use runwind_handoff::{Architecture, LiveMemory, Mapping, RegisteredCfi, Registry};
use runwind_profile::{detach, ObjectId};
use runwind_symbols::clock::{self, MILLISECOND};

use super::Registries;
use crate::join::Taken;
use crate::{Objects, ProcessMemory};

/// A process can hold up a read of its memory. A look that takes longer ends in the background.
const TIMEOUT: Duration = Duration::from_millis(500);
/// Looks take at most this fraction of the time, beyond what this much time allows.
const TIME_FRACTION: u64 = 10;
const ALLOWANCE: u64 = 2000 * MILLISECOND;
/// While nothing is registered, the pause between two looks doubles up to this.
const LONGEST_PAUSE: u64 = 2000 * MILLISECOND;

#[derive(Default)]
pub(crate) struct Registered {
    pub(crate) cfi: RegisteredCfi,
    /// All that was registered by this time has been read.
    looked_at: u64,
    /// The time by which the looks so far have been paid for.
    paid_at: u64,
    pause: u64,
    unfinished: Option<Receiver<RegisteredCfi>>,
}

impl Registered {
    /// Looks again for the sample that was `taken`, if that is due. Returns whether it found any CFI.
    pub(crate) fn look(
        &mut self,
        taken: Taken,
        mappings: &[Mapping],
        registries: &mut Registries,
        objects: &Objects,
    ) -> bool {
        if self.unfinished.is_some() {
            return self.collect(Duration::ZERO);
        }
        if taken.time < self.looked_at + self.pause || clock::now() < self.paid_at {
            return false;
        }
        let loaded = mappings.iter().filter_map(|mapping| loaded(mapping, registries, objects));
        let mut loaded = Vec::from_iter(loaded.flatten());
        loaded.dedup();
        self.looked_at = clock::now();
        self.pause = (2 * self.pause).clamp(MILLISECOND, LONGEST_PAUSE);
        if loaded.is_empty() {
            return false;
        }
        let read = move |found: &std::sync::mpsc::Sender<_>| {
            let _ = found.send(RegisteredCfi::read(&loaded, &OwnMemory::of(taken.tid, &loaded)));
        };
        self.unfinished = detach(read).ok();
        let has_found = self.collect(TIMEOUT);
        let cost = (clock::now() - self.looked_at) * TIME_FRACTION;
        self.paid_at = self.paid_at.max(self.looked_at.saturating_sub(ALLOWANCE)) + cost;
        has_found
    }

    fn collect(&mut self, timeout: Duration) -> bool {
        let Some(answer) = self.unfinished.as_ref().map(|look| look.recv_timeout(timeout)) else {
            return false;
        };
        self.unfinished.take_if(|_| !matches!(answer, Err(RecvTimeoutError::Timeout)));
        // A process that has exited keeps what it had, for the samples that are still to come.
        let Some(cfi) = answer.ok().filter(|cfi| !cfi.is_empty()) else { return false };
        (self.cfi, self.pause) = (cfi, 0);
        true
    }
}

/// The registries of the object in `mapping`, where the process has them.
fn loaded(mapping: &Mapping, known: &mut Registries, objects: &Objects) -> Option<Vec<Registry>> {
    let id = ObjectId::new(mapping.object)?;
    let elf =
        objects.get(id).elf.clone().filter(|elf| elf.architecture() == Architecture::NATIVE)?;
    let all = known.entry(id).or_insert_with(|| Registry::all_in(&elf));
    let offsets = mapping.file_offset..mapping.offset_of(mapping.end);
    let code = elf.segments().iter().filter(|segment| segment.executable);
    let code = code.into_iter().find(|code| {
        code.file_offset < offsets.end && offsets.start < code.file_offset + code.file_size
    })?;
    let file_start = mapping.start.wrapping_sub(mapping.file_offset);
    let bias = file_start.wrapping_add(code.file_offset).wrapping_sub(code.address);
    Some(all.iter().map(|registry| registry.moved(bias)).collect())
}

/// The memory of a process that is no file's, and that of its registries. The process chooses what is
/// read, and a FUSE server could hold a reader of its file past SIGKILL.
struct OwnMemory {
    memory: ProcessMemory,
    /// They are in order, and none touches the next.
    allowed: Vec<Range<u64>>,
}

impl OwnMemory {
    fn of(tid: u32, registries: &[Registry]) -> Self {
        let maps = std::fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let mut allowed: Vec<Range<u64>> = Vec::new();
        for (range, device) in maps.lines().filter_map(range_and_device) {
            // The first device without a disk is the kernel's own for shared memory.
            let is_allowed = ["00:00", "00:01"].contains(&device)
                || registries.iter().any(|registry| range.contains(&registry.address()));
            match allowed.last_mut() {
                _ if !is_allowed => {}
                Some(last) if last.end == range.start => last.end = range.end,
                _ => allowed.push(range),
            }
        }
        Self { memory: ProcessMemory(tid), allowed }
    }
}

fn range_and_device(line: &str) -> Option<(Range<u64>, &str)> {
    let mut fields = line.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
    Some((start?..end?, fields.nth(2)?))
}

impl LiveMemory for OwnMemory {
    fn read(&self, address: u64, size: u64) -> Vec<u8> {
        match self.allowed.get(self.allowed.partition_point(|range| range.end <= address)) {
            Some(range) if range.start <= address => {
                self.memory.read(address, size.min(range.end - address))
            }
            _ => Vec::new(),
        }
    }
}
