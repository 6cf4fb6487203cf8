// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the CFI that one process has registered, when a stack needs it and within a share of the time.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::Arc;
use std::time::Duration;

use runwind_handoff::{Architecture, LiveMemory, Mapping, RegisteredCfi, Registry};
use runwind_profile::{detach, ObjectId};
use runwind_symbols::clock::{self, MILLISECOND};
use rustc_hash::FxHashMap;

use crate::join::Taken;
use crate::{Objects, ProcessMemory};

/// A process can hold up a read of its memory. A look that takes longer ends in the background.
const TIMEOUT: Duration = Duration::from_millis(500);
/// No more looks than this are under way.
const MOST_LOOKS: usize = 8;
/// The looks at one process take at most this fraction of the time, and so does the wait for all looks.
const TIME_FRACTION: u64 = 10;
/// What this much time pays for may be spent at once.
const ALLOWANCE: u64 = 10_000 * MILLISECOND;
/// While nothing is registered, the pause between two looks doubles up to this.
const LONGEST_PAUSE: u64 = 2000 * MILLISECOND;

/// The time by which some work has been paid for.
#[derive(Default)]
struct Account(u64);

impl Account {
    fn is_paid(&self) -> bool {
        self.0 <= clock::now()
    }

    fn charge(&mut self, Range { start, end }: Range<u64>) {
        self.0 =
            self.0.max(start.saturating_sub(ALLOWANCE)) + end.saturating_sub(start) * TIME_FRACTION;
    }
}

/// What the looks at all processes share.
#[derive(Default)]
pub(crate) struct Looks {
    /// Those of each object, at their link-time addresses.
    pub(super) registries: FxHashMap<ObjectId, Vec<Registry>>,
    waits: Account,
    /// Each look holds a count.
    under_way: Arc<()>,
}

#[derive(Default)]
pub(crate) struct Registered {
    pub(crate) cfi: RegisteredCfi,
    /// All that was registered by this time has been read.
    looked_at: u64,
    account: Account,
    pause: u64,
    /// It sends the time at which it has ended too.
    unfinished: Option<Receiver<(RegisteredCfi, u64)>>,
}

impl Registered {
    /// Looks again for the sample that was `taken`, if that is due. Returns whether it found any CFI.
    pub(crate) fn look(
        &mut self,
        taken: Taken,
        mappings: &[Mapping],
        looks: &mut Looks,
        objects: &Objects,
    ) -> bool {
        if self.unfinished.is_some() {
            return self.collect(Duration::ZERO);
        }
        let is_due = taken.time >= self.looked_at + self.pause && self.account.is_paid();
        if !is_due || Arc::strong_count(&looks.under_way) > MOST_LOOKS {
            return false;
        }
        let in_mapping =
            |mapping: &Mapping| Some((mapping.start, loaded(mapping, looks, objects)?));
        let loaded = Vec::from_iter(
            mappings.iter().filter_map(in_mapping).filter(|(_, all)| !all.is_empty()),
        );
        self.looked_at = clock::now();
        self.pause = (2 * self.pause).clamp(MILLISECOND, LONGEST_PAUSE);
        if loaded.is_empty() {
            return false;
        }
        let under_way = looks.under_way.clone();
        let look = detach(move |found| {
            let mut registries = Vec::from_iter(loaded.iter().flat_map(|(_, all)| all).cloned());
            registries.dedup();
            let cfi = RegisteredCfi::read(&registries, &OwnMemory::of(taken.tid, &loaded));
            let _ = found.send((cfi, clock::now()));
            drop(under_way);
        });
        self.unfinished = look.ok();
        let has_found = self.collect(if looks.waits.is_paid() { TIMEOUT } else { Duration::ZERO });
        looks.waits.charge(self.looked_at..clock::now());
        has_found
    }

    fn collect(&mut self, timeout: Duration) -> bool {
        let Some(answer) = self.unfinished.as_ref().map(|look| look.recv_timeout(timeout)) else {
            return false;
        };
        self.unfinished.take_if(|_| !matches!(answer, Err(RecvTimeoutError::Timeout)));
        let Ok((cfi, ended_at)) = answer else { return false };
        self.account.charge(self.looked_at..ended_at);
        if cfi.is_empty() {
            // The process may have exited, and its last samples are still to come.
            self.cfi.drop_arenas();
            return false;
        }
        (self.cfi, self.pause) = (cfi, 0);
        true
    }
}

/// The registries of the object in `mapping`, where the process has them.
fn loaded(mapping: &Mapping, looks: &mut Looks, objects: &Objects) -> Option<Vec<Registry>> {
    let id = ObjectId::new(mapping.object)?;
    let elf =
        objects.get(id).elf.clone().filter(|elf| elf.architecture() == Architecture::NATIVE)?;
    let all = looks.registries.entry(id).or_insert_with(|| Registry::all_in(&elf));
    let offsets = mapping.file_offset..mapping.offset_of(mapping.end);
    let code = elf.segments().iter().filter(|segment| segment.executable);
    let code = code.into_iter().find(|code| {
        code.file_offset < offsets.end && offsets.start < code.file_offset + code.file_size
    })?;
    let file_start = mapping.start.wrapping_sub(mapping.file_offset);
    let bias = file_start.wrapping_add(code.file_offset).wrapping_sub(code.address);
    Some(all.iter().map(|registry| registry.moved(bias)).collect())
}

/// The memory of a process that is no file's, and that of the objects which have registries. The process chooses what is
/// read, and a FUSE server could hold a reader of its file past SIGKILL.
struct OwnMemory {
    memory: ProcessMemory,
    /// They are in order, and none touches the next.
    allowed: Vec<Range<u64>>,
}

impl OwnMemory {
    /// Each of `objects` has an address in its code, and its registries.
    fn of(tid: u32, objects: &[(u64, Vec<Registry>)]) -> Self {
        let maps = std::fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let maps = Vec::from_iter(maps.lines().filter_map(range_and_file));
        let file_at =
            |code| maps.iter().find(|(range, _)| range.contains(code)).map(|(_, file)| file);
        let files = Vec::from_iter(objects.iter().filter_map(|(code, _)| file_at(code)));
        let mut allowed: Vec<Range<u64>> = Vec::new();
        for (range, file @ [device, _]) in &maps {
            // The first device without a disk is the kernel's own for shared memory.
            let is_allowed = ["00:00", "00:01"].contains(device) || files.contains(&file);
            match allowed.last_mut() {
                _ if !is_allowed => {}
                Some(last) if last.end == range.start => last.end = range.end,
                _ => allowed.push(range.clone()),
            }
        }
        Self { memory: ProcessMemory(tid), allowed }
    }
}

/// A file is its device and its inode.
fn range_and_file(line: &str) -> Option<(Range<u64>, [&str; 2])> {
    let mut fields = line.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
    Some((start?..end?, [fields.nth(2)?, fields.next()?]))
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
