// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Since when each thread has been off the CPU. Any context.
//!
//! An entry is one word, so whoever takes or changes it has all of it, without a lock.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use kernel::prelude::*;

use crate::limits;
use crate::sys::{self, charged, filled};

/// The number of places that one thread's entry may be in.
const WAYS: usize = 16;
const TID_BITS: u32 = 22;
const TID_MASK: u64 = (1 << TID_BITS) - 1;
/// Times are kept to about a microsecond, so a wait may last 26 days.
const TICK_BITS: u32 = 10;

/// A time that an entry can hold, in nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub(super) u64);

impl Moment {
    pub(super) fn now() -> Self {
        Self(sys::now() >> TICK_BITS << TICK_BITS)
    }
}

/// A thread, by its global number, and the start of its wait.
#[derive(Clone, Copy)]
pub(super) struct Wait(u64);

impl Wait {
    pub(super) fn new(tid: u32, start: Moment) -> Self {
        Self((start.0 >> TICK_BITS << TID_BITS) | (u64::from(tid) & TID_MASK))
    }

    pub(super) fn tid(self) -> u32 {
        (self.0 & TID_MASK) as u32
    }

    /// Its nanoseconds up to `end`, unless it began later.
    pub(super) fn length_at(self, end: Moment) -> Option<u64> {
        let ticks = Self::new(self.tid(), end).0.wrapping_sub(self.0) as i64 >> TID_BITS;
        u64::try_from(ticks).ok().map(|ticks| ticks << TICK_BITS)
    }
}

/// An entry that is 0 is free.
pub(super) struct WaitTable(KVVec<AtomicU64>);

impl WaitTable {
    /// The memory that it takes.
    pub(super) const SIZE: usize = limits::WAITING_THREADS * size_of::<AtomicU64>();

    /// Sleeps.
    pub(super) fn new() -> Result<Self> {
        filled(limits::WAITING_THREADS, charged(), AtomicU64::default).map(Self)
    }

    fn ways(&self, tid: u32) -> impl Iterator<Item = &AtomicU64> {
        let row = tid as usize % (limits::WAITING_THREADS / WAYS);
        self.0.chunks_exact(WAYS).nth(row).unwrap_or_default().iter()
    }

    /// Returns whether there was room.
    pub(super) fn insert(&self, wait: Wait) -> bool {
        self.ways(wait.tid())
            .any(|entry| entry.compare_exchange(0, wait.0, Relaxed, Relaxed).is_ok())
    }

    /// Removes a thread's wait. It has two if it began one just as another thread noted it.
    pub(super) fn take(&self, tid: u32) -> Option<Wait> {
        let free_own = |word| (word != 0 && Wait(word).tid() == tid).then_some(0);
        let taken =
            self.ways(tid).filter_map(|it| it.fetch_update(Relaxed, Relaxed, free_own).ok());
        taken.max().map(Wait)
    }

    pub(super) fn has(&self, wait: Wait) -> bool {
        self.ways(wait.tid()).any(|entry| entry.load(Relaxed) == wait.0)
    }

    /// Returns whether `old` was still there.
    pub(super) fn replace(&self, old: Wait, new: Option<Wait>) -> bool {
        let new = new.map_or(0, |wait| wait.0);
        self.ways(old.tid()).any(|it| it.compare_exchange(old.0, new, Relaxed, Relaxed).is_ok())
    }

    /// The waits from `position` on, each with the position after it.
    pub(super) fn from(&self, position: usize) -> impl Iterator<Item = (usize, Wait)> + '_ {
        let words = self.0.iter().map(|entry| entry.load(Relaxed)).enumerate().skip(position);
        words.filter(|it| it.1 != 0).map(|(index, word)| (index.saturating_add(1), Wait(word)))
    }
}
