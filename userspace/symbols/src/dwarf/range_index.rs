// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the ranges that hold an address, where ranges may overlap.

use std::ops::Range;

pub(super) struct RangeIndex<T> {
    /// By start.
    ranges: Vec<(Range<u64>, T)>,
    /// For each range, the highest end of it and of those before it.
    reach: Vec<u64>,
}

impl<T> RangeIndex<T> {
    pub(super) fn new(mut ranges: Vec<(Range<u64>, T)>) -> Self {
        ranges.sort_by_key(|(range, _)| range.start);
        let ends = ranges.iter().scan(0, |reach, (range, _)| {
            *reach = range.end.max(*reach);
            Some(*reach)
        });
        Self { reach: ends.collect(), ranges }
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.ranges.iter().map(|(range, _)| range.clone())
    }

    /// The values at `address`, from the range that starts last.
    pub(super) fn at(&self, address: u64) -> impl Iterator<Item = &T> {
        let begun = self.ranges.partition_point(|(range, _)| range.start <= address);
        let reaching = (0..begun).rev().take_while(move |&index| address < self.reach[index]);
        let entries = reaching.map(|index| &self.ranges[index]);
        entries.filter(move |(range, _)| address < range.end).map(|(_, value)| value)
    }
}
