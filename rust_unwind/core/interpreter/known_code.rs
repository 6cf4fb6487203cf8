// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers of the code whose definitions have been sent, for all processes and CPUs.
//!
//! A slot is written once, so a warm walk takes no lock and writes nothing. A table that fills up is
//! replaced by an empty one.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A search ends after this many slots.
const PROBES: usize = 16;
/// The owner of a slot that is being filled. No process has this number.
const CLAIMED: u64 = u64::MAX;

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
    /// The process and the number, or 0. Its release publishes the other two, and the definition.
    owner: AtomicU64,
    address: AtomicU64,
    stamp: AtomicU64,
}

/// A table whose length is a power of two.
#[derive(Clone, Copy)]
pub struct KnownCode<'a>(pub &'a [Slot]);

impl<'a> KnownCode<'a> {
    #[inline(always)]
    fn slot(self, key: Key, probe: usize) -> Option<&'a Slot> {
        let hash = (key.address ^ key.stamp).wrapping_mul(super::ODD);
        let index = (hash >> 40) as usize;
        self.0.get(index.wrapping_add(probe) & self.0.len().wrapping_sub(1))
    }

    #[inline(always)]
    fn number_in(self, key: Key, probe: usize) -> Option<u32> {
        let slot = self.slot(key, probe)?;
        let owner = slot.owner.load(Acquire);
        let is_match = (owner >> 32) as u32 == key.process
            && slot.address.load(Relaxed) == key.address
            && slot.stamp.load(Relaxed) == key.stamp;
        is_match.then_some(owner as u32)
    }

    /// The number of the code, if that is where most are.
    #[inline(always)]
    pub(super) fn find_nearby(self, key: Key) -> Option<u32> {
        self.number_in(key, 0).or_else(|| self.number_in(key, 1))
    }

    /// The number of the code, or 0.
    #[inline(always)]
    pub(super) fn find(self, key: Key) -> u32 {
        let is_used = |&probe: &usize| {
            self.slot(key, probe).is_some_and(|slot| slot.owner.load(Relaxed) != 0)
        };
        (0..PROBES).take_while(is_used).find_map(|probe| self.number_in(key, probe)).unwrap_or(0)
    }

    /// If there is no room nearby, the code is defined again when it is next met.
    pub(super) fn insert(self, key: Key, number: u32) {
        let claim = |slot: &&Slot| {
            slot.owner.load(Relaxed) == 0
                && slot.owner.compare_exchange(0, CLAIMED, Relaxed, Relaxed).is_ok()
        };
        if let Some(slot) = (0..PROBES).filter_map(|probe| self.slot(key, probe)).find(claim) {
            slot.address.store(key.address, Relaxed);
            slot.stamp.store(key.stamp, Relaxed);
            slot.owner.store(u64::from(key.process) << 32 | u64::from(number), Release);
        }
    }
}
