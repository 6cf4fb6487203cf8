// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers of the code whose definitions have been sent, for all processes and CPUs.
//!
//! A slot is written once, so a warm walk takes no lock and writes nothing. A table that fills up is
//! replaced by an empty one.

use core::hint::black_box;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::super::out_of_line;

/// A search ends after this many slots.
const PROBES: usize = 16;
/// Nearly all code is within this many.
const NEARBY: usize = 4;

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

impl Slot {
    #[inline(always)]
    fn number_for(&self, key: Key) -> Option<u32> {
        let is_match = self.process.load(Acquire) == key.process
            && self.address.load(Relaxed) == key.address
            && self.stamp.load(Relaxed) == key.stamp;
        is_match.then(|| self.number.load(Relaxed))
    }
}

impl<'a> KnownCode<'a> {
    #[inline(always)]
    fn slot(self, key: Key, probe: usize) -> Option<&'a Slot> {
        let hash = key.address.wrapping_add(key.stamp).wrapping_mul(super::ODD);
        let index = (hash >> 40) as usize;
        self.0.get(index.wrapping_add(probe) & self.0.len().wrapping_sub(1))
    }

    /// The number of the code, if that is where most are.
    #[inline(always)]
    pub(super) fn find_nearby(self, key: Key) -> Option<u64> {
        if let Some(number) = self.slot(key, 0)?.number_for(key) {
            return Some(number.into());
        }
        for probe in 1..NEARBY {
            out_of_line();
            // Hiding the key keeps each search from saving anything for the next.
            let key = Key { stamp: black_box(key.stamp), ..key };
            if let Some(number) = self.slot(key, probe)?.number_for(key) {
                return Some(number.into());
            }
        }
        None
    }

    /// The number of the code, or 0.
    #[inline(always)]
    pub(super) fn find(self, key: Key) -> u32 {
        let slots = (0..PROBES).map_while(|probe| self.slot(key, probe));
        let mut used = slots.take_while(|slot| slot.number.load(Relaxed) != 0);
        used.find_map(|slot| slot.number_for(key)).unwrap_or(0)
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
