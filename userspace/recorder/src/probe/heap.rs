// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sampled blocks and the mappings that are live.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use runwind_collector::{FileMapping, Stack};
use runwind_probe::Program;
use runwind_profile::{text, unpack_frame, Description, ObjectId, Sample};

/// A failed `mmap` returns this.
const MAP_FAILED: u64 = u64::MAX;

/// What an allocator was asked for.
pub(super) enum Request {
    Block,
    Mapping,
    /// A mapping in the place of this one.
    Remapping(Range<u64>),
}

#[derive(Default)]
pub(super) struct Heap {
    /// By object: the code that a call of an allocator may run, apart from its callees.
    allocators: HashMap<u32, Vec<Range<u64>>>,
    /// An object keeps its number while it is mapped.
    _mappings: Vec<FileMapping>,
    /// The objects that have called `mmap`, with the paths of those that have an unprobed allocator.
    others: BTreeMap<u32, Option<String>>,
    /// By process and address. The weight of a mapping is its length.
    blocks: HashMap<(u32, u64), Sample>,
    mappings: BTreeMap<(u32, u64), Sample>,
}

impl Heap {
    pub fn add_allocator(&mut self, object: u32, mapping: FileMapping, code: Vec<Range<u64>>) {
        self.allocators.entry(object).or_default().extend(code);
        self._mappings.push(mapping);
    }

    pub fn is_used(&self) -> bool {
        !self.allocators.is_empty()
    }

    /// Whether an allocator has made the call, whose own call counts instead.
    pub fn is_nested(&self, stack: &Stack) -> bool {
        stack.sample.user.iter().skip(1).any(|&frame| {
            let frame = unpack_frame(frame);
            let code = self.allocators.get(&frame.object).filter(|_| !frame.interrupted);
            code.is_some_and(|code| {
                code.iter().any(|code| code.contains(&frame.offset.wrapping_sub(1)))
            })
        })
    }

    /// An allocator that was not known at the start shows itself by asking for memory.
    pub fn note_mapper(&mut self, stack: &Stack) {
        let Some(object) = stack.sample.user.get(1).map(|&frame| unpack_frame(frame).object) else {
            return;
        };
        if let Some(id) = ObjectId::new(object).filter(|_| !self.allocators.contains_key(&object)) {
            self.others.entry(object).or_insert_with(|| {
                let object = stack.objects.get(id);
                object
                    .elf
                    .as_ref()
                    .filter(|elf| Program::has_allocator(elf))
                    .map(|_| text::printable(&object.path))
            });
        }
    }

    /// Takes a call that has returned `address`. Returns its sample of the bytes allocated.
    pub fn allocate(
        &mut self,
        mut sample: Sample,
        request: Request,
        address: u64,
    ) -> Option<Sample> {
        let pid = sample.pid;
        sample.event = Description::LIVE;
        match request {
            _ if address == 0 || address == MAP_FAILED => return None,
            Request::Block => drop(self.blocks.insert((pid, address), sample.clone())),
            Request::Remapping(old) if !self.unmap(pid, old.clone()) => return None,
            Request::Mapping | Request::Remapping(_) => {
                self.unmap(pid, address..address.saturating_add(sample.weight));
                self.mappings.insert((pid, address), sample.clone());
            }
        }
        Some(Sample { event: Description::ALLOCATED, ..sample })
    }

    pub fn free(&mut self, pid: u32, address: u64) {
        self.blocks.remove(&(pid, address));
    }

    /// Returns whether any of `range` was mapped.
    pub fn unmap(&mut self, pid: u32, range: Range<u64>) -> bool {
        let page_size = rustix::param::page_size() as u64;
        let end = range.end.checked_next_multiple_of(page_size).unwrap_or(u64::MAX);
        let below = self.mappings.range((pid, 0)..(pid, end)).rev();
        let overlapping = below.take_while(|(&(_, start), mapping)| {
            start.saturating_add(mapping.weight) > range.start
        });
        let keys = Vec::from_iter(overlapping.map(|(&key, _)| key).filter(|_| !range.is_empty()));
        for &key @ (_, start) in &keys {
            let mapping = self.mappings.remove(&key).expect("it was just found");
            for rest in [start..range.start, end..start.saturating_add(mapping.weight)] {
                if !rest.is_empty() {
                    self.mappings.insert(
                        (pid, rest.start),
                        Sample { weight: rest.end - rest.start, ..mapping.clone() },
                    );
                }
            }
        }
        !keys.is_empty()
    }

    pub fn held(&mut self) -> impl Iterator<Item = &mut Sample> {
        self.blocks.values_mut().chain(self.mappings.values_mut())
    }

    /// A sample for each block and mapping, in the order in which they were made.
    pub fn take_live(&mut self) -> Vec<Sample> {
        let blocks = std::mem::take(&mut self.blocks).into_values();
        let mut live =
            Vec::from_iter(blocks.chain(std::mem::take(&mut self.mappings).into_values()));
        live.sort_by_key(|sample| sample.time);
        live
    }

    /// The paths of the allocators that ran without probes.
    pub fn unprobed(&self) -> BTreeSet<&String> {
        self.others.values().flatten().collect()
    }
}
