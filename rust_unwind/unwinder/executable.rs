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
    lowest: Cell<u64>,
    extent: u64,
    has_sought_lowest: Cell<bool>,
    /// Some pages that were looked up, each as twice its number, plus 1 if it is executable.
    pages: [Cell<u64>; 16],
    /// The lookups that the list would have saved since the mappings last changed.
    lookups: Cell<usize>,
}

impl ExecutableRanges {
    pub(super) fn forget(&mut self) {
        (self.state, self.lookups) = (State::Unknown, Cell::new(0));
        (self.lowest, self.extent) = (Cell::new(PAGE_SIZE as u64), u64::MAX / 2);
        self.has_sought_lowest.set(false);
        self.pages.iter().for_each(|page| page.set(0));
    }

    /// All of them in order, if they are known.
    pub(super) fn list(&self) -> Option<&[Range<Address>]> {
        (self.state == State::Listed).then_some(&self.ranges)
    }

    #[inline(always)]
    pub(super) fn contains(&self, address: Address, space: &AddressSpace<'_>) -> bool {
        // Most words are small numbers, or point to the stack.
        if address.0.wrapping_sub(self.lowest.get()) >= self.extent {
            return false;
        }
        let page = address.0 >> PAGE_SHIFT;
        let Some(home) = self.pages.get(page as usize % 16) else { return true };
        match home.get() ^ page << 1 {
            0 => false,
            1 => true,
            _ => self.look_up(address, home, space),
        }
    }

    #[inline(never)]
    fn look_up(&self, address: Address, home: &Cell<u64>, space: &AddressSpace<'_>) -> bool {
        let page = address.0 >> PAGE_SHIFT;
        if let Some(ranges) = self.list() {
            let next = ranges.get(ranges.partition_point(|range| range.end <= address));
            let is_code = next.is_some_and(|range| range.start <= address);
            if !is_code {
                home.set(page << 1);
            }
            return is_code;
        }
        if let Some(known) = self.pages.iter().find(|known| known.get() >> 1 == page) {
            return known.get() & 1 != 0;
        }
        self.count_lookups(1);
        // A counter is in another page at every sample, but mostly below all mappings.
        if !self.has_sought_lowest.replace(true) {
            let first = space.next_vma(Address(0)).map_or(0, |first| first.start.0);
            self.lowest.set(self.lowest.get().max(first));
        }
        let vma = space.next_vma(address);
        let is_code = vma.is_some_and(|vma| vma.executable && vma.start <= address);
        // Two pages that took turns in one slot would be looked up in every walk.
        let free = || self.pages.iter().find(|slot| slot.get() == 0);
        let slot = if home.get() == 0 { home } else { free().unwrap_or(home) };
        slot.set(page << 1 | u64::from(is_code));
        is_code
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
                self.lowest.set(first.start.0);
                self.extent = end.wrapping_sub(first.start.0);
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
