// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Since when each thread has been off the CPU, or awake again. Any context. Needs no kernel.
//!
//! An entry is one word, so whoever takes or changes it has all of it, without a lock. It
//! refers to nothing else, so no access needs an ordering.

use core::ops::Deref;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::limits;

/// The number of places that one thread's entry may be in.
const WAYS: usize = 16;
const TID_BITS: u32 = 22;
const TID_MASK: u64 = (1 << TID_BITS) - 1;
/// Times are kept to about a microsecond, so a wait may last 26 days.
const TICK_BITS: u32 = 10;

/// A time that an entry can hold, in nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(pub(crate) u64);

impl Timestamp {
    pub(crate) fn new(nanoseconds: u64) -> Self {
        Self(nanoseconds >> TICK_BITS << TICK_BITS)
    }
}

/// A thread, by its global number, and the start of its wait.
#[derive(Clone, Copy)]
pub(crate) struct Wait(u64);

impl Wait {
    pub(crate) fn new(tid: u32, start: Timestamp) -> Self {
        Self((start.0 >> TICK_BITS << TID_BITS) | (u64::from(tid) & TID_MASK))
    }

    pub(crate) fn tid(self) -> u32 {
        (self.0 & TID_MASK) as u32
    }

    /// The wait's nanoseconds up to `end`, unless it began later.
    pub(crate) fn length_at(self, end: Timestamp) -> Option<u64> {
        let ticks = Self::new(self.tid(), end).0.wrapping_sub(self.0) as i64 >> TID_BITS;
        u64::try_from(ticks).ok().map(|ticks| ticks << TICK_BITS)
    }
}

/// A table over [`limits::WAITING_THREADS`] entries. An entry that is 0 is free.
pub(crate) struct WaitTable<S>(pub(crate) S);

impl<S: Deref<Target = [AtomicU64]>> WaitTable<S> {
    fn ways(&self, tid: u32) -> impl Iterator<Item = &AtomicU64> {
        let row = tid as usize % (limits::WAITING_THREADS / WAYS);
        self.0.chunks_exact(WAYS).nth(row).unwrap_or_default().iter()
    }

    /// Returns whether there was room.
    pub(crate) fn insert(&self, wait: Wait) -> bool {
        self.ways(wait.tid())
            .any(|entry| entry.compare_exchange(0, wait.0, Relaxed, Relaxed).is_ok())
    }

    /// Removes a thread's wait. It has two if it began one just as another thread noted it.
    pub(crate) fn take(&self, tid: u32) -> Option<Wait> {
        let free_own = |word| (word != 0 && Wait(word).tid() == tid).then_some(0);
        let taken =
            self.ways(tid).filter_map(|entry| entry.fetch_update(Relaxed, Relaxed, free_own).ok());
        taken.max().map(Wait)
    }

    pub(crate) fn find(&self, tid: u32) -> Option<Wait> {
        let mut words = self.ways(tid).map(|entry| entry.load(Relaxed));
        words.find(|&word| word != 0 && Wait(word).tid() == tid).map(Wait)
    }

    pub(crate) fn has(&self, wait: Wait) -> bool {
        self.ways(wait.tid()).any(|entry| entry.load(Relaxed) == wait.0)
    }

    /// Returns whether `old` was still there.
    pub(crate) fn replace(&self, old: Wait, new: Option<Wait>) -> bool {
        let new = new.map_or(0, |wait| wait.0);
        self.ways(old.tid())
            .any(|entry| entry.compare_exchange(old.0, new, Relaxed, Relaxed).is_ok())
    }

    /// The waits from `position` on, each with the position after it.
    pub(crate) fn iter_from(&self, position: usize) -> impl Iterator<Item = (usize, Wait)> + '_ {
        let words = self.0.iter().map(|entry| entry.load(Relaxed)).enumerate().skip(position);
        words
            .filter(|&(_, word)| word != 0)
            .map(|(index, word)| (index.saturating_add(1), Wait(word)))
    }
}
