// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers of the code whose definitions have been sent, for all processes and CPUs.
//!
//! A slot is written once, so a warm walk takes no lock and writes nothing. A table that fills up is
//! replaced by an empty one.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::super::out_of_line;

/// A search ends after this many slots.
const PROBES: usize = 16;

/// What tells one piece of an interpreter's code from all others, past and present.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) process: u32,
    pub(super) address: u64,
    /// It differs for whatever else has had the address.
    pub(super) stamp: u64,
}

/// A place in the table.
#[derive(Default)]
pub struct Slot {
    /// Whoever changes it from 0 fills the slot.
    number: AtomicU32,
    /// Its release publishes the others, and the definition. No process with user memory has the number 0.
    process: AtomicU32,
    address: AtomicU64,
    stamp: AtomicU64,
}

/// A table whose length is a power of two.
#[derive(Clone, Copy)]
pub struct KnownCode<'a>(pub &'a [Slot]);

impl<'a> KnownCode<'a> {
    #[inline(always)]
    fn slot(self, key: Key, probe: usize) -> Option<&'a Slot> {
        let hash = key.address.wrapping_add(key.stamp).wrapping_mul(super::ODD);
        let index = (hash >> 40) as usize;
        self.0.get(index.wrapping_add(probe) & self.0.len().wrapping_sub(1))
    }

    #[inline(always)]
    fn matching(self, key: Key, probe: usize) -> Option<&'a Slot> {
        let slot = self.slot(key, probe)?;
        let is_match = slot.process.load(Acquire) == key.process
            && slot.address.load(Relaxed) == key.address
            && slot.stamp.load(Relaxed) == key.stamp;
        is_match.then_some(slot)
    }

    /// The number of the code, if that is where most are.
    #[inline(always)]
    pub(super) fn find_nearby(self, key: Key) -> Option<u64> {
        if let Some(slot) = self.matching(key, 0) {
            return Some(slot.number.load(Relaxed).into());
        }
        out_of_line();
        Some(self.matching(key, 1)?.number.load(Relaxed).into())
    }

    /// The number of the code, or 0.
    #[inline(always)]
    pub(super) fn find(self, key: Key) -> u32 {
        let is_used = |&probe: &usize| {
            self.slot(key, probe).is_some_and(|slot| slot.number.load(Relaxed) != 0)
        };
        let slot = (0..PROBES).take_while(is_used).find_map(|probe| self.matching(key, probe));
        slot.map_or(0, |slot| slot.number.load(Relaxed))
    }

    /// If there is no room nearby, the code is defined again when it is next met.
    pub(super) fn insert(self, key: Key, number: u32) {
        let claim = |slot: &&Slot| {
            slot.number.load(Relaxed) == 0
                && slot.number.compare_exchange(0, number, Relaxed, Relaxed).is_ok()
        };
        if let Some(slot) = (0..PROBES).filter_map(|probe| self.slot(key, probe)).find(claim) {
            slot.address.store(key.address, Relaxed);
            slot.stamp.store(key.stamp, Relaxed);
            slot.process.store(key.process, Release);
        }
    }
}
