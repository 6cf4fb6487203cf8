// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sums of equal samples, for the formats that are written at the end.
//!
//! A stack is copied when it is first seen, so the tables need not keep it. The copy has the ids of
//! its frames, and so gets their final names.

use std::io;

use crate::spill::{Record, Sorter, Spool};
use crate::tables::OrderedMap;
use crate::{FrameId, Sample, Scratch, Tables};

/// What a recent entry takes besides its key, in a table that is half full.
const ENTRY_BYTES: usize = 112;

/// Only recent samples are compared, so equal ones may have several entries.
pub(crate) struct Tally {
    scratch: Scratch,
    /// For each entry: the frames of its two stacks, and its details.
    samples: Spool,
    /// The count and the weight of each entry before the recent ones.
    earlier: Spool,
    earlier_count: u64,
    /// By details and the ids of stacks, which are those of one generation.
    recent: OrderedMap<Box<[u8]>, [u64; 2]>,
    recent_size: usize,
    generation: u64,
}

/// Samples that have the same stacks and details.
pub(crate) struct Entry {
    /// Innermost first: the kernel's frames, and then the user's.
    pub(crate) frames: Vec<FrameId>,
    kernel_depth: usize,
    pub(crate) details: Record,
    pub(crate) count: u64,
    pub(crate) weight: u64,
}

impl Entry {
    fn read(([count, weight], mut record): ([u64; 2], Record)) -> Self {
        let (kernel, user) = (record.list(), record.list());
        let frames = kernel.iter().chain(&user).map(|&frame| FrameId(frame as u32)).collect();
        Self { frames, kernel_depth: kernel.len(), details: record, count, weight }
    }

    pub(crate) fn user_frames(&self) -> &[FrameId] {
        &self.frames[self.kernel_depth..]
    }
}

impl Tally {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        Self {
            scratch: scratch.clone(),
            samples: Spool::new(scratch),
            earlier: Spool::new(scratch),
            earlier_count: 0,
            recent: OrderedMap::default(),
            recent_size: 0,
            generation: 0,
        }
    }

    /// Counts a sample, of which `details` has all that matters besides its stacks. Returns the
    /// number of its entry.
    pub(crate) fn add(
        &mut self,
        tables: &Tables,
        sample: &Sample,
        details: Record,
        weight: u64,
    ) -> io::Result<u64> {
        let stacks = &tables.stacks;
        if self.generation != stacks.generation || self.recent_size > self.scratch.batch_size() {
            self.earlier_count += self.recent.len() as u64;
            self.recent.drain(..).try_for_each(|(_, sums)| self.earlier.push(Record::of(sums)))?;
            (self.recent_size, self.generation) = (0, stacks.generation);
        }
        let details_size = details.as_ref().len();
        let key = details.with([sample.kernel.0.into(), sample.user.0.into()]);
        let key = key.as_ref();
        if let Some((index, _, [count, sum])) = self.recent.get_full_mut(key) {
            (*count, *sum) = (*count + 1, sum.saturating_add(weight));
            return Ok(self.earlier_count + index as u64);
        }
        let frames = |stack| stacks.frames(stack).map(|frame| frame.0 as usize);
        let copy = Record::of([]).with_list(frames(sample.kernel)).with_list(frames(sample.user));
        self.samples.push(copy.with_fields(&key[..details_size]))?;
        self.recent_size += ENTRY_BYTES + key.len();
        Ok(self.earlier_count + self.recent.insert_full(key.into(), [1, weight]).0 as u64)
    }

    /// The sums of each entry, and the rest of it.
    fn parts(&self) -> impl Iterator<Item = io::Result<([u64; 2], Record)>> + '_ {
        let earlier = self.earlier.records().map(|sums| sums.map(|mut sums| sums.numbers()));
        let sums = earlier.chain(self.recent.values().copied().map(Ok));
        sums.zip(self.samples.records()).map(|(sums, sample)| Ok((sums?, sample?)))
    }

    /// In the order of their numbers.
    pub(crate) fn entries(&self) -> impl Iterator<Item = io::Result<Entry>> + '_ {
        self.parts().map(|parts| parts.map(Entry::read))
    }

    /// Leaves one entry for each distinct sample, in the order in which they first came.
    pub(crate) fn merge(&mut self) -> io::Result<()> {
        if self.earlier_count == 0 {
            return Ok(());
        }
        let mut sorter = Sorter::new(&self.scratch);
        for (number, parts) in (0..).zip(self.parts()) {
            let (sums, sample) = parts?;
            sorter.push(Record::of([]).with_bytes(sample.as_ref()).with([number]).with(sums))?;
        }
        *self = Self::new(&self.scratch);

        let read = |mut record: Record| (record.bytes().to_vec(), record.numbers());
        let mut by_sample = sorter.sorted()?.into_records().map(|record| record.map(read));
        let mut next = by_sample.next().transpose()?;
        while let Some((sample, [first, mut count, mut weight])) = next {
            next = by_sample.next().transpose()?;
            while let Some((_, [_, more, heavier])) = next.take_if(|(other, _)| *other == sample) {
                (count, weight) = (count + more, weight.saturating_add(heavier));
                next = by_sample.next().transpose()?;
            }
            sorter.push(Record::of([first, count, weight]).with_fields(sample))?;
        }
        drop(by_sample);

        for record in sorter.sorted()?.records() {
            let mut record = record?;
            let [_, count, weight] = record.numbers();
            self.earlier.push(Record::of([count, weight]))?;
            self.samples.push(record)?;
            self.earlier_count += 1;
        }
        Ok(())
    }
}
