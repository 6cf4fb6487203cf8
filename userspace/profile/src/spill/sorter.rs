// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A merge sort of any number of records.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::ops::Range;

use super::{Record, Scratch, Spool};

/// The most runs that are merged at once. Each takes a block of memory meanwhile.
const FAN_IN: usize = 64;

pub(crate) struct Sorter {
    scratch: Scratch,
    /// The records that are in no run yet, and where each is.
    batch: Vec<u8>,
    places: Vec<Range<usize>>,
    runs: VecDeque<Spool>,
}

impl Sorter {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        let (batch, places, runs) = Default::default();
        Self { scratch: scratch.clone(), batch, places, runs }
    }

    /// It merges nothing, so that a recording never waits for more than one batch.
    pub(crate) fn push(&mut self, record: Record) -> io::Result<()> {
        let start = self.batch.len();
        self.batch.extend_from_slice(record.as_ref());
        self.places.push(start..self.batch.len());
        if self.batch.len() + size_of_val(&self.places[..]) > self.scratch.batch_size() {
            let run = self.sort_batch()?.close()?;
            self.runs.push_back(run);
        }
        Ok(())
    }

    /// Takes all records out, in the order of their bytes.
    pub(crate) fn sorted(&mut self) -> io::Result<Spool> {
        let last = self.sort_batch()?;
        let Self { mut runs, .. } = std::mem::replace(self, Self::new(&self.scratch));
        runs.push_front(last);
        while runs.len() > 1 {
            // Only the first merge is not a full one, which copies the fewest records.
            let count = (runs.len() - 2) % (FAN_IN - 1) + 2;
            let merged = self.merge(runs.drain(..count))?;
            runs.push_back(merged.close()?);
        }
        Ok(runs.pop_front().expect("merging leaves one run"))
    }

    fn sort_batch(&mut self) -> io::Result<Spool> {
        let Self { scratch, batch, places, .. } = self;
        places.sort_unstable_by_key(|place| &batch[place.clone()]);
        let mut run = Spool::new(scratch);
        places.drain(..).try_for_each(|place| run.push(&batch[place]))?;
        batch.clear();
        Ok(run)
    }

    fn merge(&self, runs: impl Iterator<Item = Spool>) -> io::Result<Spool> {
        let mut runs = Vec::from_iter(runs.map(Spool::into_records));
        let (mut heads, mut merged) = (BinaryHeap::new(), Spool::new(&self.scratch));
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|first| Reverse((first, index))));
        }
        while let Some(Reverse((least, index))) = heads.pop() {
            merged.push(least)?;
            heads.extend(runs[index].next().transpose()?.map(|next| Reverse((next, index))));
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_come_out_sorted_from_any_number_of_runs() {
        let mut random = fastrand::Rng::with_seed(1);
        // Without memory, each record is a run.
        let counts = [0, 1, FAN_IN - 1, FAN_IN, 3 * FAN_IN].map(|count| (count, 0));
        for (count, memory) in counts.into_iter().chain([(100_000, 512 << 10)]) {
            let mut sorter = Sorter::new(&Scratch::new(vec![std::env::temp_dir()], memory));
            let mut lists = Vec::from_iter((0..count).map(|index| {
                let length = if index == 5 { 100_000 } else { random.usize(..6) };
                Vec::from_iter((0..length).map(|_| random.usize(..3) << random.u8(..20)))
            }));
            for list in &lists {
                sorter.push(Record::default().with_list(list.clone()).with([u64::MAX])).unwrap();
            }
            lists.sort();
            let sorted = sorter.sorted().unwrap();
            assert!(sorted.records().map(|record| record.unwrap().list()).eq(lists), "{count}");
        }
    }
}
