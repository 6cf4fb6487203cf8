// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The samples of a whole machine, in batches that are small enough for a server to take.

use std::io;

use super::pprof::details::Details;
use super::pprof::signed;
use crate::spill::{Record, Sorter};
use crate::tally::{Entry, Tally};
use crate::{End, FrameId, Metadata, Sample, Scratch, StackEnd, Tables};

/// Pyroscope's default limits on a profile's samples, and on a sample's frames.
const MOST_SAMPLES: usize = 16_000;
const MOST_FRAMES: usize = 1000;

/// Some samples of one group, either on the CPU or off it.
#[derive(Default)]
pub struct Batch {
    /// The group that all its samples are in.
    pub group: usize,
    /// Its values are time off the CPU.
    pub off_cpu: bool,
    pub(super) rows: Vec<Row>,
}

impl Batch {
    /// About the size of a full request. By default, Pyroscope takes a burst of twice as much.
    pub const MOST_BYTES: usize = 1 << 20;

    /// The nanoseconds that one sample stands for, or 1 for waits.
    pub(super) fn period(&self, metadata: &Metadata) -> i64 {
        signed(metadata.description.clock_period().filter(|_| !self.off_cpu).unwrap_or(1))
    }

    pub(super) fn nanoseconds(&self, metadata: &Metadata, row: &Row) -> i64 {
        let is_exact = metadata.description.quantity.is_nanoseconds();
        signed(row.weight).saturating_mul(if is_exact { 1 } else { self.period(metadata) })
    }

    /// When the interval began, since 1970, and its length.
    pub(super) fn span(metadata: &Metadata) -> (u64, u64) {
        let known = metadata.description.start.zip(metadata.end);
        known.map_or((0, 0), |(start, end)| (start.wall, end.saturating_sub(start.monotonic)))
    }
}

/// Adds up samples of a clock and of waits, each of which has an owner, such as its process.
pub struct Splitter {
    tally: Tally,
    scratch: Scratch,
}

/// Equal samples of one group.
pub(super) struct Row {
    pub(super) frames: Vec<FrameId>,
    pub(super) details: Details,
    count: u64,
    weight: u64,
}

impl Splitter {
    /// What does not fit in memory goes to `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        Self { tally: Tally::new(scratch), scratch: scratch.clone() }
    }

    /// Counts a sample. The tables may drop its stacks after that, but must keep its frames.
    pub fn add(&mut self, tables: &Tables, sample: &Sample, owner: usize) -> io::Result<()> {
        for (details, weight) in Details::records(sample) {
            let details = Record::of([owner as u64, sample.off_cpu.into()]).with_fields(details);
            self.tally.add(tables, sample, details, weight)?;
        }
        Ok(())
    }

    /// Forgets all samples so far.
    pub fn clear(&mut self) {
        self.tally = Tally::new(&self.scratch);
    }

    /// Gives `take` all samples so far, and forgets them. `groups` has the group of each owner.
    pub fn split(&mut self, groups: &[usize], take: &mut dyn FnMut(&Batch)) -> io::Result<()> {
        let mut tally = std::mem::replace(&mut self.tally, Tally::new(&self.scratch));
        tally.merge()?;
        let mut sorter = Sorter::new(&self.scratch);
        for entry in tally.entries() {
            let Entry { frames, mut details, count, weight, .. } = entry?;
            let [owner, off_cpu] = details.numbers();
            let record = Record::of([groups[owner as usize] as u64, off_cpu, count, weight]);
            let record = record.with_list(frames.iter().map(|frame| frame.0 as usize));
            sorter.push(record.with_fields(details))?;
        }
        drop(tally);

        let (mut batch, mut frame_count) = (Batch::default(), 0);
        let mut take = |batch: &Batch| {
            if !batch.rows.is_empty() {
                take(batch);
            }
        };
        for record in sorter.sorted()?.into_records() {
            let mut record = record?;
            let [group, off_cpu] = record.numbers();
            let (group, off_cpu) = (group as usize, off_cpu != 0);
            // Each frame takes a byte at least, so more of them would only be held to be split.
            let is_full = batch.rows.len() == MOST_SAMPLES || frame_count > Batch::MOST_BYTES;
            if (group, off_cpu) != (batch.group, batch.off_cpu) || is_full {
                take(&batch);
                (batch, frame_count) = (Batch { group, off_cpu, rows: Vec::new() }, 0);
            }
            let row = Row::read(record);
            frame_count += row.frames.len();
            batch.rows.push(row);
        }
        take(&batch);
        Ok(())
    }
}

impl Row {
    /// How many samples were added up in it.
    pub(super) fn samples(&self) -> u64 {
        if self.details.is_counted {
            self.count
        } else {
            0
        }
    }

    /// A stack that is too deep keeps its innermost frames, and room for the mark that says so.
    fn read(mut record: Record) -> Self {
        let [count, weight] = record.numbers();
        let mut frames = Vec::from_iter(record.list().into_iter().map(|id| FrameId(id as u32)));
        let mut details = Details::read(&mut record);
        if frames.len() >= MOST_FRAMES {
            frames.truncate(MOST_FRAMES - 1);
            details.end = StackEnd::Walk(End::DepthLimit);
        }
        Self { frames, details, count, weight }
    }
}
