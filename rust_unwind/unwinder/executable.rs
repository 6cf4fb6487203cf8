// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The list of a process's executable mappings, made only when that pays. Sleeping contexts only.
//!
//! Making it takes a look at every mapping, and any mmap outdates it. So it is made once single
//! lookups have cost as much, which keeps the work of a walk from growing with the mappings.

use core::cell::Cell;
use core::ops::Range;

use kernel::page::{PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;

use super::budget::Charge;
use crate::limits;
use crate::runwind_core::address::Address;
use crate::sys::mm::AddressSpace;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unknown,
    Listed,
    TooMany,
}

/// It is of use only after [`ExecutableRanges::forget`].
#[derive(Default)]
pub(super) struct ExecutableRanges {
    state: State,
    ranges: KVVec<Range<Address>>,
    /// No code is below the first address, or this many bytes or more beyond it.
    lowest: u64,
    extent: u64,
    /// The numbers of some pages that were found not to be executable.
    data_pages: [Cell<u64>; 16],
    /// The lookups that the list would have saved since the mappings last changed.
    lookups: Cell<usize>,
}

impl ExecutableRanges {
    pub(super) fn forget(&mut self) {
        (self.state, self.lookups) = (State::Unknown, Cell::new(0));
        (self.lowest, self.extent) = (PAGE_SIZE as u64, u64::MAX / 2);
        self.data_pages.iter().for_each(|page| page.set(0));
    }

    /// All of them in order, if they are known.
    pub(super) fn list(&self) -> Option<&[Range<Address>]> {
        (self.state == State::Listed).then_some(&self.ranges)
    }

    #[inline(always)]
    pub(super) fn contains(&self, address: Address, space: &AddressSpace<'_>) -> bool {
        // Most words are small numbers, or point to the stack.
        if address.0.wrapping_sub(self.lowest) >= self.extent {
            return false;
        }
        let page = address.0 >> PAGE_SHIFT;
        let Some(known) = self.data_pages.get(page as usize % 16) else { return true };
        let is_code = known.get() != page && self.look_up(address, space);
        if !is_code {
            known.set(page);
        }
        is_code
    }

    #[inline(never)]
    fn look_up(&self, address: Address, space: &AddressSpace<'_>) -> bool {
        if let Some(ranges) = self.list() {
            let next = ranges.get(ranges.partition_point(|range| range.end <= address));
            return next.is_some_and(|range| range.start <= address);
        }
        self.count_lookups(1);
        space.next_vma(address).is_some_and(|hint| hint.executable && hint.start <= address)
    }

    pub(super) fn count_lookups(&self, count: usize) {
        self.lookups.set(self.lookups.get().saturating_add(count));
    }

    /// Makes the list, if the lookups so far have paid for it.
    #[inline(always)]
    pub(super) fn update(&mut self, space: &AddressSpace<'_>, charge: &mut Charge) {
        let lookups = self.lookups.get();
        if self.state == State::Unknown && lookups > 0 && lookups >= space.map_count() {
            self.state = self.scan(space, charge).unwrap_or(State::TooMany);
            if let Some(all @ [first, ..]) = self.list() {
                let end = all.last().map_or(0, |last| last.end.0);
                (self.lowest, self.extent) = (first.start.0, end.wrapping_sub(first.start.0));
            }
        }
    }

    #[cold]
    fn scan(&mut self, space: &AddressSpace<'_>, charge: &mut Charge) -> Option<State> {
        self.ranges.clear();
        let mut next = Address(0);
        for _ in 0..limits::SCANNED_MAPPINGS {
            let Some(hint) = space.next_vma(next) else { return Some(State::Listed) };
            if hint.executable {
                if self.ranges.len() >= limits::LISTED_MAPPINGS {
                    return None;
                }
                charge.make_room_in(&mut self.ranges).ok()?;
                self.ranges.push_within_capacity(hint.start.max(next)..hint.end).ok()?;
            }
            next = hint.end;
        }
        None
    }
}
