// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The list of a process's executable mappings, made only when that pays. Sleeping contexts only.
//!
//! Making it takes a look at every mapping, and any mmap outdates it. So it is made once single
//! lookups have cost as much, which keeps the work of a walk from growing with the mappings.

use core::cell::Cell;
use core::ops::Range;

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

#[derive(Default)]
pub(super) struct ExecutableRanges {
    state: State,
    ranges: KVVec<Range<Address>>,
    /// The lookups that the list would have saved since the mappings last changed.
    lookups: Cell<usize>,
}

impl ExecutableRanges {
    pub(super) fn forget(&mut self) {
        (self.state, self.lookups) = (State::Unknown, Cell::new(0));
    }

    /// All of them in order, if they are known.
    pub(super) fn list(&self) -> Option<&[Range<Address>]> {
        (self.state == State::Listed).then_some(&self.ranges)
    }

    #[inline(always)]
    pub(super) fn contains(&self, address: Address, space: &AddressSpace<'_>) -> bool {
        let Some(ranges @ [first, ..]) = self.list() else { return self.look_up(address, space) };
        // Most words are small numbers, or point to the stack.
        if address < first.start || ranges.last().is_some_and(|last| address >= last.end) {
            return false;
        }
        let next = ranges.get(ranges.partition_point(|range| range.end <= address));
        next.is_some_and(|range| range.start <= address)
    }

    #[inline(never)]
    fn look_up(&self, address: Address, space: &AddressSpace<'_>) -> bool {
        if address.0 < kernel::page::PAGE_SIZE as u64 {
            return false;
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
